//! Committing each edit, and taking edits back.

mod commit;
mod journal;
mod tracked;
mod undo;

use policy::RepoPath;

use self::journal::{Journal, Record};
pub use self::undo::Undone;
use crate::edit::Edit;
use crate::error::{Result, fail};
use crate::files::Root;
use crate::git::Git;

#[derive(Default)]
pub(crate) struct History {
    journal: Journal,
}

pub(crate) struct Recorded {
    pub(crate) commit: Option<String>,
    pub(crate) notice: Option<String>,
}

impl History {
    /// The edit is already written, and stays whatever happens here.
    pub(crate) fn record(
        &mut self,
        edit: &Edit,
        new_folders: usize,
        root: &Root,
        git: &Git,
    ) -> Recorded {
        let (path, before, after) = (edit.path.clone(), edit.before.clone(), edit.after.clone());
        let committed = commit::commit(edit, root, git);
        let commit = committed.clone().ok();
        let saved = self
            .journal
            .push(Record { path, before, after, new_folders, commit: commit.clone() }, git);
        let not_committed = committed
            .err()
            .map(|cause| format!("the edit of {} is not committed: {cause}", edit.path));
        let notices: Vec<_> =
            not_committed.into_iter().chain(saved.err().map(|error| error.to_string())).collect();
        Recorded { commit, notice: (!notices.is_empty()).then(|| notices.join("; ")) }
    }

    /// `announce` learns of the file before it changes.
    pub(crate) fn undo(
        &mut self,
        root: &Root,
        git: &Git,
        announce: impl FnOnce(&RepoPath) -> Result<()>,
    ) -> Result<Undone> {
        let Some((record, place)) = self.journal.last(git)? else {
            match git.repository() {
                Ok(_) => fail!("there is no edit of the agent's to undo"),
                Err(cause) => fail!(
                    "there is no edit to undo in this session, and earlier ones are not kept: {cause}"
                ),
            }
        };
        announce(&record.path)?;
        let undone = undo::undo(&record, root, git)?;
        self.journal.remove(place)?;
        Ok(undone)
    }
}
