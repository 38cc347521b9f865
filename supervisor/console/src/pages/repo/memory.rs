//! An agent's notes, one at a time or as one document. Only what a form's author changed is stored.

use std::collections::BTreeMap;

use evidence::wording;
use maud::{Markup, html};
use policy::Policy;
use serde_json::json;
use sha2::{Digest, Sha256};
use store::{Memory, Repo};

use super::{find, form_page, refused, text_area};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::layout::Page;
use crate::params::{Params, link, repo_url};
use crate::parts::*;
use crate::submission::{Answer, done};

/// Stands for a note in a link. The name itself is private, and addresses get logged.
fn handle(key: &str) -> String {
    hex::encode(&Sha256::digest(key)[..8])
}

/// A person's own words hold no credential of an attempt.
fn parse(json: &str) -> Result<Memory> {
    Ok(Memory::parse(json.as_bytes(), |_| false)?)
}

pub(crate) fn form(context: &Context, id: &str) -> Result<Page> {
    let (repo, memory) = (find(context, id)?, context.store()?.memories().get(id)?);
    let fields = match context.params.get("note") {
        None => Params::default(),
        Some("all") => {
            let document = format!("{:#}", json!(memory));
            Params::default()
                .with("whole", true)
                .with("document", document)
                .with("given", memory.to_json())
        }
        Some(wanted) => {
            let note = memory.entries().iter().find(|(key, _)| handle(key) == wanted);
            let (key, value) = note.ok_or_else(|| Failure::not_found("That note is gone."))?;
            Params::default()
                .with("key", key)
                .with("value", value)
                .with("given", json!({ key: value }))
        }
    };
    Ok(editor(context, &repo, &fields, None, html! {}))
}

pub(crate) fn change(context: &Context, id: &str) -> Answer {
    let (repo, store, fields) = (&find(context, id)?, context.store()?, &context.params);
    let (given, author) = (parse(fields.get("given").unwrap_or("{}"))?, &context.viewer.name);
    let name = given.entries().keys().next().map_or("", String::as_str);
    let deleted = match fields.text("action") {
        "save" => return save(context, repo, &given),
        "delete" => (store.memories().edit(repo, &given, &Memory::default(), author))
            .map(|info| info.map(|_| format!("Deleted the note {name}."))),
        "delete-all" => (store.memories().if_at(Some(fields.text("seen"))).delete(id, author))
            .map(|was_there| was_there.then(|| "Deleted all of the memory.".into())),
        _ => return Err(Failure::invalid("action must be one of: save, delete, delete-all")),
    };
    match deleted {
        Ok(said) => done(repo_url(id), said.unwrap_or("It had been deleted already.".into())),
        Err(error) => refused(context, repo, &error.into()).map(Err),
    }
}

fn edited(fields: &Params, given: &Memory) -> Result<Memory> {
    if fields.get("whole").is_some() {
        return parse(fields.text("document"));
    }
    let typed = fields.get("key").ok_or_else(|| Failure::invalid("the name is empty"))?;
    // A browser drops the line ends of a name, which must not rename the note.
    let key = given.entries().keys().find(|key| key.replace(['\r', '\n'], "") == typed);
    parse(
        &json!({ key.map_or(typed, String::as_str): fields.text("value").replace("\r\n", "\n") })
            .to_string(),
    )
}

