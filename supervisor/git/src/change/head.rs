//! Whether the agent left git on another commit, which makes a change that nobody meant.
//!
//! The agent's `.git` is believed for this warning, and for nothing else.

use bstr::ByteSlice;

use crate::source::RefFiles;
use crate::view::View;
use crate::{Checkout, CommitId, FileRead, Result, Watch};

const REFLOG_BYTES: u64 = 1 << 20;

pub(super) fn warning(tree: &View, checkout: &Checkout, watch: &Watch) -> Result<Option<String>> {
    let (repo, pinned) = (&checkout.mirror.repo, checkout.commit());
    let head = RefFiles::of_work_tree(tree).and_then(|refs| refs.resolve("HEAD"));
    let Some(head) = head.filter(|head| head != pinned) else { return Ok(None) };
    // The mirror lacks the agent's own commits, so the last one that it knows is what they build on.
    let reflog = match tree.read_file(b".git/logs/HEAD", REFLOG_BYTES) {
        Ok(FileRead::Bytes(lines)) => lines,
        _ => Vec::new(),
    };
    let visited =
        reflog.lines().rev().filter_map(|line| CommitId::leading(line.fields().nth(1)?).ok());
    let visited: Vec<_> = [head].into_iter().chain(visited).collect();
    let known =
        repo.resolve_all(&visited.iter().map(CommitId::as_str).collect::<Vec<_>>(), watch)?;
    let Some(start) = known.into_iter().flatten().next() else { return Ok(None) };
    let git = repo.git(format_args!("compare {start} with {pinned}"), watch);
    let behind = git.args(["rev-list", "-1", pinned.as_str(), &format!("^{start}")]).run()?;
    Ok((!behind.is_empty()).then(|| {
        format!(
            "The agent's HEAD ended on or after {:.12}, off the pinned commit's line. The change is \
             still judged against the pinned commit, so it may undo other people's work.",
            start.as_str()
        )
    }))
}
