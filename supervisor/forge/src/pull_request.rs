//! One open pull request for a branch, and the status of its commits.

use serde::Deserialize;

use crate::api::Api;
use crate::kinds::{NewPull, Success};
use crate::model::Pull;
use crate::{Repository, Result, WriteToken, text};

/// What a branch rule requires.
const STATUS_NAME: &str = "runnerd/gate";
/// GitHub takes 256 and 65,536 characters, and the others a title of 255.
const MAX_TITLE_BYTES: usize = 255;
const MAX_BODY_BYTES: usize = 65_536;

/// What a branch's pull request should say.
#[derive(Clone, Copy, Debug)]
pub struct Proposal<'a> {
    /// A pushed branch of this repository, without `refs/heads/`.
    pub branch: &'a str,
    /// `None` is the default branch. An open pull request keeps the base that it has.
    pub base: Option<&'a str>,
    /// It keeps its title too, which a person may have changed.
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
    /// Rewrites the body of the branch's open pull request, or opens one.
    /// It is safe to repeat after any failure.
    pub fn open_or_update(
        &self,
        token: &WriteToken,
        proposal: &Proposal<'_>,
    ) -> Result<PullRequest> {
        let api = self.api(Some(&token.0), self.deadline());
        let (forge, body) = (api.forge(), fit_body(proposal.body));
        let done = |pull: Pull, opened| PullRequest {
            number: pull.issue.number,
            url: pull.html_url,
            opened,
        };
        let update = |pull: Pull| Ok(done(forge.set_body(&api, pull.issue.number, &body)?, false));
        if let Some(pull) = forge.find_open(&api, proposal.branch)? {
            return update(pull);
        }
        match open(&api, proposal, &body) {
            // Another caller may have opened it since the search.
            Err(error) if matches!(error.status(), Some(409 | 422)) => {
                update(forge.find_open(&api, proposal.branch)?.ok_or(error)?)
            }
            result => Ok(done(result?, true)),
        }
    }

    /// Says that a pushed commit has passed the gate, unless the operator has turned that off.
    pub fn post_status(
        &self,
        token: &WriteToken,
        [branch, commit]: [&str; 2],
        description: &str,
    ) -> Result<()> {
        if !self.forge.commit_status {
            return Ok(());
        }
        let api = self.api(Some(&token.0), self.deadline());
        api.forge().post_success(&api, &Success { commit, branch, name: STATUS_NAME, description })
    }
}

fn open(api: &Api<'_>, proposal: &Proposal<'_>, body: &str) -> Result<Pull> {
    let base = match proposal.base {
        Some(base) => base.into(),
        None => api.get::<Settings>("")?.default_branch,
    };
    let (branch, title) = (proposal.branch, text::one_line(proposal.title));
    let title = text::cut(if title.is_empty() { branch } else { &title }, MAX_TITLE_BYTES);
    api.forge().open(api, &NewPull { branch, base: &base, title: &title, body })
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
