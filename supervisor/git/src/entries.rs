//! One repository's entries in the cache.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jail::error::Context;
use jail::files::{self, Flush, optional};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cache::{META, Meta, VERSION, read_meta, still_at};
use crate::{EntryKind, Mirror, Result};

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

    /// The entries last marked with `label`, and the first one's details, unless one has been evicted.
    pub(crate) fn lease_marked<T: DeserializeOwned>(
        &self,
        label: &str,
    ) -> Result<Option<(Vec<Lease>, T)>> {
        let names = optional(fs::read_to_string(self.bookmarks().join(label)))
            .context("read a cache bookmark")?;
        // A power cut can leave a bookmark empty or zeroed.
        let whole = |name: &str| !name.is_empty() && name.bytes().all(|it| it.is_ascii_hexdigit());
        let lease = |name| if whole(name) { self.lease(name) } else { Ok(None) };
        let leased = names.iter().flat_map(|names| names.split(' ')).map(lease);
        let Some(leased) = leased.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
        let (leases, details): (Vec<_>, Vec<T>) = leased.into_iter().unzip();
        Ok(details.into_iter().next().map(|first| (leases, first)))
    }

    pub(crate) fn mark(&self, label: &str, entries: &[Lease]) -> Result<()> {
        let names: Vec<_> = entries.iter().map(|entry| entry.name.as_str()).collect();
        files::replace(&self.bookmarks().join(label), names.join(" ").as_bytes(), Flush::Later)
    }

    fn bookmarks(&self) -> PathBuf {
        self.mirror.repo.git_dir.join(format!("bookmarks-{:?}", self.kind).to_lowercase())
    }
}
