//! What can go wrong while evidence is written or read.

use std::io;
use std::path::{Path, PathBuf};

use crate::{SCHEMA, terminal_line};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the end of the audit log may be cut or altered: {0}")]
    Checkpoint(String),
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    Chain { path: PathBuf, cause: ChainError },
    #[error("cannot append to {}: an earlier write failed", .0.display())]
    LogFailed(PathBuf),
    #[error("cannot record an event: {0}")]
    Unrecordable(String),
    #[error("{what} has version {found}, which this runnerd cannot read; upgrade runnerd")]
    NewerVersion { what: String, found: u64 },
    #[error("cannot decrypt {0}: it is damaged, or belongs to another key or place")]
    Decrypt(String),
    #[error("cannot encrypt {0}: it is too large")]
    Encrypt(String),
    #[error("cannot use {what} as a key: {cause}")]
    Key { what: String, cause: String },
    #[error("attempt {0} is still running; wait for it or cancel it")]
    Live(String),
    #[error("attempt {0} has no signed evidence, because it has not finished")]
    Unfinished(String),
    #[error("attempt {0} has finished; reopen it to add to its evidence")]
    Finished(String),
    #[error("the log of attempt {0} differs from the one that was signed")]
    Altered(String),
    #[error("{0:?} cannot name a file of evidence; use an unreserved name such as trace.jsonl")]
    FileName(String),
}

/// Names the operation and the file in an I/O error.
pub(crate) trait During<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause: cause.into() })
    }
}

/// The first thing wrong with a log. Events are numbered by their line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChainError {
    #[error("event {event} is malformed: {cause}")]
    Malformed { event: u64, cause: String },
    #[error("event {expected} is missing or out of order: event {found} is in its place")]
    OutOfOrder { expected: u64, found: u64 },
    #[error("event 1 was altered: its `prev` is not the start of a chain")]
    Start,
    #[error("event {event} was altered, or the `prev` of event {} was: they do not match", event + 1)]
    Link { event: u64 },
    #[error("it has schema {0} and this runnerd reads up to {SCHEMA}; upgrade runnerd to read it")]
    NewerSchema(u32),
}

impl ChainError {
    pub(crate) fn malformed(event: u64, cause: impl ToString) -> Self {
        Self::Malformed { event, cause: terminal_line(&cause.to_string()) }
    }
}
