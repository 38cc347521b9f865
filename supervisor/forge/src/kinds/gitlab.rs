//! GitLab, whose merge requests are called pull requests in the rest of the crate.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use ureq::http::Method;

use super::{Forge, NewPull, Pairs, Reviews, Success, Wire};
use crate::Result;
use crate::api::{Api, Listing};
use crate::model::{
    ChangedFile, Comment, DiffComment, Id, Issue, Label, Pull, Review, Run, Status, Tip, User,
};

pub(super) struct Gitlab;

const OLDEST_FIRST: Pairs = &[("order_by", "created_at"), ("sort", "asc")];

impl Wire for Gitlab {
    fn default_api(&self, _: &str) -> &'static str {
        "/api/v4"
    }

    /// One segment, so its slashes are escaped.
    fn repository_path<'a>(&self, full_name: &'a str) -> Vec<&'a str> {
        vec!["projects", full_name]
    }
}

impl Forge for Gitlab {
    fn issue(&self, api: &Api<'_>, number: u64) -> Result<Issue> {
        api.get::<Ticket>(&format!("issues/{number}")).map(Into::into)
    }

    fn comments(&self, api: &Api<'_>, issue: u64, limit: usize) -> Result<Listing<Comment>> {
        list(api, &format!("issues/{issue}/notes"), OLDEST_FIRST, limit, |note: Note| {
            let comment =
                Comment { user: note.author, created_at: note.created_at, body: Some(note.body) };
            (!note.system).then_some(comment)
        })
    }

    fn open_issues(&self, api: &Api<'_>, limit: usize) -> Result<Listing<Issue>> {
        list(api, "issues", &[("state", "opened")], limit, |issue: Ticket| Some(issue.into()))
    }

    fn pull(&self, api: &Api<'_>, number: u64) -> Result<Pull> {
        api.get::<MergeRequest>(&format!("merge_requests/{number}")).map(Into::into)
    }

    fn find_open(&self, api: &Api<'_>, branch: &str) -> Result<Option<Pull>> {
        let ours =
            |request: MergeRequest| Some(Pull::from(request)).filter(|it| it.is_from(branch));
        let query = [("state", "opened"), ("source_branch", branch)];
        Ok(list(api, "merge_requests", &query, 1, ours)?.items.pop())
    }

    fn open(&self, api: &Api<'_>, new: &NewPull<'_>) -> Result<Pull> {
        let fields = json!({
            "source_branch": new.branch,
            "target_branch": new.base,
            "title": new.title,
            "description": without_quick_actions(new.body),
        });
        api.submit::<MergeRequest>(Method::POST, &api.url("merge_requests", &[]), &fields)
            .map(Into::into)
    }

    fn set_body(&self, api: &Api<'_>, number: u64, body: &str) -> Result<Pull> {
        let url = api.url(&format!("merge_requests/{number}"), &[]);
        let fields = json!({ "description": without_quick_actions(body) });
        api.submit::<MergeRequest>(Method::PUT, &url, &fields).map(Into::into)
    }

    fn files(&self, api: &Api<'_>, pull: u64, limit: usize) -> Result<Listing<ChangedFile>> {
        list(api, &format!("merge_requests/{pull}/diffs"), &[], limit, |diff: Diff| {
            Some(diff.into())
        })
    }

    /// A review is a note on no line, or the system's note of an approval.
    fn reviews(&self, api: &Api<'_>, pull: u64, limits: [usize; 2]) -> Result<Reviews> {
        let path = format!("merge_requests/{pull}/notes");
        let shown = |note: Note| (!note.system || note.verdict().is_some()).then_some(note);
        let notes = list(api, &path, OLDEST_FIRST, limits[0] + limits[1], shown)?;
        let (mut reviews, mut comments) = (Vec::new(), Vec::new());
        for note in notes.items {
            let state = note.verdict().unwrap_or("COMMENTED").into();
            let Note { id, author: user, body, .. } = note;
            match note.position {
                Some(at) => comments.push(DiffComment {
                    user,
                    body,
                    path: at.new_path.unwrap_or_default(),
                    line: at.new_line,
                    original_line: at.old_line,
                }),
                None => {
                    let body = (!note.system).then_some(body);
                    reviews.push(Review { id, user, state, body, comments_count: None });
                }
            }
        }
        let (mut reviews, mut comments) =
            (Listing::first(limits[0], reviews), Listing::first(limits[1], comments));
        reviews.has_more |= notes.has_more;
        comments.has_more |= notes.has_more;
        Ok((reviews, comments))
    }

    /// Jobs are among them.
    fn statuses(&self, api: &Api<'_>, commit: &str, limit: usize) -> Result<Listing<Status>> {
        api.list(&format!("repository/commits/{commit}/statuses"), limit)
    }

    fn check_runs(&self, _: &Api<'_>, _: &str, _: usize) -> Option<Result<Listing<Run>>> {
        None
    }

