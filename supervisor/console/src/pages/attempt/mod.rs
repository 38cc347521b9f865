//! One attempt: its verdict, traffic, change and output, and whether its evidence verifies.

pub(crate) mod actions;
pub(crate) mod artifacts;
mod diff;
mod facts;
mod log_summary;
mod network;
mod policy;
mod proof;
mod transcript;
mod verdict;

use axum::extract::Path;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use evidence::{AttemptDir, DataKey, PublicKeys, TerminalFilter};
use maud::{Markup, html};
use store::State;

pub(super) use self::log_summary::LogSummary;
pub(super) use self::policy::rules;
use super::dispatched;
use super::events::{event_cells, is_denial};
use crate::context::{Context, Reply};
use crate::failure::{Failure, Result};
use crate::layout::{Page, Section};
use crate::params::{attempt_url, link};
use crate::parts::*;

/// The page has the last one to two times this much.
const OUTPUT_STEP: usize = 48 << 10;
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
        _ => Err(missing(id)),
    }
}

fn missing(id: &str) -> Failure {
    Failure::not_found(format!("There is no attempt {id}. Retention may have removed it."))
}

pub(crate) fn show(context: &Context, id: &str) -> Result<Page> {
    let dir = context.model().attempt(id)?.filter(|dir| dir.events().is_ok());
    let (mut index, _) = context.index()?;
    index.refresh_attempt(id)?;
    let damage = index.summary(id)?.and_then(|indexed| indexed.damage);
    // Evidence must be readable when the store is not.
    let queued = context.store().and_then(|store| Ok((dispatched::record(&store, id)?, store)));
    let is_elsewhere = queued.as_ref().is_ok_and(|(record, store)| {
        let is_unfinished = record.as_ref().is_some_and(|it| it.state != State::Finished);
        is_unfinished && record.as_ref().and_then(|it| it.host.as_deref()) != Some(store.host())
    });
    let Some(dir) = &dir.filter(|_| !is_elsewhere) else {
        return match damage {
            Some(damage) if !is_elsewhere => Ok(proof::page_without_log(id, &damage)),
            _ => dispatched::show(context, &queued?.0.ok_or_else(|| missing(id))?),
        };
    };
    let record = queued.ok().and_then(|(record, _)| record);
    let mut summary = LogSummary::read(dir)?;
    summary.fault = summary.fault.or(damage);
    let (receipt, running, keys) = (&summary.receipt, summary.running, context.model().keys()?);
    let title =
        Some(summary.started.title(MAX_TITLE_CHARS)).filter(|title| !title.trim().is_empty());
    let title = title.unwrap_or_else(|| dir.attempt().to_owned());
    let mut signers = keys.public_pem()?;
    if context.model().is_in_fleet() {
        signers += &context.store()?.fleet_keys()?;
    }
    let proof = proof::banner_for(dir, &summary, keys.data_key(), &PublicKeys::from_pem(&signers)?);
    let patch = dir.patch(keys.data_key());
    let text = String::from_utf8_lossy(patch.as_deref().unwrap_or_default());
    let diff = diff::Diff::new(&text, receipt, context.params.get("file"));
    if let Some(path) = context.params.get("file").filter(|path| diff.link(path).is_none()) {
        return Err(Failure::not_found(format!("The patch has no file {path}.")));
    }
    let answer = if receipt.question.is_some() && record.is_some() {
        actions::answer(context, id)?
    } else {
        html! {}
    };
    let body = html! {
        #attempt data-live[running] {
            nav.crumbs { a href="/console" { "Attempts" } span.mono { (dir.attempt()) } }
            header.heading {
                .title {
                    @if summary.fault.is_some() { (damaged_badge()) } @else { (outcome_badge(receipt.outcome, receipt.ended, running)) }
                    h1 { (line(&title)) }
                }
                .actions {
                    @if running { (live_mark()) }
                    @if let Some(record) = &record { (actions::cancel(context, record)) }
                    @if summary.fault.is_none() { (actions::publish(context, receipt)) }
                    (save(dir, "receipt.json", "Receipt"))
                }
            }
            (proof)
            (facts::limits(&summary))
            .columns {
                div {
                    (verdict::sections(receipt, &diff, answer))
                    (network::section(&index, &summary)?)
                    @match &patch {
                        Ok(_) => (diff.section(dir, &summary)),
                        Err(error) => (panel("change", "Change", html! {}, error_banner(error))),
                    }
                    (artifacts::section(receipt))
                    (transcript::section(dir, receipt, keys.data_key(), running))
                    (timeline(&summary))
                    (output(dir, &summary, keys.data_key()))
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
        .scroll.tall tabindex="0" { table.log.stacks { tbody {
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

fn output(dir: &AttemptDir, summary: &LogSummary, key: &DataKey) -> Markup {
    let receipt = &summary.receipt;
    let none =
        if summary.is_whole() { "The attempt has printed nothing." } else { "No output is kept." };
    let bytes = match dir.output(key) {
        Ok(bytes) if !bytes.is_empty() => bytes,
        Ok(_) => return panel("output", "Output", html! {}, empty(none)),
        Err(error) => return panel("output", "Output", html! {}, error_banner(error)),
    };
    // The start moves in steps, so that the text stays put under a reader while more comes.
    let end = &bytes[(bytes.len() / OUTPUT_STEP).saturating_sub(1) * OUTPUT_STEP..];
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
