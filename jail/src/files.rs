//! File system helpers for the runner's own directories.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{CWD, Dir, FileType, Mode, OFlags, ResolveFlags, mknodat, openat2};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use crate::error::Context;
use crate::watch::TICK;
use crate::{Result, Watch};

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Joins repository paths, of which the root's is empty.
pub fn join(dir: &[u8], name: &[u8]) -> Vec<u8> {
    if dir.is_empty() { name.to_vec() } else { [dir, name].join(&b'/') }
}

pub fn components(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// The folders above a path, outermost first, without the root.
pub fn ancestors(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (0..path.len()).filter(|&at| path[at] == b'/').map(|at| &path[..at])
}

/// A file name that differs whenever the parts do.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_be_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..16])
}

/// Opens a path below `dir`, following no link and crossing no mount.
pub fn open_beneath(dir: impl AsFd, path: &[u8], flags: OFlags) -> rustix::io::Result<OwnedFd> {
    // Not BENEATH, which fails at random during renames elsewhere; `..` is the only other way out.
    if path.starts_with(b"/") || components(path).any(|name| name == b"..") {
        return Err(Errno::XDEV);
    }
    openat2(
        dir,
        path,
        flags | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV,
    )
}

pub fn open_dir(dir: impl AsFd, path: &[u8]) -> rustix::io::Result<OwnedFd> {
    open_beneath(dir, path, OFlags::DIRECTORY)
}

/// The names in a directory.
pub fn names(dir: impl AsFd) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    let names =
        Dir::new(open_dir(dir, b".")?)?.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
    Ok(names.filter(|name| !matches!(name.as_deref(), Ok(b"." | b".."))))
}

/// The paths in a directory, which may be absent.
pub fn list(dir: &Path) -> io::Result<Vec<PathBuf>> {
    optional(fs::read_dir(dir))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Makes the mark by which an overlay's layer hides a name in those below it.
pub fn make_whiteout(path: &Path) -> io::Result<()> {
    Ok(mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// Whether a write must outlive a power cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    Now,
    Later,
}

/// Replaces a file in one step.
pub fn replace(path: &Path, content: &[u8], flush: Flush) -> Result<()> {
    let write = || -> io::Result<()> {
        let dir = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(dir)?;
        // Git skips a ref whose name ends in `.lock`.
        let mut file = tempfile::Builder::new().suffix(".lock").tempfile_in(dir)?;
        file.write_all(content)?;
        if flush == Flush::Later {
            return Ok(file.persist(path).map(drop)?);
        }
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(dir)?.sync_all()
    };
    write().context(format_args!("write {}", path.display()))
}

/// Takes the only lock on a directory, unless anyone holds one.
pub fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Waits for the only lock on a directory.
pub fn lock(path: &Path, watch: &Watch) -> Result<File> {
    loop {
        if let Some(file) = try_lock(path).context(format_args!("lock {}", path.display()))? {
            return Ok(file);
        }
        watch.check()?;
        std::thread::sleep(TICK / 5);
    }
}

/// A private directory that goes when dropped or, after a crash, when swept.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _in_use: File,
}

impl Scratch {
    const PREFIX: &str = "runnerd-git-";

    pub fn new(parent: &Path) -> Result<Self> {
        let make = || -> io::Result<Self> {
            let private = Permissions::from_mode(0o700);
            let path = tempfile::Builder::new()
                .prefix(Self::PREFIX)
                .permissions(private)
                .tempdir_in(parent)?
                .keep();
            let in_use = File::open(&path)?;
            in_use.lock_shared()?;
            Ok(Self { path, _in_use: in_use })
        };
        make().context(format_args!("make a folder in {}", parent.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Deletes the scratch directories in `parent` whose owners have died.
    pub fn sweep(parent: &Path) -> io::Result<()> {
        for path in list(parent)? {
            let ours = path
                .file_name()
                .is_some_and(|name| name.as_bytes().starts_with(Self::PREFIX.as_bytes()));
            let Some(status) =
                optional(fs::symlink_metadata(&path))?.filter(|status| ours && status.is_dir())
            else {
                continue;
            };
            // A new directory is unlocked for a moment.
            let settled =
                status.modified()?.elapsed().is_ok_and(|age| age > Duration::from_secs(60));
            if settled && let Some(_lock) = optional(try_lock(&path))?.flatten() {
                monitor_client::remove(&path)?;
            }
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What stays behind is the sweep's.
        let _ = monitor_client::remove(&self.path);
    }
}
