//! Files in a folder that a repository filled. No link is followed, so none can redirect a read or
//! a write.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FlockOperation, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::error::{Error, Result};

const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);
/// For what holds a conversation or a key.
pub(crate) const PRIVATE: Mode = Mode::from_raw_mode(0o600);
pub(crate) const SHARED: Mode = Mode::from_raw_mode(0o666);

pub(crate) struct Folder {
    descriptor: OwnedFd,
    /// What a message puts before the name of a file.
    shown: PathBuf,
}

impl Folder {
    /// The path itself is the user's, and may lead through links.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let opened = fs::open(path, DIRECTORY, Mode::empty());
        let descriptor = opened.map_err(Error::cannot(format!("open {}", path.display())))?;
        Ok(Self { descriptor, shown: path.into() })
    }

    /// A workspace, whose files are named from its root.
    pub(crate) fn root(path: &Path) -> Result<Self> {
        Ok(Self { shown: PathBuf::new(), ..Self::open(path)? })
    }

    pub(crate) fn name_of(&self, name: &str) -> String {
        self.shown.join(name).display().to_string()
    }

    pub(crate) fn child(&self, name: &str) -> Result<Option<Self>> {
        match fs::openat(&self.descriptor, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty()) {
            Ok(descriptor) => Ok(Some(Self { descriptor, shown: self.shown.join(name) })),
            Err(Errno::NOENT) => Ok(None),
            Err(Errno::NOTDIR | Errno::LOOP) => Err(self.is_not(name, "a folder")),
            Err(cause) => Err(self.cannot("open", name, cause.into())),
        }
    }

    /// The folder at a relative path of plain names.
    pub(crate) fn descend(self, path: &str) -> Result<Option<Self>> {
        let mut names = path.split('/').filter(|name| !matches!(*name, "" | "."));
        names.try_fold(Some(self), |folder, name| match (folder, name) {
            (_, "..") => Err(Error::Invalid(format!("{path} has \"..\"; write it from the root"))),
            (folder, _) => folder.map_or(Ok(None), |folder| folder.child(name)),
        })
    }

    pub(crate) fn make_child(&self, name: &str) -> Result<Self> {
        match fs::mkdirat(&self.descriptor, name, Mode::from_raw_mode(0o777)) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(cause) => return Err(self.cannot("make", name, cause.into())),
        }
        self.child(name)?.ok_or_else(|| self.cannot("open", name, Errno::NOENT.into()))
    }

    pub(crate) fn file(&self, name: &str) -> Result<Option<File>> {
        self.open_file(name, OFlags::RDONLY, Mode::empty(), Errno::NOENT)
    }

    pub(crate) fn read(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        self.file(name)?.map(|file| read_bounded(file, &self.name_of(name), limit)).transpose()
    }

    /// `None` if the name is taken.
    pub(crate) fn create(&self, name: &str, mode: Mode) -> Result<Option<File>> {
        self.open_file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode, Errno::EXIST)
    }

    /// Returns false, and writes nothing, if the name is taken.
    pub(crate) fn write_new(&self, name: &str, bytes: &[u8], mode: Mode) -> Result<bool> {
        let Some(mut file) = self.create(name, mode)? else { return Ok(false) };
        file.write_all(bytes).map_err(|cause| self.cannot("write", name, cause))?;
        Ok(true)
    }

    /// A reader sees the old content or the new.
    pub(crate) fn replace(&self, name: &str, bytes: &[u8], mode: Mode) -> Result<()> {
        self.put(name, bytes, mode, |folder, draft| fs::renameat(folder, draft, folder, name))
    }

    /// As [`Self::replace`], for a file that need not outlast the machine. ext4 writes a file out
    /// when it is renamed over another, which takes milliseconds, but not when the two are
    /// exchanged.
    pub(crate) fn replace_quickly(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.put(name, bytes, SHARED, |folder, draft| {
            fs::renameat_with(folder, draft, folder, name, RenameFlags::EXCHANGE)
                .or_else(|_| fs::renameat(folder, draft, folder, name))
        })
    }

    fn put(
        &self,
        name: &str,
        bytes: &[u8],
        mode: Mode,
        rename: impl Fn(&OwnedFd, &str) -> rustix::io::Result<()>,
    ) -> Result<()> {
        let draft = format!("{name}.{}.tmp", std::process::id());
        let remove = || fs::unlinkat(&self.descriptor, &draft, AtFlags::empty());
        let _ = remove();
        let replaced = self.write_new(&draft, bytes, mode).and_then(|is_new| {
            let renamed = match is_new {
                true => rename(&self.descriptor, &draft),
                false => Err(Errno::EXIST),
            };
            renamed.map_err(|cause| self.cannot("replace", name, cause.into()))
        });
        let _ = remove();
        replaced
    }

    /// For a file whose folder cannot be written.
    pub(crate) fn overwrite(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC;
        let file = self.open_file(name, flags, SHARED, Errno::NOENT)?;
        let written = file.ok_or(Errno::NOENT.into()).and_then(|mut file| file.write_all(bytes));
        written.map_err(|cause| self.cannot("write", name, cause))
    }

    /// The name that was written last, of those that `is_wanted`.
    pub(crate) fn newest(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Option<String>> {
        let dated = self.names()?.into_iter().filter(|name| is_wanted(name)).filter_map(|name| {
            let status = fs::statat(&self.descriptor, &name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
            Some((status.st_mtime, status.st_mtime_nsec, name))
        });
        Ok(dated.max().map(|(_, _, name)| name))
    }

    pub(crate) fn names(&self) -> Result<BTreeSet<String>> {
        let entries = Dir::read_from(&self.descriptor);
        let entries = entries.map_err(|cause| self.cannot("list", ".", cause.into()))?;
        Ok(entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect())
    }

    /// The file at a relative path of plain names.
    pub(crate) fn read_below(self, path: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        self.descend(folders)?.map_or(Ok(None), |folder| folder.read(name, limit))
    }

    /// Makes the folders on a relative path of plain names. It gives the last, and the file's name.
    pub(crate) fn make_way(self, path: &str) -> Result<(Self, &str)> {
        if path.starts_with('/') || path.split('/').any(|name| name == "..") {
            return Err(Error::Invalid(format!("{path} must be a relative path without \"..\"")));
        }
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        let mut names = folders.split('/').filter(|name| !name.is_empty());
        Ok((names.try_fold(self, |folder, name| folder.make_child(name))?, name))
    }

    /// Keeps out other sessions until this is dropped.
    pub(crate) fn lock(&self) -> Result<()> {
        let locked = fs::flock(&self.descriptor, FlockOperation::LockExclusive);
        locked.map_err(|cause| self.cannot("lock", ".", cause.into()))
    }

    fn open_file(
        &self,
        name: &str,
        flags: OFlags,
        mode: Mode,
        none: Errno,
    ) -> Result<Option<File>> {
        // Without NONBLOCK, opening a named pipe would wait for ever.
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        match fs::openat(&self.descriptor, name, flags, mode).map(File::from) {
            Ok(file) if file.metadata().is_ok_and(|it| it.is_file()) => Ok(Some(file)),
            Err(cause) if cause == none => Ok(None),
            Ok(_) | Err(Errno::LOOP) => Err(self.is_not(name, "a regular file")),
            Err(cause) => Err(self.cannot("open", name, cause.into())),
        }
    }

    fn is_not(&self, name: &str, kind: &str) -> Error {
        let name = self.name_of(name);
        Error::Invalid(format!("{name} is not {kind}, and a link is not followed; replace it"))
    }

    fn cannot(&self, verb: &str, name: &str, cause: io::Error) -> Error {
        Error::Failed(format!("cannot {verb} {}: {cause}", self.name_of(name)))
    }
}

/// A file that the user named, which may be a link or a pipe.
pub(crate) fn read_path(path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
    let name = path.display().to_string();
    match File::open(path) {
        Ok(file) => read_bounded(file, &name, limit).map(Some),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::Invalid(format!("cannot read {name}: {cause}"))),
    }
}

fn read_bounded(file: File, name: &str, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match file.take(limit as u64 + 1).read_to_end(&mut bytes) {
        Ok(length) if length <= limit => Ok(bytes),
        Ok(_) => Err(Error::Invalid(format!("{name} is over the limit of {} KiB", limit >> 10))),
        Err(cause) => Err(Error::Invalid(format!("cannot read {name}: {cause}"))),
    }
}
