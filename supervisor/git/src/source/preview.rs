//! Reading a commit with no root and no state directory.

use policy::RepoPath;

use super::origin::{Place, check_rev};
use super::remote::{Remote, Staging};
use crate::{Access, CommitId, FileRead, Origin, Result, Watch};
use jail::git::Repo;

/// One commit, read in place from a local repository or from a temporary clone of a URL.
pub struct Preview {
    repo: Repo,
    commit: CommitId,
    _clone: Option<Staging>,
}

impl Preview {
    pub fn open(origin: &Origin, rev: &str, access: &Access, watch: &Watch) -> Result<Self> {
        check_rev(rev)?;
        let (repo, commit, clone) = match &origin.0 {
            Place::Local(local) => (local.repo.clone(), local.repo.resolve(rev, watch)?, None),
            Place::Remote(address) => {
                let remote = Remote::new(address, access, watch)?;
                let (staging, commit) = remote.fetch(rev, &remote.look_up(rev)?, None)?;
                (staging.repo.clone(), commit, Some(staging))
            }
        };
        Ok(Self { repo, commit: commit.ok_or_else(|| origin.unknown(rev))?, _clone: clone })
    }

    pub fn commit(&self) -> &CommitId {
        &self.commit
    }

    /// One answer for each path, in order.
    pub fn read_files(
        &self,
        paths: &[&str],
        max_bytes: u64,
        watch: &Watch,
    ) -> Result<Vec<FileRead>> {
        self.repo.read_files(&self.commit, paths, max_bytes, watch)
    }

    pub fn tracked_paths(&self, watch: &Watch) -> Result<Vec<RepoPath>> {
        self.repo.tracked_paths(&self.commit, watch)
    }
}
