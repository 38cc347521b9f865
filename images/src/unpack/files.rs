//! Changing the files under one root.
//!
//! A path's folder is opened through [`Root`], so links on the way resolve inside it. The last
//! component is then changed relative to that folder, by calls that follow no link.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{self as sys, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::limits::Allowance;
use crate::error::Result;
use crate::root::Root;

/// Bounds recursion and open descriptors, here and in whatever deletes the tree.
const MAX_DEPTH: usize = 128;
const RUNNABLE: Mode = Mode::from_raw_mode(0o755);

/// A uid and a gid.
type Owner = (u32, u32);

pub(super) struct Files {
    root: Root,
    pub(super) entries: Allowance,
    /// Each folder's depth, by inode. A path does not tell: it may pass through links.
    depths: HashMap<u64, usize>,
    /// What the current layer made, which its own whiteouts spare, by folder inode and name.
    fresh: HashSet<(u64, OsString)>,
}

struct Folder {
    file: File,
    inode: u64,
}

impl Files {
    pub(super) fn new(root: &Path, entries: Allowance) -> Result<Self> {
        Ok(Self { root: Root::new(root)?, entries, depths: HashMap::new(), fresh: HashSet::new() })
    }

    pub(super) fn start_layer(&mut self) {
        self.fresh.clear();
    }

    /// Makes a folder, or keeps the one that is there.
    pub(super) fn folder(&mut self, path: &Path, mode: u32, owner: Owner) -> io::Result<()> {
        let (parent, name) = self.claim(path)?;
        let folder = if parent.kind_of(name)? == Some(FileType::Directory) {
            parent.child(name)?
        } else {
            self.remove(&parent, name)?;
            self.make_folder(&parent, name)?
        };
        fchown(&folder.file, Some(owner.0), Some(owner.1))?;
        let mode = if is_open_to_all(mode) { 0o777 | mode & 0o1000 } else { 0o755 };
        Ok(sys::fchmod(&folder.file, Mode::from_raw_mode(mode))?)
    }

    /// Writes a file and returns its size.
    pub(super) fn file(
        &mut self,
        path: &Path,
        (mode, owner): (u32, Owner),
        modified: u64,
        contents: &mut impl Read,
    ) -> io::Result<u64> {
        let (parent, name) = self.vacate(path)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(sys::openat(&parent.file, name, flags, Mode::empty())?);
        let size = io::copy(contents, &mut file)?;
        fchown(&file, Some(owner.0), Some(owner.1))?;
        let access = if is_open_to_all(mode) { 0o666 } else { 0o644 };
        let execute = if mode & 0o111 == 0 { 0 } else { 0o111 };
        sys::fchmod(&file, Mode::from_raw_mode(access | execute))?;
        file.set_modified(
            UNIX_EPOCH.checked_add(Duration::from_secs(modified)).unwrap_or(UNIX_EPOCH),
        )?;
        Ok(size)
    }

    pub(super) fn symlink(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = self.vacate(path)?;
        Ok(sys::symlinkat(target, &parent.file, name)?)
    }

