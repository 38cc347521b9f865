//! Committing one edit, and nothing else that is in its file or in the index.

use bstr::ByteSlice;

use super::tracked::Tracked;
use crate::edit::Edit;
use crate::error::{NEVER, Result, fail};
use crate::files::Root;
use crate::git::{Entry, Git, records};

const AUTHOR: &str = "runnerd agent <runnerd@localhost>";
/// Git needs a ref to build a commit on. It is reset before git would write it.
const DRAFT_REF: &str = "refs/runnerd/draft";

/// Answers with the commit's id. An error says why there is none, and then nothing has changed.
pub(super) fn commit(edit: &Edit, root: &Root, git: &Git) -> Result<String> {
    let file = Tracked::new(git, &edit.path)?;
    if root.is_in_nested_repository(edit.path.as_bytes()) {
        fail!("it is in a submodule or another repository");
    }
    if file.is_mid_operation()? {
        fail!("a merge, rebase, cherry-pick, revert or bisect is in progress");
    }
    let Some(head) = git.commit_id("HEAD")? else { fail!("the branch has no commit yet") };
    let staged = file.in_index()?;
    let (committed, to_stage) = match (&edit.before, file.in_commit(&head)?, &staged) {
        (Some(before), Some(last), Some(staged)) => {
            changed_entries(&file, [before, &edit.after], last, staged)?
        }
        (_, None, None) if is_ignored(&file)? => fail!("git ignores it"),
        (None, None, None) => {
            let entry =
                Entry { mode: "100644".into(), id: file.store(edit.after.as_bytes(), true)? };
            (entry.clone(), entry)
        }
        (Some(_), None, _) => fail!("it has never been committed"),
        _ => fail!("it has an uncommitted deletion"),
    };
    let subject =
        format!("{} {}", if edit.before.is_some() { "Edit" } else { "Create" }, edit.path);
    let id = write_commit(&file, &head, &committed, &subject)?;
    if edit.before.is_none() {
        let changed =
            git.writing(&["diff-tree", "-r", "-z", "--name-only", &head, &id])?.run(&NEVER)?;
        if !records(&changed).eq([&file.path[..]]) {
            fail!("one of its folders replaces a file whose deletion is not committed");
        }
    }
    file.advance([staged.as_ref(), Some(&to_stage)], [&head, &id], "runnerd agent: edit")?;
    Ok(id)
}

/// What the new commit and the index get: each what it has now, with only the edit made in it.
fn changed_entries(
    file: &Tracked<'_>,
    texts: [&String; 2],
    last: Entry,
    staged: &Entry,
) -> Result<(Entry, Entry)> {
    let [before, after] = texts.map(String::as_bytes);
    // Under `text=auto`, git leaves the line ends of a file that it already stores with CRLF.
    let convert = !before.contains(&b'\r') || file.store(before, false)? != last.id;
    let (before, after) = (file.store(before, convert)?, file.store(after, convert)?);
    let Some(committed) = file.merge([&before, &after], &last.id)? else {
        fail!("it touches lines that have other uncommitted changes");
    };
    if committed == last.id {
        fail!("the last commit already has this content");
    }
    let Some(to_stage) = file.merge([&last.id, &committed], &staged.id)? else {
        fail!("it touches lines that have staged changes");
    };
    Ok((Entry { id: committed, ..last }, Entry { id: to_stage, mode: staged.mode.clone() }))
}

fn is_ignored(file: &Tracked<'_>) -> Result<bool> {
    // This command refuses literal paths, and `./` keeps a leading colon from being read as magic.
    let check = file.git.writing(&["check-ignore", "--quiet"])?.env("GIT_LITERAL_PATHSPECS", "0");
    Ok(check.paths([&[b"./", &file.path[..]].concat()[..]]).ask(&NEVER)?.is_some())
}

/// Unlike `git commit`, fast-import uses no index, and reads only the trees above the path.
fn write_commit(file: &Tracked<'_>, parent: &str, entry: &Entry, subject: &str) -> Result<String> {
    let identity =
        file.git.command(&["var", "GIT_COMMITTER_IDENT"])?.run(&NEVER).unwrap_or_default();
    let identity = identity.to_str_lossy();
    let committer = identity.find('>').map_or(AUTHOR, |end| &identity[..=end]);
    let message =
        format!("{subject}\n\nMade by the agent. `runnerd agent undo` takes back its last edit.\n");
    // Every byte is in octal, so that no name can be read as a command.
    let path: String = file.path.iter().map(|byte| format!("\\{byte:03o}")).collect();
    let (Entry { mode, id }, length) = (entry, message.len());
    let stream = format!(
        "commit {DRAFT_REF}\nmark :1\nauthor {AUTHOR} now\ncommitter {committer} now\n\
         data {length}\n{message}from {parent}\nM {mode} {id} \"{path}\"\n\n\
         get-mark :1\nreset {DRAFT_REF}\n\ndone\n"
    );
    let import = file.git.writing(&["fast-import", "--quiet", "--done", "--date-format=now"])?;
    Ok(import.input(stream.as_bytes()).run(&NEVER)?.trim().to_str_lossy().into_owned())
}
