//! The steps of a recorded attempt.

use evidence::{AttemptDir, DataKey, RECORDING, Receipt, TRANSCRIPT, wording};
use maud::{Markup, html};
use recording::{Entry, Kind, Transcript};

use super::save;
use crate::parts::*;

const MAX_ENTRIES: usize = 300;
const MAX_TEXT_BYTES: usize = 4 << 10;

pub(super) fn section(dir: &AttemptDir, receipt: &Receipt, key: &DataKey, running: bool) -> Markup {
    if !dir.has(RECORDING) {
        return html! {};
    }
    let entries = match dir.file(TRANSCRIPT, key) {
        Ok(bytes) => Transcript::default().push(&bytes.unwrap_or_default()),
        Err(error) => return panel("transcript", "Transcript", html! {}, error_banner(error)),
    };
    let (older, shown) = entries.split_at(entries.len().saturating_sub(MAX_ENTRIES));
    let aside = html! {
        @match &receipt.recording {
            Some(recording) => span.muted { (wording::count(recording.steps, "step")) },
            None if running => {},
            None => (tag(Tone::Warn, "partial: its end may be missing")),
        }
        (save(dir, TRANSCRIPT, "Download"))
    };
    let body = html! {
        @if !older.is_empty() {
            p.more.warn { "The first " (older.len()) " entries are not shown. The download has them." }
        }
        @if shown.is_empty() { (empty("No model has been called.")) }
        .output.tall tabindex="0" { div { @for entry in shown { (show(entry)) } } }
    };
    panel("transcript", "Transcript", aside, body)
}

fn show(entry: &Entry) -> Markup {
    let (text, rest) = entry.text.split_at(entry.text.floor_char_boundary(MAX_TEXT_BYTES));
    let tone = match entry.kind {
        _ if entry.is_error || entry.kind == Kind::Error => Tone::Bad,
        Kind::Reply | Kind::ToolCall => Tone::Info,
        _ => Tone::Plain,
    };
    html! {
        .item {
            header {
                span.muted { "Step " (entry.step) }
                (tag(tone, entry.label()))
                @if let Some(tool) = &entry.tool { strong.mono { (line(tool)) } }
                @if !rest.is_empty() { (tag(Tone::Warn, &format!("{} not shown", wording::size(rest.len() as u64)))) }
            }
            div.mono[entry.tool.is_some()] { (block(text)) }
        }
    }
}
