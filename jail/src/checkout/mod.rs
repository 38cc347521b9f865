//! The job that writes a commit's files into a layer.

mod attributes;
mod build;
mod delta;
mod lfs;
mod lock;
mod size;

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use policy::EditRules;
use serde::{Deserialize, Serialize};

pub(crate) use self::build::is_attributes;
pub use self::lock::{Lock, Ownership};
use crate::error::Context;
use crate::files::as_path;
use crate::git::Repo;
use crate::pointer::Pointer;
use crate::{CommitId, Watch, worker};

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// The git directory of a mirror, of which the jail sees only `objects`.
    pub mirror: PathBuf,
    pub commit: CommitId,
    /// Without them, nothing is locked.
    pub rules: Option<EditRules>,
    /// The path of the submodule that is checked out, or nothing.
    pub root: Vec<u8>,
    pub git_files: GitFiles,
    /// The layers of another commit, top first, if the difference from it would do.
    pub base: Option<(Vec<PathBuf>, Facts)>,
    pub lfs_store: PathBuf,
    pub budget: Budget,
    pub layer: PathBuf,
    /// An empty folder for the job's own files.
    pub work: PathBuf,
}

/// How much a checkout may take on disk, and the error for one that would take more.
#[derive(Clone, Serialize, Deserialize)]
pub struct Budget {
    pub bytes: u64,
    pub exceeded: String,
}

/// The small files of a `.git`: each path from there, with its content.
#[derive(Serialize, Deserialize)]
pub struct GitFiles(pub Vec<(String, Vec<u8>)>);

impl GitFiles {
    fn write(&self, git_dir: &Path) -> io::Result<()> {
        self.0.iter().try_for_each(|(name, content)| {
            let path = git_dir.join(name);
            fs::create_dir_all(path.parent().unwrap_or(git_dir))?;
            fs::write(path, content)
        })
    }
}

/// The job's one question: put these objects into the LFS store, as far as they can be had.
#[derive(Serialize, Deserialize)]
pub struct Provide(pub Vec<Pointer>);

#[derive(Serialize, Deserialize)]
pub struct Built {
    pub facts: Facts,
    /// Whether the layer holds only the difference from the job's `base`.
    pub is_delta: bool,
    /// Whether later commits should be stored as their difference from this one.
    pub is_base: bool,
    /// What the layer takes on disk.
    pub bytes: u64,
    /// The objects of the LFS files that were written. `.git` has a folder ready for each.
    pub filled: Vec<Pointer>,
}

/// What is known of a commit without looking at all of it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    pub commit: CommitId,
    /// How many the whole checkout has.
    pub(crate) files: usize,
    /// What the whole checkout takes on disk, at most.
    pub size: u64,
    pub submodules: Vec<Vec<u8>>,
    /// Whether an attribute may make a file an LFS file.
    pub lfs: bool,
    /// The LFS files that are still pointers.
    pub lfs_missing: Vec<LargeFile>,
    pub(crate) has_attributes: bool,
    /// Whether an attribute can matter to a file with no carriage return or `$Id` in it.
    pub(crate) filters_or_encodes: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LargeFile {
    pub path: Vec<u8>,
    pub pointer: Pointer,
}

/// Does one [`Job`], and answers with [`Built`].
pub fn serve(socket: &UnixStream, _: Vec<OwnedFd>) -> io::Result<()> {
    worker::serve(socket, |job: Job, supervisor| {
        let repo = Repo::at(&job.mirror).borrower(&job.work.join("git"), job.commit.is_sha256())?;
        let (tree, index) = (job.layer.join(as_path(&job.root)), job.work.join("index"));
        fs::create_dir_all(&tree).context("make a folder for the checkout")?;
        let builder =
            build::Builder { job: &job, repo, tree, index, supervisor, watch: &Watch::default() };
        let delta = job.base.as_ref().map(|(layers, facts)| builder.delta(layers, facts));
        delta.transpose()?.flatten().map_or_else(|| builder.full(), Ok)
    })
}