    pub(super) fn hard_link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        // tar writes a file that it meets twice as a link to itself.
        if path == target {
            return Ok(());
        }
        let (folder, original) = split(target)?;
        let folder = self.open(folder)?;
        let (parent, name) = self.vacate(path)?;
        Ok(sys::linkat(&folder.file, original, &parent.file, name, AtFlags::empty())?)
    }

    /// Leaves nothing where the layer has a device or a pipe.
    pub(super) fn omit(&mut self, path: &Path) -> io::Result<()> {
        self.vacate(path).map(drop)
    }

    /// Removes what lower layers have at `parent/name`.
    pub(super) fn hide(&self, parent: &Path, name: &OsStr) -> io::Result<()> {
        match self.open(parent) {
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
            parent => prune(&parent?, name, &self.fresh).map(drop),
        }
    }

    /// Removes what lower layers have in a folder.
    pub(super) fn hide_children(&mut self, path: &Path) -> io::Result<()> {
        prune_children(&self.open_or_make(path)?, &self.fresh).map(drop)
    }

    /// The folder and name of a path that belongs to the current layer from now on.
    fn claim<'a>(&mut self, path: &'a Path) -> io::Result<(Folder, &'a OsStr)> {
        let (parent, name) = split(path)?;
        let parent = self.open_or_make(parent)?;
        self.fresh.insert((parent.inode, name.into()));
        Ok((parent, name))
    }

    fn vacate<'a>(&mut self, path: &'a Path) -> io::Result<(Folder, &'a OsStr)> {
        let (parent, name) = self.claim(path)?;
        self.remove(&parent, name)?;
        Ok((parent, name))
    }

    fn remove(&self, parent: &Folder, name: &OsStr) -> io::Result<()> {
        prune(parent, name, &HashSet::new()).map(drop)
    }

    fn open(&self, path: &Path) -> io::Result<Folder> {
        Folder::new(self.root.open(path, OFlags::DIRECTORY)?)
    }

    fn open_or_make(&mut self, path: &Path) -> io::Result<Folder> {
        match self.open(path) {
            Err(e) if e.kind() == ErrorKind::NotFound => {
                check_depth(path.components().count())?;
                self.entries.spend(1)?;
                let (parent, name) = self.claim(path)?;
                if parent.kind_of(name)?.is_some() {
                    return Err(io::Error::other(format!("{path:?} is a link to nothing")));
                }
                self.make_folder(&parent, name)
            }
            opened => opened,
        }
    }

    fn make_folder(&mut self, parent: &Folder, name: &OsStr) -> io::Result<Folder> {
        let depth = self.depths.get(&parent.inode).map_or(1, |above| above + 1);
        check_depth(depth)?;
        sys::mkdirat(&parent.file, name, RUNNABLE)?;
        let folder = parent.child(name)?;
        // The umask may have taken bits away.
        sys::fchmod(&folder.file, RUNNABLE)?;
        self.depths.insert(folder.inode, depth);
        Ok(folder)
    }
}

impl Folder {
    fn new(file: File) -> io::Result<Self> {
        Ok(Self { inode: file.metadata()?.ino(), file })
    }

    fn child(&self, name: &OsStr) -> io::Result<Self> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Self::new(sys::openat(&self.file, name, flags, Mode::empty())?.into())
    }

    fn kind_of(&self, name: &OsStr) -> io::Result<Option<FileType>> {
        match sys::statat(&self.file, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            found => Ok(Some(FileType::from_raw_mode(found?.st_mode))),
        }
    }
}

/// A group's right to write is not kept, so that a copy in the agent's group opens nothing.
fn is_open_to_all(mode: u32) -> bool {
    mode & 0o002 != 0
}

/// Removes `name` and all beneath it but what is `spared`. Returns whether anything is left.
fn prune(parent: &Folder, name: &OsStr, spared: &HashSet<(u64, OsString)>) -> io::Result<bool> {
    let Some(kind) = parent.kind_of(name)? else { return Ok(false) };
    let is_folder = kind == FileType::Directory;
    let left = (is_folder && prune_children(&parent.child(name)?, spared)?)
        || spared.contains(&(parent.inode, name.into()));
    if !left {
        let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        sys::unlinkat(&parent.file, name, flags)?;
    }
    Ok(left)
}

fn prune_children(folder: &Folder, spared: &HashSet<(u64, OsString)>) -> io::Result<bool> {
    let mut left = false;
    for child in Dir::read_from(&folder.file)?.collect::<std::result::Result<Vec<_>, _>>()? {
        let name = OsStr::from_bytes(child.file_name().to_bytes());
        left |= name != "." && name != ".." && prune(folder, name, spared)?;
    }
    Ok(left)
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| io::Error::other("a path names no file"))
}

fn check_depth(depth: usize) -> io::Result<()> {
    if depth > MAX_DEPTH {
        return Err(io::Error::other(format!(
            "it is past the limit of {MAX_DEPTH} nested folders"
        )));
    }
    Ok(())
}
