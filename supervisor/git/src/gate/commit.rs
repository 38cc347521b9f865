//! Checking that the commit which a jail wrote is the change that was judged.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use bstr::ByteSlice;
use jail::files::Scratch;
use jail::git::{Repo, records};

use crate::{Checkout, CommitId, Error, FileChange, Result, StoredCommit, Uploads, Watch};

/// A change that broke no rule. Only [`Gate::judge`](super::Gate::judge) makes one.
#[derive(Debug)]
pub struct VerifiedChange {
    /// Agents read the mirror, so until it is stored the commit is in this throwaway repository.
    pub(crate) repo: Repo,
    pub(crate) mirror_dir: PathBuf,
    pub(crate) commit: StoredCommit,
    tree: CommitId,
    /// The LFS objects that its pointers stand for.
    pub(crate) uploads: Uploads,
    _scratch: Scratch,
}

impl VerifiedChange {
    /// The id of its commit's tree.
    pub fn tree(&self) -> String {
        self.tree.to_string()
    }
}

/// The commit must be on the pinned one alone, change just these files, and add no submodule.
pub(super) fn verify(
    checkout: &Checkout,
    (id, pack): (Option<CommitId>, Option<File>),
    files: &[FileChange],
    uploads: Uploads,
    watch: &Watch,
) -> Result<VerifiedChange> {
    let wrong = || Error::Failed("the gate's jail wrote another commit than it reported".into());
    let id = id.ok_or_else(wrong)?;
    let (mirror, parent, scratch) =
        (&checkout.mirror, checkout.commit(), checkout.mirror.cache.scratch()?);
    let repo = mirror.repo.borrower(scratch.path(), parent.is_sha256())?;
    let git = || repo.git("check the commit", watch).config("core.fsync", "none");
    pack.map(|pack| git().args(["index-pack", "--stdin"]).input_file(pack).run()).transpose()?;
    let output = git()
        .args(["diff-tree", "-r", "-z", "--no-renames", "--format=%T %P", id.as_str()])
        .run()?;

    // After the parents, each file has a record of its old and new mode and id, and one of its path.
    let records: Vec<_> = records(&output).collect();
    let (parents, changes) = records.split_first().ok_or_else(wrong)?;
    let (tree, parents) = parents.split_once_str(" ").ok_or_else(wrong)?;
    let is_submodule =
        |change: &[&[u8]]| change[0].split(|&byte| byte == b' ').nth(1) == Some(b"160000");
    let changed: BTreeSet<_> = changes.iter().skip(1).step_by(2).copied().collect();
    let judged: BTreeSet<_> = files.iter().map(|file| file.path.as_bytes()).collect();
    if parents != parent.as_str().as_bytes()
        || changed != judged
        || changes.chunks(2).any(is_submodule)
    {
        return Err(wrong());
    }
    let (commit, mirror_dir) =
        (StoredCommit { id, parent: parent.clone() }, mirror.repo.git_dir.clone());
    Ok(VerifiedChange {
        repo,
        mirror_dir,
        commit,
        tree: CommitId::leading(tree)?,
        uploads,
        _scratch: scratch,
    })
}
