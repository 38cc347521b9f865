//! One version of a file, and a temporary file in which earlier versions are kept.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::error::{Context, Result};
use crate::files::{Kind, Root, Stamp};

/// What git records of a file besides its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Plain,
    Executable,
    Link,
}

#[derive(Clone, Debug)]
pub(super) struct Version {
    pub(super) mode: Mode,
    pub(super) size: u64,
    /// `None` if it is too large or unreadable. Such a file is counted by its size.
    pub(super) bytes: Option<Vec<u8>>,
    /// Whether it is as git stores it, as opposed to how a work tree has it.
    pub(super) is_stored: bool,
}

impl Version {
    /// The file or link at a path now, with its content if that has at most `limit` bytes.
    pub(super) fn read(root: &Root, path: &[u8], limit: u64) -> Option<Self> {
        let metadata = root.stat(path).ok()??;
        let (mode, bytes) = match Kind::of(&metadata) {
            Kind::Link => (Mode::Link, root.read_link(path)),
            Kind::File if metadata.mode() & 0o100 == 0 => {
                (Mode::Plain, root.read_file(path, limit))
            }
            Kind::File => (Mode::Executable, root.read_file(path, limit)),
            Kind::Folder | Kind::Special => return None,
        };
        Some(Self { mode, size: metadata.len(), bytes: bytes.ok(), is_stored: false })
    }

    pub(super) fn same(one: Option<&Self>, other: Option<&Self>) -> bool {
        match (one, other) {
            (Some(a), Some(b)) => a.mode == b.mode && a.bytes.is_some() && a.bytes == b.bytes,
            _ => one.is_none() && other.is_none(),
        }
    }
}

pub(super) fn stamp(root: &Root, path: &[u8]) -> Option<Stamp> {
    root.stat(path).ok()?.as_ref().map(Stamp::of)
}

/// A [`Version`] whose content is in the [`Store`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Kept {
    mode: Mode,
    pub(super) size: u64,
    /// Offset and length.
    place: Option<(u64, usize)>,
    is_stored: bool,
}

impl Kept {
    pub(super) fn has_content(&self) -> bool {
        self.place.is_some()
    }
}

/// It has no name, so it costs no memory and no crash leaves it behind.
#[derive(Default)]
pub(super) struct Store {
    file: Option<File>,
    pub(super) size: u64,
}

impl Store {
    pub(super) fn keep(&mut self, version: Version) -> Result<Kept> {
        let action = "keep a file's earlier version in a temporary file";
        let Version { mode, size, bytes, is_stored } = version;
        let place = bytes.as_ref().map(|bytes| (self.size, bytes.len()));
        if let Some(bytes) = bytes {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile().cannot(action)?),
            };
            file.write_all_at(&bytes, self.size).cannot(action)?;
            self.size += bytes.len() as u64;
        }
        Ok(Kept { mode, size, place, is_stored })
    }

    pub(super) fn get(&self, kept: Option<Kept>) -> Result<Option<Version>> {
        let Some(Kept { mode, size, place, is_stored }) = kept else { return Ok(None) };
        let read = |(file, (offset, length)): (&File, (u64, usize))| {
            let mut bytes = vec![0; length];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes)
        };
        let bytes = self.file.as_ref().zip(place).map(read).transpose();
        Ok(Some(Version {
            mode,
            size,
            bytes: bytes.cannot("read a file's earlier version")?,
            is_stored,
        }))
    }
}
