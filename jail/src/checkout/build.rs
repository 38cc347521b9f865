//! Building a layer that holds a whole commit.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;

use policy::RepoPath;

use super::lock::Lock;
use super::{Built, Facts, Job};
use crate::error::Context;
use crate::files::{ancestors, components, join};
use crate::git::{EntryMode, Git, Repo, TreeEntry};
use crate::pointer::Pointer;
use crate::view::View;
use crate::worker::Supervisor;
use crate::{CommitId, Error, Result, Watch, limits};

/// Git compares each named path with every entry, so with more it is quicker to refresh them all.
const FEW_PATHS: usize = 100;

pub(crate) fn is_attributes(path: &[u8]) -> bool {
    components(path).last() == Some(b".gitattributes")
}

pub(super) struct Builder<'a> {
    pub(super) job: &'a Job,
    /// It reads the mirror's objects.
    pub(super) repo: Repo,
    pub(super) supervisor: Supervisor<'a>,
    /// The top of the work tree, which starts as an empty folder.
    pub(super) tree: PathBuf,
    /// Where the index is until it is finished.
    pub(super) index: PathBuf,
    pub(super) watch: &'a Watch,
}

impl<'a> Builder<'a> {
    /// Writes every file.
    pub(super) fn full(&self) -> Result<Built> {
        let (entries, size) = self.list_all()?;
        check_shape(&self.job.commit, &entries)?;
        self.git().args(["read-tree", self.job.commit.as_str()]).run()?;
        self.git().args(["checkout-index", "--all"]).run()?;
        let mut facts = self.facts(&entries, size).context("read the checkout's attributes")?;
        let paths: Vec<_> = entries.iter().map(|entry| &entry.path[..]).collect();
        let filled = self.fill_lfs_files(&paths, &mut facts)?;
        let bytes = self.finish(
            &Lock::new(self.job.rules.as_ref(), &self.job.root, &entries),
            None,
            &filled,
        )?;
        Ok(Built { facts, is_delta: false, is_base: true, bytes, filled })
    }

    /// Locks the layer and gives it its `.git`. `only` names its files, unless it has them all.
    pub(super) fn finish(
        &self,
        lock: &Lock,
        only: Option<&[&[u8]]>,
        filled: &[Pointer],
    ) -> Result<u64> {
        let action = format!("check out commit {}", self.job.commit);
        let top = File::open(&self.tree).context(&action)?;
        let bytes = lock.apply(top.as_fd(), b".", &self.job.root).context(&action)?;
        // Only now are the times final, so only now can the index record them.
        let mut git = self.git().config("core.preloadIndex", "false");
        if !filled.is_empty() {
            // Each LFS file was just written from its pointer, so that is what it cleans to.
            git =
                git.config("filter.lfs.clean", format!("git cat-file blob {}:%f", self.job.commit));
        }
        match only {
            Some([]) => Vec::new(),
            Some(paths) if paths.len() <= FEW_PATHS => git
                .args(["add", "--refresh", "--pathspec-file-nul", "--pathspec-from-file=-"])
                .run_with(&paths.join(&0))?,
            _ => git.args(["update-index", "-q", "--ignore-missing", "--refresh"]).run()?,
        };
        self.write_git_dir(filled).context(&action)?;
        let git_bytes =
            lock.apply(top.as_fd(), b".git", &join(&self.job.root, b".git")).context(&action)?;
        Ok(bytes + git_bytes)
    }

    fn write_git_dir(&self, filled: &[Pointer]) -> io::Result<()> {
        let dir = self.tree.join(".git");
        let usual = ["hooks", "info", "objects/info", "objects/pack", "refs/heads", "refs/tags"];
        let objects = filled.iter().map(|file| file.path_in_git_dir().with_file_name(""));
        for folder in usual.map(PathBuf::from).into_iter().chain(objects) {
            fs::create_dir_all(dir.join(folder))?;
        }
        self.job.git_files.write(&dir)?;
        fs::copy(&self.index, dir.join("index")).map(drop)
    }

    fn facts(&self, entries: &[TreeEntry], size: u64) -> io::Result<Facts> {
        let view = View::of(File::open(&self.tree)?)?;
        let submodules = entries.iter().filter(|entry| entry.mode == EntryMode::Submodule);
        let submodules = submodules.map(|entry| entry.path.clone()).collect();
        let mut facts = Facts {
            commit: self.job.commit.clone(),
            files: entries.len(),
            size,
            submodules,
            lfs: false,
            lfs_missing: Vec::new(),
            has_attributes: false,
            filters_or_encodes: false,
        };
        let rules = entries.iter().filter(|entry| is_attributes(&entry.path));
        let rules = rules.map(|entry| view.read_file(&entry.path, limits::RULE_FILE_BYTES));
        facts.set_attributes(&rules.collect::<io::Result<Vec<_>>>()?);
        Ok(facts)
    }

    pub(super) fn git(&self) -> Git<'a> {
        let git = self.repo.git(format_args!("check out commit {}", self.job.commit), self.watch);
        git.work_tree(&self.tree, &self.index)
            .config("core.checkStat", "minimal")
            .config("core.trustCtime", "false")
            .config("core.fsync", "none")
    }
}

/// Refuses a tree that only a forger makes: with one name twice, a link could stand in for a folder.
pub(super) fn check_shape(commit: &CommitId, entries: &[TreeEntry]) -> Result<()> {
    let refuse = |path: &[u8], fault: &str| {
        Err(Error::Invalid(format!(
            "commit {commit} cannot be checked out: {} {fault}",
            RepoPath::new(path)
        )))
    };
    let mut paths = HashMap::with_capacity(entries.len());
    if let Some(entry) =
        entries.iter().find(|entry| paths.insert(&entry.path[..], entry.mode).is_some())
    {
        return refuse(&entry.path, "is in it twice");
    }
    let mut last_parent = None;
    for TreeEntry { path, .. } in entries {
        let parent = ancestors(path).next_back();
        if parent == std::mem::replace(&mut last_parent, parent) {
            continue;
        }
        if let Some(folder) = ancestors(path)
            .find(|folder| paths.get(folder).is_some_and(|&mode| mode != EntryMode::Tree))
        {
            return refuse(folder, "is both a file and a folder");
        }
        if components(path).count() > limits::PATH_DEPTH {
            return refuse(path, &format!("is more than {} levels deep", limits::PATH_DEPTH));
        }
    }
    Ok(())
}
