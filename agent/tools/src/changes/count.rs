//! How many lines a change to a file counts as. These are the gate's rules.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;

use bstr::ByteSlice;
use policy::RepoPath;
use sha2::{Digest, Sha256};

use super::set::{ChangedFile, Status};
use super::version::Version;
use crate::error::{Result, fail};
use crate::git::{Git, Scratch, records};
use crate::text::is_binary;

/// A binary or LFS file counts one line for each started run of this many bytes.
const BINARY_LINE: u64 = 80;

/// A file before and after, each as git would store it unless it is an LFS file.
pub(super) struct Pair {
    pub(super) path: RepoPath,
    pub(super) old: Option<Version>,
    pub(super) new: Option<Version>,
    pub(super) is_lfs: bool,
}

enum Count {
    Unchanged,
    Lines(u64),
    /// Git's diff is not always the shortest, so no other program would always agree with it.
    AskGit,
}

/// The pairs that differ, with their lines.
pub(super) fn count(pairs: &[Pair], git: &Git, cancel: &AtomicBool) -> Result<Vec<ChangedFile>> {
    let (mut files, mut open) = (Vec::new(), Vec::new());
    for pair in pairs {
        match pair.count() {
            Count::Unchanged => {}
            Count::Lines(lines) => files.push(pair.changed(lines)),
            Count::AskGit => open.push(pair),
        }
    }
    if !open.is_empty() {
        let counts = numstat(&open, git, cancel)?;
        files.extend(open.iter().zip(counts).map(|(pair, lines)| pair.changed(lines)));
    }
    Ok(files)
}

impl Pair {
    fn count(&self) -> Count {
        if Version::same(self.old.as_ref(), self.new.as_ref()) {
            return Count::Unchanged;
        }
        let by_size = |old: u64, new: u64| {
            Count::Lines(old.div_ceil(BINARY_LINE) + new.div_ceil(BINARY_LINE))
        };
        if self.is_lfs {
            let [old, new] = [&self.old, &self.new].map(|version| version.as_ref().map(lfs_object));
            let size = |object: &Option<(_, u64)>| object.as_ref().map_or(0, |(_, size)| *size);
            let mode = |version: &Option<Version>| version.as_ref().map(|version| version.mode);
            return match &old {
                Some((Some(_), _)) if old == new && mode(&self.old) == mode(&self.new) => {
                    Count::Unchanged
                }
                Some((Some(_), _)) if old == new => Count::Lines(0),
                _ => by_size(size(&old), size(&new)),
            };
        }
        let size = |version: &Option<Version>| version.as_ref().map_or(0, |version| version.size);
        match (content(&self.old), content(&self.new)) {
            (Some(old), Some(new)) if !is_binary(old) && !is_binary(new) => {
                evident_lines(old, new).map_or(Count::AskGit, Count::Lines)
            }
            (_, new) => {
                by_size(size(&self.old), new.map_or(size(&self.new), |new| new.len() as u64))
            }
        }
    }

    fn changed(&self, lines: u64) -> ChangedFile {
        let status = match (&self.old, &self.new) {
            (None, _) => Status::Added,
            (_, None) => Status::Deleted,
            _ => Status::Modified,
        };
        ChangedFile { path: self.path.clone(), status, lines }
    }

    fn lines(&self) -> [Vec<&[u8]>; 2] {
        [&self.old, &self.new]
            .map(|version| content(version).unwrap_or_default().lines_with_terminator().collect())
    }
}

/// That of a missing file is empty.
fn content(version: &Option<Version>) -> Option<&[u8]> {
    version.as_ref().map_or(Some(&[]), |version| version.bytes.as_deref())
}

/// The hash, where it can be known, and the size of the content that an LFS file has or points to.
fn lfs_object(version: &Version) -> (Option<String>, u64) {
    let Some(bytes) = &version.bytes else { return (None, version.size) };
    let pointer = || {
        let fields =
            bytes.to_str().ok()?.strip_prefix("version https://git-lfs.github.com/spec/v1\n")?;
        let (hash, size) = fields.strip_prefix("oid sha256:")?.split_once("\nsize ")?;
        Some((Some(hash.to_owned()), size.trim_end().parse().ok()?))
    };
    pointer().unwrap_or_else(|| (Some(hex::encode(Sha256::digest(bytes))), version.size))
}

/// Git first sets aside the lines that both texts begin with, then those that both end with.
/// If what remains has no line in common, all of it changed. That covers most single edits.
fn evident_lines(old: &[u8], new: &[u8]) -> Option<u64> {
    let (mut old, mut new) = (old.lines_with_terminator(), new.lines_with_terminator());
    while old.clone().next().is_some_and(|line| Some(line) == new.clone().next()) {
        old.next();
        new.next();
    }
    while old.clone().next_back().is_some_and(|line| Some(line) == new.clone().next_back()) {
        old.next_back();
        new.next_back();
    }
    let removed: HashSet<_> = old.clone().collect();
    (!new.clone().any(|line| removed.contains(line))).then(|| (old.count() + new.count()) as u64)
}

/// One git process counts all the pairs.
fn numstat(pairs: &[&Pair], git: &Git, cancel: &AtomicBool) -> Result<Vec<u64>> {
    if !git.is_installed() {
        return Ok(pairs.iter().map(|pair| shortest_diff(pair)).collect());
    }
    let scratch = Scratch::new(git)?;
    for (index, pair) in pairs.iter().enumerate() {
        for (side, version) in [("a", &pair.old), ("b", &pair.new)] {
            scratch.put(
                format!("{side}/{index:06}").as_bytes(),
                content(version).unwrap_or_default(),
            )?;
        }
    }
    let diff =
        scratch.command(&["diff", "--no-index", "--no-renames", "--numstat", "-z", "a", "b"]);
    let output = diff.output(1 << 20, cancel)?;
    // Each file has three records: its counts and its two names. They come in the order of names.
    let counts = records(&output.bytes).step_by(3).filter_map(|record| {
        let mut numbers =
            record.to_str().ok()?.split('\t').map(|number| number.parse::<u64>().ok());
        Some(numbers.next()?? + numbers.next()??)
    });
    let counts: Vec<_> = counts.collect();
    if counts.len() != pairs.len() {
        fail!("cannot count the changed lines: {}", output.failure);
    }
    Ok(counts)
}

/// For an image without git. On text with many repeated lines, git's count can be higher.
fn shortest_diff(pair: &Pair) -> u64 {
    let [old, new] = pair.lines();
    let deadline = Some(std::time::Instant::now() + crate::text::DIFF_TIME);
    let steps =
        similar::capture_diff_slices_deadline(similar::Algorithm::Myers, &old, &new, deadline);
    let changes = steps.iter().filter(|step| step.tag() != similar::DiffTag::Equal);
    changes.map(|step| (step.old_range().len() + step.new_range().len()) as u64).sum()
}
