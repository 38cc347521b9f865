//! What can go wrong.

use std::io;
use std::path::Path;

const MAX_CAUSE_CHARS: usize = 2000;

/// The result of this crate's operations.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure. Its text is complete: operation, object, cause and, where known, the fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The host's file system refused.
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    /// Input that is malformed, unsupported or past a limit.
    #[error("{0}")]
    Invalid(String),
    #[error("there is no image {0:?}; add it with `runnerd image pull` or `runnerd image import`")]
    NoSuchImage(String),
    #[error("cannot remove image {0:?}: an attempt is using it; try again when that has ended")]
    InUse(String),
    /// An import or a pull failed, and the store is as it was.
    #[error("cannot {action}: {cause}")]
    Add { action: String, cause: String },
    /// A mistake in an operator's table.
    #[error("in [services.{service:?}]: {problem}")]
    Table { service: String, problem: String },
    /// The host cannot provide a service.
    #[error("service {service:?} is not available: {problem}. {fix}")]
    Unavailable { service: String, problem: String, fix: String },
}

impl Error {
    /// Makes this the cause of a failed import or pull. Libraries quote a stranger's bytes in
    /// their errors, so control characters are escaped here.
    pub(crate) fn during(self, action: String) -> Self {
        let escape =
            |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
        let cause = self.to_string().chars().take(MAX_CAUSE_CHARS).map(escape).collect();
        Self::Add { action, cause }
    }
}

/// Returns [`Error::Invalid`] with a formatted text.
macro_rules! refuse {
    ($($text:tt)+) => {
        return Err($crate::error::Error::Invalid(format!($($text)+)))
    };
}
pub(crate) use refuse;

/// Says what was being done when an I/O error came.
pub(crate) fn failed(action: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
    |cause| Error::Io { action: action.into(), cause }
}

/// Names the operation and the file of an I/O error.
pub(crate) trait At<T> {
    fn at(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action: format!("{verb} {path:?}"), cause: cause.into() })
    }
}
