//! Whether the agent left git on another commit, which makes a change that nobody meant.

use crate::{Checkout, CommitId, Result, Watch};

/// `history` is where its `HEAD` has been, latest first.
pub(super) fn warning(
    history: &[CommitId],
    checkout: &Checkout,
    watch: &Watch,
) -> Result<Option<String>> {
    if history.is_empty() {
        return Ok(None);
    }
    let (repo, pinned) = (&checkout.mirror.repo, checkout.commit());
    // The mirror lacks the agent's own commits, so the last one that it knows is what they build on.
    let known =
        repo.resolve_all(&history.iter().map(CommitId::as_str).collect::<Vec<_>>(), watch)?;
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
