//! Why a command could not go on.

use std::fmt::Display;

pub type Result<T> = std::result::Result<T, Error>;

/// A message may quote a model or a repository: escape it for a terminal.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A flag, a configuration, a policy or a source is wrong.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
    /// The budget is spent, and nobody granted another round.
    #[error("{0}")]
    Budget(String),
    /// The conversation does not fit in the model's context.
    #[error("{0}")]
    ContextFull(String),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// For `map_err`: "cannot ACTION: cause".
    pub(crate) fn cannot<E: Display>(action: impl Display) -> impl FnOnce(E) -> Self {
        move |cause| Self::Failed(format!("cannot {action}: {cause}"))
    }
}

impl From<agent_kernel::Error> for Error {
    fn from(error: agent_kernel::Error) -> Self {
        use agent_kernel::ErrorKind;
        error.downcast().unwrap_or_else(|error| match error.kind() {
            ErrorKind::Interrupted => Self::Interrupted,
            ErrorKind::Syntax | ErrorKind::Incomplete => Self::Invalid(error.to_string()),
            _ => Self::Failed(error.to_string()),
        })
    }
}

/// Source cannot catch it.
impl From<Error> for agent_kernel::Error {
    fn from(error: Error) -> Self {
        Self::fatal(error)
    }
}
