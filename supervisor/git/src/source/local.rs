//! A repository on this host, read and written as its owner.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::StoredCommit;
use crate::{Branch, CommitId, Error, FileRead, Result, User, Watch};
use jail::error::Context;
use jail::files::{as_path, optional};
use jail::git::Repo;
use jail::view::View;

#[derive(Clone, Debug)]
pub(crate) struct Local {
    pub(crate) repo: Repo,
    pub(super) work_tree: Option<PathBuf>,
}

fn is_git_dir(dir: &Path) -> bool {
    dir.join("HEAD").is_file() && (dir.join("objects").is_dir() || dir.join("commondir").is_file())
}

/// Follows a file such as `.git` or `commondir`, which holds a path from its own folder.
fn follow(dir: &Path, name: &str, prefix: &str) -> io::Result<Option<PathBuf>> {
    let FileRead::Bytes(line) = View::of(File::open(dir)?)?.read_file(name.as_bytes(), 8192)?
    else {
        return Ok(None);
    };
    line.trim_end()
        .strip_prefix(prefix.as_bytes())
        .map(|path| dir.join(as_path(path)).canonicalize())
        .transpose()
}

impl Local {
    /// Finds the repository that holds `path`, without running git.
    pub(super) fn discover(path: &Path) -> Result<Self> {
        let action = format!("open the repository at {path:?}");
        let start = optional(path.canonicalize()).context(&action)?;
        let start = start.ok_or_else(|| {
            Error::Invalid(format!("there is no repository at {path:?}: no such folder"))
        })?;
        for dir in start.ancestors().filter(|dir| dir.is_dir()) {
            if let Some(entry) =
                optional(fs::symlink_metadata(dir.join(".git"))).context(&action)?
            {
                let git_dir = follow(dir, ".git", "gitdir: ").context(&action)?;
                let git_dir =
                    git_dir.map_or_else(|| dir.join(".git").canonicalize(), Ok).context(&action)?;
                return Self::open(git_dir, Some(dir.into()), entry.uid());
            }
            if is_git_dir(dir) {
                return Self::open(dir.into(), None, dir.metadata().context(&action)?.uid());
            }
        }
        Err(Error::Invalid(format!("{path:?} is not in a git repository: name one with --repo")))
    }

    fn open(git_dir: PathBuf, work_tree: Option<PathBuf>, finder: u32) -> Result<Self> {
        if !is_git_dir(&git_dir) {
            return Err(Error::Invalid(format!("{git_dir:?} is not a git repository")));
        }
        let action = format!("open the repository at {git_dir:?}");
        let common_dir =
            follow(&git_dir, "commondir", "").context(&action)?.unwrap_or_else(|| git_dir.clone());
        let owner = common_dir.metadata().context(&action)?;
        // Otherwise a user could point at a repository that they cannot read, and have it read as its owner.
        if [finder, git_dir.metadata().context(&action)?.uid()]
            .iter()
            .any(|&uid| uid != 0 && uid != owner.uid())
        {
            return Err(Error::Invalid(format!(
                "the path leads to another user's repository: name {common_dir:?} itself"
            )));
        }
        let user = (owner.uid() != 0).then(|| User::with_uid(owner.uid(), owner.gid()));
        Ok(Self { repo: Repo { git_dir, common_dir, user }, work_tree })
    }

    /// The main work tree, or the bare repository.
    pub(super) fn root(&self) -> &Path {
        let dir = &self.repo.common_dir;
        dir.parent().filter(|_| dir.ends_with(".git")).unwrap_or(dir)
    }

    pub(super) fn is_bare(&self) -> bool {
        self.work_tree.is_none() && !self.repo.common_dir.ends_with(".git")
    }

    /// The clones of a submodule that this repository holds. Its name and path are a commit's
    /// words, so neither may lead through a link or out of the repository.
    pub(super) fn submodule(&self, name: &str, path: &str) -> Vec<Self> {
        let Repo { git_dir, common_dir, user } = &self.repo;
        let work_tree = self.work_tree.as_ref().map(|tree| tree.join(path));
        let absorbed = [git_dir, common_dir].map(|dir| {
            let modules = dir.join("modules");
            Some(modules.join(name)).filter(|place| place.starts_with(modules))
        });
        let embedded = work_tree.as_ref().map(|tree| tree.join(".git"));
        let owner = user.as_ref().map_or(0, |user| user.uid);
        let places = absorbed.into_iter().chain([embedded]).flatten();
        let direct = places.filter(|place| place.canonicalize().is_ok_and(|real| real == *place));
        direct.filter_map(|place| Self::open(place, work_tree.clone(), owner).ok()).collect()
    }

    /// The URL of the repository that this one was cloned from.
    pub(super) fn upstream(&self, watch: &Watch) -> Result<Option<String>> {
        let git = self.repo.git(format_args!("read the settings of {:?}", self.root()), watch);
        let url = git.args(["config", "--default", "", "--get", "remote.origin.url"]).run()?;
        Ok(Some(url.trim().to_str_lossy().into_owned()).filter(|url| !url.is_empty()))
    }

    /// A work tree's `HEAD` is merely what its user has checked out, so it comes last.
    pub(super) fn default_tip(&self, watch: &Watch) -> Result<Option<CommitId>> {
        let revs = ["refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master", "HEAD"];
        Ok(self
            .repo
            .resolve_all(if self.is_bare() { &["HEAD"] } else { &revs }, watch)?
            .into_iter()
            .flatten()
            .next())
    }

    /// Lines of id and name, for the branches that could clash with this one.
    pub(super) fn branches_near(&self, branch: &Branch, watch: &Watch) -> Result<Vec<u8>> {
        let full = branch.full_name();
        // A pattern matches all that is below it. The brackets keep a folder from doing so.
        let above = jail::files::ancestors(full.as_bytes())
            .skip(2)
            .map(|folder| [b"[r]", &folder[1..]].concat());
        let above: Vec<_> = above.collect();
        let git = self.repo.git(format_args!("list the branches of {:?}", self.root()), watch);
        git.args(["for-each-ref", "--format=%(objectname)\t%(refname)", &full])
            .args(above.iter().map(|name| as_path(name)))
            .run()
    }

    /// Stores a pack and moves a branch, if it has the expected value. No work tree is touched.
    pub(super) fn receive(
        &self,
        pack: File,
        stored: &StoredCommit,
        branch: &Branch,
        expected: Option<&CommitId>,
        watch: &Watch,
    ) -> Result<()> {
        let git = || {
            self.repo
                .git(format_args!("write branch {branch} in {:?}", self.root()), watch)
                .config("core.fsync", "committed")
        };
        let name = branch.full_name();
        let trees = git().args(["worktree", "list", "--porcelain"]).run()?;
        if trees.lines().any(|line| line.strip_prefix(b"branch ") == Some(name.as_bytes())) {
            return Err(Error::Conflict(format!(
                "branch {branch} is checked out: switch to another, then publish again"
            )));
        }
        if self.repo.resolve(stored.parent().as_str(), watch)?.is_none() {
            return Err(Error::Conflict(format!(
                "{:?} no longer has commit {}",
                self.root(),
                stored.parent()
            )));
        }
        git()
            .config("core.fsyncMethod", "batch")
            .args(["unpack-objects", "-q"])
            .input_file(pack)
            .run()?;
        let old = expected.map_or("", CommitId::as_str);
        git()
            .args(["update-ref", "--no-deref", "-m", "runnerd", &name, stored.id().as_str(), old])
            .run()
            .map(drop)
    }
}
