//! A change as the files of a work tree, on its way into a sandbox.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, symlink};

use policy::RepoPath;
use serde::{Deserialize, Serialize};

use crate::Channel;
use crate::files::{ancestors, as_path, optional};
use crate::git::memory_file;
use crate::view::Kind;

/// The payload is the file's content or the link's target. Without a `kind`, the path is deleted.
#[derive(Serialize, Deserialize)]
struct Entry {
    path: Vec<u8>,
    kind: Option<Kind>,
}

/// A file in memory. Deletions go in first, because a file may take a folder's place or the reverse.
pub struct ChangedFiles(pub File);

impl ChangedFiles {
    pub fn new() -> io::Result<Self> {
        memory_file().map(Self)
    }

    pub fn delete(&self, path: &[u8]) -> io::Result<()> {
        Channel(&self.0).send(&Some(Entry { path: path.into(), kind: None }), io::empty())
    }

    pub fn put(&self, path: &[u8], kind: Kind, content: impl Read) -> io::Result<()> {
        Channel(&self.0).send(&Some(Entry { path: path.into(), kind: Some(kind) }), content)
    }

    /// The standard input for [`apply`].
    pub fn finish(mut self) -> io::Result<OwnedFd> {
        Channel(&self.0).send(&None::<Entry>, io::empty())?;
        self.0.rewind().map(|()| self.0.into())
    }
}

/// Writes the change on standard input into the working directory. It runs in a sandbox, before any
/// other program there, so that nothing moves while it looks.
pub fn apply() -> io::Result<()> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let next = |entry: Option<Entry>, content: &mut dyn Read| {
        let Some(Entry { path, kind }) = entry else { return Ok(false) };
        let done = kind.map_or_else(|| delete(&path), |kind| put(&path, kind, content));
        done.map(|()| true)
            .map_err(|cause| io::Error::other(format!("{}: {cause}", RepoPath::new(path))))
    };
    while Channel(&input).receive(next)?? {}
    Ok(())
}

fn is_folder(path: &[u8]) -> bool {
    as_path(path).symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// As git does, it also removes the folders that this leaves empty.
fn delete(path: &[u8]) -> io::Result<()> {
    if ancestors(path).all(is_folder) && !is_folder(path) {
        optional(fs::remove_file(as_path(path)))?;
        let _ = ancestors(path).rev().try_for_each(|folder| fs::remove_dir(as_path(folder)));
    }
    Ok(())
}

/// Whatever setup left in the way is replaced, and no link is followed.
fn put(path: &[u8], kind: Kind, content: &mut dyn Read) -> io::Result<()> {
    for folder in ancestors(path).filter(|folder| !is_folder(folder)).map(as_path) {
        optional(fs::remove_file(folder))?;
        fs::create_dir(folder)?;
    }
    let place = as_path(path);
    optional(if is_folder(path) { fs::remove_dir_all(place) } else { fs::remove_file(place) })?;
    if kind == Kind::Link {
        let mut target = Vec::new();
        return content.read_to_end(&mut target).and_then(|_| symlink(as_path(&target), place));
    }
    let mode = if kind == Kind::Executable { 0o755 } else { 0o644 };
    io::copy(content, &mut File::options().write(true).create_new(true).mode(mode).open(place)?)
        .map(drop)
}
