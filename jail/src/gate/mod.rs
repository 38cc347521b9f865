//! The job that finds the change in an agent's tree, and writes it as a commit.
//!
//! It reports what changed, and what git could not carry. The policy is the supervisor's to apply.

pub mod artifacts;
mod convert;
mod draft;
mod examine;
mod git_dir;
mod head;
mod ignore;
mod lfs;
mod links;
mod scan;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use policy::{RepoPath, Rule, Source, Violation};
use serde::{Deserialize, Serialize};

pub use self::draft::{CommitText, Draft};
use crate::checkout::Facts;
use crate::pointer::Pointer;
use crate::view::Kind;
use crate::{CommitId, worker};

/// The jail's descriptors are the mounted overlay, its upper directory and, if setup or a snapshot
/// is among the layers, an overlay of just the lower ones.
#[derive(Serialize, Deserialize)]
pub struct Job {
    /// The git directory of the mirror, of which the jail sees only `objects`.
    pub mirror: PathBuf,
    /// The checkout's, top first.
    pub layers: Vec<PathBuf>,
    pub facts: Facts,
    /// Whether `.git/config` and the hooks must be as they were.
    pub locked: bool,
    /// Paths from the root that are never published, in `.gitignore` syntax.
    pub scratch_paths: Vec<String>,
    /// Untracked files that match these are no part of the change.
    pub artifacts: Vec<String>,
    /// Whether it is worth asking about credentials.
    pub has_credentials: bool,
    /// Without it, no patch and no commit are wanted.
    pub text: Option<CommitText>,
    /// An empty folder for the job's own files.
    pub work: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Does this folder of the upper directory hide the one below it? Only root can read that mark.
    ReplacesLower(Vec<u8>),
    /// Does the payload hold a live credential? The jail never learns one.
    HoldsCredential,
    /// Does one run over a line end? A patch puts `+` there, and masking would no longer find it.
    HoldsCredentialAcrossLines,
    /// The payload is the patch.
    TakePatch,
    /// The payload is a pack of the commit.
    TakePack,
    /// The payload is the content of a new LFS object.
    TakeLfsObject,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// In path order.
    pub files: Vec<ReportedFile>,
    /// Those of files that are no part of `files`, and of the whole change.
    pub violations: Vec<Violation>,
    /// The first paths that were left out only because of a new ignore rule. A folder ends in `/`.
    pub hidden: Vec<RepoPath>,
    /// How many such paths there are in all.
    pub hidden_count: u64,
    /// Where the agent's `HEAD` has been, latest first, unless it ended on the pinned commit.
    pub head_history: Vec<CommitId>,
    /// Present if a commit was asked for. What the mirror lacks of it was sent as a pack.
    pub commit: Option<CommitId>,
}

#[derive(Serialize, Deserialize)]
pub struct ReportedFile {
    pub change: FileChange,
    pub violations: Vec<Violation>,
    pub is_link: bool,
    /// What the commit holds in the place of an LFS file.
    pub pointer: Option<Pointer>,
    /// Whether the agent's tree has that pointer's content, and not just the pointer.
    pub has_content: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: RepoPath,
    pub status: Status,
    /// Removed plus added.
    pub lines: u64,
}

/// Does one [`Job`], and answers with a [`Report`].
pub fn serve(socket: &UnixStream, descriptors: Vec<OwnedFd>) -> io::Result<()> {
    worker::serve(socket, |job, supervisor| examine::examine(&job, &descriptors, supervisor))
}

/// A file's content, or a link's target.
pub struct Blob {
    pub kind: Kind,
    pub bytes: Vec<u8>,
}

/// One path that differs from the checkout. Its content is read once, and only this copy is used.
struct Edit {
    path: Vec<u8>,
    /// The size of what the checkout has there.
    old_size: Option<u64>,
    new: Option<Blob>,
    /// Present for an LFS file, whose `new` is then its pointer.
    large: Option<lfs::Large>,
}

impl Edit {
    fn status(&self) -> Status {
        match (self.old_size, &self.new) {
            (None, _) => Status::Added,
            (_, None) => Status::Deleted,
            _ => Status::Modified,
        }
    }

    fn new_bytes(&self) -> &[u8] {
        self.new.as_ref().map_or(&[], |blob| &blob.bytes)
    }
}

/// A breach of one of the runner's own rules.
pub fn violation(rule: Rule, path: Option<&[u8]>, detail: impl Into<String>) -> Violation {
    Violation {
        rule,
        path: path.map(|path| RepoPath::new(path).to_string()),
        source: Source::Runner,
        detail: detail.into(),
    }
}
