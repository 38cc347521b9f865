//! The crate's one error.

use std::fmt::Display;

/// A step of confinement that the host refused. The text names the step and the cause.
#[derive(Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) trait Step<T> {
    /// Names the operation, as in "cannot mount /proc: …".
    fn step(self, operation: impl Display) -> Result<T>;
}

impl<T, E: Display> Step<T> for std::result::Result<T, E> {
    fn step(self, operation: impl Display) -> Result<T> {
        self.map_err(|cause| Error(format!("cannot {operation}: {cause}")))
    }
}
