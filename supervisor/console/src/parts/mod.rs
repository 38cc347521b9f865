//! The pieces that pages are made of.

mod filters;
mod icon;
mod text;

use evidence::{Ended, Outcome, wording};
use maud::{Markup, html};
use search::Index;

pub(crate) use filters::{filter_form, period_select, repo_select, select, text_filter};
pub(crate) use icon::Icon;
pub(crate) use text::{duration, number, short, size, size_so_far, time, unknown};
pub(crate) use web::{block, line, spelled_out};

use crate::failure::Result;
use crate::params::{Params, attempt_url};

/// Colour is kept for what needs a look, and never carries a meaning alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Good,
    Info,
    Warn,
    Bad,
}

impl Tone {
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }
}

pub(crate) fn tag(tone: Tone, words: &str) -> Markup {
    html! { span.tag.(tone.class()) { (words) } }
}

pub(crate) fn banner(tone: Tone, content: Markup) -> Markup {
    let icon = if tone == Tone::Good { Icon::Shield } else { Icon::Alert };
    html! { .banner.(tone.class()) role=[(tone == Tone::Bad).then_some("alert")] { (icon) div { (content) } } }
}

pub(crate) fn error_banner(error: impl ToString) -> Markup {
    banner(Tone::Bad, line(&error.to_string()))
}

pub(crate) fn badge(tone: Tone, name: &str) -> Markup {
    html! { span.badge.(tone.class()) { (name) } }
}

/// What a damaged log says of its outcome cannot be relied on.
pub(crate) fn damaged_badge() -> Markup {
    badge(Tone::Bad, "Damaged")
}

pub(crate) fn outcome_badge(
    outcome: Option<Outcome>,
    ended: Option<Ended>,
    running: bool,
) -> Markup {
    if (outcome, ended) == (Some(Outcome::Failed), Some(Ended::Cancelled)) {
        return badge(Tone::Plain, "Cancelled");
    }
    let tone = match outcome {
        Some(Outcome::Published) => Tone::Good,
        Some(Outcome::NoChange | Outcome::NotPublished) => Tone::Plain,
        Some(Outcome::Refused) => Tone::Bad,
        None if running => Tone::Info,
        Some(Outcome::Failed | Outcome::Rejected) | None => Tone::Warn,
    };
    let name = outcome.map_or(if running { "Running" } else { "Cut short" }, wording::outcome);
    badge(tone, name)
}

pub(crate) fn heading(title: &str, about: &str, aside: Markup) -> Markup {
    html! { header.heading { div { h1 { (line(title)) } p.muted { (about) } } .actions { (aside) } } }
}

/// Shown on a page whose `data-live` parts follow the state.
pub(crate) fn live_mark() -> Markup {
    html! { span.live #live role="status" {} }
}

pub(crate) fn panel(id: &str, title: &str, aside: Markup, body: Markup) -> Markup {
    html! {
        section.card id=(id) {
            header { h2 { (title) } .actions { (aside) } }
            (body)
        }
    }
}

pub(crate) fn stat(label: &str, value: Markup, tone: Tone, url: Option<String>) -> Markup {
    let content = html! { span.label { (label) } strong.(tone.class()) { (value) } };
    match url {
        Some(url) => html! { a.stat href=(url) { (content) } },
        None => html! { .stat { (content) } },
    }
}

/// A bar for `used` out of `limit`. It is an image because the policy allows no inline style.
pub(crate) fn meter(used: u64, limit: u64) -> Markup {
    let share = (used as f64 / limit.max(1) as f64).min(1.0) * 100.0;
    html! {
        svg.meter.over[used > limit] aria-hidden="true" {
            rect width=(format!("{share:.1}%")) height="100%" {}
        }
    }
}

pub(crate) fn empty(words: &str) -> Markup {
    html! { p.empty { (words) } }
}

pub(crate) fn attempt_link(id: &str) -> Markup {
    html! { a.mono href=(attempt_url(id)) { (line(id)) } }
}

/// A person, a token or an attempt.
pub(crate) fn author(name: &str) -> Markup {
    if name.starts_with("att_") { attempt_link(name) } else { line(name) }
}

/// Links to the first page and the next, which keep the filters.
pub(crate) fn pager(path: &str, params: &Params, next: Option<impl ToString>) -> Markup {
    let paged = params.get("after").is_some();
    html! {
        @if paged || next.is_some() {
            nav.pager aria-label="Pages" {
                @if paged { a.button href=(params.without("after").link(path)) { "First page" } }
                @if let Some(next) = next {
                    a.button rel="next" href=(params.with("after", next).link(path)) { "Next page" }
                }
            }
        }
    }
}

/// A list that lacks events must say so.
pub(crate) fn damage_banner(index: &Index) -> Result<Markup> {
    const SHOWN: usize = 5;
    let damage = index.damage()?;
    let content = html! {
        strong { "These lists and counts may be wrong, because a log is not as it was written." }
        @for damage in damage.iter().take(SHOWN) {
            div { (attempt_link(&damage.attempt)) ": " (line(&damage.cause)) }
        }
        @if damage.len() > SHOWN { div { "and " (damage.len() - SHOWN) " more, which " code { "runnerd list" } " names" } }
    };
    Ok(html! { @if !damage.is_empty() { (banner(Tone::Bad, content)) } })
}
