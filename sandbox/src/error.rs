//! The crate's one error.

use std::fmt::Display;

/// A step of confinement that the host refused. The text names the step and the cause.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Error(pub String);

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

pub trait Step<T> {
    /// Names the operation, as in "cannot mount /proc: …".
    fn step(self, operation: impl Display) -> Result<T>;
}

impl<T, E: Display> Step<T> for std::result::Result<T, E> {
    fn step(self, operation: impl Display) -> Result<T> {
        self.map_err(|cause| Error(format!("cannot {operation}: {cause}")))
    }
}
