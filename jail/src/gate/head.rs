//! Where the agent left git's `HEAD`. Its `.git` is believed for a warning, and for nothing else.

use bstr::ByteSlice;
use monitor_client::Place;

use crate::git::RefFiles;
use crate::view::View;
use crate::{CommitId, FileRead};

const REFLOG_BYTES: u64 = 1 << 20;

/// The commits that it has been on, latest first. There are none if it ended on `pinned`.
pub(super) fn history(tree: &View, pinned: &CommitId) -> Vec<CommitId> {
    let git_dir = tree.enter(b".git").unwrap_or_default();
    let head =
        git_dir.top().and_then(|dir| RefFiles::of_git_dir(Place::Workspace(dir)).resolve("HEAD"));
    let Some(head) = head.filter(|head| head != pinned) else { return Vec::new() };
    let reflog = match tree.read_file(b".git/logs/HEAD", REFLOG_BYTES) {
        Ok(FileRead::Bytes(lines)) => lines,
        _ => Vec::new(),
    };
    let earlier =
        reflog.lines().rev().filter_map(|line| CommitId::leading(line.fields().nth(1)?).ok());
    [head].into_iter().chain(earlier).collect()
}