    fn post_success(&self, api: &Api<'_>, status: &Success<'_>) -> Result<()> {
        let Success { commit, branch, name, description } = status;
        let fields =
            json!({ "state": "success", "ref": branch, "name": name, "description": description });
        let url = api.url(&format!("statuses/{commit}"), &[]);
        api.submit::<IgnoredAny>(Method::POST, &url, &fields).map(drop)
    }

    /// A pipeline on the merged result has a commit of its own, so the newest of those counts too.
    fn job_lists(&self, api: &Api<'_>, pull: &Pull, limit: usize) -> Result<Vec<String>> {
        let path = format!("merge_requests/{}/pipelines", pull.issue.number);
        let all = api.list::<Pipeline>(&path, limit)?.items;
        let is_merged =
            |it: &Pipeline| it.branch.ends_with("/merge") || it.branch.ends_with("/train");
        let merged = all.iter().filter(|it| is_merged(it)).max_by_key(|it| it.id);
        let current = all.iter().filter(|it| it.sha == pull.head.sha).chain(merged);
        let open = current.filter(|it| it.status != "success");
        Ok(open.map(|it| format!("pipelines/{}/jobs", it.id)).collect())
    }

    fn log_path(&self, job: u64) -> String {
        format!("jobs/{job}/trace")
    }
}

fn list<S: DeserializeOwned, T>(
    api: &Api<'_>,
    path: &str,
    query: &[(&str, &str)],
    limit: usize,
    convert: impl Fn(S) -> Option<T>,
) -> Result<Listing<T>> {
    let pick = |page: Vec<S>| page.into_iter().filter_map(&convert).collect();
    api.list_with(api.url(path, query), limit, pick)
}

/// GitLab runs a line such as `/merge` as a command of the token's user.
fn without_quick_actions(body: &str) -> String {
    format!("\n{}", body.replace('\r', "")).replace("\n/", "\n\\/")[1..].into()
}

/// What issues and merge requests have in common.
#[derive(Deserialize)]
struct Ticket {
    iid: u64,
    title: String,
    state: String,
    author: Option<User>,
    description: Option<String>,
    #[serde(default)]
    labels: Vec<String>,
}

impl From<Ticket> for Issue {
    fn from(ticket: Ticket) -> Self {
        Self {
            number: ticket.iid,
            title: ticket.title,
            state: ticket.state,
            user: ticket.author,
            body: ticket.description,
            labels: Some(ticket.labels.into_iter().map(|name| Label { name }).collect()),
            pull_request: None,
        }
    }
}

#[derive(Deserialize)]
struct MergeRequest {
    #[serde(flatten)]
    ticket: Ticket,
    web_url: String,
    merged_at: Option<String>,
    source_branch: String,
    target_branch: String,
    /// Absent until its diff is made.
    sha: Option<String>,
    source_project_id: Option<u64>,
    target_project_id: u64,
}

impl From<MergeRequest> for Pull {
    fn from(it: MergeRequest) -> Self {
        let tip = |branch, sha, project: Option<u64>| Tip {
            branch,
            sha,
            repo: project.map(|id| Id { id }),
        };
        Self {
            issue: it.ticket.into(),
            html_url: it.web_url,
            merged_at: it.merged_at,
            head: tip(it.source_branch, it.sha.unwrap_or_default(), it.source_project_id),
            base: tip(it.target_branch, String::new(), Some(it.target_project_id)),
        }
    }
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    author: Option<User>,
    body: String,
    created_at: String,
    /// GitLab wrote it, of something that the author did.
    system: bool,
    position: Option<Position>,
}

impl Note {
    fn verdict(&self) -> Option<&'static str> {
        match self.body.as_str() {
            _ if !self.system => None,
            "approved this merge request" => Some("APPROVED"),
            "unapproved this merge request" => Some("DISMISSED"),
            "requested changes" => Some("CHANGES_REQUESTED"),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
struct Position {
    new_path: Option<String>,
    new_line: Option<u64>,
    old_line: Option<u64>,
}

#[derive(Deserialize)]
struct Diff {
    new_path: String,
    /// Hunks, with no header for the file.
    diff: Option<String>,
    new_file: bool,
    renamed_file: bool,
    deleted_file: bool,
}

impl From<Diff> for ChangedFile {
    fn from(it: Diff) -> Self {
        let kinds =
            [(it.new_file, "added"), (it.deleted_file, "removed"), (it.renamed_file, "renamed")];
        let status = kinds.iter().find(|(is, _)| *is).map_or("modified", |(_, name)| name);
        let diff = it.diff.unwrap_or_default();
        let lines = |sign| diff.lines().filter(|line| line.starts_with(sign)).count() as u64;
        Self {
            filename: it.new_path,
            status: status.into(),
            additions: lines('+'),
            deletions: lines('-'),
        }
    }
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    sha: String,
    #[serde(rename = "ref")]
    branch: String,
    status: String,
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_line_of_a_description_starts_a_quick_action() {
        let body = super::without_quick_actions("/merge\na/b\r\n\r/close");
        assert_eq!(body, "\\/merge\na/b\n\\/close");
    }
}
