//! Reading beneath a folder.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use policy::RepoPath;
use rustix::fs::{Dir, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::{folders_above, join};
use crate::error::{Context, Result, fail};

#[derive(Debug)]
pub(crate) struct Root {
    fd: OwnedFd,
    path: PathBuf,
    /// As the caller spelled it, which may be through a link.
    pub(super) given_path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Folder,
    Link,
    /// A pipe, socket or device.
    Special,
}

/// It differs after any change to a file, unless that was in the same tick of the kernel's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: u64,
    size: u64,
    /// Seconds and nanoseconds.
    pub(crate) changed: (i64, i64),
}

impl Kind {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self::of_type(FileType::from_raw_mode(metadata.mode()))
    }

    fn of_type(kind: FileType) -> Self {
        match kind {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Folder,
            FileType::Symlink => Self::Link,
            _ => Self::Special,
        }
    }
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        Self { inode: metadata.ino(), size: metadata.len(), changed }
    }

    /// No later change gets an earlier time than this.
    pub(crate) fn clock() -> (i64, i64) {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        (now.tv_sec, now.tv_nsec)
    }
}

impl Root {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let (given_path, path) = (std::path::absolute(path)?, path.canonicalize()?);
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self { fd: rustix::fs::open(&path, flags, Mode::empty())?, path, given_path })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn open_at(&self, path: &[u8], flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let path = if path.is_empty() { b"." } else { path };
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        rustix::fs::openat2(&self.fd, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)
    }

    /// Of a link itself. As for git, nothing exists below a file or a link.
    pub(crate) fn stat(&self, path: &[u8]) -> io::Result<Option<Metadata>> {
        match self.open_at(path, OFlags::PATH | OFlags::NOFOLLOW) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            opened => File::from(opened?).metadata().map(Some),
        }
    }

    pub(crate) fn has(&self, path: &[u8]) -> bool {
        matches!(self.stat(path), Ok(Some(_)))
    }

    /// The kind of something that must exist.
    pub(crate) fn kind(&self, path: &RepoPath) -> Result<Kind> {
        match self.stat(path.as_bytes()).cannot(format_args!("look at {path}"))? {
            Some(metadata) => Ok(Kind::of(&metadata)),
            None => fail!("{path} does not exist"),
        }
    }

    /// Whether the path is in a submodule, or in another repository inside this folder.
    pub(crate) fn is_in_nested_repository(&self, path: &[u8]) -> bool {
        folders_above(path).skip(1).any(|folder| self.has(&join(folder, b".git")))
    }

    pub(crate) fn read_link(&self, path: &[u8]) -> io::Result<Vec<u8>> {
        let link = self.open_at(path, OFlags::PATH | OFlags::NOFOLLOW)?;
        Ok(rustix::fs::readlinkat(link, "", Vec::new())?.into_bytes())
    }

    /// Opens what was seen to be a regular file. It does not wait if a pipe has taken its place.
    pub(crate) fn open_file(&self, path: &[u8], limit: u64) -> io::Result<(File, u64)> {
        let file =
            File::from(self.open_at(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?);
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if metadata.len() > limit {
            return Err(too_large(limit));
        }
        Ok((file, metadata.len()))
    }

    pub(crate) fn read_file(&self, path: &[u8], limit: u64) -> io::Result<Vec<u8>> {
        let (file, size) = self.open_file(path, limit)?;
        let mut bytes = Vec::with_capacity(size as usize + 1);
        if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return Err(too_large(limit));
        }
        Ok(bytes)
    }

    /// A regular file's content, if anything is there. Nothing else is opened.
    pub(crate) fn read(&self, path: &RepoPath, limit: u64) -> Result<Option<Vec<u8>>> {
        let action = format_args!("read {path}");
        let Some(metadata) = self.stat(path.as_bytes()).cannot(action)? else { return Ok(None) };
        match Kind::of(&metadata) {
            Kind::File => self.read_file(path.as_bytes(), limit).map(Some).cannot(action),
            Kind::Folder if path.as_bytes().is_empty() => fail!("`path` must name a file"),
            Kind::Folder => fail!("{path} is a folder, not a file"),
            Kind::Link => fail!("{path} has become a link; try again"),
            Kind::Special => fail!("{path} is a pipe, socket or device, not a file"),
        }
    }

    pub(crate) fn read_existing(&self, path: &RepoPath, limit: u64) -> Result<Vec<u8>> {
        let Some(bytes) = self.read(path, limit)? else { fail!("{path} does not exist") };
        Ok(bytes)
    }

    /// A folder's entries, sorted by name.
    pub(crate) fn list(&self, folder: &[u8]) -> io::Result<Vec<(Vec<u8>, Kind)>> {
        let mut entries = Vec::new();
        for entry in Dir::new(self.open_at(folder, OFlags::RDONLY | OFlags::DIRECTORY)?)? {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            let kind = match entry.file_type() {
                _ if name == b"." || name == b".." => None,
                FileType::Unknown => self.stat(&join(folder, name))?.as_ref().map(Kind::of),
                kind => Some(Kind::of_type(kind)),
            };
            entries.extend(kind.map(|kind| (name.to_vec(), kind)));
            if entries.len() > crate::limits::SCANNED_NAMES {
                return Err(io::Error::other("it has over a million entries"));
            }
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }
}

fn too_large(limit: u64) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {} MiB", limit >> 20))
}
