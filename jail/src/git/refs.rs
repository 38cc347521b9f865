//! The questions that every attempt asks of a local repository, answered from its ref files.
//!
//! With git in their place, a no-op attempt would start three more processes. gix could not read
//! as the repository's owner. No link is followed, and whatever is unusual is left to git.

use bstr::ByteSlice;
use monitor_client::{Found, Part, Place, Want};

use crate::files::{ancestors, digest, join};
use crate::git::Repo;
use crate::view::read;
use crate::{Branch, CommitId, FileRead};

/// Git searches a larger `packed-refs` sooner than it can be read.
const PACKED_BYTES: u64 = 4 << 20;
const LOOSE_BYTES: u64 = 1024;
/// Git follows no more symbolic refs.
const MAX_HOPS: usize = 5;

/// Git lists more loose refs sooner than they can be read one by one.
const MAX_LOOSE: u16 = 40;

/// Only git can tell.
struct Unsure;

pub struct RefFiles<'a> {
    /// The work tree's own git directory, which has its `HEAD`.
    own: Place<'a>,
    common: Place<'a>,
}

fn has(place: Place<'_>, name: &[u8]) -> Option<bool> {
    Some(place.look(name, Want::Nothing).ok()?.0 != Found::Absent)
}

impl<'a> RefFiles<'a> {
    /// Nothing, unless the repository keeps its refs in files.
    pub fn open(repo: &'a Repo) -> Option<Self> {
        let files = Self { own: repo.place(Part::GitDir)?, common: repo.place(Part::CommonDir)? };
        (!has(files.common, b"reftable")?).then_some(files)
    }

    /// The refs of a `.git` that an agent has had.
    pub(crate) fn of_git_dir(git_dir: Place<'a>) -> Self {
        Self { own: git_dir, common: git_dir }
    }

    /// The object that `HEAD`, a branch or a tag names, tried in the order of gitrevisions(7).
    pub fn resolve(&self, rev: &str) -> Option<CommitId> {
        if rev == "HEAD" {
            return self.value(rev.as_bytes(), MAX_HOPS).ok()?;
        }
        // A branch name has no `~`, `^` or `@{`. The others here are not looked up as plain refs.
        let plain = rev.strip_prefix("refs/").unwrap_or(rev).parse::<Branch>().is_ok()
            && rev.parse::<CommitId>().is_err()
            && !["worktree", "main-worktree", "bisect", "rewritten"]
                .iter()
                .any(|own| rev.trim_start_matches("refs/").starts_with(own));
        if !plain || (!rev.starts_with("refs/") && has(self.own, rev.as_bytes())?) {
            return None;
        }
        let names = ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"]
            .map(|prefix| format!("{prefix}{rev}"));
        for name in names.iter().filter(|name| name.starts_with("refs/")) {
            if let Some(id) = self.value(name.as_bytes(), MAX_HOPS).ok()? {
                return Some(id);
            }
        }
        None
    }

    /// Whether it is certain that no ref has this branch's name, or one above or below it.
    pub fn is_free(&self, branch: &Branch) -> bool {
        let full = branch.full_name();
        let name = full.as_bytes();
        // A path through a link is not absent, and neither is a folder.
        let loose = |path| read(self.common, path, 0).ok();
        let above = || ancestors(name).skip(2);
        loose(name) == Some(FileRead::Absent)
            && above()
                .all(|path| matches!(loose(path), Some(FileRead::Absent | FileRead::NotRegular)))
            && self.packed().is_ok_and(|packed| {
                let has = |name: &[u8], end: &[u8]| packed.contains_str([b" ", name, end].concat());
                !has(name, b"/") && !above().chain([name]).any(|name| has(name, b"\n"))
            })
    }

    /// A digest that changes whenever a tag or the default branch does.
    pub fn fingerprint(&self) -> Option<String> {
        let start = ["HEAD", "refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master"];
        let mut ahead: Vec<Vec<u8>> =
            start.into_iter().chain(["refs/tags"]).map(Into::into).collect();
        let mut parts = Vec::new();
        while let Some(name) = ahead.pop() {
            let dir = if name == b"HEAD" { self.own } else { self.common };
            match read(dir, &name, LOOSE_BYTES).ok()? {
                FileRead::Bytes(line) => {
                    if let Some(target) = line.trim_end().strip_prefix(b"ref: ") {
                        ahead.push(target.into());
                        let branch = target.strip_prefix(b"refs/remotes/origin/");
                        ahead.extend(branch.map(|branch| join(b"refs/heads", branch)));
                    }
                    parts.push(line);
                }
                FileRead::Absent => {}
                _ => {
                    let inner = dir.look(&name, Want::Names(MAX_LOOSE + 1)).ok()?.0;
                    let Found::Folder { mut names, .. } = inner else { return None };
                    names.sort_unstable();
                    ahead.extend(names.iter().map(|inner| join(&name, inner)));
                }
            }
            parts.push(name);
            if parts.len() / 2 + ahead.len() > MAX_LOOSE.into() {
                return None;
            }
        }
        parts.push(self.packed().ok()?);
        Some(digest(parts))
    }

    fn value(&self, name: &[u8], hops_left: usize) -> Result<Option<CommitId>, Unsure> {
        let dir = if name == b"HEAD" { self.own } else { self.common };
        let parse = |id: &[u8]| id.to_str_lossy().parse().map(Some).map_err(|_| Unsure);
        match read(dir, name, LOOSE_BYTES).map_err(|_| Unsure)? {
            FileRead::Bytes(line) => match line.trim_end().strip_prefix(b"ref: ") {
                None => parse(line.trim_end()),
                Some(target) if target.starts_with(b"refs/heads/") && hops_left > 0 => {
                    self.value(target, hops_left - 1)?.map(Some).ok_or(Unsure)
                }
                Some(_) => Err(Unsure),
            },
            FileRead::Absent => {
                let packed = self.packed()?;
                let Some(end) = packed.find([b" ", name, b"\n"].concat()) else { return Ok(None) };
                parse(packed[..end].rsplit_str("\n").next().unwrap_or_default())
            }
            _ => Err(Unsure),
        }
    }

    /// Read anew after each loose file, because git packs a ref before it deletes that file.
    fn packed(&self) -> Result<Vec<u8>, Unsure> {
        match read(self.common, b"packed-refs", PACKED_BYTES) {
            Ok(FileRead::Bytes(lines)) => Ok(lines),
            Ok(FileRead::Absent) => Ok(Vec::new()),
            _ => Err(Unsure),
        }
    }
}
