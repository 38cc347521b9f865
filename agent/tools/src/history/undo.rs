//! Taking one edit out of its file, the index and the branch, and leaving every other change.

use std::fmt;

use policy::RepoPath;

use super::journal::Record;
use super::tracked::Tracked;
use crate::error::{Context, NEVER, Result, fail};
use crate::files::Root;
use crate::git::{Entry, Git, Scratch};
use crate::limits::FILE_BYTES;

/// It displays as a sentence for the person.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undone {
    pub path: RepoPath,
    /// The edit's commit, if that was taken off the branch.
    pub removed_commit: Option<String>,
    summary: String,
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}

/// Every reason to refuse is found before anything changes.
pub(super) fn undo(record: &Record, root: &Root, git: &Git) -> Result<Undone> {
    let path = &record.path;
    root.check_editable(path)?;
    let now = root.read(path, FILE_BYTES)?;
    let restored = without_edit(record, now.as_deref(), git)?;
    let mut removed_commit = None;
    let mut summary = match restored == now {
        true => format!("The agent's edit of {path} was already gone from the file."),
        false => format!("Took back the agent's edit of {path}."),
    };
    if let Some(commit) = &record.commit {
        let file = Tracked::new(git, path)?;
        let short = commit.get(..12).unwrap_or(commit);
        summary += &match why_it_stays(&file, commit)? {
            Some(reason) => format!(" Its commit {short} is left as it is, because {reason}."),
            None => {
                remove_commit(&file, commit)?;
                removed_commit = Some(commit.clone());
                format!(" Its commit {short} is removed.")
            }
        };
    }
    match &restored {
        _ if restored == now => {}
        Some(bytes) => drop(root.replace(path, now.as_deref(), bytes)?),
        None => {
            root.check_unchanged(path, now.as_deref())?;
            root.remove(path.as_bytes()).cannot(format_args!("remove {path}"))?;
            root.remove_empty_folders(path.as_bytes(), record.new_folders);
        }
    }
    Ok(Undone { path: path.clone(), removed_commit, summary })
}

/// What the file would hold had the edit never been made. One that was deleted since stays deleted.
fn without_edit(record: &Record, now: Option<&[u8]>, git: &Git) -> Result<Option<Vec<u8>>> {
    let (path, after) = (&record.path, record.after.as_bytes());
    match (&record.before, now) {
        (_, None) => Ok(None),
        (None, Some(now)) if now == after => Ok(None),
        (None, Some(_)) => fail!(
            "cannot undo the creation of {path}: it has changed since; move or delete it, and undo again"
        ),
        (Some(before), Some(now)) => {
            match Scratch::merge(git, [after, before.as_bytes()], now, &NEVER)? {
                None => fail!(
                    "cannot undo the edit of {path}: those lines have changed since; set that change aside, and undo again"
                ),
                merged => Ok(merged),
            }
        }
    }
}

fn why_it_stays(file: &Tracked<'_>, commit: &str) -> Result<Option<&'static str>> {
    if file.git.commit_id("HEAD")?.as_deref() != Some(commit) {
        return Ok(Some("it is no longer the branch's last"));
    }
    if file.is_mid_operation()? {
        return Ok(Some("a merge or a similar operation is in progress"));
    }
    let holders = ["for-each-ref", "--count=1", "--contains", commit, "refs/remotes", "refs/tags"];
    Ok((!file.git.command(&holders)?.run(&NEVER)?.is_empty()).then_some("it is pushed or tagged"))
}

fn remove_commit(file: &Tracked<'_>, commit: &str) -> Result<()> {
    let Some(parent) = file.git.commit_id(&format!("{commit}^"))? else {
        fail!("cannot remove the commit {commit}: it has no parent");
    };
    let (earlier, committed, staged) =
        (file.in_commit(&parent)?, file.in_commit(commit)?, file.in_index()?);
    let to_stage = match (&earlier, &committed, &staged) {
        (_, _, None) => Some(None),
        _ if staged == committed => Some(earlier),
        (Some(earlier), Some(committed), Some(staged)) => {
            let merged = file.merge([&committed.id, &earlier.id], &staged.id)?;
            merged.map(|id| Some(Entry { id, mode: staged.mode.clone() }))
        }
        _ => None,
    };
    let Some(to_stage) = to_stage else {
        let path = RepoPath::new(&file.path[..]);
        fail!(
            "cannot undo the edit of {path}: those lines have staged changes; unstage them, and undo again"
        );
    };
    file.advance([staged.as_ref(), to_stage.as_ref()], [commit, &parent], "runnerd agent: undo")
}
