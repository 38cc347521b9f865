//! What people and callers did.

use std::collections::VecDeque;

use evidence::wording;
use maud::html;

use super::PAGE_SIZE;
use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::parts::*;

const PATH: &str = "/console/audit";

pub(crate) fn list(context: &Context) -> Result<Page> {
    let params = &context.params;
    let before = params.number("after")?.unwrap_or(u64::MAX);
    let (since, until) = (params.time("since")?, params.time("until")?);
    let words = params.text("q").to_lowercase();
    // The log must be readable when the store is not, so names are a courtesy.
    let repos = context.model().store().ok().and_then(|store| store.repos().ok());
    let names = repos.into_iter().flatten().map(|repo| (repo.id, repo.name)).collect();
    let (mut newest, mut fault) = (VecDeque::new(), None);
    // The whole chain is read, since the page vouches for it.
    let mut reader = context.model().audit()?.read()?;
    for record in reader.by_ref() {
        let Ok(mut record) = record.map_err(|error| fault = Some(error)) else { break };
        record.event.action.name_repo(&names);
        let mentions = |word| record.to_line().to_lowercase().contains(word);
        if record.seq < before
            && since.is_none_or(|since| record.time >= since)
            && until.is_none_or(|until| record.time < until)
            && words.split_whitespace().all(mentions)
        {
            newest.push_front(record);
            newest.truncate(PAGE_SIZE + 1);
        }
    }
    let next = newest.get(PAGE_SIZE).map(|_| newest[PAGE_SIZE - 1].seq);
    let end = reader.position();
    let fields = html! {
        (text_filter(params, "q", "Person, action, repository or attempt"))
        (period_select(params))
    };
    let body = html! {
        (heading("Audit log", "What people and callers did: dispatches, cancels, memory, claims, tokens and keys.", html! {}))
        @match &fault {
            Some(fault) => (banner(Tone::Bad, html! {
                strong { "The chain is broken, and nothing after the break is shown. " } (line(&fault.to_string()))
            })),
            None if end.events == 0 => {}
            None => (banner(Tone::Good, html! {
                strong { "The chain holds" } " over " (wording::count(end.events, "event")) ", and ends in "
                (short(&end.last_hash)) "."
            })),
        }
        .card {
            (filter_form(PATH, params, fields))
            @if newest.is_empty() { (empty("No entry matches.")) } @else {
                .scroll { table.rows {
                    thead { tr { th.num { "No." } th { "Time (UTC)" } th { "Who" } th { "Did" } th { "Attempt" } } }
                    tbody { @for record in newest.iter().take(PAGE_SIZE) {
                        tr {
                            td.num.muted { (record.seq) }
                            td { (time(record.time)) }
                            td.clip { (author(&record.event.actor)) }
                            td.wrap { (record.event.action.summary()) }
                            td { @if !record.attempt.is_empty() { (attempt_link(&record.attempt)) } }
                        }
                    } }
                } }
            }
            (pager(PATH, params, next))
        }
    };
    Ok(Page::new(Section::Audit, "Audit log", body))
}
