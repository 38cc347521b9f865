//! One repository: its policy, memory and claims.

pub(crate) mod claim_form;
pub(crate) mod claims;
pub(crate) mod memory;

use maud::{Markup, html};
use policy::Policy;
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
    page(context, id, html! {})
}

/// The repository as it is now, for somebody whose change did not fit it.
fn refused(context: &Context, repo: &Repo, failure: &Failure) -> Result<Page> {
    let why = html! { strong { "Nothing was changed: " } (line(&failure.message)) ". This is how it stands now." };
    Ok(page(context, &repo.id, banner(Tone::Bad, why))?.with_status(failure.status))
}

fn page(context: &Context, id: &str, refusal: Markup) -> Result<Page> {
    let (index, gaps) = context.index()?;
    let repo = find_in(context, &index, id)?;
    let (policy_panel, policy) = latest_policy(&index, &repo)?;
    let links = html! {
        a.button href=(link("/console", &[("repo", id)])) { "Attempts" }
        a.button href=(link("/console/egress", &[("repo", id)])) { "Egress" }
    };
    let body = html! {
        nav.crumbs { a href="/console/repos" { "Repositories" } }
        (heading(&repo.name, "What agents may do here, and what they are told.", links))
        (refusal) (gaps)
        .columns.even {
            div { (claims::section(context, &repo, policy.as_ref())?) }
            div { (policy_panel) (memory::section(context, &repo, policy.as_ref())?) }
        }
    };
    Ok(Page::new(Section::Repos, &repo.name, body))
}

/// For somebody who may edit it.
fn find(context: &Context, id: &str) -> Result<Repo> {
    context.require_editor()?;
    find_in(context, &context.index()?.0, id)
}

fn find_in(context: &Context, index: &Index, id: &str) -> Result<Repo> {
    let found = known(context, index)?.into_iter().map(|(repo, _)| repo).find(|repo| repo.id == id);
    found.ok_or_else(|| Failure::not_found("No attempt, memory or claim names this repository."))
}

/// A policy belongs to a commit, and the console reads no repository. So it shows the policy that
/// the latest attempt ran under, and says so.
fn latest_policy(index: &Index, repo: &Repo) -> Result<(Markup, Option<Policy>)> {
    let card = |aside, body| panel("policy", "Policy of the latest attempt", aside, body);
    let filter =
        AttemptFilter { repo: Some(repo.id.clone()), with_policy: true, ..Default::default() };
    let Some(latest) = index.attempts(&filter, None, 1)?.items.pop() else {
        return Ok((
            card(html! {}, empty("No attempt has loaded a policy for this repository.")),
            None,
        ));
    };
    let aside = attempt_link(&latest.attempt);
    let Some(dir) = index.find(&latest.attempt)?.filter(|_| latest.damage.is_none()) else {
        return Ok((
            card(aside, empty("It is unknown, because that attempt's log is damaged.")),
            None,
        ));
    };
    let summary = LogSummary::opening(&dir)?;
    let body = html! {
        p.more {
            @if let Some(rev) = summary.rev() { "That attempt ran on " code { (line(rev)) } ". " }
            "Another branch, or a later commit, may have another policy."
        }
        (super::attempt::rules(&summary))
    };
    Ok((card(aside, body), summary.to_policy()))
}

/// A page with one form. A refused entry comes back in it, with the reason, and with what is
/// stored `now` if that has changed.
fn form_page(
    repo: &Repo,
    title: &str,
    failure: Option<Failure>,
    now: Markup,
    form: Markup,
) -> Page {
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
            (now)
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
