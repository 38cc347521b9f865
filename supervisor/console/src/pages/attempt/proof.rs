//! Whether an attempt's evidence can be believed.

use evidence::{AttemptDir, DataKey, Error, PublicKeys, VerifyError, wording};
use maud::{Markup, html};

use super::LogSummary;
use crate::layout::{Page, Section};
use crate::parts::*;

pub(super) fn banner_for(
    dir: &AttemptDir,
    summary: &LogSummary,
    key: &DataKey,
    keys: &PublicKeys,
) -> Markup {
    let broken = |why: &str| {
        banner(Tone::Bad, html! { strong { "The evidence does not verify. " } (line(why)) "." })
    };
    match (dir.verify(key, keys), &summary.fault) {
        (_, Some(fault)) => broken(&format!(
            "{fault}. What follows is what the log now says, and may be false or incomplete"
        )),
        (Ok(verified), _) if summary.receipt.may_lack_its_end() => banner(
            Tone::Warn,
            html! {
                strong { "The attempt was interrupted, and the end of its log may be missing. " }
                "What was left of it was signed afterwards by key " (short(&verified.key_id)) ", and is as signed."
            },
        ),
        (Ok(verified), _) => banner(
            Tone::Good,
            html! {
                strong { "The evidence verifies. " }
                "Signed by key " (short(&verified.key_id)) ". Its chain of "
                (wording::count(verified.statement.predicate.log.events, "event"))
                " is whole, and the receipt, patch" @if verified.receipt.artifacts.is_some() { ", artifacts" } " and output are as signed."
            },
        ),
        (Err(VerifyError::Unreadable(Error::Live(_))), _) => banner(
            Tone::Info,
            html! {
                strong { "Not signed yet. " } "The attempt is running, and its chain holds so far."
            },
        ),
        (Err(VerifyError::Unreadable(Error::Unfinished(_))), _) => banner(
            Tone::Warn,
            html! {
                strong { "The evidence is partial and has no signature. " }
                "Nothing proves that the log is whole."
            },
        ),
        (Err(error), _) => broken(&error.to_string()),
    }
}

pub(super) fn page_without_log(id: &str, damage: &str) -> Page {
    let body = html! {
        nav.crumbs { a href="/console" { "Attempts" } }
        header.heading { .title { (damaged_badge()) h1 { (line(id)) } } }
        (banner(Tone::Bad, html! {
            strong { "The evidence does not verify: " } (line(damage))
            ". What this attempt reached and changed is unknown."
        }))
    };
    Page::new(Section::Attempts, id, body)
}
