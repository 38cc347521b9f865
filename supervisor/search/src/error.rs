//! What can go wrong in a search.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(
        "cannot use the search index: {0}; if it is damaged, delete index.db from the state \
         directory, and it is built again from the logs"
    )]
    Database(rusqlite::Error),
    #[error("{0}")]
    Evidence(evidence::Error),
    #[error(
        "{0:?} is not a time; write an age such as 90m, 24h or 7d, a date such as 2026-03-01, or \
         a moment such as 2026-03-01T09:30:00Z"
    )]
    Time(String),
    #[error("{0:?} is not a place in the list of events; start again from the first page")]
    Cursor(String),
    #[error("a search can have at most {0} words")]
    TooManyWords(usize),
    #[error(
        "the cursor {0:?} is not from this search index, which may have been built again since; \
         begin with `--cursor start --since TIME`, and drop the events that you already have"
    )]
    ForeignCursor(String),
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Database(cause)
    }
}

/// Names the operation and the file in an I/O error.
pub(crate) fn during(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { action, path: path.to_owned(), cause }
}

/// An absent file is no error: retention may delete one at any moment.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
