//! All that the console knows of a runner. It can start no attempt and reach no forge.

use std::path::Path;

use evidence::{AttemptDir, AuditLog, Keys};
use store::Store;

pub(crate) type ReadError = Box<dyn std::error::Error + Send + Sync>;
pub type ReadResult<T> = Result<T, ReadError>;

/// Each call may block.
pub trait ReadModel: Send + Sync + 'static {
    /// Where the search index is kept.
    fn state_dir(&self) -> &Path;
    /// `None` for an unknown or malformed id.
    fn attempt(&self, id: &str) -> ReadResult<Option<AttemptDir>>;
    fn keys(&self) -> ReadResult<Keys>;
    fn audit(&self) -> ReadResult<AuditLog>;
    /// An admin's changes to memory and claims go through it too.
    fn store(&self) -> ReadResult<&Store>;
    fn is_in_fleet(&self) -> bool;
}
