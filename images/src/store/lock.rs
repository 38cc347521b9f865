//! Locks that end with their process.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::error::{At, Result};

/// A lock on a folder, held through a file in it that only root can open.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn shared(folder: &Path) -> Result<Self> {
        let file = open(folder)?;
        file.lock_shared().at("lock", folder)?;
        Ok(Self(file))
    }

    pub(crate) fn exclusive(folder: &Path) -> Result<Self> {
        let file = open(folder)?;
        file.lock().at("lock", folder)?;
        Ok(Self(file))
    }

    /// The exclusive lock, unless somebody holds any.
    pub(crate) fn if_idle(folder: &Path) -> Result<Option<Self>> {
        let file = open(folder)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause).at("lock", folder),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec has the descriptor too.
        let _ = self.0.unlock();
    }
}

fn open(folder: &Path) -> Result<File> {
    let path = folder.join("lock");
    File::options().append(true).create(true).mode(0o600).open(&path).at("open", &path)
}
