//! The row of filters above a list. Each is a field of the query, so any view can be linked to.

use evidence::terminal_line;
use maud::{Markup, html};

use crate::params::Params;

pub(crate) fn filter_form(path: &str, params: &Params, fields: Markup) -> Markup {
    html! {
        form.filters method="get" action=(path) role="search" autocomplete="off" {
            (fields)
            button { "Filter" }
            @if !params.without("after").is_empty() { a href=(path) { "Clear" } }
        }
    }
}

pub(crate) fn text_filter(params: &Params, name: &str, hint: &str) -> Markup {
    html! {
        input type="search" name=(name) value=(params.text(name)) placeholder=(hint) aria-label=(hint)
            autocomplete="off" spellcheck="false";
    }
}

/// `any` names the choice of no filter. A value from a link is offered too, so the form keeps it.
pub(crate) fn select(params: &Params, name: &str, any: &str, choices: &[(&str, &str)]) -> Markup {
    let chosen = params.get(name);
    let unlisted = chosen.filter(|chosen| choices.iter().all(|(value, _)| value != chosen));
    html! {
        select name=(name) aria-label=(name) {
            option value="" { (any) }
            @for (value, label) in choices.iter().copied().chain(unlisted.map(|text| (text, text))) {
                option value=(value) selected[chosen == Some(value)] { (terminal_line(label)) }
            }
        }
    }
}

pub(crate) fn repo_select(params: &Params, repos: &[(String, String)]) -> Markup {
    let choices: Vec<_> = repos.iter().map(|(id, name)| (&**id, &**name)).collect();
    select(params, "repo", "Any repository", &choices)
}

pub(crate) fn period_select(params: &Params) -> Markup {
    let periods = [
        ("1h", "Last hour"),
        ("24h", "Last 24 hours"),
        ("7d", "Last 7 days"),
        ("30d", "Last 30 days"),
    ];
    html! {
        (select(params, "since", "Any time", &periods))
        @if params.get("until").is_some() { (text_filter(params, "until", "Until")) }
    }
}
