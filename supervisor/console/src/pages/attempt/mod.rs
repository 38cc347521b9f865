//! One attempt: its verdict, traffic, change and output, and whether its evidence verifies.

mod diff;
mod facts;
mod network;
mod policy;
mod story;

use axum::extract::Path;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use evidence::{
    AttemptDir, AttemptState, DataKey, Error, PublicKeys, Receipt, TerminalFilter, VerifyError,
    wording,
};
use maud::{Markup, html};

pub(super) use self::policy::rules;
pub(super) use self::story::Story;
use super::events::{event_cells, is_denial};
use crate::failure::{Failure, Result};
use crate::layout::{Page, Section};
use crate::params::{attempt_url, link};
use crate::parts::*;
use crate::visit::{Reply, Visit};

const MAX_OUTPUT_BYTES: usize = 64 << 10;
const MAX_TITLE_CHARS: usize = 160;
/// The rows of one list. The receipt has them all.
const MAX_ROWS: usize = 100;

pub(crate) async fn show(visit: Visit, Path(id): Path<String>) -> Response {
    visit.answer(move |visit| page(visit, &find(visit, &id)?)).await
}

/// The exact bytes, as a file that a browser saves and never interprets.
pub(crate) async fn download(visit: Visit, Path((id, name)): Path<(String, String)>) -> Response {
    let file = move |visit: &Visit| {
        let (dir, keys) = (find(visit, &id)?, visit.runner().state().keys()?);
        let bytes = match name.as_str() {
            "change.patch" => dir.patch(keys.data_key())?,
            "output.log" => dir.output(keys.data_key())?,
            "receipt.json" => {
                serde_json::to_vec_pretty(&dir.receipt()?).map_err(Failure::internal)?
            }
            _ => return Err(Failure::not_found("There is no such file.")),
        };
        let headers = [
            (CONTENT_TYPE, "application/octet-stream".to_owned()),
            (CONTENT_DISPOSITION, format!("attachment; filename=\"{id}-{name}\"")),
        ];
        Ok(Reply::Other((headers, bytes).into_response()))
    };
    visit.answer(file).await
}

fn find(visit: &Visit, id: &str) -> Result<AttemptDir> {
    match visit.runner().state().attempt(id) {
        Ok(dir) if dir.events().is_ok() => Ok(dir),
        Ok(_) | Err(attempt::Error::Invalid(_)) => Err(Failure::not_found(format!(
            "There is no evidence of {id} here. It may be queued, be running on another host, or \
             have been removed."
        ))),
        Err(error) => Err(error.into()),
    }
}

fn page(visit: &Visit, dir: &AttemptDir) -> Result<Page> {
    let running = matches!(dir.state(), Ok(AttemptState::Live));
    let story = Story::read(dir)?;
    let (receipt, keys) = (&story.receipt, visit.runner().state().keys()?);
    let title = Some(story.started.title(MAX_TITLE_CHARS)).filter(|title| !title.trim().is_empty());
    let title = title.unwrap_or_else(|| dir.attempt().to_owned());
    let mut signers = keys.public_pem()?;
    if visit.runner().config().fleet.is_some() {
        signers += &visit.runner().store()?.fleet_keys()?;
    }
    let proof = proof(dir, &story, keys.data_key(), &PublicKeys::from_pem(&signers)?);
    let body = html! {
        #attempt data-live[running] {
            nav.crumbs { a href="/console" { "Attempts" } span.mono { (dir.attempt()) } }
            header.heading {
                .title { (outcome_badge(receipt.outcome, running)) h1 { (line(&title)) } }
                .actions { @if running { (live_mark()) } (save(dir, "receipt.json", "Receipt")) }
            }
            (proof)
            (facts::limits(&story))
            .columns {
                div {
                    (verdict(receipt))
                    (network::section(visit, &story)?)
                    (diff::section(dir, receipt, dir.patch(keys.data_key())))
                    (timeline(&story))
                    (output(dir, receipt, keys.data_key()))
                }
                aside {
                    (facts::about(&story))
                    (panel("policy", "Policy", html! {}, rules(&story)))
                    (facts::usage(&story))
                }
            }
        }
    };
    Ok(Page::new(Section::Attempts, title, body))
}

