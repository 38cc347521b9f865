//! Errors, sorted by what a caller does about them.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input is wrong, and nothing was changed.
    #[error("{0}")]
    Invalid(String),
    /// The input clashes with what is stored, and nothing was changed.
    #[error("{0}")]
    Conflict(String),
    /// It is no longer as its author saw it, and nothing was changed.
    #[error("{0} has changed since you saw it")]
    Changed(String),
    #[error("there is no {0}")]
    NotFound(String),
    #[error("the queue is full ({0} attempts are waiting); try again later")]
    QueueFull(u64),
    #[error("this host has lost its lease on attempt {0}")]
    LeaseLost(String),
    #[error("{what} has version {found}, and this runnerd reads up to {known}; upgrade runnerd")]
    NewerVersion { what: String, found: u32, known: u32 },
    /// The fleet's servers did not answer. A write may have happened all the same.
    #[error("cannot {action} in NATS: {cause}")]
    Unavailable { action: String, cause: String },
    /// The disk or the database failed, or a record is damaged.
    #[error("cannot {action}: {cause}")]
    Storage { action: String, cause: String },
    /// A key or the audit log failed.
    #[error(transparent)]
    Evidence(#[from] evidence::Error),
}

pub(crate) fn invalid<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(reason.into()))
}

pub(crate) fn conflict<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Conflict(reason.into()))
}

pub(crate) fn storage(action: impl Into<String>, cause: impl ToString) -> Error {
    Error::Storage { action: action.into(), cause: cause.to_string() }
}
