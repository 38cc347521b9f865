//! Comparing each candidate with its version from the start.

use std::collections::{BTreeSet, HashSet};

use policy::RepoPath;

use super::convert::{self, Attributes, attribute_files};
use super::count::{self, Pair};
use super::origin::BATCH_BYTES;
use super::set::ChangedFile;
use super::version::{Mode, Version, stamp};
use super::{Scope, Tracker};
use crate::error::{Result, check, fail};
use crate::files::{Pending, Tree};
use crate::limits::{CHANGED_FILES, LARGE_FILE_BYTES, RULE_FILE_BYTES};
use crate::options::Baseline;

/// Paths in one git command.
const BATCH_FILES: usize = 200;

impl Tracker {
    /// The files among these that differ, in path order. Only those without a valid count are read.
    pub(super) fn count_all(
        &mut self,
        paths: BTreeSet<RepoPath>,
        pending: Pending<'_>,
        scope: Scope<'_>,
    ) -> Result<Vec<ChangedFile>> {
        let (mut files, mut uncounted) = (Vec::new(), Vec::new());
        let is_pending = |path: &RepoPath| pending.is_some_and(|(edited, _)| edited == path);
        for path in paths {
            let now = stamp(&scope.tree.root, path.as_bytes());
            match self.counts.get(&path) {
                Some((then, count)) if *then == now && !is_pending(&path) => {
                    files.extend(count.clone())
                }
                _ => uncounted.push((path, now)),
            }
        }
        for batch in uncounted.chunks(BATCH_FILES) {
            let changed =
                self.count_batch(batch.iter().map(|(path, _)| path).collect(), pending, scope)?;
            for (path, now) in batch {
                let count = changed.iter().find(|file| file.path == *path).cloned();
                match pending {
                    Some((edited, bytes)) if edited == path => {
                        self.foreseen = Some((path.clone(), bytes.to_vec(), count))
                    }
                    _ => drop(self.counts.insert(path.clone(), (*now, count))),
                }
            }
            files.extend(changed);
            if files.len() > CHANGED_FILES {
                fail!("more than {CHANGED_FILES} files changed; add generated files to .gitignore");
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    fn count_batch(
        &mut self,
        paths: Vec<&RepoPath>,
        pending: Pending<'_>,
        scope: Scope<'_>,
    ) -> Result<Vec<ChangedFile>> {
        let Scope { tree, git, cancel } = scope;
        let is_pinned = matches!(self.origin.baseline, Baseline::Pinned { .. });
        let ignored: HashSet<_> =
            paths.iter().copied().filter(|path| tree.ignores(path.as_bytes(), pending)).collect();
        let rule_files: BTreeSet<_> = paths.iter().flat_map(|path| attribute_files(path)).collect();
        rule_files.iter().try_for_each(|path| self.record(path, tree))?;
        let needs_commit = |path: &&RepoPath| {
            is_pinned || ignored.contains(*path) || !self.origin.found.contains_key(*path)
        };
        let wanted = paths.iter().copied().chain(&rule_files).filter(needs_commit).collect();
        self.origin.load(git, wanted, cancel)?;

        let (mut before, mut now) = (Attributes::new(), Attributes::new());
        for path in rule_files {
            let text = |version: Option<Version>| version.filter(|it| it.mode != Mode::Link)?.bytes;
            before.extend(
                text(self.origin.store.get(self.origin.base(&path))?)
                    .map(|text| (path.clone(), text)),
            );
            now.extend(
                text(current(tree, &path, pending, RULE_FILE_BYTES)).map(|text| (path, text)),
            );
        }
        let (mut files, mut pairs, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (index, path) in paths.iter().enumerate() {
            check(cancel)?;
            let is_left_out = ignored.contains(*path) && self.origin.committed(path).is_none();
            if !is_left_out && let Some(pair) = self.pair(path, pending, tree)? {
                bytes += [&pair.old, &pair.new]
                    .into_iter()
                    .flatten()
                    .map(|version| version.size)
                    .sum::<u64>();
                pairs.push(pair);
            }
            if !pairs.is_empty() && (bytes > BATCH_BYTES || index + 1 == paths.len()) {
                if git.is_installed() {
                    convert::mark_lfs(&mut pairs, &now, git, cancel)?;
                    convert::convert(&mut pairs, (&before, self.autocrlf), git, cancel)?;
                    convert::use_checkout_sizes(&mut pairs, &before, git, cancel)?;
                }
                files.extend(count::count(&std::mem::take(&mut pairs), git, cancel)?);
                bytes = 0;
            }
        }
        Ok(files)
    }

    /// A file's two versions, unless it is plainly unchanged.
    fn pair(&self, path: &RepoPath, pending: Pending<'_>, tree: &Tree) -> Result<Option<Pair>> {
        let (store, new) = (&self.origin.store, current(tree, path, pending, LARGE_FILE_BYTES));
        if let Some(found) = self.as_found(path) {
            let is_pending = pending.is_some_and(|(edited, _)| edited == path);
            if !is_pending && found.is_untouched(stamp(&tree.root, path.as_bytes()))
                || Version::same(store.get(found.version)?.as_ref(), new.as_ref())
            {
                return Ok(None);
            }
        }
        let old = store.get(self.origin.base(path))?;
        let differs = !Version::same(old.as_ref(), new.as_ref());
        Ok(differs.then(|| Pair { path: path.clone(), old, new, is_lfs: false }))
    }
}

/// A file as it is, or as the pending edit would leave it.
fn current(tree: &Tree, path: &RepoPath, pending: Pending<'_>, limit: u64) -> Option<Version> {
    match pending {
        Some((edited, bytes)) if edited == path => {
            let mode = Version::read(&tree.root, path.as_bytes(), 0)
                .map_or(Mode::Plain, |version| version.mode);
            Some(Version {
                mode,
                size: bytes.len() as u64,
                bytes: Some(bytes.to_vec()),
                is_stored: false,
            })
        }
        _ => Version::read(&tree.root, path.as_bytes(), limit),
    }
}
