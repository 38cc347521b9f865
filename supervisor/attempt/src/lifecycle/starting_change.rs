//! The change that is in place when the agent starts: an earlier attempt's, or uncommitted work.

use std::io;
use std::time::Duration;

use evidence::StartingChange;
use jail::change::ChangedFiles;
use monitor_client::{Command, Exit, Sandbox};
use policy::RepoPath;

use super::Attempt;
use super::plan::Plan;
use crate::WorkTree;
use crate::binary::{APPLY, ATTEMPT_COMMAND};
use crate::error::{Context, Result, failed};

const TICK: Duration = Duration::from_millis(50);
/// So many files are named in a notice. The receipt's own list has them all.
const NAMED: usize = 20;

pub(super) struct StartingFiles {
    pub(super) content: ChangedFiles,
    pub(super) paths: Vec<RepoPath>,
}

impl Attempt<'_> {
    /// Reads and logs it. Call it before setup, so that a mistake is found early.
    pub(super) fn starting_change(&self, plan: &Plan) -> Result<Option<StartingFiles>> {
        let (files, change) = match &self.earlier {
            // Its change is the commit itself, if its session has published it.
            Some(earlier) if earlier.base != plan.pinned.base.as_str() => return Ok(None),
            Some(earlier) => self.change_of(earlier, plan)?,
            None if self.job.request.work_tree == WorkTree::Take => {
                let origin = plan.pinned.source.origin();
                let paths = origin.uncommitted_paths(&self.control.watch())?;
                let (content, left_out) = origin.uncommitted_files(&paths)?;
                let files = StartingFiles { content, paths: paths.iter().cloned().collect() };
                let incomplete = left_out.iter().map(ToString::to_string).collect();
                (
                    files,
                    StartingChange {
                        from: None,
                        files: (paths.len() - left_out.len()) as u64,
                        incomplete,
                    },
                )
            }
            None => return Ok(None),
        };
        if !change.incomplete.is_empty() {
            self.journal.notice(format!(
                "The starting change is incomplete. These are missing from it, or hold {} in place of a \
                 credential: {}",
                evidence::MASK,
                first_few(&change.incomplete)
            ))?;
        }
        self.journal.append(change).map(|()| Some(files))
    }

    /// Has the sandbox write the files itself, so that they count against its limits and no link in
    /// the workspace can lead out of it. Nothing else may have run there yet.
    pub(super) fn lay_on(&self, plan: &Plan, sandbox: &Sandbox, files: ChangedFiles) -> Result<()> {
        let command = Command {
            argv: [ATTEMPT_COMMAND, APPLY].map(Into::into).into(),
            env: Default::default(),
            directory: plan.pinned.environment.workdir.as_str().into(),
            unlocked: true,
        };
        let (_, output) = sandbox.run(command, Some(files.finish().context("read the change")?))?;
        loop {
            match sandbox.wait(TICK)? {
                None => self.control.cancel.check()?,
                Some((_, Exit::Status(0))) => return Ok(()),
                Some((_, exit)) => {
                    let said = io::read_to_string(output).ok().filter(|said| !said.is_empty());
                    let cause = said.unwrap_or_else(|| format!("{exit:?}"));
                    return Err(failed(format!(
                        "cannot put the change in place: {}",
                        cause.trim_end()
                    )));
                }
            }
        }
    }
}

pub(super) fn first_few(names: &[String]) -> String {
    match names.split_at_checked(NAMED) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
