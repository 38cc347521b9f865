//! Writing beneath a folder.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::sync::atomic::{AtomicU64, Ordering};

use policy::RepoPath;
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::{Root, folders_above, split};
use crate::error::{Context, Result, fail};
use crate::limits::FILE_BYTES;

impl Root {
    /// Replaces a file if it still holds `expected`, or creates it if that is `None`.
    /// Answers how many folders it made.
    ///
    /// A rename makes the change whole or not at all, and leaves other hard links as they were.
    pub(crate) fn replace(
        &self,
        path: &RepoPath,
        expected: Option<&[u8]>,
        new: &[u8],
    ) -> Result<usize> {
        let action = format_args!("write {path}");
        let (folder, name) = split(path.as_bytes());
        self.check_unchanged(path, expected)?;
        let old = self.stat(path.as_bytes()).cannot(action)?;
        let made = self.make_folders_above(path.as_bytes()).cannot(action)?;
        let written = self.folder(folder).cannot(action).and_then(|folder| {
            let draft = Draft::write(&folder, new, old.as_ref(), 0o666).cannot(action)?;
            self.check_unchanged(path, expected)?;
            draft.rename(name, expected.is_some()).cannot(action)
        });
        written.map(|()| made).inspect_err(|_| self.remove_empty_folders(path.as_bytes(), made))
    }

    /// Writes a file of the tools' own, which only its owner can read.
    pub(crate) fn put(&self, path: &[u8], bytes: &[u8], overwrite: bool) -> io::Result<()> {
        let (folder, name) = split(path);
        self.make_folders_above(path)?;
        Draft::write(&self.folder(folder)?, bytes, None, 0o600)?.rename(name, overwrite)
    }

    pub(crate) fn check_unchanged(&self, path: &RepoPath, expected: Option<&[u8]>) -> Result<()> {
        if self.read(path, FILE_BYTES)?.as_deref() != expected {
            fail!("{path} changed in the meantime, so nothing was written; read it again");
        }
        Ok(())
    }

    /// Refuses a file that may not be written in place, though a rename could replace it.
    pub(crate) fn check_writable(&self, path: &RepoPath) -> Result<()> {
        let action = format_args!("write {path}");
        let Some(metadata) = self.stat(path.as_bytes()).cannot(action)? else { return Ok(()) };
        if metadata.permissions().readonly() {
            fail!("cannot write {path}: it is read-only");
        }
        let (folder, name) = split(path.as_bytes());
        let folder = self.folder(folder).cannot(action)?;
        rustix::fs::accessat(folder, name, rustix::fs::Access::WRITE_OK, AtFlags::empty())
            .cannot(action)
    }

    pub(crate) fn remove(&self, path: &[u8]) -> io::Result<()> {
        let (folder, name) = split(path);
        Ok(rustix::fs::unlinkat(self.folder(folder)?, name, AtFlags::empty())?)
    }

    /// Removes up to `count` folders above a path, as long as they are empty.
    pub(crate) fn remove_empty_folders(&self, mut path: &[u8], count: usize) {
        for _ in 0..count {
            path = split(path).0;
            let (folder, name) = split(path);
            let remove = |folder| Ok(rustix::fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?);
            if self.folder(folder).and_then(remove).is_err() {
                return;
            }
        }
    }

    fn folder(&self, path: &[u8]) -> io::Result<OwnedFd> {
        Ok(self.open_at(path, OFlags::PATH | OFlags::DIRECTORY)?)
    }

    fn make_folders_above(&self, path: &[u8]) -> io::Result<usize> {
        let mut made = 0;
        for (parent, name) in folders_above(path).skip(1).map(split) {
            match rustix::fs::mkdirat(self.folder(parent)?, name, Mode::from_raw_mode(0o777)) {
                Ok(()) => made += 1,
                Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(made)
    }
}

/// A new file under a temporary name. It is removed unless it gets its real one.
struct Draft<'a> {
    folder: &'a OwnedFd,
    name: String,
}

impl<'a> Draft<'a> {
    /// It takes the mode and, where allowed, the owner of `like`. Otherwise it gets `mode` less the umask.
    fn write(
        folder: &'a OwnedFd,
        bytes: &[u8],
        like: Option<&Metadata>,
        mode: u32,
    ) -> io::Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (count, time) = (COUNT.fetch_add(1, Ordering::Relaxed), super::Stamp::clock().1);
        let name = format!(".runnerd-{}-{time}-{count}.tmp", std::process::id());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if like.is_some() { 0o600 } else { mode });
        let mut file = File::from(rustix::fs::openat(folder, &name, flags, mode)?);
        let draft = Self { folder, name };
        file.write_all(bytes)?;
        if let Some(like) = like {
            // Only root can give a file away, and only a member can give it to a group.
            let _ = fchown(&file, Some(like.uid()), Some(like.gid()))
                .or_else(|_| fchown(&file, None, Some(like.gid())));
            file.set_permissions(like.permissions())?;
        }
        Ok(draft)
    }

    fn rename(self, name: &[u8], overwrite: bool) -> io::Result<()> {
        let (folder, from) = (self.folder, &self.name);
        let flags = if overwrite { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
        match rustix::fs::renameat_with(folder, from, folder, name, flags) {
            // NFS has no such flag, and a link does not overwrite either.
            Err(Errno::INVAL) if !overwrite => {
                Ok(rustix::fs::linkat(folder, from, folder, name, AtFlags::empty())?)
            }
            renamed => Ok(renamed?),
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(self.folder, &self.name, AtFlags::empty());
    }
}
