//! Finding the files that may differ from a commit, whoever changed them.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::AtomicBool;

use policy::RepoPath;

use super::version::stamp;
use crate::error::{Result, check, fail};
use crate::files::{Kind, Next, Pending, Tree, folders_above, join};
use crate::git::{Git, records};
use crate::limits::SCANNED_NAMES;

const SCANNED_FILES: usize = 100_000;

#[derive(Default)]
pub(super) struct Scan {
    /// Every file that differs, and perhaps some that do not.
    pub(super) paths: BTreeSet<RepoPath>,
    /// The ignored files and folders.
    pub(super) ignored: HashSet<Vec<u8>>,
}

/// What was true before the first program ran.
pub(super) struct Start {
    pub(super) clock: (i64, i64),
    pub(super) ignored: HashSet<Vec<u8>>,
}

/// Without a commit, every file that is not ignored differs.
pub(super) fn scan(
    tree: &Tree,
    (git, commit): (&Git, Option<&str>),
    start: Option<&Start>,
    pending: Pending<'_>,
    cancel: &AtomicBool,
) -> Result<Scan> {
    let (mut scan, mut index) = (Scan::default(), Vec::new());
    if let Some(commit) = commit {
        scan.paths = tracked_changes(git, commit, cancel)?;
        index = git.command(&["ls-files", "-z"])?.run(cancel)?;
    }
    let (tracked, mut names): (HashSet<_>, _) = (records(&index).collect(), 0);
    tree.walk(b"", pending, |entry| {
        check(cancel)?;
        let path = entry.path;
        names += 1;
        if names > SCANNED_NAMES || scan.paths.len() > SCANNED_FILES {
            fail!(
                "cannot count the change: the workspace has over {SCANNED_NAMES} names, or over \
                 {SCANNED_FILES} uncommitted files; add generated files to .gitignore"
            );
        }
        // Git can miss a change that keeps a file's size and time of modification.
        let is_touched = |start: &Start| {
            stamp(&tree.root, path).is_none_or(|stamp| stamp.changed >= start.clock)
        };
        let was_ignored = |start: &Start| {
            folders_above(path).chain([path]).any(|path| start.ignored.contains(path))
        };
        let differs = match entry.kind {
            _ if entry.ignored => {
                scan.ignored.insert(path.to_vec());
                false
            }
            Kind::Folder if tree.root.has(&join(path, b".git")) => return Ok(Next::SkipFolder),
            Kind::Folder | Kind::Special => false,
            _ if tracked.contains(path) || start.is_some_and(was_ignored) => {
                start.is_some_and(is_touched)
            }
            _ => true,
        };
        scan.paths.extend(differs.then(|| RepoPath::new(path)));
        Ok(Next::Continue)
    })?;
    Ok(scan)
}

/// What differs between the commit and the index, or between the index and the files.
fn tracked_changes(git: &Git, commit: &str, cancel: &AtomicBool) -> Result<BTreeSet<RepoPath>> {
    let options = ["-z", "--no-renames", "--ignore-submodules=all"];
    let staged = git.command(&["diff-index", "--cached", "--name-only", "--relative"])?;
    let staged = staged.args(options).args([commit]).paths([&b""[..]]).run(cancel)?;
    let status = git.command(&["status", "--porcelain", "--untracked-files=no"])?;
    let status = status.args(options).paths([&b""[..]]).run(cancel)?;
    // A status record has two letters and a space, then a path from the repository's top.
    let prefix = git.repository()?.prefix.len();
    let skip = 3 + prefix + usize::from(prefix > 0);
    let modified = records(&status).filter_map(|record| record.get(skip..));
    Ok(records(&staged).chain(modified).map(RepoPath::new).collect())
}
