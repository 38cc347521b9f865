//! One attempt: its verdict, traffic, change and output, and whether its evidence verifies.

pub(crate) mod artifacts;
mod diff;
mod facts;
mod log_summary;
mod network;
mod policy;
mod transcript;

use axum::extract::Path;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use evidence::{
    AttemptDir, AttemptState, DataKey, Error, PublicKeys, Receipt, TerminalFilter, VerifyError,
    wording,
};
use maud::{Markup, html};

pub(super) use self::log_summary::LogSummary;
pub(super) use self::policy::rules;
use super::events::{event_cells, is_denial};
use crate::context::{Context, Reply};
use crate::failure::{Failure, Result};
use crate::layout::{Page, Section};
use crate::params::{attempt_url, link};
use crate::parts::*;

const MAX_OUTPUT_BYTES: usize = 64 << 10;
const MAX_TITLE_CHARS: usize = 160;
/// The rows of one list. The receipt has them all.
const MAX_ROWS: usize = 100;

/// The exact bytes, as a file that a browser saves and never interprets.
pub(crate) async fn download(
    context: Context,
    Path((id, name)): Path<(String, String)>,
) -> Response {
    let file = move |context: &Context| {
        let (dir, keys) = (find(context, &id)?, context.model().keys()?);
        let bytes = match name.as_str() {
            "change.patch" => dir.patch(keys.data_key())?,
            "output.log" => dir.output(keys.data_key())?,
            evidence::TRANSCRIPT if dir.has(evidence::RECORDING) => {
                dir.file(&name, keys.data_key())?.unwrap_or_default()
            }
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
    context.answer(file).await
}

fn find(context: &Context, id: &str) -> Result<AttemptDir> {
    match context.model().attempt(id)? {
        Some(dir) if dir.events().is_ok() => Ok(dir),
        _ => Err(Failure::not_found(format!(
            "There is no evidence of {id} here. It may be queued, be running on another host, or \
             have been removed."
        ))),
    }
}

pub(crate) fn show(context: &Context, id: &str) -> Result<Page> {
    let dir = &find(context, id)?;
    let running = matches!(dir.state(), Ok(AttemptState::Live));
    let summary = LogSummary::read(dir)?;
    let (receipt, keys) = (&summary.receipt, context.model().keys()?);
    let title =
        Some(summary.started.title(MAX_TITLE_CHARS)).filter(|title| !title.trim().is_empty());
    let title = title.unwrap_or_else(|| dir.attempt().to_owned());
    let mut signers = keys.public_pem()?;
    if context.model().is_in_fleet() {
        signers += &context.model().store()?.fleet_keys()?;
    }
    let proof = proof(dir, &summary, keys.data_key(), &PublicKeys::from_pem(&signers)?);
    let body = html! {
        #attempt data-live[running] {
            nav.crumbs { a href="/console" { "Attempts" } span.mono { (dir.attempt()) } }
            header.heading {
                .title { (outcome_badge(receipt.outcome, running)) h1 { (line(&title)) } }
                .actions { @if running { (live_mark()) } (save(dir, "receipt.json", "Receipt")) }
            }
            (proof)
            (facts::limits(&summary))
            .columns {
                div {
                    (verdict(receipt))
                    (network::section(context, &summary)?)
                    (diff::section(dir, receipt, dir.patch(keys.data_key())))
                    (artifacts::section(receipt))
                    (transcript::section(dir, receipt, keys.data_key(), running))
                    (timeline(&summary))
                    (output(dir, receipt, keys.data_key()))
                }
                aside {
                    (facts::about(&summary))
                    (panel("policy", "Policy", html! {}, rules(&summary)))
                    (facts::usage(&summary))
                }
            }
        }
    };
    Ok(Page::new(Section::Attempts, title, body))
}

fn proof(dir: &AttemptDir, summary: &LogSummary, key: &DataKey, keys: &PublicKeys) -> Markup {
    let broken = |why: &str| {
        banner(Tone::Bad, html! { strong { "The evidence does not verify. " } (line(why)) "." })
    };
    match (dir.verify(key, keys), &summary.fault) {
        (_, Some(fault)) => broken(fault),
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
            (panel("violations", "Refused by the gate", html! { span.muted { "Nothing was published." } }, violations))
        }
        (said("question", "The agent asks", &receipt.question))
        (said("message", "The agent's last message", &receipt.final_message))
        @if !receipt.notices.is_empty() { (panel("notices", "Notices", html! {}, notices)) }
    }
}

fn timeline(summary: &LogSummary) -> Markup {
    let start = summary.receipt.started_at.unwrap_or_default();
    let attempt = ("attempt", &*summary.receipt.attempt);
    let aside = html! {
        @if (summary.listed.len() as u64) < summary.events {
            span.muted { (summary.listed.len()) " of " (number(summary.events)) " shown" }
        }
        a.button href=(link("/console/events", &[attempt])) { "Search" }
    };
    let body = html! {
        .scroll.tall tabindex="0" { table.log { tbody {
            @for record in &summary.listed {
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
        Err(error) => return panel("output", "Output", html! {}, error_banner(error)),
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
