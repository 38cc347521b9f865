//! What can go wrong.

use std::io;
use std::path::Path;

/// The result of this crate's operations.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure. Its text is complete: operation, object, cause and, where known, the fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The host's file system refused.
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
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
