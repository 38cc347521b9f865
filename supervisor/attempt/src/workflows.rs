//! GitHub refuses a push that changes a workflow, unless the token has a permission for that.

use git::{CommitId, Watch};
use policy::{Policy, RepoPath};

use crate::Source;
use crate::error::Result;

const FOLDER: &str = ".github/workflows";
const FIX: &str = "give the write token GitHub's `workflows` permission (for an App, also set \
    `workflows = true` in its table)";

/// Adds the fix to the error of a push, if it is that refusal.
pub(crate) fn explain(error: &str) -> String {
    if !error.contains("to create or update workflow") {
        return error.into();
    }
    format!(
        "{error}. The change touches {FOLDER}, or starts from a commit whose workflows are not the \
         default branch's. Start from a newer commit, or {FIX} and try again with `runnerd publish`"
    )
}

/// What can be foreseen before the run. Only an App's permissions are known by then.
pub(crate) fn warnings(
    source: &Source,
    base: &CommitId,
    policy: &Policy,
    watch: &Watch,
) -> Result<Vec<String>> {
    if !source.forge.as_ref().is_some_and(|forge| forge.cannot_change_workflows()) {
        return Ok(Vec::new());
    }
    let mut warnings = Vec::new();
    if policy.check_path(&RepoPath::new(format!("{FOLDER}/new.yml"))).is_empty() {
        warnings.push(format!(
            "The policy allows edits in {FOLDER}, but GitHub will refuse to take them. Protect that \
             folder, or {FIX}."
        ));
    }
    if source.mirror.differs_from_default(base, FOLDER, &source.access, watch)? {
        warnings.push(format!(
            "{FOLDER} differs from the default branch's, so GitHub may refuse the push. Start from a \
             newer commit, or {FIX}."
        ));
    }
    Ok(warnings)
}
