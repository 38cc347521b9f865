//! A layer of the files that differ between two commits, to go above what setup made on the older.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::CWD;

use crate::checkout::Ownership;
use crate::files::{self, ancestors, as_path};
use crate::view::{Kind, Node, View};

/// What in `.git` speaks of one commit. On another, the checkout's version replaces setup's.
const GIT_STATE: [&str; 9] = [
    ".git/FETCH_HEAD",
    ".git/HEAD",
    ".git/ORIG_HEAD",
    ".git/index",
    ".git/logs",
    ".git/packed-refs",
    ".git/refs/heads/work",
    ".git/refs/remotes/origin/HEAD",
    ".git/shallow",
];

/// Copies the paths, and git's own record of the commit.
pub(super) fn copy(base: &View, paths: &[Vec<u8>], layer: &Path) -> io::Result<u64> {
    let changed: HashSet<_> =
        paths.iter().map(Vec::as_slice).chain(GIT_STATE.map(str::as_bytes)).collect();
    // In this order a folder comes before what is in it, and the root first.
    let all: BTreeSet<_> =
        changed.iter().flat_map(|&path| ancestors(path).chain([path])).chain([&b""[..]]).collect();
    let copy = |path: &[u8]| {
        let target = layer.join(as_path(path));
        if let Some(bytes) = base.at(path, |node| copy_node(&node, &target))? {
            return Ok(bytes);
        }
        // Setup's version of a deleted file must go too. A whole folder stays, for what setup put in it.
        let parent = ancestors(path).next_back().unwrap_or_default();
        if changed.contains(path) && base.at(parent, |node| Ok(node.kind))? == Some(Kind::Dir) {
            files::make_whiteout(&target)?;
        }
        Ok(0)
    };
    all.into_iter().map(copy).sum()
}

fn copy_node(node: &Node, target: &Path) -> io::Result<u64> {
    match node.kind {
        Kind::Dir => fs::create_dir_all(target)?,
        Kind::Link => symlink(as_path(&node.read()?), target)?,
        _ => io::copy(&mut node.open()?, &mut File::create_new(target)?).map(drop)?,
    }
    Ownership::of(&node.stat).apply(CWD, target.as_os_str().as_encoded_bytes())?;
    Ok(node.size())
}
