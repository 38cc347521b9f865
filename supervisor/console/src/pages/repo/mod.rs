//! One repository: its policy, memory and claims.

pub(crate) mod claims;
pub(crate) mod memory;

use maud::{Markup, html};
use search::{AttemptFilter, Index};
use store::Repo;

use super::attempt::LogSummary;
use super::repos::known;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::layout::{Page, Section};
use crate::params::{link, repo_url};
use crate::parts::*;

pub(crate) fn show(context: &Context, id: &str) -> Result<Page> {
    let index = context.index()?;
    let repo = find(context, &index, id)?;
    let links = html! {
        a.button href=(link("/console", &[("repo", id)])) { "Attempts" }
        a.button href=(link("/console/egress", &[("repo", id)])) { "Egress" }
    };
    let body = html! {
        nav.crumbs { a href="/console/repos" { "Repositories" } }
        (heading(&repo.name, "What agents may do here, and what they are told.", links))
        .columns.even {
            div { (claims::section(context, &repo)?) }
            div { (policy(&index, &repo)?) (memory::section(context, &repo)?) }
        }
    };
    Ok(Page::new(Section::Repos, &repo.name, body))
}

fn find(context: &Context, index: &Index, id: &str) -> Result<Repo> {
    let found = known(context, index)?.into_iter().map(|(repo, _)| repo).find(|repo| repo.id == id);
    found.ok_or_else(|| Failure::not_found("No attempt, memory or claim names this repository."))
}

/// A policy belongs to a commit, so the one in force is the one that the latest attempt ran under.
fn policy(index: &Index, repo: &Repo) -> Result<Markup> {
    let filter =
        AttemptFilter { repo: Some(repo.id.clone()), with_policy: true, ..Default::default() };
    let latest = index.attempts(&filter, None, 1)?.items.pop();
    let Some(dir) = latest.map(|latest| index.find(&latest.attempt)).transpose()?.flatten() else {
        let body = empty("No attempt has loaded a policy for this repository.");
        return Ok(panel("policy", "Policy in force", html! {}, body));
    };
    let aside = html! { span.muted { "as of " } (attempt_link(dir.attempt())) };
    Ok(panel(
        "policy",
        "Policy in force",
        aside,
        super::attempt::rules(&LogSummary::opening(&dir)?),
    ))
}

/// A page with one form. A refused entry comes back in it, with the reason.
fn form_page(repo: &Repo, title: &str, failure: Option<Failure>, form: Markup) -> Page {
    let body = html! {
        .narrow {
            nav.crumbs {
                a href="/console/repos" { "Repositories" }
                a href=(repo_url(&repo.id)) { (line(&repo.name)) }
            }
            header.heading { h1 { (title) } }
            @if let Some(failure) = &failure {
                (banner(Tone::Bad, html! { strong { "Nothing was saved: " } (line(&failure.message)) "." }))
            }
            .card.padded { (form) }
        }
    };
    let page = Page::new(Section::Repos, title, body);
    match failure {
        Some(failure) => page.with_status(failure.status),
        None => page,
    }
}

/// A parser drops the first line end of a text area, so one is always put there.
fn text_area(name: &str, rows: u32, text: &str) -> Markup {
    html! { textarea name=(name) rows=(rows) { "\n" (text) } }
}
