//! What the run has changed, counted as the runner's gate counts it.
//!
//! The cost follows the change. An edit names its file, so nothing is searched until a program has
//! run. Before the first one, the uncommitted files are put on record; the commit has all the others.

mod compare;
mod convert;
mod count;
mod origin;
mod scan;
mod set;
mod version;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;

use policy::RepoPath;

use self::convert::ATTRIBUTES;
use self::origin::Origin;
use self::scan::{Start, scan};
pub use self::set::{ChangedFile, ChangedSet, Status, Totals};
use self::version::stamp;
use crate::error::{Error, Result, check};
use crate::files::{Pending, Stamp, Tree, split};
use crate::git::Git;
use crate::limits::FILE_BYTES;
use crate::options::Baseline;

/// Of the files that are uncommitted at the start, this much content is kept.
const RECORDED_BYTES: u64 = 64 << 20;

pub(crate) struct Tracker {
    origin: Origin,
    /// Present once all uncommitted files are on record, or that has failed.
    start: Option<Result<Start>>,
    /// The person's `core.autocrlf`, which matters once files are compared with a commit.
    autocrlf: bool,
    /// The paths that may have changed.
    candidates: BTreeSet<RepoPath>,
    /// Whether a program may have changed others.
    is_stale: bool,
    /// Each holds while its file has that stamp.
    counts: BTreeMap<RepoPath, (Option<Stamp>, Option<ChangedFile>)>,
    /// The latest edit that was counted before it was written, with its new content.
    foreseen: Option<(RepoPath, Vec<u8>, Option<ChangedFile>)>,
}

/// What one count works with.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) git: &'a Git,
    pub(crate) cancel: &'a AtomicBool,
}

impl Tracker {
    pub(crate) fn new(baseline: Baseline) -> Self {
        let (candidates, is_stale) = match &baseline {
            Baseline::RunStart => (BTreeSet::new(), false),
            Baseline::Pinned { starting_change, .. } => {
                (starting_change.iter().flatten().cloned().collect(), starting_change.is_none())
            }
        };
        let (origin, counts) = (Origin::new(baseline), BTreeMap::new());
        Self { origin, start: None, autocrlf: false, candidates, is_stale, counts, foreseen: None }
    }

    /// A failure to count must not stop the program, so it is kept for whoever asks for totals.
    pub(crate) fn expect_changes(&mut self, scope: Scope<'_>) -> Result<()> {
        self.record_start(scope)?;
        self.mark_stale();
        Ok(())
    }

    pub(crate) fn mark_stale(&mut self) {
        self.is_stale = true;
    }

    pub(crate) fn before_edit(&mut self, path: &RepoPath, scope: Scope<'_>) -> Result<()> {
        if is_named(path, b".gitignore") {
            self.record_start(scope)?;
        }
        self.record(path, scope.tree)
    }

    pub(crate) fn after_edit(&mut self, path: &RepoPath, content: Option<&[u8]>, tree: &Tree) {
        self.candidates.insert(path.clone());
        self.counts.remove(path);
        self.is_stale |= is_named(path, b".gitignore");
        let foreseen =
            self.foreseen.take().filter(|(at, bytes, _)| at == path && Some(&bytes[..]) == content);
        if is_named(path, ATTRIBUTES) {
            self.counts.clear();
        } else if let Some((path, _, count)) = foreseen {
            self.counts.insert(path.clone(), (stamp(&tree.root, path.as_bytes()), count));
        }
    }

    /// The change as it is, or as it would be with one more edit.
    pub(crate) fn changed_set(
        &mut self,
        pending: Pending<'_>,
        scope: Scope<'_>,
    ) -> Result<ChangedSet> {
        let edits = |name| pending.is_some_and(|(path, _)| is_named(path, name));
        let changes_rules = edits(b".gitignore") || edits(ATTRIBUTES);
        if self.is_stale || edits(b".gitignore") {
            self.rescan(pending, scope)?;
        }
        let mut paths = self.candidates.clone();
        if let Some((path, _)) = pending {
            self.record(path, scope.tree)?;
            paths.insert(path.clone());
        }
        if changes_rules {
            self.counts.clear();
        }
        let files = self.count_all(paths, pending, scope);
        if changes_rules {
            // The edit may yet be refused, and these counts hold only with it.
            self.counts.clear();
        }
        Ok(ChangedSet { files: files? })
    }

    /// Puts a file on record if it is certain to be as the run found it.
    fn record(&mut self, path: &RepoPath, tree: &Tree) -> Result<()> {
        let is_as_found = self.start.is_none()
            || self.origin.found.contains_key(path)
            || !self.is_stale
                && !self.candidates.contains(path)
                && !tree.ignores(path.as_bytes(), None)
            || tree.root.is_in_nested_repository(path.as_bytes());
        if is_as_found { self.origin.record(&tree.root, path, FILE_BYTES) } else { Ok(()) }
    }

    fn record_start(&mut self, scope: Scope<'_>) -> Result<()> {
        if self.start.is_none() {
            match self.record_uncommitted(scope) {
                Err(Error::Cancelled) => return Err(Error::Cancelled),
                start => self.start = Some(start),
            }
        }
        Ok(())
    }

    fn record_uncommitted(&mut self, Scope { tree, git, cancel }: Scope<'_>) -> Result<Start> {
        let commit = self.origin.commit(git)?;
        if commit.is_some() && !self.origin.is_pinned() {
            let setting =
                git.command(&["config", "--type=bool-or-str", "core.autocrlf"])?.ask(cancel);
            self.autocrlf = setting.ok().flatten().is_some_and(|value| value != b"false\n");
        }
        let found = scan(tree, (git, commit.as_deref()), None, None, cancel)?;
        for path in &found.paths {
            check(cancel)?;
            let room = RECORDED_BYTES.saturating_sub(self.origin.store.size);
            self.origin.record(&tree.root, path, room.min(FILE_BYTES))?;
        }
        Ok(Start { clock: Stamp::clock(), ignored: found.ignored })
    }

    fn rescan(&mut self, pending: Pending<'_>, scope: Scope<'_>) -> Result<()> {
        self.record_start(scope)?;
        let commit = self.origin.commit(scope.git)?;
        let start =
            self.start.as_ref().map(|start| start.as_ref().map_err(Error::clone)).transpose()?;
        let found = scan(scope.tree, (scope.git, commit.as_deref()), start, pending, scope.cancel)?;
        let known = std::mem::take(&mut self.candidates)
            .into_iter()
            .chain(self.origin.found.keys().cloned());
        let is_untouched = |path: &RepoPath| {
            let now = || stamp(&scope.tree.root, path.as_bytes());
            self.as_found(path).is_some_and(|found| found.is_untouched(now()))
        };
        self.candidates = known.chain(found.paths).filter(|path| !is_untouched(path)).collect();
        self.counts.clear();
        // What a pending `.gitignore` hid is back if that edit is refused.
        self.is_stale = pending.is_some_and(|(path, _)| is_named(path, b".gitignore"));
        Ok(())
    }

    /// A file that is still like this is no part of the change. A starting change has no such state.
    fn as_found(&self, path: &RepoPath) -> Option<&origin::Found> {
        let counts_anyway = match &self.origin.baseline {
            Baseline::Pinned { starting_change, .. } if self.origin.is_pinned() => {
                starting_change.as_ref().is_none_or(|paths| paths.contains(path))
            }
            _ => false,
        };
        self.origin.found.get(path).filter(|_| !counts_anyway)
    }
}

fn is_named(path: &RepoPath, name: &[u8]) -> bool {
    split(path.as_bytes()).1 == name
}
