//! The frame around every page.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::failure::Failure;
use crate::parts::{Icon, line};
use crate::{Viewer, assets};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    Attempts,
    Egress,
    Events,
    Repos,
    Audit,
    Fleet,
}

/// Each with its name, address, icon and the key that follows `g`.
const SECTIONS: [(Section, &str, &str, Icon, &str); 6] = [
    (Section::Attempts, "Attempts", "/console", Icon::List, "a"),
    (Section::Egress, "Egress", "/console/egress", Icon::Globe, "e"),
    (Section::Events, "Events", "/console/events", Icon::Search, "v"),
    (Section::Repos, "Repositories", "/console/repos", Icon::Branch, "r"),
    (Section::Audit, "Audit log", "/console/audit", Icon::Shield, "u"),
    (Section::Fleet, "Fleet", "/console/fleet", Icon::Servers, "f"),
];

pub(crate) struct Page {
    status: StatusCode,
    section: Option<Section>,
    title: String,
    body: Markup,
}

impl Page {
    pub(crate) fn new(section: Section, title: impl Into<String>, body: Markup) -> Self {
        Self { status: StatusCode::OK, section: Some(section), title: title.into(), body }
    }

    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }
}

pub(crate) fn failure(failure: Failure) -> Page {
    let title = failure.status.canonical_reason().unwrap_or("Error");
    let body = html! {
        .failure {
            h1 { (title) }
            p { (line(&failure.message)) }
            p { a href="/console" { "Back to the attempts" } }
        }
    };
    Page { status: failure.status, section: None, title: title.to_owned(), body }
}

pub(crate) fn bare_failure(cause: Failure) -> Response {
    let page = failure(cause);
    bare(page.status, &page.title, page.body)
}

/// A page for somebody who is not signed in.
pub(crate) fn bare(status: StatusCode, title: &str, body: Markup) -> Response {
    document(status, title, html! { body.bare { main.card { (brand()) (body) } } })
}

pub(crate) fn render(viewer: &Viewer, form_fields: Markup, done: Markup, page: Page) -> Response {
    let body = html! {
        body {
            a.skip href="#main" { "Skip to the content" }
            header.bar {
                a href="/console" aria-label="runnerd" { (brand()) }
                nav aria-label="Sections" {
                    @for (section, name, url, icon, key) in SECTIONS {
                        a href=(url) data-key=(key) aria-current=[(page.section == Some(section)).then_some("page")] {
                            (icon) (name)
                        }
                    }
                }
                .tools {
                    button.quiet #help type="button" aria-label="Keyboard shortcuts" title="Keyboard shortcuts (?)" { (Icon::Keyboard) }
                    button.quiet #theme type="button" aria-label="Switch between light and dark" title="Light or dark (t)" { (Icon::Contrast) }
                    span.viewer { (line(&viewer.name)) span.tag { (viewer.role.as_str()) } }
                    form method="post" action="/console/logout" { (form_fields) button.quiet { "Sign out" } }
                }
            }
            main #main tabindex="-1" { (done) (page.body) }
            (shortcuts())
        }
    };
    document(page.status, &page.title, body)
}

fn document(status: StatusCode, title: &str, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (evidence::terminal_line(title)) " · runnerd" }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("console.css"));
                script src=(assets::url("console.js")) {}
            }
            (body)
        }
    };
    (status, Html(page.into_string())).into_response()
}

fn brand() -> Markup {
    html! { span.brand { img src=(assets::url("icon.svg")) alt="" width="22" height="22"; "runnerd" } }
}

fn shortcuts() -> Markup {
    html! {
        dialog #shortcuts aria-labelledby="shortcuts-title" {
            h2 #shortcuts-title { "Keyboard shortcuts" }
            dl.facts {
                dt { kbd { "j" } kbd { "k" } } dd { "Next and previous row" }
                dt { kbd { "Enter" } } dd { "Open the row" }
                dt { kbd { "/" } } dd { "Filter" }
                @for (_, name, _, _, key) in SECTIONS { dt { kbd { "g" } kbd { (key) } } dd { (name) } }
                dt { kbd { "t" } } dd { "Light or dark" }
            }
            form method="dialog" { button { "Close" } }
        }
    }
}
