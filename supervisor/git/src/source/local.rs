//! A repository on this host, read and written as its owner.

use std::fs::File;
use std::io::ErrorKind;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use jail::error::Context;
use jail::files::as_path;
use jail::git::Repo;
use monitor_client::git::Operation;
use monitor_client::{RepoName, Repository};

use super::StoredCommit;
use crate::{Branch, CommitId, Error, Result, Watch};

#[derive(Clone, Debug)]
pub(crate) struct Local {
    pub(crate) repo: Repo,
    pub(super) work_tree: Option<PathBuf>,
    owner: u32,
}

impl Local {
    /// Finds the repository that holds `path`, without running git.
    pub(super) fn discover(path: &Path) -> Result<Self> {
        let (name, found) = match RepoName::find(path) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                return Err(Error::Invalid(error.to_string()));
            }
            found => found.context(format_args!("open the repository at {path:?}"))?,
        };
        let (owner, Repository { git_dir, common_dir, work_tree, .. }) = (found.owner(), found);
        let repo =
            Repo { git_dir: git_dir.into(), common_dir: common_dir.into(), foreign: Some(name) };
        Ok(Self { repo, work_tree: work_tree.map(Into::into), owner })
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
        let Repo { git_dir, common_dir, .. } = &self.repo;
        let work_tree = self.work_tree.as_ref().map(|tree| tree.join(path));
        let absorbed = [git_dir, common_dir].map(|dir| {
            let modules = dir.join("modules");
            Some(modules.join(name)).filter(|place| place.starts_with(modules))
        });
        let embedded = work_tree.as_ref().map(|tree| tree.join(".git"));
        let open = |place: PathBuf| {
            let found = Self::discover(&place).ok().filter(|found| found.repo.git_dir == place)?;
            let is_owners = self.owner == 0 || found.owner == self.owner;
            is_owners.then(|| Self { work_tree: work_tree.clone(), ..found })
        };
        absorbed.into_iter().chain([embedded]).flatten().filter_map(open).collect()
    }

    /// The URL of the repository that this one was cloned from.
    pub(super) fn upstream(&self, watch: &Watch) -> Result<Option<String>> {
        let action = format_args!("read the settings of {:?}", self.root());
        let url = self.repo.run(Operation::UpstreamUrl, action, watch).run()?;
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
        let action = format_args!("list the branches of {:?}", self.root());
        self.repo
            .run(Operation::ListRefs, action, watch)
            .args([&full])
            .args(above.iter().map(|name| as_path(name)))
            .run()
    }

    /// Stores a pack and moves a branch, if it has the expected value. No work tree is touched.
    pub(crate) fn receive(
        &self,
        pack: impl FnOnce() -> Result<File>,
        stored: &StoredCommit,
        branch: &Branch,
        expected: Option<&CommitId>,
        watch: &Watch,
    ) -> Result<()> {
        let git = |operation| {
            self.repo.run(
                operation,
                format_args!("write branch {branch} in {:?}", self.root()),
                watch,
            )
        };
        let name = branch.full_name();
        let (trees, parent, pack) = std::thread::scope(|scope| {
            let trees = scope.spawn(|| git(Operation::ListWorkTrees).run());
            let parent = scope.spawn(|| self.repo.resolve(stored.parent().as_str(), watch));
            let pack = pack();
            (trees.join(), parent.join(), pack)
        });
        let (trees, parent) = (
            trees.unwrap_or_else(|panic| resume_unwind(panic)),
            parent.unwrap_or_else(|panic| resume_unwind(panic)),
        );
        if trees?.lines().any(|line| line.strip_prefix(b"branch ") == Some(name.as_bytes())) {
            return Err(Error::Conflict(format!(
                "branch {branch} is checked out: switch to another, then publish again"
            )));
        }
        if parent?.is_none() {
            return Err(Error::Conflict(format!(
                "{:?} no longer has commit {}",
                self.root(),
                stored.parent()
            )));
        }
        git(Operation::Unpack).input_file(pack?).run()?;
        let values = [stored.id().as_str(), expected.map_or("", CommitId::as_str)];
        git(Operation::UpdateBranch(branch.to_string())).args(values).run().map(drop)
    }
}
