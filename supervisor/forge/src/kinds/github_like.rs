//! The routes that GitHub has and Gitea copies.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use ureq::http::Method;

use super::{Forge, NewPull, Pairs, Reviews, Success, Wire};
use crate::Result;
use crate::api::{Api, Listing};
use crate::model::{ChangedFile, Comment, DiffComment, Issue, Pull, Review, Run, Runs, Status};

/// Where the two still differ.
pub(super) trait Dialect: Wire {
    const HAS_CHECK_RUNS: bool;
    const OPEN_ISSUES: Pairs;
    /// A query parameter that brings a branch's pull request to the first pages.
    fn pulls_filter(owner: &str, branch: &str) -> (&'static str, String);
    fn diff_comments(
        api: &Api<'_>,
        pull: u64,
        reviews: &Listing<Review>,
        limit: usize,
    ) -> Result<Listing<DiffComment>>;
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Option<Vec<Status>>,
}

impl<D: Dialect> Forge for D {
    fn issue(&self, api: &Api<'_>, number: u64) -> Result<Issue> {
        api.get(&format!("issues/{number}"))
    }

    fn comments(&self, api: &Api<'_>, issue: u64, limit: usize) -> Result<Listing<Comment>> {
        api.list(&format!("issues/{issue}/comments"), limit)
    }

    fn open_issues(&self, api: &Api<'_>, limit: usize) -> Result<Listing<Issue>> {
        // GitHub lists pull requests among the issues.
        api.list_with(api.url("issues", D::OPEN_ISSUES), limit, |page: Vec<Issue>| {
            page.into_iter().filter(|issue| issue.pull_request.is_none()).collect()
        })
    }

    fn pull(&self, api: &Api<'_>, number: u64) -> Result<Pull> {
        api.get(&format!("pulls/{number}"))
    }

    fn find_open(&self, api: &Api<'_>, branch: &str) -> Result<Option<Pull>> {
        let is_ours = |pull: &Pull| pull.is_from(branch);
        let search = |name: &str| {
            let (key, value) = D::pulls_filter(name.split('/').next().unwrap_or_default(), branch);
            let url = api.url("pulls", &[("state", "open"), (key, &value)]);
            api.list_with(url, 1, |page: Vec<Pull>| page.into_iter().filter(is_ours).collect())
        };
        let name = api.repository.current();
        let mut found = search(name)?;
        // The search itself may have shown that the repository has another owner now.
        if found.items.is_empty() && api.repository.current() != name {
            found = search(api.repository.current())?;
        }
        Ok(found.items.pop())
    }

    fn open(&self, api: &Api<'_>, new: &NewPull<'_>) -> Result<Pull> {
        let fields =
            json!({ "head": new.branch, "base": new.base, "title": new.title, "body": new.body });
        api.submit(Method::POST, &api.url("pulls", &[]), &fields)
    }

    fn set_body(&self, api: &Api<'_>, number: u64, body: &str) -> Result<Pull> {
        api.submit(
            Method::PATCH,
            &api.url(&format!("pulls/{number}"), &[]),
            &json!({ "body": body }),
        )
    }

    fn files(&self, api: &Api<'_>, pull: u64, limit: usize) -> Result<Listing<ChangedFile>> {
        api.list(&format!("pulls/{pull}/files"), limit)
    }

    fn reviews(&self, api: &Api<'_>, pull: u64, limits: [usize; 2]) -> Result<Reviews> {
        let mut reviews = api.list::<Review>(&format!("pulls/{pull}/reviews"), limits[0])?;
        // A pending review is its author's unsent draft.
        reviews.items.retain(|review| review.state != "PENDING");
        let comments = D::diff_comments(api, pull, &reviews, limits[1])?;
        Ok((reviews, comments))
    }

    fn statuses(&self, api: &Api<'_>, commit: &str, limit: usize) -> Result<Listing<Status>> {
        let url = api.url(&format!("commits/{commit}/status"), &[]);
        api.list_with(url, limit, |page: Statuses| page.statuses.unwrap_or_default())
    }

    fn check_runs(
        &self,
        api: &Api<'_>,
        commit: &str,
        limit: usize,
    ) -> Option<Result<Listing<Run>>> {
        let url = api.url(&format!("commits/{commit}/check-runs"), &[]);
        D::HAS_CHECK_RUNS.then(|| api.list_with(url, limit, Runs::into_items))
    }

    fn post_success(&self, api: &Api<'_>, status: &Success<'_>) -> Result<()> {
        let fields = json!({ "state": "success", "context": status.name, "description": status.description });
        let url = api.url(&format!("statuses/{}", status.commit), &[]);
        api.submit::<IgnoredAny>(Method::POST, &url, &fields).map(drop)
    }

    /// A run that is still going may have a failed job.
    fn job_lists(&self, api: &Api<'_>, pull: &Pull, limit: usize) -> Result<Vec<String>> {
        let url = api.url("actions/runs", &[("head_sha", &pull.head.sha)]);
        let runs = api.list_with(url, limit, Runs::into_items)?.items;
        let open = runs.iter().filter(|run| run.state() != "success");
        Ok(open.map(|run| format!("actions/runs/{}/jobs", run.id)).collect())
    }

    fn log_path(&self, job: u64) -> String {
        format!("actions/jobs/{job}/logs")
    }
}
