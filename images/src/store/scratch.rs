//! Folders for work in progress, which a sweep finds after a crash.

use std::fs;
use std::path::{Path, PathBuf};

use super::lock::Lock;
use crate::error::{At, Result};

/// A locked folder. Dropping it deletes its contents; the next sweep takes the empty shell.
///
/// Shells are made and removed only under the store's exclusive lock, so a sweep never meets
/// one that is half made or half gone.
pub(super) struct Scratch {
    shell: PathBuf,
    _lock: Lock,
}

impl Scratch {
    pub(super) fn new(parent: &Path) -> Result<Self> {
        let shell = tempfile::tempdir_in(parent).at("make a folder in", parent)?.keep();
        Ok(Self { _lock: Lock::exclusive(&shell)?, shell })
    }

    /// Takes over a folder that has lost its owner, or removes it if only the shell is left.
    pub(super) fn adopt(shell: PathBuf) -> Result<Option<Self>> {
        let Some(lock) = Lock::if_idle(&shell)? else { return Ok(None) };
        let scratch = Self { shell, _lock: lock };
        if scratch.path().exists() {
            return Ok(Some(scratch));
        }
        fs::remove_dir_all(&scratch.shell).at("delete", &scratch.shell)?;
        Ok(None)
    }

    /// Where the contents go. It does not exist at first.
    pub(super) fn path(&self) -> PathBuf {
        self.shell.join("contents")
    }

    pub(super) fn delete(self) -> Result<()> {
        monitor_client::remove(&self.path()).at("delete", &self.path())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be deleted now is met again by the next sweep, which reports it.
        let _ = monitor_client::remove(&self.path());
    }
}
