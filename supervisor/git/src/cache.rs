//! The cache directory: mirrors, and entries that can be leased and evicted.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;
use jail::error::Context;
use jail::files::{self, Scratch, optional};

/// The format of an entry. It is part of every name, so an entry of another version is only ever evicted.
pub(crate) const VERSION: u32 = 1;
pub(crate) const META: &str = "meta.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Checkout,
    Snapshot,
}

/// Something that `gc` may evict.
#[derive(Clone, Debug)]
pub struct CacheEntry {
    pub kind: EntryKind,
    /// The name of its repository.
    pub repository: String,
    pub bytes: u64,
    pub last_used: SystemTime,
    path: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Meta<T> {
    pub(crate) version: u32,
    pub(crate) repository: String,
    pub(crate) bytes: u64,
    pub(crate) details: T,
}

/// A directory that any number of threads and processes may use at once.
#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    /// Opens the directory, and makes it if need be. Only its owner can enter it.
    pub fn open(dir: &Path) -> Result<Self> {
        let open = || -> io::Result<Self> {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            ["mirrors", "checkouts", "snapshots", "tmp"]
                .iter()
                .try_for_each(|name| fs::create_dir_all(dir.join(name)))?;
            Ok(Self { root: dir.canonicalize()? })
        };
        open().context(format_args!("open the cache {}", dir.display()))
    }

    /// Every checkout and snapshot.
    pub fn entries(&self) -> Result<Vec<CacheEntry>> {
        let mut entries = Vec::new();
        for kind in [EntryKind::Checkout, EntryKind::Snapshot] {
            for path in files::list(&self.dir(kind)).context("list the cache")? {
                let used = optional(path.metadata().and_then(|status| status.modified()))
                    .context("list the cache")?;
                let Some(last_used) = used else { continue };
                let meta = read_meta::<serde::de::IgnoredAny>(&path).unwrap_or_default();
                entries.push(CacheEntry {
                    kind,
                    repository: meta.repository,
                    bytes: meta.bytes,
                    last_used,
                    path,
                });
            }
        }
        Ok(entries)
    }

    /// Deletes an entry, unless an attempt is using it. Says whether it did.
    pub fn evict(&self, entry: &CacheEntry) -> Result<bool> {
        let action = format!("evict {}", entry.path.display());
        let Some(lock) = optional(files::try_lock(&entry.path)).context(&action)?.flatten() else {
            return Ok(false);
        };
        if !still_at(&lock, &entry.path).context(&action)? {
            return Ok(false);
        }
        // The entry vanishes in one step, so a crash cannot leave half of one.
        let bin = self.scratch()?;
        let doomed = bin.path().join("entry");
        fs::rename(&entry.path, &doomed).context(&action)?;
        drop(lock);
        monitor_client::remove(&doomed).context(action)?;
        Ok(true)
    }

    /// Deletes the mirrors that nothing has used for `idle`, and returns how many. One stays if it
    /// holds the commit of an attempt that `is_unpushed`.
    pub fn evict_mirrors(&self, idle: Duration, is_unpushed: impl Fn(&str) -> bool) -> Result<u64> {
        let is_idle = |mirror: &Path| -> io::Result<bool> {
            let used = optional(mirror.metadata().and_then(|status| status.modified()))?;
            let mut stored =
                mirror.join("refs/attempts").read_dir().into_iter().flatten().flatten();
            Ok(used.is_some_and(|used| used.elapsed().is_ok_and(|it| it > idle))
                && !stored.any(|commit| is_unpushed(&commit.file_name().to_string_lossy())))
        };
        let mut evicted = 0;
        for mirror in files::list(&self.root.join("mirrors")).context("list the mirrors")? {
            let action = format!("evict {}", mirror.display());
            if !is_idle(&mirror).context(&action)? {
                continue;
            }
            let bin = self.scratch()?;
            let doomed = bin.path().join("mirror");
            fs::rename(&mirror, &doomed).context(&action)?;
            // An attempt may have begun with it since.
            if is_idle(&doomed).context(&action)? || fs::rename(&doomed, &mirror).is_err() {
                monitor_client::remove(&doomed).context(action)?;
                evicted += 1;
            }
        }
        Ok(evicted)
    }

    /// Deletes the temporary folders that dead processes left behind.
    pub fn sweep(&self) -> Result<()> {
        Scratch::sweep(&self.tmp()).and(monitor_client::sweep()).context("sweep temporary folders")
    }

    pub(crate) fn mirror_dir(&self, id: &str) -> PathBuf {
        self.root.join("mirrors").join(format!("v{VERSION}-{id}"))
    }

    pub(crate) fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.tmp())
    }

    pub(crate) fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// Bytes left on its file system.
    pub(crate) fn free_space(&self) -> Result<u64> {
        let disk = rustix::fs::statvfs(&self.root).context("measure the free space")?;
        Ok(disk.f_bavail * disk.f_frsize)
    }

    pub(crate) fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(self.tmp()).context("make a temporary file in the cache")
    }

    pub(crate) fn dir(&self, kind: EntryKind) -> PathBuf {
        self.root.join(match kind {
            EntryKind::Checkout => "checkouts",
            EntryKind::Snapshot => "snapshots",
        })
    }
}

pub(crate) fn read_meta<T: DeserializeOwned>(entry: &Path) -> io::Result<Meta<T>> {
    Ok(serde_json::from_slice(&fs::read(entry.join(META))?)?)
}

/// An entry can be evicted, and even made again, between opening and locking it.
pub(crate) fn still_at(opened: &File, path: &Path) -> io::Result<bool> {
    let inode = opened.metadata()?.ino();
    Ok(optional(path.metadata())?.is_some_and(|status| status.ino() == inode))
}
