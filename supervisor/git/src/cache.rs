//! The cache directory: mirrors, and entries that can be leased and evicted.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Mirror, Result};
use jail::error::Context;
use jail::files::{self, Flush, Scratch, optional};

/// The format of an entry. It is part of every name, so an entry of another version is only ever evicted.
const VERSION: u32 = 1;
const META: &str = "meta.json";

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
struct Meta<T> {
    version: u32,
    repository: String,
    bytes: u64,
    details: T,
}

/// A cache entry in use. Nothing evicts it while this lives.
#[derive(Debug)]
pub(crate) struct Lease {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    _lock: File,
}

impl Lease {
    /// Tells this entry from an earlier one of the same name.
    pub(crate) fn made_at(&self) -> Result<SystemTime> {
        self.path
            .join(META)
            .metadata()
            .and_then(|status| status.modified())
            .context(format_args!("read {}", self.path.display()))
    }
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

    fn dir(&self, kind: EntryKind) -> PathBuf {
        self.root.join(match kind {
            EntryKind::Checkout => "checkouts",
            EntryKind::Snapshot => "snapshots",
        })
    }
}

fn read_meta<T: DeserializeOwned>(entry: &Path) -> io::Result<Meta<T>> {
    Ok(serde_json::from_slice(&fs::read(entry.join(META))?)?)
}

/// An entry can be evicted, and even made again, between opening and locking it.
fn still_at(opened: &File, path: &Path) -> io::Result<bool> {
    let inode = opened.metadata()?.ino();
    Ok(optional(path.metadata())?.is_some_and(|status| status.ino() == inode))
}

/// The entries of one kind that belong to one repository.
pub(crate) struct RepoEntries<'a> {
    pub(crate) mirror: &'a Mirror,
    pub(crate) kind: EntryKind,
}

impl RepoEntries<'_> {
    /// A name that no other repository's entry has.
    pub(crate) fn name(&self, parts: &[&str]) -> String {
        files::digest(
            [VERSION.to_string().as_str(), &self.mirror.origin().id()].iter().chain(parts),
        )
    }

    pub(crate) fn lease<T: DeserializeOwned>(&self, name: &str) -> Result<Option<(Lease, T)>> {
        let path = self.mirror.cache.dir(self.kind).join(name);
        let take = || -> io::Result<_> {
            let Some(lock) = optional(File::open(&path))? else { return Ok(None) };
            lock.lock_shared()?;
            if !still_at(&lock, &path)? {
                return Ok(None);
            }
            lock.set_modified(SystemTime::now())?;
            Ok(Some((
                Lease { name: name.into(), path: path.clone(), _lock: lock },
                read_meta(&path)?.details,
            )))
        };
        take().context(format_args!("use the cache entry {}", path.display()))
    }

    /// Turns a finished folder into an entry. Its builder holds [`Self::lock`] and has seen that there is none.
    pub(crate) fn insert<T: Serialize>(
        &self,
        name: &str,
        built: &Path,
        bytes: u64,
        details: &T,
    ) -> Result<Lease> {
        let path = self.mirror.cache.dir(self.kind).join(name);
        let insert = || -> io::Result<Lease> {
            let meta =
                Meta { version: VERSION, repository: self.mirror.origin().name(), bytes, details };
            fs::write(built.join(META), serde_json::to_vec(&meta)?)?;
            let lock = File::open(built)?;
            lock.lock_shared()?;
            // A checkout is named for one boot. A snapshot outlives it, so it must be whole on disk first.
            if self.kind == EntryKind::Snapshot {
                rustix::fs::syncfs(&lock)?;
            }
            fs::rename(built, &path)?;
            Ok(Lease { name: name.into(), path: path.clone(), _lock: lock })
        };
        insert().context(format_args!("add the cache entry {}", path.display()))
    }

    /// The entry of that name. If there is none, `build` fills a folder, and gives its size and details.
    pub(crate) fn lease_or_build<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        watch: &crate::Watch,
        build: impl FnOnce(&Path) -> Result<(u64, T)>,
    ) -> Result<(Lease, T)> {
        if let Some(found) = self.lease(name)? {
            return Ok(found);
        }
        // Whoever holds the lock may be building the same, so look again once it is ours.
        let _building = self.lock(watch)?;
        if let Some(found) = self.lease(name)? {
            return Ok(found);
        }
        let scratch = self.mirror.cache.scratch()?;
        let entry = scratch.path().join("entry");
        fs::create_dir(&entry).context("make a folder for a cache entry")?;
        let (bytes, details) = build(&entry)?;
        Ok((self.insert(name, &entry, bytes, &details)?, details))
    }

    /// Held while building, so that attempts which start together build once.
    pub(crate) fn lock(&self, watch: &crate::Watch) -> Result<File> {
        let dir = self.bookmarks();
        fs::create_dir_all(&dir).context(format_args!("make {}", dir.display()))?;
        files::lock(&dir, watch)
    }

    /// The entry last marked with `label`, unless it has been evicted.
    pub(crate) fn lease_marked<T: DeserializeOwned>(
        &self,
        label: &str,
    ) -> Result<Option<(Lease, T)>> {
        let name = optional(fs::read_to_string(self.bookmarks().join(label)))
            .context("read a cache bookmark")?;
        // A power cut can leave a bookmark empty or zeroed.
        let whole =
            |name: &String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        Ok(name.filter(whole).map(|name| self.lease(&name)).transpose()?.flatten())
    }

    pub(crate) fn mark(&self, label: &str, entry: &Lease) -> Result<()> {
        files::replace(&self.bookmarks().join(label), entry.name.as_bytes(), Flush::Later)
    }

    fn bookmarks(&self) -> PathBuf {
        self.mirror.repo.git_dir.join(format!("bookmarks-{:?}", self.kind).to_lowercase())
    }
}
