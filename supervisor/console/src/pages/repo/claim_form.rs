//! Writing a claim, with its evidence.

use axum::http::StatusCode;
use jiff::Timestamp;
use maud::{Markup, html};
use store::{Claim, Draft, Evidence, Kind, Repo, Source};

use super::{claims, find, form_page, text_area};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::layout::Page;
use crate::params::{Params, repo_url};
use crate::parts::*;
use crate::submission::Answer;

/// More than a claim may have, so that the store is the one to refuse.
const MAX_ROWS: usize = 32;
const BLANK_ROWS: usize = 2;

pub(crate) fn show(context: &Context, id: &str) -> Result<Page> {
    let (repo, mut fields) = (find(context, id)?, Params::default());
    if let Some(number) = context.params.number("claim")? {
        let claim = context.store()?.claims().get(id, number)?;
        let Draft { kind, statement, scope, anchors, evidence } = &claim.content;
        fields = fields.with("claim", number).with("seen", claim.version()).with("kind", kind);
        fields = fields
            .with("statement", statement)
            .with("scope", scope)
            .with("anchors", anchors.join("\n"));
        for (row, it) in evidence.iter().enumerate() {
            let [source, text, date] = names(row);
            fields = fields.with(&source, it.source).with(&text, &it.text).with(&date, it.date);
        }
    }
    Ok(editor(context, &repo, &fields, None, None))
}

fn names(row: usize) -> [String; 3] {
    ["source", "evidence", "date"].map(|name| format!("{name}-{row}"))
}

fn draft(fields: &Params) -> Result<Draft> {
    let anchors = fields.text("anchors").lines().map(str::trim).filter(|path| !path.is_empty());
    let mut evidence = Vec::new();
    for [source, text, date] in (0..MAX_ROWS).map(names) {
        let Some(text) = fields.trimmed(&text) else { continue };
        let source = fields.word(&source, Source::ALL)?.unwrap_or(Source::Quote);
        evidence.push(Evidence {
            source,
            text,
            date: fields.time(&date)?.unwrap_or_else(Timestamp::now),
        });
    }
    Ok(Draft {
        kind: fields.word("kind", Kind::ALL)?.ok_or_else(|| Failure::invalid("choose a kind"))?,
        statement: fields.text("statement").to_owned(),
        scope: fields.text("scope").to_owned(),
        anchors: anchors.map(str::to_owned).collect(),
        evidence,
    })
}

pub(super) fn save(context: &Context, repo: &Repo) -> Answer {
    let (store, fields, author) = (context.store()?, &context.params, &context.viewer.name);
    let (stored, number) =
        (store.claims().if_at(Some(fields.text("seen"))), fields.number("claim")?);
    let saved = draft(fields).and_then(|draft| match number {
        Some(number) => Ok(("Changed", stored.edit(&repo.id, number, &draft, author)?)),
        None => Ok(("Added and held", stored.add(repo, &draft, author)?)),
    });
    let failure = match saved {
        Ok((verb, claim)) => return claims::say(repo, verb, &claim),
        Err(failure) => failure,
    };
    let now = number.and_then(|number| stored.get(&repo.id, number).ok());
    Ok(Err(match now.filter(|now| now.version() != fields.text("seen")) {
        Some(now) => {
            editor(context, repo, &fields.with("seen", now.version()), Some(failure), Some(&now))
        }
        None if failure.status == StatusCode::NOT_FOUND => {
            let failure =
                Failure::conflict("the claim has been deleted; save again to add it as a new one");
            editor(context, repo, &fields.without("claim"), Some(failure), None)
        }
        None => editor(context, repo, fields, Some(failure), None),
    }))
}

fn editor(
    context: &Context,
    repo: &Repo,
    fields: &Params,
    failure: Option<Failure>,
    now: Option<&Claim>,
) -> Page {
    let is_new = fields.get("claim").is_none();
    let filled =
        (0..MAX_ROWS).rfind(|&row| fields.get(&names(row)[1]).is_some()).map_or(0, |row| row + 1);
    let form = html! {
        form.fields method="post" action=(claims::url(repo)) {
            (context.form_fields())
            @for name in ["claim", "seen"] { input type="hidden" name=(name) value=(fields.text(name)); }
            label { "Kind" select name="kind" autofocus {
                @for kind in Kind::ALL { option selected[fields.text("kind") == kind.as_str()] { (kind) } }
            } }
            label { "Statement" (text_area("statement", 5, fields.text("statement"))) }
            label { "Where it applies" (text_area("scope", 1, fields.text("scope"))) }
            label { "Files and folders, one a line" (text_area("anchors", 3, fields.text("anchors"))) }
            @for row in 0..MAX_ROWS.min(filled + BLANK_ROWS) { (evidence_row(fields, row)) }
            p.hint {
                "Evidence is somebody's words, a pull request's address or a session's id. Empty a box to remove it. "
                @if is_new { "The claim is held at once." } @else { "The claim's status stays." }
            }
            .actions {
                button.primary name="action" value="save" { "Save" }
                a.button href=(repo_url(&repo.id)) { "Cancel" }
            }
        }
    };
    let now = html! { @if let Some(now) = now {
        @let aside = html! { span.tag { (now.content.kind) } span.tag { (now.status) } };
        (panel("now", "What it says now. Save again to replace this with yours.", aside, html! { .item { (claims::content(&now.content)) } }))
    } };
    form_page(repo, if is_new { "Add a claim" } else { "Edit a claim" }, failure, now, form)
}

fn evidence_row(fields: &Params, row: usize) -> Markup {
    let [source, text, date] = names(row);
    html! {
        .evidence {
            label { "Evidence " (row + 1) (text_area(&text, 2, fields.text(&text))) }
            label { "Source " (row + 1) select name=(source) {
                @for it in Source::ALL {
                    option value=(it) selected[fields.text(&source) == it.as_str()] { (it.as_str().replace('_', " ")) }
                }
            } }
            input type="hidden" name=(date) value=(fields.text(&date));
        }
    }
}
