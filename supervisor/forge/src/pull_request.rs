//! One open pull request for a branch.

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use crate::api::Api;
use crate::model::Pull;
use crate::{Repository, Result, WriteToken, text};

/// GitHub takes 256 and 65,536 characters, and Gitea a title of 255.
const MAX_TITLE_BYTES: usize = 255;
const MAX_BODY_BYTES: usize = 65_536;

/// What a branch's pull request should say.
#[derive(Clone, Copy, Debug)]
pub struct Proposal<'a> {
    /// A pushed branch of this repository, without `refs/heads/`.
    pub branch: &'a str,
    /// `None` is the default branch. An open pull request keeps the base that it has.
    pub base: Option<&'a str>,
    pub title: &'a str,
    /// Markdown. If it is too long, whole lines are dropped from its end.
    pub body: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    pub number: u64,
    /// Its web page.
    pub url: String,
    /// Whether this call opened it.
    pub opened: bool,
}

#[derive(Deserialize)]
struct Settings {
    default_branch: String,
}

impl Repository {
    /// Rewrites the title and body of the branch's open pull request, or opens one.
    /// It is safe to repeat after any failure.
    pub fn open_or_update(
        &self,
        token: &WriteToken,
        proposal: &Proposal<'_>,
    ) -> Result<PullRequest> {
        let api = self.api(Some(&token.0), self.deadline());
        if let Some(pull) = find_open(&api, proposal.branch)? {
            return update(&api, &pull, proposal);
        }
        match open(&api, proposal) {
            // Another caller may have opened it since the search.
            Err(error) if matches!(error.status(), Some(409 | 422)) => {
                update(&api, &find_open(&api, proposal.branch)?.ok_or(error)?, proposal)
            }
            result => result,
        }
    }
}

pub(crate) fn find_open(api: &Api<'_>, branch: &str) -> Result<Option<Pull>> {
    let owner = api.repository.split('/').next().unwrap_or_default();
    let (key, value) = api.server.forge.pulls_filter(owner, branch);
    // Anyone can open a pull request from a branch of the same name in a fork.
    let is_ours = |pull: &Pull| {
        pull.head.branch == branch && pull.head.repo.is_some() && pull.head.repo == pull.base.repo
    };
    let url = api.url("pulls", &[("state", "open"), (key, &value)]);
    let found =
        api.list_with(url, 1, |page: Vec<Pull>| page.into_iter().filter(is_ours).collect())?;
    Ok(found.items.into_iter().next())
}

fn open(api: &Api<'_>, proposal: &Proposal<'_>) -> Result<PullRequest> {
    let mut fields = wording(proposal);
    fields["head"] = proposal.branch.into();
    fields["base"] = match proposal.base {
        Some(base) => base.into(),
        None => api.get::<Settings>("")?.default_branch.into(),
    };
    let pull: Pull = api.submit(Method::POST, &api.url("pulls", &[]), &fields)?;
    Ok(PullRequest { number: pull.issue.number, url: pull.html_url, opened: true })
}

fn update(api: &Api<'_>, pull: &Pull, proposal: &Proposal<'_>) -> Result<PullRequest> {
    let url = api.url(&format!("pulls/{}", pull.issue.number), &[]);
    let pull: Pull = api.submit(Method::PATCH, &url, &wording(proposal))?;
    Ok(PullRequest { number: pull.issue.number, url: pull.html_url, opened: false })
}

fn wording(proposal: &Proposal<'_>) -> Value {
    let title = text::one_line(proposal.title);
    let title = if title.is_empty() { proposal.branch } else { &title };
    json!({ "title": text::cut(title, MAX_TITLE_BYTES), "body": fit_body(proposal.body) })
}

/// A cut inside a line could split a code span, and turn the agent's text in it into live Markdown.
fn fit_body(body: &str) -> String {
    const NOTE: &str = "\n\n(Cut to fit. `runnerd receipt` has the rest.)";
    if body.len() <= MAX_BODY_BYTES {
        return body.to_owned();
    }
    let room = &body[..body.floor_char_boundary(MAX_BODY_BYTES - NOTE.len())];
    format!("{}{NOTE}", room.rsplit_once('\n').map_or("", |(lines, _)| lines))
}