fn proof(dir: &AttemptDir, story: &Story, key: &DataKey, keys: &PublicKeys) -> Markup {
    let broken = |why: &str| {
        banner(Tone::Bad, html! { strong { "The evidence does not verify. " } (line(why)) "." })
    };
    match (dir.verify(key, keys), &story.fault) {
        (_, Some(fault)) => broken(fault),
        (Ok(verified), _) => banner(
            Tone::Good,
            html! {
                strong { "The evidence verifies. " }
                "Signed by key " (short(&verified.key_id)) ". Its chain of "
                (wording::count(verified.statement.predicate.log.events, "event"))
                " is whole, and the receipt, patch and output are as signed."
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

/// What stopped the attempt or needs an answer.
fn verdict(receipt: &Receipt) -> Markup {
    let said = |id, title, text: &Option<String>| {
        html! { @if let Some(text) = text { (panel(id, title, html! {}, html! { .padded { (block(text)) } })) } }
    };
    let violations = html! {
        .scroll { table {
            thead { tr { th { "Rule" } th { "Path" } th { "Why" } th { "Layer" } } }
            tbody { @for violation in receipt.violations.iter().take(MAX_ROWS) {
                tr.denied {
                    td.mono.bad { (violation.rule) }
                    td.mono.wrap.half { (line(violation.path.as_deref().unwrap_or_default())) }
                    td.wrap.half { (line(&violation.detail)) }
                    td.muted { (violation.source) }
                }
            } }
        } }
        (more(receipt.violations.len()))
    };
    let notices = html! {
        ul.padded { @for notice in receipt.notices.iter().take(MAX_ROWS) { li { (line(notice)) } } }
        (more(receipt.notices.len()))
    };
    html! {
        (said("error", "Error", &receipt.error))
        @if !receipt.violations.is_empty() {
            (panel("violations", "Refused by the gate", html! { span.muted { "Nothing was published." } }, violations))
        }
        (said("question", "The agent asks", &receipt.question))
        (said("message", "The agent's last message", &receipt.final_message))
        @if !receipt.notices.is_empty() { (panel("notices", "Notices", html! {}, notices)) }
    }
}

fn timeline(story: &Story) -> Markup {
    let start = story.receipt.started_at.unwrap_or_default();
    let attempt = ("attempt", &*story.receipt.attempt);
    let aside = html! {
        @if (story.listed.len() as u64) < story.events {
            span.muted { (story.listed.len()) " of " (number(story.events)) " shown" }
        }
        a.button href=(link("/console/events", &[attempt])) { "Search" }
    };
    let body = html! {
        .scroll.tall tabindex="0" { table.log { tbody {
            @for record in &story.listed {
                tr.denied[is_denial(&record.event)] {
                    td.num.muted title=(record.time) { (duration(record.time.duration_since(start))) }
                    (event_cells(record))
                }
            }
        } } }
    };
    panel("log", "Log", aside, body)
}

fn output(dir: &AttemptDir, receipt: &Receipt, key: &DataKey) -> Markup {
    let bytes = match dir.output(key) {
        Ok(bytes) if !bytes.is_empty() => bytes,
        Ok(_) => return panel("output", "Output", html! {}, empty("The attempt printed nothing.")),
        Err(error) => {
            return panel(
                "output",
                "Output",
                html! {},
                banner(Tone::Bad, line(&error.to_string())),
            );
        }
    };
    let end = &bytes[bytes.len().saturating_sub(MAX_OUTPUT_BYTES)..];
    let mut filter = TerminalFilter::for_output(false);
    let text = filter.push(end) + &filter.finish();
    let aside = html! {
        @if receipt.output.bytes_dropped > 0 {
            span.tag.warn { (size(receipt.output.bytes_dropped)) " over the limit were dropped" }
        }
        span.muted {
            @if end.len() < bytes.len() { "the last " (size(end.len() as u64)) " of " }
            (size(bytes.len() as u64))
        }
        (save(dir, "output.log", "Download"))
    };
    panel("output", "Output", aside, html! { .output.tall tabindex="0" { pre { (text) } } })
}

fn save(dir: &AttemptDir, name: &str, label: &str) -> Markup {
    html! { a.button href={ (attempt_url(dir.attempt())) "/" (name) } { (label) } }
}

/// Follows a list of `total` rows that was cut at [`MAX_ROWS`].
fn more(total: usize) -> Markup {
    html! { @if total > MAX_ROWS { p.more { "and " (total - MAX_ROWS) " more, which the receipt lists" } } }
}