fn save(context: &Context, repo: &Repo, given: &Memory) -> Answer {
    let (store, fields) = (context.store()?, &context.params);
    let again =
        |fields: &Params, failure, now| Ok(Err(editor(context, repo, fields, Some(failure), now)));
    let edited = match edited(fields, given) {
        Ok(edited) => edited,
        Err(failure) => return again(fields, failure, html! {}),
    };
    let (old, new) = (given.entries(), edited.entries());
    let what = match (fields.get("whole"), new.keys().next()) {
        (None, Some(key)) => format!("the note {key}"),
        _ => "the memory".into(),
    };
    let failure = match store.memories().edit(repo, given, &edited, &context.viewer.name) {
        Ok(Some(_)) => return done(repo_url(&repo.id), format!("Saved {what}.")),
        Ok(None) => return done(repo_url(&repo.id), format!("You made no change to {what}.")),
        Err(error) => error.into(),
    };
    // The author is shown what they would overwrite, and the form then counts it as seen.
    let stored = store.memories().get(&repo.id)?;
    let touched = old.keys().chain(new.keys()).filter(|&key| old.get(key) != new.get(key));
    let unseen = touched
        .map(|key| (key, stored.entries().get(key)))
        .filter(|(key, now)| *now != old.get(*key));
    let unseen: BTreeMap<_, _> = unseen.collect();
    let mut seen: BTreeMap<_, _> =
        old.iter().filter(|(key, _)| !unseen.contains_key(key)).collect();
    seen.extend(unseen.iter().filter_map(|(key, now)| Some((*key, (*now)?))));
    let notes = html! { @for (key, now) in &unseen {
        .item { strong.mono { (line(key)) } @match now { Some(now) => (block(now)), None => span.muted { "Deleted." }, } }
    } };
    let now = html! { @if !unseen.is_empty() {
        (panel("now", "What is stored now. Save again to replace this with yours.", html! {}, notes))
    } };
    again(&fields.with("given", json!(seen)), failure, now)
}

pub(super) fn section(context: &Context, repo: &Repo, policy: Option<&Policy>) -> Result<Markup> {
    let store = context.store()?;
    let (url, info, memory) =
        (url(repo), store.memories().info(&repo.id)?, store.memories().get(&repo.id));
    // Memory that no longer opens must still be deletable.
    let seen =
        memory.as_ref().ok().map(Memory::version).or(info.as_ref().map(|it| it.digest.clone()));
    let aside = html! {
        @if let Some(info) = &info { span.muted { (wording::size(info.size.into())) } }
        @if context.may_edit() {
            a.button href=(url) { "Add a note" }
            a.button href=(link(&url, &[("note", "all")])) { "Edit as JSON" }
            @if info.is_some() {
                form method="post" action=(url) data-confirm="Delete all of this repository's memory?" {
                    (context.form_fields())
                    input type="hidden" name="seen" value=[seen];
                    button.danger name="action" value="delete-all" { "Delete all" }
                }
            }
        }
    };
    let body = match memory {
        Err(error) => error_banner(error),
        Ok(memory) if memory.entries().is_empty() => empty("Agents have kept no notes here."),
        Ok(memory) => html! {
            @if policy.is_some_and(|policy| !policy.memory()) {
                p.more.warn { "Agents read none of this: the latest policy does not allow memory." }
            }
            @for (key, value) in memory.entries() {
                article.item {
                    header {
                        strong.mono { (line(key)) }
                        @if context.may_edit() {
                            form.actions method="post" action=(url) data-confirm="Delete this note?" {
                                (context.form_fields())
                                input type="hidden" name="given" value=(json!({ key: value }));
                                a.button.quiet href=(link(&url, &[("note", &handle(key))])) { "Edit" }
                                button.quiet.danger name="action" value="delete" { "Delete" }
                            }
                        }
                    }
                    (block(value))
                }
            }
        },
    };
    Ok(panel("memory", "Memory", aside, body))
}

fn editor(
    context: &Context,
    repo: &Repo,
    fields: &Params,
    failure: Option<Failure>,
    now: Markup,
) -> Page {
    let form = html! {
        form.fields method="post" action=(url(repo)) {
            (context.form_fields())
            @for name in ["given", "whole"] { input type="hidden" name=(name) value=(fields.text(name)); }
            @if fields.get("whole").is_some() {
                label.mono { "A JSON object of strings" (text_area("document", 20, fields.text("document"))) }
            } @else {
                label { "Name" input name="key" value=(fields.text("key")) required autofocus; }
                label { "Note" (text_area("value", 10, fields.text("value"))) }
            }
            p.hint { "The next attempt that is allowed memory reads this." }
            .actions {
                button.primary name="action" value="save" { "Save" }
                a.button href=(repo_url(&repo.id)) { "Cancel" }
            }
        }
    };
    let title = match (fields.get("whole"), fields.get("given")) {
        (Some(_), _) => "Edit the memory",
        (_, Some(_)) => "Edit a note",
        _ => "Add a note",
    };
    form_page(repo, title, failure, now, form)
}

fn url(repo: &Repo) -> String {
    format!("{}/memory", repo_url(&repo.id))
}
