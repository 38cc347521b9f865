//! A commit that may be pushed.

use crate::CommitId;

/// A commit that is safe in the mirror and may be pushed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredCommit {
    pub(crate) id: CommitId,
    pub(crate) parent: CommitId,
}

impl StoredCommit {
    pub fn id(&self) -> &CommitId {
        &self.id
    }

    pub fn parent(&self) -> &CommitId {
        &self.parent
    }
}
