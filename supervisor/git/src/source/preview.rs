//! Reading a commit with no root and no state directory.

use bstr::ByteSlice;
use monitor_client::git::Operation;
use policy::{PastChange, RepoPath};

use super::origin::{Place, check_rev};
use super::remote::{Remote, Staging};
use crate::{Access, CommitId, FileRead, Origin, Result, Watch};
use jail::git::{Repo, records};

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

    /// The latest commits that changed a file, newest first, without merges. A binary file has no lines.
    pub fn history(&self, watch: &Watch) -> Result<Vec<PastChange>> {
        let git = self.repo.run(Operation::ListChanges, "read the history", watch);
        let output = git.run_with(format!("{}\n", self.commit).as_bytes())?;
        let mut history = Vec::<PastChange>::new();
        for record in records(&output) {
            let fields: Vec<_> = record.trim_ascii_start().splitn_str(3, "\t").collect();
            match (&fields[..], history.last_mut()) {
                ([added, removed, path], Some(change)) => {
                    let number = |text: &&[u8]| text.to_str_lossy().parse().unwrap_or(0u64);
                    change.lines += number(added) + number(removed);
                    change.paths.push(RepoPath::new(*path));
                }
                _ => history.push(PastChange::default()),
            }
        }
        history.retain(|change| !change.paths.is_empty());
        Ok(history)
    }

    pub fn tracked_paths(&self, watch: &Watch) -> Result<Vec<RepoPath>> {
        self.repo.tracked_paths(&self.commit, watch)
    }
}
