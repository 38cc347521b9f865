//! `read_pull_request`.

use super::{BUDGET, described, headline, section};
use crate::api::{Api, Listing};
use crate::model::{ChangedFile, DiffComment, Pull, Review, Run, Status, login};
use crate::{Repository, Result, text};

const MAX_FILES: usize = 100;
const MAX_CHECKS: usize = 100;
const MAX_REVIEWS: usize = 50;
const MAX_DIFF_COMMENTS: usize = 100;

/// The most for each part but the comments on the diff, which get what is left.
const PART: usize = BUDGET / 8;

impl Repository {
    /// A pull request's description, files, checks, reviews and comments on the diff.
    pub fn read_pull_request(&self, number: u64) -> Result<String> {
        self.read(|api| {
            let pull = api.forge().pull(api, number)?;
            let files = api.forge().files(api, number, MAX_FILES)?;
            let (reviews, comments) =
                api.forge().reviews(api, number, [MAX_REVIEWS, MAX_DIFF_COMMENTS])?;
            let parts = [
                described(&heading(&pull), &pull.issue, PART),
                section("Files", &files, PART, file),
                checks(api, &pull.head.sha)?,
                section("Reviews", &reviews, PART, review),
            ];
            let head = parts.join("\n");
            let rest =
                section("Comments on the diff", &comments, BUDGET - head.len(), diff_comment);
            Ok(format!("{head}\n{rest}"))
        })
    }
}

/// The commit's statuses and, where the forge has them, its check runs.
pub(super) fn checks(api: &Api<'_>, commit: &str) -> Result<String> {
    let mut text = if_permitted("Statuses", api.forge().statuses(api, commit, MAX_CHECKS), status)?;
    if let Some(runs) = api.forge().check_runs(api, commit, MAX_CHECKS) {
        text += &format!("\n{}", if_permitted("Checks", runs, check_run)?);
    }
    Ok(text)
}

/// Checks have permissions of their own, and the rest is worth reading without them.
fn if_permitted<T>(
    title: &str,
    list: Result<Listing<T>>,
    show: fn(&T) -> String,
) -> Result<String> {
    match list {
        Err(error) if error.status() == Some(403) => {
            Ok(format!("{title} (unknown: the read token may not see them)\n"))
        }
        list => Ok(section(title, &list?, PART, show)),
    }
}

fn heading(pull: &Pull) -> String {
    let Pull { head, base, .. } = pull;
    let merged = if pull.merged_at.is_some() { "merged " } else { "" };
    let (headline, from) = (headline(&pull.issue), &head.branch);
    format!("Pull request {headline}, {merged}from {from} at {} into {}", head.sha, base.branch)
}

fn file(file: &ChangedFile) -> String {
    let ChangedFile { filename, status, additions, deletions } = file;
    text::one_line(&format!("{status} {filename} +{additions} -{deletions}"))
}

fn status(status: &Status) -> String {
    let heading = format!("{}: {}", status.state, status.context);
    text::entry(&heading, status.description.as_deref().unwrap_or_default())
}

fn check_run(run: &Run) -> String {
    text::one_line(&format!("{}: {}", run.state(), run.name()))
}

fn review(review: &Review) -> String {
    let heading = format!("{}: {}", login(&review.user), review.state);
    text::entry(&heading, review.body.as_deref().unwrap_or_default())
}

fn diff_comment(comment: &DiffComment) -> String {
    let place = match [comment.line, comment.original_line] {
        [Some(line @ 1..), _] => format!(", line {line}"),
        [_, Some(line @ 1..)] => format!(", line {line} of an earlier version"),
        _ => String::new(),
    };
    text::entry(&format!("{} on {}{place}:", login(&comment.user), comment.path), &comment.body)
}
