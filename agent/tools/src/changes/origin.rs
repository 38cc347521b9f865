//! What each file was when the run started, learnt only as it is needed.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;

use policy::RepoPath;

use super::version::{Kept, Mode, Store, Version, stamp};
use crate::error::{Result, fail};
use crate::files::{Root, Stamp};
use crate::git::{Git, entries, read_blobs};
use crate::limits::LARGE_FILE_BYTES;
use crate::options::Baseline;

/// Blobs are asked for in batches of about this size.
pub(super) const BATCH_BYTES: u64 = 8 << 20;

pub(super) struct Origin {
    pub(super) baseline: Baseline,
    /// Once it was looked up: the pinned commit, or `HEAD` at that time, if there is one.
    commit: Option<Option<String>>,
    /// Files as the run found them. `None` is a file that did not exist.
    pub(super) found: BTreeMap<RepoPath, Found>,
    /// Files as the commit has them.
    committed: HashMap<RepoPath, Option<Kept>>,
    pub(super) store: Store,
}

#[derive(Clone, Copy)]
pub(super) struct Found {
    pub(super) version: Option<Kept>,
    /// While the file has this stamp, it is unchanged.
    stamp: Option<Stamp>,
}

impl Found {
    pub(super) fn is_untouched(&self, now: Option<Stamp>) -> bool {
        now.is_some() && now == self.stamp
    }
}

impl Origin {
    pub(super) fn new(baseline: Baseline) -> Self {
        Self {
            baseline,
            commit: None,
            found: BTreeMap::new(),
            committed: HashMap::new(),
            store: Store::default(),
        }
    }

    /// Without a repository, or without git, there is none.
    pub(super) fn commit(&mut self, git: &Git) -> Result<Option<String>> {
        if self.commit.is_none() {
            self.commit = Some(match &self.baseline {
                _ if git.repository().is_err() => None,
                Baseline::RunStart => git.commit_id("HEAD")?,
                Baseline::Pinned { commit, .. } => match git.commit_id(commit)? {
                    None => {
                        fail!("cannot count the change: the repository lacks the commit {commit}")
                    }
                    id => id,
                },
            });
        }
        Ok(self.commit.clone().flatten())
    }

    /// Records a file as it is now, unless it is on record. Its content is kept up to `limit`.
    pub(super) fn record(&mut self, root: &Root, path: &RepoPath, limit: u64) -> Result<()> {
        let (clock, now) = (Stamp::clock(), stamp(root, path.as_bytes()));
        let lacks_content = |found: &Found| found.version.is_some_and(|kept| !kept.has_content());
        if self.found.get(path).is_none_or(|found| lacks_content(found) && found.is_untouched(now))
        {
            let version = Version::read(root, path.as_bytes(), limit);
            let version = version.map(|version| self.store.keep(version)).transpose()?;
            // Another change in this tick of the clock could leave the stamp as it is.
            let stamp = now.filter(|stamp| {
                stamp.changed < clock || version.is_some_and(|kept| !kept.has_content())
            });
            self.found.insert(path.clone(), Found { version, stamp });
        }
        Ok(())
    }

    /// Whether the change is counted from the commit even for files that are on record.
    pub(super) fn is_pinned(&self) -> bool {
        matches!((&self.baseline, &self.commit), (Baseline::Pinned { .. }, Some(Some(_))))
    }

    /// The version that a change is counted from. [`Self::load`] comes first.
    pub(super) fn base(&self, path: &RepoPath) -> Option<Kept> {
        match self.found.get(path) {
            Some(found) if !self.is_pinned() => found.version,
            _ => self.committed(path),
        }
    }

    pub(super) fn committed(&self, path: &RepoPath) -> Option<Kept> {
        self.committed.get(path).copied().flatten()
    }

    /// Reads from the commit what it has at these paths.
    pub(super) fn load(
        &mut self,
        git: &Git,
        mut paths: Vec<&RepoPath>,
        cancel: &AtomicBool,
    ) -> Result<()> {
        paths.retain(|path| !self.committed.contains_key(*path));
        if paths.is_empty() {
            return Ok(());
        }
        let Some(commit) = self.commit(git)? else { return Ok(()) };
        let list = git.command(&["ls-tree", "-r", "-z", "--long", &commit])?;
        let listing = list.paths(paths.iter().map(|path| path.as_bytes())).run(cancel)?;
        let mut loaded: HashMap<_, _> =
            paths.into_iter().map(|path| (path.clone(), None)).collect();
        let mut batches = vec![(0, Vec::new())];
        for (path, fields) in entries(&listing) {
            let ([mode, "blob", id, size], path) = (&fields[..], RepoPath::new(path)) else {
                continue;
            };
            if !loaded.contains_key(&path) {
                continue;
            }
            let mode = match *mode {
                "120000" => Mode::Link,
                "100755" => Mode::Executable,
                _ => Mode::Plain,
            };
            let version =
                Version { mode, size: size.parse().unwrap_or(0), bytes: None, is_stored: true };
            match batches.last_mut() {
                _ if version.size > LARGE_FILE_BYTES => {
                    loaded.insert(path, Some(self.store.keep(version)?));
                }
                Some((bytes, batch)) if *bytes < BATCH_BYTES => {
                    *bytes += version.size;
                    batch.push((path, *id, version));
                }
                _ => batches.push((version.size, vec![(path, *id, version)])),
            }
        }
        for (_, batch) in batches {
            let ids: Vec<_> = batch.iter().map(|(_, id, _)| *id).collect();
            let blobs = read_blobs(git.command(&["cat-file"])?, &ids, cancel)?;
            for ((path, _, version), bytes) in batch.into_iter().zip(blobs) {
                loaded.insert(
                    path,
                    Some(self.store.keep(Version { bytes: Some(bytes), ..version })?),
                );
            }
        }
        self.committed.extend(loaded);
        Ok(())
    }
}
