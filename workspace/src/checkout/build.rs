//! Building a layer that holds a whole commit.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;

use bstr::ByteSlice;
use policy::{Policy, RepoPath};

use super::lock::Lock;
use super::{Facts, MEMORY_PATH, OBJECTS_INSIDE};
use crate::error::Context;
use crate::files::{ancestors, components};
use crate::git::{EntryMode, Git, Repo, TreeEntry};
use crate::view::View;
use crate::{CommitId, Error, FileRead, Mirror, Result, Watch, limits};

/// The branch that the agent finds checked out.
const BRANCH: &str = "work";

/// An overlay changes inode numbers and owners, so git may compare only time and size.
const CORE: &str = "bare = false\n\tfileMode = true\n\tlogAllRefUpdates = true\n\tcheckStat = minimal\n\ttrustCtime = false\n\
                    [gc]\n\tauto = 0\n[maintenance]\n\tauto = false";

/// Git compares each named path with every entry, so with more it is quicker to refresh them all.
const FEW_PATHS: usize = 100;

pub(super) fn is_attributes(path: &[u8]) -> bool {
    components(path).last() == Some(b".gitattributes")
}

pub(super) struct Builder<'a> {
    pub(super) mirror: &'a Mirror,
    pub(super) commit: &'a CommitId,
    pub(super) policy: Option<&'a Policy>,
    /// The layer, which starts as an empty folder.
    pub(super) tree: PathBuf,
    /// Where the index is until it is finished.
    pub(super) index: PathBuf,
    pub(super) watch: &'a Watch,
}

impl<'a> Builder<'a> {
    /// Writes every file. Gives the commit's facts and the layer's size.
    pub(super) fn full(&self) -> Result<(Facts, u64)> {
        let entries = self.mirror.repo.entries(self.commit, self.watch)?;
        check_shape(self.commit, &entries)?;
        self.git().args(["read-tree", self.commit.as_str()]).run()?;
        self.git().args(["checkout-index", "--all"]).run()?;
        let bytes = self.finish(&Lock::new(self.policy, &entries), None)?;
        Ok((self.facts(&entries).to("read the checkout's attributes")?, bytes))
    }

    /// Locks the layer and gives it its `.git`. `only` names its files, unless it has them all.
    pub(super) fn finish(&self, lock: &Lock, only: Option<&[&[u8]]>) -> Result<u64> {
        let action = format!("check out commit {}", self.commit);
        let root = File::open(&self.tree).to(&action)?;
        let bytes = lock.apply(root.as_fd(), b".", b"").to(&action)?;
        // Only now are the times final, so only now can the index record them.
        let git = self.git().config("core.preloadIndex", "false");
        match only {
            Some([]) => Vec::new(),
            Some(paths) if paths.len() <= FEW_PATHS => git
                .args(["add", "--refresh", "--pathspec-file-nul", "--pathspec-from-file=-"])
                .run_with(&paths.join(&0))?,
            _ => git.args(["update-index", "-q", "--ignore-missing", "--refresh"]).run()?,
        };
        self.write_git_dir(&self.mirror.repo.shallow()?).to(&action)?;
        Ok(bytes + lock.apply(root.as_fd(), b".git", b".git").to(action)?)
    }

    fn write_git_dir(&self, shallow: &[u8]) -> io::Result<()> {
        let dir = self.tree.join(".git");
        for folder in ["hooks", "info", "objects/info", "objects/pack", "refs/heads", "refs/tags"] {
            fs::create_dir_all(dir.join(folder))?;
        }
        fs::write(dir.join("config"), Repo::config(self.commit.is_sha256(), CORE))?;
        fs::write(dir.join("HEAD"), format!("ref: refs/heads/{BRANCH}\n"))?;
        fs::write(dir.join("refs/heads").join(BRANCH), format!("{}\n", self.commit))?;
        fs::write(dir.join("info/exclude"), format!("/{MEMORY_PATH}\n"))?;
        fs::write(dir.join("objects/info/alternates"), format!("{OBJECTS_INSIDE}\n"))?;
        if !shallow.is_empty() {
            fs::write(dir.join("shallow"), shallow)?;
        }
        fs::rename(&self.index, dir.join("index"))
    }

    fn facts(&self, entries: &[TreeEntry]) -> io::Result<Facts> {
        let view = View::of(File::open(&self.tree)?)?;
        let submodules = entries.iter().filter(|entry| entry.mode == EntryMode::Submodule);
        let submodules = submodules.map(|entry| entry.path.clone()).collect();
        let mut facts = Facts {
            commit: self.commit.clone(),
            files: entries.len(),
            submodules,
            lfs: false,
            has_attributes: false,
            filters_or_encodes: false,
        };
        for entry in entries.iter().filter(|entry| is_attributes(&entry.path)) {
            facts.has_attributes = true;
            match view.read_file(&entry.path, limits::RULE_FILE_BYTES)? {
                FileRead::Bytes(rules) => {
                    facts.lfs |= rules.contains_str("filter=lfs");
                    facts.filters_or_encodes |= rules.contains_str("filter=")
                        || rules.contains_str("working-tree-encoding");
                }
                _ => facts.filters_or_encodes = true,
            }
        }
        Ok(facts)
    }

    pub(super) fn git(&self) -> Git<'a> {
        let git =
            self.mirror.repo.git(format_args!("check out commit {}", self.commit), self.watch);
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
