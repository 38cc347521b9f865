//! The change: what differs between the agent's tree and the pinned commit, and whether it may be published.

mod convert;
mod credentials;
mod draft;
mod gate;
mod git_dir;
mod head;
mod ignore;
mod lfs;
mod links;
mod scan;

use std::os::fd::BorrowedFd;

use policy::{RepoPath, Rule, Source, Violation};

use crate::error::Context;
use crate::view::{Kind, View};
use crate::{FileRead, Result};
pub(crate) use credentials::Credentials;
pub use draft::CommitText;
pub(crate) use draft::Draft;
pub use gate::{Gate, Judgement, VerifiedChange};

/// An attempt's workspace, with every process in it dead or frozen.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    /// The mounted overlay.
    pub merged: BorrowedFd<'a>,
    /// Its upper directory, which only says where to look.
    pub upper: BorrowedFd<'a>,
    /// An overlay of just the agent's lower layers. Required whenever setup or a snapshot is among them.
    pub after_setup: Option<BorrowedFd<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub path: RepoPath,
    pub status: Status,
    /// Removed plus added.
    pub lines: u64,
}

/// What changed, and every rule that it breaks. Paths are the agent's words and may hold a credential.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// In path order.
    pub files: Vec<FileChange>,
    pub violations: Vec<Violation>,
    /// The first paths that were left out only because of a new ignore rule. A folder ends in `/`.
    pub hidden: Vec<RepoPath>,
    /// How many such paths there are in all.
    pub hidden_count: u64,
    /// What breaks no rule, but a reviewer should know.
    pub warning: Option<String>,
}

impl Verdict {
    pub fn files_edited(&self) -> u64 {
        self.files.len() as u64
    }

    pub fn lines_changed(&self) -> u64 {
        self.files.iter().map(|file| file.lines).sum()
    }
}

/// Reads one regular file of a workspace, with no link in its path.
pub fn read_file(merged: BorrowedFd, path: &str, max_bytes: u64) -> Result<FileRead> {
    View::of(merged)
        .and_then(|tree| tree.read_file(path.as_bytes(), max_bytes))
        .context(format_args!("read {path:?}"))
}

/// A file's content, or a link's target.
pub(crate) struct Blob {
    pub(crate) kind: Kind,
    pub(crate) bytes: Vec<u8>,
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
fn violation(rule: Rule, path: Option<&[u8]>, detail: impl Into<String>) -> Violation {
    Violation {
        rule,
        path: path.map(|path| RepoPath::new(path).to_string()),
        source: Source::Runner,
        detail: detail.into(),
    }
}
