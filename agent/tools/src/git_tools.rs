//! `git_status`, `git_diff`, `git_log` and `git_blame`. Each sees only the workspace's files.

use std::sync::atomic::AtomicBool;

use bstr::ByteSlice;
use policy::RepoPath;

use crate::answer::clip;
use crate::error::{Result, fail};
use crate::git::{Git, GitCommand};
use crate::limits::{ANSWER_BYTES, ROWS};
use crate::text::LineRange;

const DEFAULT_COMMITS: u64 = 20;
const REF_BYTES: usize = 256;

#[derive(Debug)]
pub(crate) enum Request {
    Status,
    Diff { revisions: Option<String>, staged: bool, stat: bool },
    Log(Option<u64>),
    Blame(LineRange),
}

impl Request {
    pub(crate) fn diff(revisions: Option<String>, staged: bool, stat: bool) -> Result<Self> {
        let is_odd = |text: &str| {
            text.starts_with('-') || text.len() > REF_BYTES || text.contains(char::is_control)
        };
        match revisions.as_deref() {
            Some(text) if is_odd(text) => {
                fail!("`ref` must name a commit or a range, such as main..HEAD")
            }
            Some(text) if staged && text.contains("..") => {
                fail!("`staged` does not go with a range")
            }
            _ => Ok(Self::Diff { revisions, staged, stat }),
        }
    }
}

pub(crate) fn answer(
    request: &Request,
    git: &Git,
    path: &RepoPath,
    cancel: &AtomicBool,
) -> Result<String> {
    let mut note = String::new();
    let (command, if_empty, hint) = match request {
        Request::Status => {
            let status = ["status", "--short", "--branch", "--untracked-files=normal"];
            (git.command(&status)?, "", "git_diff with `path` and `stat` shows one folder")
        }
        Request::Diff { revisions, staged, stat } => {
            let diff = diff(git, revisions.as_deref())?.args(staged.then_some("--cached"));
            (
                diff.args(stat.then_some("--stat=160")),
                "No differences.\n",
                "give a `path`, or `stat`",
            )
        }
        Request::Log(_) if git.commit_id("HEAD")?.is_none() => return Ok("No commits.\n".into()),
        Request::Log(count) => {
            let count = count.unwrap_or(DEFAULT_COMMITS);
            if count > ROWS as u64 {
                note = format!("[at most {ROWS} commits are listed]\n");
            }
            let log =
                git.command(&["log", "--no-follow", "--date=short", "--format=%h %ad %an: %s"])?;
            let log = log.args([format!("--max-count={}", count.min(ROWS as u64))]);
            (log, "No commits.\n", "give a smaller `count`")
        }
        Request::Blame(_) if path.as_bytes().is_empty() => fail!("`path` must name a file"),
        Request::Blame(LineRange { start, end }) => {
            let end = end.map(|end| end.to_string()).unwrap_or_default();
            let lines = (*start > 1 || !end.is_empty()).then(|| format!("-L{start},{end}"));
            let blame = git.command(&["blame", "--no-textconv", "--date=short"])?;
            (blame.args(lines), "The file is empty.\n", "give `start` and `end`")
        }
    };
    // Any path would hide from the log the commits that change no file.
    let is_everything = path.as_bytes().is_empty() && git.repository()?.prefix.is_empty();
    let command = command.paths((!is_everything).then_some(path.as_bytes()));
    let mut output = command.output(ANSWER_BYTES, cancel)?;
    if output.is_cut {
        output.bytes.truncate(output.bytes.rfind_byte(b'\n').map_or(0, |end| end + 1));
        note = format!("[the rest is left out; {hint}]\n");
    } else if output.code != Some(0) {
        return Err(output.failure);
    } else if output.bytes.is_empty() {
        return Ok(if_empty.into());
    }
    Ok(clip(&output.bytes.to_str_lossy(), ANSWER_BYTES).into_owned() + &note)
}

/// Git gets only commit ids. A name such as `HEAD:../file` could show what is outside the workspace.
fn diff<'a>(git: &'a Git, revisions: Option<&str>) -> Result<GitCommand<'a>> {
    let id = |name: &str| match git.commit_id(if name.is_empty() { "HEAD" } else { name })? {
        Some(id) => Ok(id),
        None => fail!("{name:?} names no commit"),
    };
    let resolve = |text: &str| {
        let range = ["...", ".."].into_iter().find_map(|dots| Some((dots, text.split_once(dots)?)));
        match range {
            Some((dots, (from, to))) => Ok(format!("{}{dots}{}", id(from)?, id(to)?)),
            None => id(text),
        }
    };
    let options =
        ["--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short", "--relative"];
    Ok(git.command(&["diff"])?.args(options).args(revisions.map(resolve).transpose()?))
}
