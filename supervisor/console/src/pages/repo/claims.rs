//! What is known about a repository, by status.

use maud::{Markup, html};
use store::{Claim, Draft, Kind, Repo, Status};

use super::{find, form_page, text_area};
use crate::context::{Context, Reply};
use crate::failure::{Failure, Result};
use crate::layout::Page;
use crate::params::{Params, link, repo_url};
use crate::parts::*;

const GROUPS: [(Status, &str, &str); 3] = [
    (Status::Suggested, "Suggested", "No agent sees these until a person holds them."),
    (Status::Held, "Held", "Agents are told these."),
    (Status::Retired, "Retired", "Kept for the record."),
];

pub(crate) fn form(context: &Context, id: &str) -> Result<Page> {
    context.require_admin()?;
    let repo = find(context, &context.index()?, id)?;
    let Some(number) = context.params.number("claim")? else {
        return Ok(editor(context, &repo, &Params::default(), None));
    };
    let draft = context.model().store()?.claims().get(id, number)?.content;
    let fields = Params::default()
        .with("claim", number)
        .with("kind", draft.kind)
        .with("statement", draft.statement)
        .with("scope", draft.scope)
        .with("anchors", draft.anchors.join("\n"));
    Ok(editor(context, &repo, &fields, None))
}

pub(crate) fn change(context: &Context, id: &str) -> Result<Reply> {
    let repo = &find(context, &context.index()?, id)?;
    let (store, fields, author) = (context.model().store()?, &context.params, &context.viewer.name);
    match (fields.text("action"), fields.number("claim")?) {
        ("hold", Some(claim)) => drop(store.claims().hold(&repo.id, claim, author)?),
        ("retire", Some(claim)) => drop(store.claims().retire(&repo.id, claim, author)?),
        ("delete", Some(claim)) => store.claims().delete(&repo.id, claim, author)?,
        ("save", claim) => {
            if let Err(failure) = save(context, repo, claim) {
                return Ok(editor(context, repo, fields, Some(failure)).into());
            }
        }
        _ => return Err(Failure::invalid("The form must name a claim, and what to do with it.")),
    }
    Ok(Reply::redirect(&repo_url(&repo.id)))
}

fn save(context: &Context, repo: &Repo, claim: Option<i64>) -> Result<Claim> {
    let (store, fields, author) = (context.model().store()?, &context.params, &context.viewer.name);
    let anchors = fields.text("anchors").lines().map(str::trim).filter(|path| !path.is_empty());
    let mut draft = Draft {
        kind: fields.word("kind", Kind::ALL)?.ok_or_else(|| Failure::invalid("choose a kind"))?,
        statement: fields.text("statement").to_owned(),
        scope: fields.text("scope").to_owned(),
        anchors: anchors.map(str::to_owned).collect(),
        evidence: Vec::new(),
    };
    let Some(claim) = claim else { return Ok(store.claims().add(repo, &draft, author)?) };
    draft.evidence = store.claims().get(&repo.id, claim)?.content.evidence;
    Ok(store.claims().edit(&repo.id, claim, &draft, author)?)
}

pub(super) fn section(context: &Context, repo: &Repo) -> Result<Markup> {
    let claims = context.model().store()?.claims().list(&repo.id, None)?;
    let aside = html! { @if context.is_admin() { a.button href=(url(repo)) { "Add a claim" } } };
    let body = html! {
        @if claims.is_empty() { (empty("Nobody has made a claim about this repository.")) }
        @for (status, name, meaning) in GROUPS {
            @let group: Vec<_> = claims.iter().filter(|claim| claim.status == status).collect();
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
                @if context.is_admin() {
                    form.actions method="post" action=(url(repo)) {
                        (context.csrf_field())
                        input type="hidden" name="claim" value=(number);
                        @if claim.status != Status::Held { button name="action" value="hold" { "Hold" } }
                        a.button.quiet href=(link(&url(repo), &[("claim", &number)])) { "Edit" }
                        @if claim.status != Status::Retired { button.quiet name="action" value="retire" { "Retire" } }
                        button.quiet.danger name="action" value="delete" data-confirm="Delete this claim?" { "Delete" }
                    }
                }
            }
            (block(&draft.statement))
            @if !draft.scope.is_empty() { p.muted { "Applies to " (line(&draft.scope)) } }
            @if !draft.anchors.is_empty() { p.chips { @for path in &draft.anchors { code { (line(path)) } } } }
            @for evidence in draft.evidence.iter().filter(|evidence| evidence.text != claim.author) {
                blockquote {
                    (block(&evidence.text))
                    span.muted { (evidence.source.as_str().replace('_', " ")) ", " (evidence.date.strftime("%Y-%m-%d")) }
                }
            }
        }
    }
}

fn editor(context: &Context, repo: &Repo, fields: &Params, failure: Option<Failure>) -> Page {
    let is_new = fields.get("claim").is_none();
    let form = html! {
        form.fields method="post" action=(url(repo)) {
            (context.csrf_field())
            input type="hidden" name="claim" value=(fields.text("claim"));
            label { "Kind" select name="kind" autofocus {
                @for kind in Kind::ALL { option selected[fields.text("kind") == kind.as_str()] { (kind) } }
            } }
            label { "Statement" (text_area("statement", 5, fields.text("statement"))) }
            label { "Where it applies" (text_area("scope", 1, fields.text("scope"))) }
            label { "Files and folders, one a line" (text_area("anchors", 3, fields.text("anchors"))) }
            p.hint { @if is_new { "It is held at once, so agents are told it." } @else { "Its status and evidence stay." } }
            .actions {
                button.primary name="action" value="save" { "Save" }
                a.button href=(repo_url(&repo.id)) { "Cancel" }
            }
        }
    };
    form_page(repo, if is_new { "Add a claim" } else { "Edit a claim" }, failure, form)
}

fn url(repo: &Repo) -> String {
    format!("{}/claims", repo_url(&repo.id))
}
