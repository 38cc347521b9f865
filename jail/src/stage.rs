//! A throwaway repository in which git converts a few files, as a commit's attributes say.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::Context;
use crate::files::{Scratch, ancestors, join};
use crate::git::{EntryMode, Git, Repo, TreeEntry};
use crate::{CommitId, Result, Watch};

/// Its work tree starts empty.
pub(crate) struct Stage<'a> {
    pub(crate) tree: PathBuf,
    repo: Repo,
    scratch: Scratch,
    watch: &'a Watch,
}

impl<'a> Stage<'a> {
    /// Its index has what the commit has at `paths`. It borrows the objects of `git_dir`.
    pub(crate) fn new(
        git_dir: &Path,
        work: &Path,
        commit: &CommitId,
        paths: &BTreeSet<Vec<u8>>,
        watch: &'a Watch,
    ) -> Result<Self> {
        let scratch = Scratch::new(work)?;
        let repo = Repo::at(git_dir).borrower(&scratch.path().join("git"), commit.is_sha256())?;
        let stage = Self { tree: scratch.path().join("tree"), repo, scratch, watch };
        fs::create_dir(&stage.tree).context("make a work tree")?;
        stage.add(commit, paths).map(|()| stage)
    }

    /// Puts what the commit has at `paths` into the index.
    pub(crate) fn add(&self, commit: &CommitId, paths: &BTreeSet<Vec<u8>>) -> Result<()> {
        let entries = self.repo.entries_at(commit, paths, self.watch)?;
        let files = entries.iter().filter(|entry| entry.mode != EntryMode::Submodule);
        let lines: Vec<_> = files.flat_map(TreeEntry::index_line).collect();
        self.git().args(["update-index", "-z", "--index-info"]).run_with(&lines).map(drop)
    }

    pub(crate) fn git(&self) -> Git<'a> {
        self.repo
            .git("apply the repository's attributes", self.watch)
            .work_tree(&self.tree, &self.scratch.path().join("index"))
            .config("core.safecrlf", "false")
    }
}

/// Each `.gitattributes` that could apply to one of the paths.
pub(crate) fn attribute_files(paths: &[&[u8]]) -> BTreeSet<Vec<u8>> {
    let folders = paths.iter().flat_map(|path| ancestors(path)).chain([&b""[..]]);
    folders.map(|folder| join(folder, b".gitattributes")).collect()
}
