//! Unpacking tar streams that nobody trusts, one over the other.

mod files;
mod limits;

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use tar::EntryType;

use self::files::Files;
pub use self::limits::Limits;
use self::limits::{Allowance, Rationed};
use crate::error::{At, Result, failed};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

/// The tar reader keeps an entry's long names and attributes in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// Fills one folder. Its limits hold for all its layers together.
pub(crate) struct Unpacker {
    files: Files,
    bytes: Allowance,
}

impl Unpacker {
    pub(crate) fn new(folder: &Path, limits: Limits) -> Result<Self> {
        Ok(Self {
            files: Files::new(folder, Allowance::new(limits.entries, "entries"))?,
            bytes: Allowance::new(limits.bytes, "bytes of files"),
        })
    }

    /// Applies a layer, reading up to its end marker.
    pub(crate) fn apply(&mut self, layer: impl Read) -> Result<()> {
        self.files.start_layer();
        let ration = Cell::new(MAX_HEADER_BYTES);
        let mut archive = tar::Archive::new(Rationed { inner: layer, ration: &ration });
        for entry in archive.entries().map_err(failed("read it as tar"))? {
            let mut entry = entry.map_err(failed("read it as tar"))?;
            let path = PathBuf::from(OsStr::from_bytes(&entry.path_bytes()));
            ration.set(entry.size().saturating_add(MAX_HEADER_BYTES));
            self.unpack(&path, &mut entry).at("unpack", &path)?;
            io::copy(&mut entry, &mut io::sink()).at("skip", &path)?;
            ration.set(MAX_HEADER_BYTES);
        }
        Ok(())
    }

    fn unpack(&mut self, path: &Path, entry: &mut tar::Entry<impl Read>) -> io::Result<()> {
        self.files.entries.spend(1)?;
        self.bytes.spend(entry.size())?;
        let path = relative(path)?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        if parent.iter().any(|folder| folder.as_bytes().starts_with(WHITEOUT)) {
            return Ok(());
        }
        if name.as_bytes() == OPAQUE {
            return self.files.hide_children(parent);
        }
        match name.as_bytes().strip_prefix(WHITEOUT) {
            Some(b"" | b"." | b"..") => Err(io::Error::other("the whiteout names no file")),
            Some(hidden) => self.files.hide(parent, OsStr::from_bytes(hidden)),
            None => self.create(&path, entry),
        }
    }

    fn create(&mut self, path: &Path, entry: &mut tar::Entry<impl Read>) -> io::Result<()> {
        // An id that no sandbox has becomes root's.
        let id = |id: io::Result<u64>| {
            id.ok().filter(|&id| id < monitor_client::LAST_WIDE_ID.into()).unwrap_or(0) as u32
        };
        let owner = (id(entry.header().uid()), id(entry.header().gid()));
        let folder_mode = entry.header().mode().unwrap_or(0);
        match entry.header().entry_type() {
            EntryType::Directory => self.files.folder(path, folder_mode, owner),
            // The oldest tar format marks a folder by its slash alone.
            EntryType::Regular if entry.path_bytes().ends_with(b"/") => {
                self.files.folder(path, folder_mode, owner)
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                refuse_pax_sparse(entry)?;
                let mode = entry.header().mode()?;
                // Caches such as Python's bytecode go by the time. A bad one is no reason to fail.
                let modified = entry.header().mtime().unwrap_or(0);
                let size = entry.size();
                if self.files.file(path, (mode, owner), modified, entry)? < size {
                    return Err(io::Error::other("the archive is cut short"));
                }
                Ok(())
            }
            EntryType::Symlink => self.files.symlink(path, &link_target(entry)?),
            EntryType::Link => self.files.hard_link(path, &relative(&link_target(entry)?)?),
            EntryType::Char | EntryType::Block | EntryType::Fifo => self.files.omit(path),
            EntryType::XGlobalHeader => Ok(()),
            other => Err(io::Error::other(format!("entries of type {other:?} are not supported"))),
        }
    }
}

/// Unpacks bare tar layers into `folder`, within small limits.
#[doc(hidden)]
pub fn unpack_for_fuzzing(folder: &Path, layers: &[&[u8]]) -> Result<()> {
    let mut unpacker = Unpacker::new(folder, Limits { bytes: 1 << 20, entries: 100 })?;
    layers.iter().try_for_each(|layer| unpacker.apply(*layer))
}

/// The tar reader would store such a file under another name, with its map as content.
fn refuse_pax_sparse(entry: &mut tar::Entry<impl Read>) -> io::Result<()> {
    let mut attributes = entry.pax_extensions()?.into_iter().flatten().flatten();
    if attributes.any(|attribute| attribute.key_bytes().starts_with(b"GNU.sparse.")) {
        return Err(io::Error::other("sparse files in pax form are not supported"));
    }
    Ok(())
}

fn link_target(entry: &tar::Entry<impl Read>) -> io::Result<PathBuf> {
    let target = entry.link_name()?.ok_or_else(|| io::Error::other("the link has no target"))?;
    Ok(target.into_owned())
}

/// The path without a leading `/` or any `.`.
fn relative(path: &Path) -> io::Result<PathBuf> {
    if path.components().any(|component| component == Component::ParentDir) {
        return Err(io::Error::other("a path has `..` in it"));
    }
    Ok(path.components().filter(|component| matches!(component, Component::Normal(_))).collect())
}
