//! An agent's notes, one at a time. Only the note that a form names is changed.

use evidence::wording;
use maud::{Markup, html};
use serde_json::json;
use store::{Memory, Repo};

use super::{find, form_page, text_area};
use crate::context::{Context, Reply};
use crate::failure::{Failure, Result};
use crate::layout::Page;
use crate::params::{Params, link, repo_url};
use crate::parts::*;

pub(crate) fn form(context: &Context, id: &str) -> Result<Page> {
    context.require_admin()?;
    let repo = find(context, &context.index()?, id)?;
    let Some(place) = context.params.number("note")? else {
        return Ok(editor(context, &repo, &Params::default(), None));
    };
    let memory = context.model().store()?.memories().get(id)?;
    let note = memory.entries().iter().nth(place);
    let (key, value) = note.ok_or_else(|| Failure::not_found("That note is gone."))?;
    let fields = Params::default().with("key", key).with("value", value);
    Ok(editor(context, &repo, &fields.with("given", json!({ key: value })), None))
}

pub(crate) fn change(context: &Context, id: &str) -> Result<Reply> {
    let repo = &find(context, &context.index()?, id)?;
    let (store, fields, author) = (context.model().store()?, &context.params, &context.viewer.name);
    // A person's own words hold no credential of an attempt.
    let parse = |json: &str| Memory::parse(json.as_bytes(), |_| false);
    let given = parse(fields.get("given").unwrap_or("{}"))?;
    let save = || {
        let key = fields.get("key").ok_or_else(|| Failure::invalid("the name is empty"))?;
        if !given.entries().contains_key(key)
            && store.memories().get(&repo.id)?.entries().contains_key(key)
        {
            return Err(Failure::invalid("another note has this name; edit that one"));
        }
        let edited =
            parse(&json!({ key: fields.text("value").replace("\r\n", "\n") }).to_string())?;
        Ok(store.memories().edit(repo, &given, &edited, author)?)
    };
    match fields.text("action") {
        "delete-all" => drop(store.memories().delete(&repo.id, author)?),
        "delete" => drop(store.memories().edit(repo, &given, &Memory::default(), author)?),
        "save" => {
            if let Err(failure) = save() {
                return Ok(editor(context, repo, fields, Some(failure)).into());
            }
        }
        _ => return Err(Failure::invalid("action must be one of: save, delete, delete-all")),
    }
    Ok(Reply::redirect(&format!("{}#memory", repo_url(&repo.id))))
}

pub(super) fn section(context: &Context, repo: &Repo) -> Result<Markup> {
    let store = context.model().store()?;
    let (url, info) = (url(repo), store.memories().info(&repo.id)?);
    let aside = html! {
        @if let Some(info) = &info { span.muted { (wording::size(info.size.into())) } }
        @if context.is_admin() {
            a.button href=(url) { "Add a note" }
            @if info.is_some() {
                form method="post" action=(url) data-confirm="Delete all of this repository's memory?" {
                    (context.csrf_field())
                    button.danger name="action" value="delete-all" { "Delete all" }
                }
            }
        }
    };
    // Memory that no longer opens must still be deletable.
    let body = match store.memories().get(&repo.id) {
        Err(error) => error_banner(error),
        Ok(memory) if memory.entries().is_empty() => empty("Agents have kept no notes here."),
        Ok(memory) => html! {
            @for (place, (key, value)) in memory.entries().iter().enumerate() {
                article.item {
                    header {
                        strong.mono { (line(key)) }
                        @if context.is_admin() {
                            form.actions method="post" action=(url) data-confirm="Delete this note?" {
                                (context.csrf_field())
                                input type="hidden" name="given" value=(json!({ key: value }));
                                a.button.quiet href=(link(&url, &[("note", &place.to_string())])) { "Edit" }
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

fn editor(context: &Context, repo: &Repo, fields: &Params, failure: Option<Failure>) -> Page {
    let form = html! {
        form.fields method="post" action=(url(repo)) {
            (context.csrf_field())
            input type="hidden" name="given" value=(fields.text("given"));
            label { "Name" input name="key" value=(fields.text("key")) required autofocus; }
            label { "Note" (text_area("value", 10, fields.text("value"))) }
            p.hint { "The next attempt that is allowed memory reads this." }
            .actions {
                button.primary name="action" value="save" { "Save" }
                a.button href=(repo_url(&repo.id)) { "Cancel" }
            }
        }
    };
    let title = if fields.get("given").is_some() { "Edit a note" } else { "Add a note" };
    form_page(repo, title, failure, form)
}

fn url(repo: &Repo) -> String {
    format!("{}/memory", repo_url(&repo.id))
}
