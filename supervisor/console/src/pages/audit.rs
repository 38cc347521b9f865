//! What people and callers did.

use std::collections::BTreeSet;

use evidence::wording;
use maud::{Markup, html};
use search::{AuditEntry, AuditFilter, AuditHealth};

use super::PAGE_SIZE;
use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::parts::*;

const PATH: &str = "/console/audit";

pub(crate) fn list(context: &Context) -> Result<Page> {
    let params = &context.params;
    let filter = AuditFilter {
        text: params.trimmed("q"),
        since: params.time("since")?,
        until: params.time("until")?,
    };
    let after = params.get("after").map(str::parse).transpose()?;
    // The log must be readable when the store is not, so names are a courtesy.
    let names = context.store().ok().and_then(|store| store.repo_names().ok()).unwrap_or_default();
    let (mut index, gaps) = context.index()?;
    // Before the log is read, so that the checkpoint is not ahead of what is shown.
    let checkpoint = context.model().audit()?.checkpoint();
    let logs = index.refresh_audit()?;
    let found = index.audit(&filter, &names, after, PAGE_SIZE)?;
    let has_hosts = context.model().is_in_fleet() || logs.len() > 1;
    let own = context.store().map_or("this host".into(), |store| store.host().to_owned());
    let is_sound = checkpoint.is_ok()
        && logs.iter().all(|log| log.fault.is_none() && log.failed_checkpoints == 0);
    let events = logs.iter().map(|log| log.end.events).sum();
    let fields = html! {
        (text_filter(params, "q", "Person, action, repository or attempt"))
        (period_select(params))
    };
    let body = html! {
        (heading("Audit log", "What people, callers and attempts did: dispatches, cancels, services, hosts, memory, claims, tokens and keys.", html! {}))
        @if let Err(error) = &checkpoint {
            (banner(Tone::Bad, html! { strong { "The log is not as it was signed. " } (line(&error.to_string())) }))
        }
        @for log in &logs { (faults(log)) }
        (gaps)
        @if is_sound && events > 0 {
            (banner(Tone::Good, html! {
                @if has_hosts {
                    strong { "The chains of " (wording::count(logs.iter().map(|log| &log.host).collect::<BTreeSet<_>>().len() as u64, "host")) " hold" } " over " (wording::count(events, "event")) ". "
                } @else {
                    strong { "The chain holds" } " over " (wording::count(events, "event")) ", and ends in " (short(&logs[0].end.last_hash)) ". "
                }
                @match checkpoint.as_ref().ok().and_then(Option::as_ref) {
                    Some(signed) => { "Key " (short(&signed.key_id)) " signed this host's first " (wording::count(signed.end.events, "event")) "." }
                    None => "This host has signed no checkpoint yet, so a cut end would not show.",
                }
            }))
        }
        .card {
            (filter_form(PATH, params, fields))
            @if found.items.is_empty() { (empty("No entry matches.")) } @else {
                .scroll { table.rows.stacks {
                    thead { tr { th.num { "No." } th { "Time (UTC)" } @if has_hosts { th { "Host" } } th { "Who" } th { "Did" } th { "Attempt" } } }
                    tbody { @for AuditEntry { host, record, .. } in &found.items {
                        tr {
                            td.num.muted { (record.seq) }
                            td { (time(record.time)) }
                            @if has_hosts { td.clip.mono { (line(host.as_ref().unwrap_or(&own))) } }
                            td.clip { (author(&record.event.actor)) }
                            td.wrap { (record.event.action.summary()) }
                            td { @if !record.attempt.is_empty() { (attempt_link(&record.attempt)) } }
                        }
                    } }
                } }
            }
            (pager(PATH, params, found.next))
        }
    };
    Ok(Page::new(Section::Audit, "Audit log", body))
}

fn faults(log: &AuditHealth) -> Markup {
    let of = html! { @if let Some(host) = &log.host { " of " (line(host)) } };
    html! {
        @if let Some(fault) = &log.fault {
            (banner(Tone::Bad, html! {
                strong { "The chain" (of) " is broken, and nothing after the break is shown. " } (line(fault))
            }))
        }
        @if log.failed_checkpoints > 0 {
            (banner(Tone::Bad, html! {
                strong { "Lines of the log" (of) " may be lost. " }
                "It was found to differ from its signed checkpoint. "
                a href={ (PATH) "?q=checkpoint" } { "See when" } "."
            }))
        }
    }
}
