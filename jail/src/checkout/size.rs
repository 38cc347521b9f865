//! Listing a commit within its budget. A few trees that repeat one another can name a billion files.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::build::Builder;
use crate::git::{EntryMode, TreeEntry};
use crate::{CommitId, Error, Result, limits};

const BLOCK: u64 = 4096;

/// What a file or folder of this size takes on disk. An empty one counts too, for its inode.
pub(super) fn on_disk(size: u64) -> u64 {
    size.div_ceil(BLOCK).max(1).saturating_mul(BLOCK)
}

impl Builder<'_> {
    pub(super) fn check_budget(&self, bytes: u64) -> Result<()> {
        let budget = &self.job.budget;
        if bytes > budget.bytes { Err(Error::Invalid(budget.exceeded.clone())) } else { Ok(()) }
    }

    /// Every file, link and submodule of the commit, and the size of them and their folders.
    pub(super) fn list_all(&self) -> Result<(Vec<TreeEntry>, u64)> {
        let (commit, budget) = (&self.job.commit, self.job.budget.bytes);
        let (mut entries, mut names, mut bytes) = (Vec::new(), 0, 0u64);
        let git = self.repo.git(format_args!("list commit {commit}"), self.watch);
        let whole =
            git.args(["ls-tree", "-r", "-t", "-l", "-z", commit.as_str()]).stream(|record| {
                if let Some(entry) = TreeEntry::parse(record) {
                    (names, bytes) = (names + 1, bytes.saturating_add(on_disk(entry.size)));
                    entries.extend(Some(entry).filter(|entry| entry.mode != EntryMode::Tree));
                }
                bytes <= budget && names <= limits::CHECKOUT_NAMES
            })?;
        self.check_budget(bytes)?;
        if !whole {
            return Err(Error::Invalid(format!(
                "commit {commit} has more than {} files and folders, which is more than \
                 limits.checkout can allow",
                limits::CHECKOUT_NAMES
            )));
        }
        Ok((entries, bytes))
    }

    /// The paths that differ from another commit, unless there are more than `most` or git fails.
    pub(super) fn list_changes(&self, since: &CommitId, most: usize) -> Option<BTreeSet<Vec<u8>>> {
        let commit = &self.job.commit;
        let (mut paths, mut records, mut is_tree) = (BTreeSet::new(), 0, false);
        let git = self.repo.git(format_args!("compare {since} with {commit}"), self.watch);
        // A record of modes and ids comes before each path. With `-t`, empty folders count too.
        let args = ["diff-tree", "-r", "-t", "-z", "--no-renames", since.as_str(), commit.as_str()];
        let whole = git.args(args).stream(|record| {
            if records % 2 == 0 {
                is_tree = record[1..].fields().take(2).any(|mode| mode == b"040000");
            } else if !is_tree {
                paths.insert(record.to_vec());
            }
            records += 1;
            paths.len() <= most && records <= 2 * most * limits::PATH_DEPTH
        });
        whole.ok()?.then_some(paths)
    }
}
