//! All that the console knows of a runner. It can start no attempt and reach no forge.

use std::path::PathBuf;

use evidence::{AttemptDir, AuditLog, Keys};
use store::{Attempt, Repo, Store};

pub(crate) type ReadError = Box<dyn std::error::Error + Send + Sync>;
pub type ReadResult<T> = Result<T, ReadError>;

/// Each call may block.
pub trait ReadModel: Send + Sync + 'static {
    /// Where the search index is kept.
    fn state_dir(&self) -> PathBuf;
    /// `None` for an unknown or malformed id.
    fn attempt(&self, id: &str) -> ReadResult<Option<AttemptDir>>;
    fn keys(&self) -> ReadResult<Keys>;
    fn audit(&self) -> ReadResult<AuditLog>;
    /// Changes to memory and claims go through it too.
    fn store(&self) -> ReadResult<Store>;
    fn is_in_fleet(&self) -> bool;
    /// Whether a daemon is running on this host.
    fn has_daemon(&self) -> ReadResult<bool>;
    /// Brings the other hosts' audit logs and finished attempts here.
    fn copy_from_fleet(&self) -> ReadResult<()>;
    /// What an unfinished attempt was asked, in one line.
    fn title(&self, attempt: &Attempt) -> ReadResult<Option<String>>;
    /// The repository that a person means by a path or URL.
    fn repo(&self, text: &str) -> ReadResult<Repo>;
}
