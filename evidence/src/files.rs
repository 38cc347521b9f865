//! Files and folders that only their owner can read.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::{During, Result};

pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

pub(crate) fn create_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).during("create", path)
}

/// Readers see the old content or the new. The caller holds the folder's [`Lock`].
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let (_, draft) = draft(path, bytes)?;
    fs::rename(draft, path).during("replace", path)
}

/// Like [`replace`], and a power cut too leaves the old content or the new.
pub(crate) fn replace_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    let (file, draft) = draft(path, bytes)?;
    file.sync_all().during("sync", &draft)?;
    fs::rename(draft, path).during("replace", path)?;
    sync_parent(path)
}

fn draft(path: &Path, bytes: &[u8]) -> Result<(File, PathBuf)> {
    let draft = path.with_added_extension("new");
    let file = private().write(true).create(true).truncate(true).open(&draft);
    let mut file = file.during("create", &draft)?;
    file.write_all(bytes).during("write", &draft)?;
    Ok((file, draft))
}

pub(crate) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).during("sync", path)
}

pub(crate) fn sync_parent(path: &Path) -> Result<()> {
    let path = std::path::absolute(path).during("resolve", path)?;
    path.parent().map_or(Ok(()), sync)
}

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).during("read", path),
    }
}

/// The names in a folder, sorted.
pub(crate) fn list(dir: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir).during("list", dir)? {
        names.push(entry.during("list", dir)?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}

/// An flock on a file or folder, which ends with this value or with the process.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn wait(path: &Path) -> Result<Self> {
        let file = File::open(path).during("open", path)?;
        file.lock().during("lock", path)?;
        Ok(Self(file))
    }

    pub(crate) fn try_exclusive(path: &Path) -> Result<Option<Self>> {
        Self::attempt(path, File::try_lock)
    }

    pub(crate) fn try_shared(path: &Path) -> Result<Option<Self>> {
        Self::attempt(path, File::try_lock_shared)
    }

    fn attempt(
        path: &Path,
        lock: fn(&File) -> Result<(), fs::TryLockError>,
    ) -> Result<Option<Self>> {
        let file = File::open(path).during("open", path)?;
        match lock(&file) {
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            result => result.map(|()| Some(Self(file))).during("lock", path),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec shares the lock.
        let _ = self.0.unlock();
    }
}
