//! What can go wrong, in words for the person who must mend it.

use std::fmt::Display;
use std::io;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is at fault, and trying it again cannot help.
    #[error("{0}")]
    Invalid(String),
    /// A branch is not where the caller expected it, and was left alone.
    #[error("{0}")]
    Conflict(String),
    /// A jail met its limit on memory.
    #[error("{0}")]
    Limit(String),
    /// What a jail said of its own failure.
    #[error("{0}")]
    Failed(String),
    #[error("could not {action}: {message}")]
    Git { action: String, message: String },
    #[error("could not {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("could not {action} within {seconds} s")]
    TimedOut { action: String, seconds: u64 },
    #[error("cancelled")]
    Cancelled,
}

/// Names the operation and the object of a failed system call.
pub trait Context<T> {
    fn context(self, action: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn context(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Io { action: action.to_string(), cause: cause.into() })
    }
}

impl Error {
    /// Whether the monitor refused, because nobody named the thing to it.
    pub fn is_out_of_bounds(&self) -> bool {
        let Self::Io { cause, .. } = self else { return false };
        cause.kind() == io::ErrorKind::PermissionDenied && cause.raw_os_error().is_none()
    }

    /// Words for a notice on something that an attempt can do without. A cancel stays an error.
    pub fn into_reason(self) -> Result<String> {
        match self {
            Self::Cancelled => Err(self),
            other => Ok(other.to_string()),
        }
    }
}
