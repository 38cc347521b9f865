//! What is known about a repository, by status.

use maud::{Markup, html};
use policy::Policy;
use store::{BRIEFING_CLAIMS, Claim, Draft, Repo, Status, fit_one_briefing};

use super::{claim_form, find, refused};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::params::{link, repo_url};
use crate::parts::*;
use crate::submission::{Answer, done};

const QUOTED_CHARS: usize = 80;

pub(crate) fn change(context: &Context, id: &str) -> Answer {
    let (repo, store, fields) = (&find(context, id)?, context.store()?, &context.params);
    let (claims, author) = (store.claims().if_at(Some(fields.text("seen"))), &context.viewer.name);
    let changed = match (fields.text("action"), fields.number("claim")?) {
        ("save", _) => return claim_form::save(context, repo),
        ("hold", Some(claim)) => claims.hold(id, claim, author).map(|it| ("Held", it)),
        ("retire", Some(claim)) => claims.retire(id, claim, author).map(|it| ("Retired", it)),
        ("delete", Some(claim)) => claims
            .get(id, claim)
            .and_then(|it| claims.delete(id, claim, author).map(|()| ("Deleted", it))),
        _ => return Err(Failure::invalid("The form must name a claim, and what to do with it.")),
    };
    match changed {
        Ok((verb, claim)) => say(repo, verb, &claim),
        Err(error) => refused(context, repo, &error.into()).map(Err),
    }
}

pub(super) fn say(repo: &Repo, verb: &str, claim: &Claim) -> Answer {
    let start: String = claim.content.statement.chars().take(QUOTED_CHARS).collect();
    let more = if start.len() < claim.content.statement.len() { "…" } else { "" };
    done(repo_url(&repo.id), format!("{verb} claim {}: {start}{more}", claim.id))
}

/// What reaches an agent of the held claims.
fn told(policy: Option<&Policy>, held: &[&Claim]) -> String {
    let some = match fit_one_briefing(held) {
        true => "all of these".into(),
        false => format!(
            "at most {BRIEFING_CLAIMS} of these, the nearest to its task, and can ask for others"
        ),
    };
    match policy.map(|policy| policy.tool("mcp__jern__recall_claims")) {
        Some(Ok(())) => format!("An agent is told {some}."),
        Some(Err(_)) => {
            "Agents are told none of these: the latest policy does not grant recall_claims.".into()
        }
        None => format!("If the policy grants recall_claims, an agent is told {some}."),
    }
}

pub(super) fn section(context: &Context, repo: &Repo, policy: Option<&Policy>) -> Result<Markup> {
    let claims = context.store()?.claims().list(&repo.id, None)?;
    let having = |status| claims.iter().filter(|claim| claim.status == status).collect::<Vec<_>>();
    let groups = [
        (Status::Suggested, "Suggested", "No agent sees these until a person holds them."),
        (Status::Held, "Held", &told(policy, &having(Status::Held))),
        (Status::Retired, "Retired", "Kept for the record."),
    ];
    let aside = html! { @if context.may_edit() { a.button href=(url(repo)) { "Add a claim" } } };
    let body = html! {
        @if claims.is_empty() { (empty("Nobody has made a claim about this repository.")) }
        @for (status, name, meaning) in groups {
            @let group = having(status);
            @if !group.is_empty() {
                section id=(status) {
                    h3.group { (name) span.tag { (group.len()) } span.muted { (meaning) } }
                    @for claim in group { (item(context, repo, claim)) }
                }
            }
        }
    };
    Ok(panel("claims", "Claims", aside, body))
}

fn item(context: &Context, repo: &Repo, claim: &Claim) -> Markup {
    let (draft, number) = (&claim.content, claim.id.to_string());
    html! {
        article.item {
            header {
                span.tag { (draft.kind) }
                span.muted { "No. " (number) " · " (author(&claim.author)) " · " (claim.updated.strftime("%Y-%m-%d")) }
                @if context.may_edit() {
                    form.actions method="post" action=(url(repo)) {
                        (context.form_fields())
                        input type="hidden" name="seen" value=(claim.version());
                        input type="hidden" name="claim" value=(number);
                        @if claim.status != Status::Held { button name="action" value="hold" { "Hold" } }
                        a.button.quiet href=(link(&url(repo), &[("claim", &number)])) { "Edit" }
                        @if claim.status != Status::Retired { button.quiet name="action" value="retire" { "Retire" } }
                        button.quiet.danger name="action" value="delete" data-confirm="Delete this claim?" { "Delete" }
                    }
                }
            }
            (content(draft))
            @if !claim.history.is_empty() { (history(claim)) }
        }
    }
}

pub(super) fn content(draft: &Draft) -> Markup {
    html! {
        (block(&draft.statement))
        @if !draft.scope.is_empty() { p.muted { "Applies to " (line(&draft.scope)) } }
        @if !draft.anchors.is_empty() { p.chips { @for path in &draft.anchors { code { (line(path)) } } } }
        @for evidence in &draft.evidence {
            blockquote {
                (block(&evidence.text))
                span.muted { (evidence.source.as_str().replace('_', " ")) ", " (evidence.date.strftime("%Y-%m-%d")) }
            }
        }
    }
}

fn history(claim: &Claim) -> Markup {
    html! {
        details.history {
            summary.muted { "History" }
            @for edit in claim.history.iter().rev() {
                p { (time(edit.time)) " " (edit.action) " by " (author(&edit.author)) }
                @if let Some(before) = &edit.before { blockquote { span.muted { "It was this " (before.kind) ":" } (content(before)) } }
            }
            @if claim.history_omitted > 0 { p.muted { "Changes that are no longer kept: " (claim.history_omitted) } }
            p { (time(claim.created)) " made by " (author(&claim.author)) }
        }
    }
}

pub(super) fn url(repo: &Repo) -> String {
    format!("{}/claims", repo_url(&repo.id))
}
