//! Reading a directory tree that may be hostile: no link is followed and no special file opened.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use monitor_client::{Found, Place, Want};
use rustix::fs::{AtFlags, FileType, OFlags, Stat, readlinkat, statat};
use rustix::io::Errno;

use crate::files::{self, components};
use crate::limits;

/// What a path holds.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum FileRead {
    Absent,
    /// A folder, a link, a submodule or a special file, or a path that leads through a link.
    NotRegular,
    TooLarge {
        size: u64,
    },
    Bytes(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    File,
    Executable,
    Link,
    Dir,
    /// An overlay's mark for a deleted name.
    Whiteout,
    Special,
}

impl Kind {
    pub fn of(stat: &Stat) -> Self {
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile if stat.st_mode & 0o100 != 0 => Self::Executable,
            FileType::RegularFile => Self::File,
            FileType::Symlink => Self::Link,
            FileType::Directory => Self::Dir,
            FileType::CharacterDevice if stat.st_rdev == 0 => Self::Whiteout,
            _ => Self::Special,
        }
    }

    pub fn is_regular(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }
}

pub fn stat(dir: impl AsFd, name: &[u8]) -> io::Result<Option<Stat>> {
    files::optional(statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).map_err(Into::into))
}

/// Reads one regular file of a folder that only the monitor may be able to open.
pub fn read(place: Place<'_>, path: &[u8], max_bytes: u64) -> io::Result<FileRead> {
    Ok(match place.look(path, Want::Nothing)? {
        (Found::Absent, _) => FileRead::Absent,
        (Found::File { size }, _) if size > max_bytes => FileRead::TooLarge { size },
        (Found::File { size }, Some(file)) => {
            let mut bytes = Vec::new();
            file.take(size).read_to_end(&mut bytes).map(|_| FileRead::Bytes(bytes))?
        }
        _ => FileRead::NotRegular,
    })
}

/// One name in a [`View`].
pub struct Node<'a> {
    dir: &'a OwnedFd,
    name: &'a [u8],
    pub kind: Kind,
    pub stat: Stat,
}

impl Node<'_> {
    pub fn size(&self) -> u64 {
        self.stat.st_size.unsigned_abs()
    }

    /// A file's content or a link's target, no longer than [`Self::size`].
    pub fn open(&self) -> io::Result<Box<dyn Read>> {
        if self.kind == Kind::Link {
            return Ok(Box::new(io::Cursor::new(
                readlinkat(self.dir, self.name, Vec::new())?.into_bytes(),
            )));
        }
        if !self.kind.is_regular() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Ok(Box::new(
            File::from(files::open_beneath(self.dir, self.name, OFlags::NONBLOCK)?)
                .take(self.size()),
        ))
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open()?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Whether git would see no difference. Past the limit on changed bytes, files count as different.
    pub fn same_as(&self, other: &Node) -> io::Result<bool> {
        // A folder's size says nothing: it differs between an overlay and its layers.
        if self.kind != other.kind || matches!(self.kind, Kind::Special | Kind::Dir) {
            return Ok(self.kind == other.kind);
        }
        Ok(self.size() == other.size()
            && self.size() <= limits::CHANGED_BYTES
            && self.read()? == other.read()?)
    }
}

/// A directory: one of a mounted tree, or the same one in each layer of a checkout, top first.
///
/// A checkout's layers have whiteouts but no opaque or redirected directory. With no layer, it is absent.
#[derive(Default)]
pub struct View {
    layers: Vec<OwnedFd>,
}

impl View {
    pub fn of(dir: impl AsFd) -> io::Result<Self> {
        Ok(Self { layers: vec![files::open_dir(dir, b".")?] })
    }

    pub fn of_layers(layers: &[PathBuf]) -> io::Result<Self> {
        Ok(Self {
            layers: layers
                .iter()
                .map(|path| File::open(path).map(OwnedFd::from))
                .collect::<io::Result<_>>()?,
        })
    }

    pub fn get<'a>(&'a self, name: &'a [u8]) -> io::Result<Option<Node<'a>>> {
        for dir in &self.layers {
            if let Some(stat) = stat(dir, name)? {
                let kind = Kind::of(&stat);
                return Ok((kind != Kind::Whiteout).then_some(Node { dir, name, kind, stat }));
            }
        }
        Ok(None)
    }

    /// Whether any layer has this name, even as a whiteout.
    pub fn has(&self, name: &[u8]) -> io::Result<bool> {
        self.layers.iter().try_fold(false, |found, dir| Ok(found || stat(dir, name)?.is_some()))
    }

    /// The directory at a path, which is absent if anything else is there.
    pub fn enter(&self, path: &[u8]) -> io::Result<Self> {
        let mut here: Option<Self> = None;
        for name in components(path).chain(path.is_empty().then_some(&b"."[..])) {
            let mut layers = Vec::new();
            for dir in &here.as_ref().unwrap_or(self).layers {
                match files::open_dir(dir, name) {
                    Ok(child) => layers.push(child),
                    Err(Errno::NOENT) => {}
                    Err(Errno::NOTDIR | Errno::LOOP) => break,
                    Err(error) => return Err(error.into()),
                }
            }
            here = Some(Self { layers });
        }
        Ok(here.unwrap_or_default())
    }

    /// Looks at whatever is at a path.
    pub fn at<T>(
        &self,
        path: &[u8],
        look: impl FnOnce(Node) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let parent = files::ancestors(path).next_back().unwrap_or_default();
        let name = components(path).last().unwrap_or(b".");
        self.enter(parent)?.get(name)?.map(look).transpose()
    }

    /// Every name in any layer, deleted ones too. It stops one past the limit on scanned names.
    pub fn names(&self) -> io::Result<BTreeSet<Vec<u8>>> {
        let mut all = BTreeSet::new();
        for dir in &self.layers {
            for name in files::names(dir)?.take(limits::SCANNED_NAMES + 1) {
                all.insert(name?);
            }
        }
        Ok(all)
    }

    /// Its topmost layer, unless it is absent.
    pub(crate) fn top(&self) -> Option<BorrowedFd<'_>> {
        self.layers.first().map(AsFd::as_fd)
    }

    pub fn read_file(&self, path: &[u8], max_bytes: u64) -> io::Result<FileRead> {
        for folder in files::ancestors(path) {
            if self.at(folder, |node| Ok(node.kind))? == Some(Kind::Link) {
                return Ok(FileRead::NotRegular);
            }
        }
        let read = self.at(path, |node| match node.size() {
            _ if !node.kind.is_regular() => Ok(FileRead::NotRegular),
            size if size > max_bytes => Ok(FileRead::TooLarge { size }),
            _ => node.read().map(FileRead::Bytes),
        });
        Ok(read?.unwrap_or(FileRead::Absent))
    }
}
