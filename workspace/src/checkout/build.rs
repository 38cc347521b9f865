//! Building one layer: a whole commit, or its difference from a whole one.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use policy::{Policy, RepoPath};
use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::lock::Lock;
use super::{Facts, MEMORY_PATH, OBJECTS_INSIDE};
use crate::error::Context;
use crate::files::{ancestors, as_path, components};
use crate::git::{EntryMode, Git, Repo, TreeEntry};
use crate::view::View;
use crate::{CommitId, Error, FileRead, Mirror, Result, Watch, limits};

/// The branch that the agent finds checked out.
const BRANCH: &str = "work";

/// An overlay changes inode numbers and owners, so git may compare only time and size.
const CORE: &str = "bare = false\n\tfileMode = true\n\tlogAllRefUpdates = true\n\tcheckStat = minimal\n\ttrustCtime = false\n\
                    [gc]\n\tauto = 0\n[maintenance]\n\tauto = false";

fn is_attributes(path: &[u8]) -> bool {
    components(path).last() == Some(b".gitattributes")
}

pub(super) struct Builder<'a> {
    mirror: &'a Mirror,
    commit: &'a CommitId,
    entries: Vec<TreeEntry>,
    lock: Lock<'a>,
    tree: PathBuf,
    index: PathBuf,
    watch: &'a Watch,
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        mirror: &'a Mirror,
        commit: &'a CommitId,
        policy: &'a Policy,
        scratch: &Path,
        tree: PathBuf,
        watch: &'a Watch,
    ) -> Result<Self> {
        let entries = mirror.repo.entries(commit, watch)?;
        check_shape(commit, &entries)?;
        fs::create_dir_all(&tree).to("make a folder for the checkout")?;
        Ok(Self {
            mirror,
            commit,
            lock: Lock::new(policy, &entries),
            entries,
            tree,
            index: scratch.join("index"),
            watch,
        })
    }

    /// Writes every file. Gives the commit's facts and the layer's size.
    pub(super) fn full(&self) -> Result<(Facts, u64)> {
        self.git().args(["read-tree", self.commit.as_str()]).run()?;
        self.git().args(["checkout-index", "--all"]).run()?;
        self.finish(None, &[])
    }

    /// Writes only what differs from the layer `base`. Where that does not pay, it writes nothing.
    pub(super) fn delta(
        &self,
        base: &Path,
        base_commit: &CommitId,
    ) -> Result<Option<(Facts, u64)>> {
        let changed = self.mirror.repo.changed_paths(base_commit, self.commit, self.watch)?;
        // New attributes can change the bytes of any file.
        if changed.len() > (self.entries.len() / 4).max(100)
            || changed.iter().any(|path| is_attributes(path))
        {
            return Ok(None);
        }
        let present: HashSet<_> = self.entries.iter().map(|entry| &entry.path[..]).collect();
        let (written, deleted): (Vec<_>, Vec<_>) =
            changed.iter().map(|path| &path[..]).partition(|path| present.contains(path));
        fs::copy(base.join(".git/index"), &self.index).to("copy the index")?;
        self.git().args(["read-tree", "--reset", "-i", self.commit.as_str()]).run()?;
        self.git().args(["checkout-index", "-z", "--stdin"]).run_with(&written.join(&0))?;
        self.finish(Some(base), &deleted).map(Some)
    }

    fn finish(&self, base: Option<&Path>, deleted: &[&[u8]]) -> Result<(Facts, u64)> {
        let action = format!("check out commit {}", self.commit);
        self.hide(deleted).to(&action)?;
        let root = File::open(&self.tree).to(&action)?;
        let mut bytes = self.lock.apply(root.as_fd(), b".", b"").to(&action)?;
        // Only now are the times final, so only now can the index record them.
        self.git()
            .config("core.preloadIndex", "false")
            .args(["update-index", "-q", "--ignore-missing", "--refresh"])
            .run()?;
        self.write_git_dir(&self.mirror.repo.shallow()?).to(&action)?;
        bytes += self.lock.apply(root.as_fd(), b".git", b".git").to(&action)?;
        let layers: Vec<_> = [&*self.tree].into_iter().chain(base).map(PathBuf::from).collect();
        Ok((View::of_layers(&layers).and_then(|view| self.facts(&view)).to(action)?, bytes))
    }

    /// Covers each deleted path with a whiteout, at the outermost folder that went with it.
    fn hide(&self, deleted: &[&[u8]]) -> io::Result<()> {
        if deleted.is_empty() {
            return Ok(());
        }
        let submodules = self
            .entries
            .iter()
            .filter(|entry| entry.mode == EntryMode::Submodule)
            .map(|entry| &entry.path[..]);
        let folders: HashSet<_> = self
            .entries
            .iter()
            .flat_map(|entry| ancestors(&entry.path))
            .chain(submodules)
            .collect();
        let gone = deleted.iter().filter_map(|&path| {
            ancestors(path).chain([path]).find(|outer| !folders.contains(outer))
        });
        for path in gone.collect::<BTreeSet<_>>() {
            let target = self.tree.join(as_path(path));
            fs::create_dir_all(target.parent().unwrap_or(&self.tree))?;
            match mknodat(CWD, target, FileType::CharacterDevice, Mode::empty(), 0) {
                // A file has taken the folder's place, and hides it just as well.
                Ok(()) | Err(rustix::io::Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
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

    fn facts(&self, view: &View) -> io::Result<Facts> {
        let submodules = self.entries.iter().filter(|entry| entry.mode == EntryMode::Submodule);
        let submodules = submodules.map(|entry| entry.path.clone()).collect();
        let mut facts = Facts {
            commit: self.commit.clone(),
            submodules,
            lfs: false,
            has_attributes: false,
            filters_or_encodes: false,
        };
        for entry in self.entries.iter().filter(|entry| is_attributes(&entry.path)) {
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

    fn git(&self) -> Git<'a> {
        let git =
            self.mirror.repo.git(format_args!("check out commit {}", self.commit), self.watch);
        git.work_tree(&self.tree, &self.index)
            .config("core.checkStat", "minimal")
            .config("core.trustCtime", "false")
    }
}

/// Refuses a tree that only a forger makes: with one name twice, a link could stand in for a folder.
fn check_shape(commit: &CommitId, entries: &[TreeEntry]) -> Result<()> {
    let refuse = |path: &[u8], fault: &str| {
        Err(Error::Invalid(format!(
            "commit {commit} cannot be checked out: {} {fault}",
            RepoPath::new(path)
        )))
    };
    let mut paths = HashSet::with_capacity(entries.len());
    if let Some(entry) = entries.iter().find(|entry| !paths.insert(&entry.path[..])) {
        return refuse(&entry.path, "is in it twice");
    }
    let mut last_parent = None;
    for TreeEntry { path, .. } in entries {
        let parent = ancestors(path).next_back();
        if parent == std::mem::replace(&mut last_parent, parent) {
            continue;
        }
        if let Some(folder) = ancestors(path).find(|folder| paths.contains(folder)) {
            return refuse(folder, "is both a file and a folder");
        }
        if components(path).count() > limits::PATH_DEPTH {
            return refuse(path, &format!("is more than {} levels deep", limits::PATH_DEPTH));
        }
    }
    Ok(())
}
