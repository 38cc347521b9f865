//! `read_pull_request`.

use super::{BUDGET, described, headline, section};
use crate::api::{Api, Listing};
use crate::kinds::{DiffComments, Forge};
use crate::model::{ChangedFile, DiffComment, Pull, Review, Run, Runs, Status, Statuses, login};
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
            let path = format!("pulls/{number}");
            let pull: Pull = api.get(&path)?;
            let files = api.list(&format!("{path}/files"), MAX_FILES)?;
            let mut reviews = api.list::<Review>(&format!("{path}/reviews"), MAX_REVIEWS)?;
            // A pending review is its author's unsent draft.
            reviews.items.retain(|review| review.state != "PENDING");
            let comments = diff_comments(api, &path, &reviews)?;
            let parts = [
                described(&heading(&pull), &pull.issue, PART),
                section("Files", &files, PART, file),
                checks(api, &pull.head.sha)?,
                section("Reviews", &reviews, PART, review),
            ];
            let head = parts.join("\n");
            let show = |comment: &_| diff_comment(api.server.forge, comment);
            let rest = section("Comments on the diff", &comments, BUDGET - head.len(), show);
            Ok(format!("{head}\n{rest}"))
        })
    }
}

/// The commit's statuses and, where the forge has them, its check runs.
pub(super) fn checks(api: &Api<'_>, commit: &str) -> Result<String> {
    let url = |what| api.url(&format!("commits/{commit}/{what}"), &[]);
    let pick = |page: Statuses| page.statuses.unwrap_or_default();
    let statuses = api.list_with(url("status"), MAX_CHECKS, pick);
    let mut text = if_permitted("Statuses", statuses, status)?;
    if api.server.forge.has_check_runs() {
        let runs = api.list_with(url("check-runs"), MAX_CHECKS, Runs::into_items);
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

fn diff_comments(
    api: &Api<'_>,
    path: &str,
    reviews: &Listing<Review>,
) -> Result<Listing<DiffComment>> {
    let lists = match api.server.forge.diff_comments(path, &reviews.items) {
        DiffComments::Paged(list) => return api.list(&list, MAX_DIFF_COMMENTS),
        DiffComments::ByReview(lists) => lists,
    };
    let mut comments = Vec::new();
    for list in lists {
        if comments.len() <= MAX_DIFF_COMMENTS {
            comments.extend(api.get::<Vec<_>>(&list)?);
        }
    }
    let mut comments = Listing::first(MAX_DIFF_COMMENTS, comments);
    comments.has_more |= reviews.has_more;
    Ok(comments)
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
    let state = run.conclusion.as_deref().or(run.status.as_deref()).unwrap_or("unknown");
    text::one_line(&format!("{state}: {}", run.name()))
}

fn review(review: &Review) -> String {
    let heading = format!("{}: {}", login(&review.user), review.state);
    text::entry(&heading, review.body.as_deref().unwrap_or_default())
}

fn diff_comment(forge: &dyn Forge, comment: &DiffComment) -> String {
    let place = match forge.comment_lines(comment) {
        [Some(line @ 1..), _] => format!(", line {line}"),
        [_, Some(line @ 1..)] => format!(", line {line} of an earlier version"),
        _ => String::new(),
    };
    text::entry(&format!("{} on {}{place}:", login(&comment.user), comment.path), &comment.body)
}
