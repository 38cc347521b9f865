//! What stopped an attempt, or needs an answer.

use evidence::{Receipt, wording};
use maud::{Markup, html};

use super::diff::Diff;
use super::{MAX_ROWS, more};
use crate::parts::*;

/// So that many of one kind do not push another off the screen.
const SHOWN_OF_A_KIND: usize = 10;

/// `answer` goes under the question.
pub(super) fn sections(receipt: &Receipt, diff: &Diff<'_>, answer: Markup) -> Markup {
    let said = |id, title, text: &Option<String>| {
        html! { @if let Some(text) = text { (panel(id, title, html! {}, html! { .padded { (block(text)) } })) } }
    };
    let notices = html! {
        ul.padded { @for notice in receipt.notices.iter().take(MAX_ROWS) { li { (line(notice)) } } }
        (more(receipt.notices.len()))
    };
    html! {
        @if let Some(id) = &receipt.replay_of {
            (banner(Tone::Info, html! {
                strong { "This is a replay. " } "The recording of " (attempt_link(id)) " stood in for the model."
            }))
        }
        @if !receipt.attached.is_empty() {
            (banner(Tone::Warn, html! {
                strong { "A person was inside. " } (line(&receipt.attached.join(", "))) " had a terminal in the sandbox."
            }))
        }
        (said("error", "Error", &receipt.error))
        @if !receipt.violations.is_empty() {
            (panel("violations", "Refused by the gate", html! { span.muted { "Nothing was published." } }, violations(receipt, diff)))
        }
        @if let Some(text) = &receipt.question {
            (panel("question", "The agent asks", html! {}, html! { .padded { (block(text)) } (answer) }))
        }
        (said("message", "The agent's last message", &receipt.final_message))
        @if !receipt.notices.is_empty() { (panel("notices", "Notices", html! {}, notices)) }
    }
}

fn violations(receipt: &Receipt, diff: &Diff<'_>) -> Markup {
    html! {
        .scroll { table.stacks {
            thead { tr { th { "Rule" } th { "Path" } th { "Why" } th { "Layer" } } }
            tbody { @for kind in policy::gravest_first(&receipt.violations) {
                @for violation in kind.iter().take(SHOWN_OF_A_KIND) {
                    @let path = violation.path.as_deref().unwrap_or_default();
                    tr.denied {
                        td.mono.bad { (violation.rule) }
                        td.mono.wrap.half { @match diff.link(path) { Some(url) => a href=(url) { (line(path)) }, None => (line(path)), } }
                        td.wrap.half { (line(&violation.detail)) }
                        td.muted { (violation.source) }
                    }
                }
                @if let Some(rest @ 1..) = kind.len().checked_sub(SHOWN_OF_A_KIND) {
                    tr.denied { td.wrap.muted colspan="4" {
                        "and " (wording::count(rest as u64, "more violation")) " of " code { (kind[0].rule) } ". "
                        a href="#change" { "The list of files" } " marks them, and the receipt has every reason."
                    } }
                }
            } }
        } }
    }
}
