//! `read_check_log`.

use std::io::{self, Read};

use super::pulls::checks;
use crate::api::Api;
use crate::model::{Pull, Run, Runs};
use crate::{Error, Repository, Result, text};

const MAX_RUNS: usize = 50;
const MAX_JOBS: usize = 100;
const MAX_LOGS: usize = 3;
const TAIL_BYTES: usize = 16 << 10;
const MAX_LOG_BYTES: u64 = 256 << 20;
const MAX_NAME_BYTES: usize = 300;

impl Repository {
    /// The end of the log of each job that failed, timed out or was cancelled, three at most, at the head of the branch's
    /// open pull request. `check` keeps only the jobs of that name.
    ///
    /// Pass the session's own branch, never one that the agent names.
    pub fn read_check_log(&self, branch: &str, check: Option<&str>) -> Result<String> {
        let check = check.map(str::trim).filter(|check| !check.is_empty());
        self.read(|api| {
            let Some(pull) = api.forge().find_open(api, branch)? else {
                return Ok("This session has no open pull request, so it has no checks.\n".into());
            };
            let note = match failing_jobs(api, &pull, check) {
                Ok(jobs) if !jobs.is_empty() => return logs(api, &jobs),
                Ok(_) if check.is_some() => "No job of that name has failed.",
                Ok(_) => "No job has failed. Other checks keep no log on the forge.",
                // Gitea 1.25 lists runs only to the repository's owner.
                Err(error) if error.status() == Some(403) => {
                    "The read token may not see the jobs, so there is no log."
                }
                Err(error) => return Err(error),
            };
            Ok(format!("{note}\n\n{}", checks(api, &pull.head.sha)?))
        })
    }
}

/// Stops once it has more than can be shown. One failure often cancels other jobs, so those come last.
fn failing_jobs(api: &Api<'_>, pull: &Pull, check: Option<&str>) -> Result<Vec<Run>> {
    let is_wanted = |job: &Run| {
        (is_cancelled(job) || matches!(job.state(), "failure" | "failed" | "timed_out"))
            && check.is_none_or(|check| names(check, job.name()))
    };
    let wanted = |page: Runs| page.into_items().into_iter().filter(is_wanted).collect();
    let mut jobs: Vec<Run> = Vec::new();
    for path in api.forge().job_lists(api, pull, MAX_RUNS)? {
        if jobs.iter().filter(|job| !is_cancelled(job)).count() <= MAX_LOGS {
            jobs.extend(api.list_with(api.url(&path, &[]), MAX_JOBS, wanted)?.items);
        }
    }
    jobs.sort_by_key(is_cancelled);
    Ok(jobs)
}

/// GitHub also calls a job cancelled when it runs out of time.
fn is_cancelled(job: &Run) -> bool {
    matches!(job.state(), "cancelled" | "canceled")
}

/// GitHub's check has its job's name. Gitea's is `WORKFLOW / JOB (EVENT)`.
fn names(check: &str, job: &str) -> bool {
    let without_event = check.rsplit_once(" (").map(|(start, _)| start);
    check == job || without_event.is_some_and(|start| start.ends_with(&format!(" / {job}")))
}

fn logs(api: &Api<'_>, jobs: &[Run]) -> Result<String> {
    let logs: Result<Vec<_>> = jobs.iter().take(MAX_LOGS).map(|job| log(api, job)).collect();
    let more = match jobs.len() > MAX_LOGS {
        true => "\nMore jobs have failed. Name one as `check` to read its log.\n",
        false => "",
    };
    Ok(logs?.join("\n") + more)
}

fn log(api: &Api<'_>, job: &Run) -> Result<String> {
    let how = if is_cancelled(job) { "cancelled" } else { "failed" };
    let name = text::one_line(&text::cut(job.name(), MAX_NAME_BYTES));
    let log = match api.download(&api.forge().log_path(job.id)) {
        // It never started.
        Err(error) if error.status() == Some(404) && is_cancelled(job) => {
            return Ok(format!("The cancelled job {name} has no log.\n"));
        }
        log => log?,
    };
    let tail = tail(log).map_err(|error| Error::Transport {
        request: format!("log of job {}", job.id),
        cause: error.to_string(),
    })?;
    let body = text::entry("", String::from_utf8_lossy(&tail).trim_start_matches('\u{feff}'));
    Ok(format!("The end of the log of the {how} job {name}:{}\n", last_lines(&body)))
}

/// Holds no more than twice the tail in memory, however long the log is.
fn tail(log: impl Read) -> io::Result<Vec<u8>> {
    let mut log = log.take(MAX_LOG_BYTES + 1);
    let mut tail = Vec::new();
    while log.by_ref().take(TAIL_BYTES as u64).read_to_end(&mut tail)? == TAIL_BYTES {
        tail.drain(..tail.len() - TAIL_BYTES);
    }
    if log.limit() == 0 {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_LOG_BYTES >> 20)));
    }
    Ok(tail)
}

/// The last [`TAIL_BYTES`] of an indented body, from the start of a line where there is one.
fn last_lines(body: &str) -> String {
    let end = &body[body.ceil_char_boundary(body.len().saturating_sub(TAIL_BYTES))..];
    end.find('\n').map_or_else(|| format!("\n  {end}"), |start| end[start..].to_owned())
}
