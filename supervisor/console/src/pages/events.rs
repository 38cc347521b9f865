//! The search over every attempt's events.

use evidence::{Decision, Egress, EgressFolded, Event, Phase, Record};
use maud::{Markup, html};
use search::{Access, EventFilter, Index, Order};

use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::params::{Params, attempt_url};
use crate::parts::*;

const PATH: &str = "/console/events";
const PAGE_SIZE: usize = 100;

pub(crate) fn list(context: &Context) -> Result<Page> {
    let (index, params) = (context.index()?, &context.params);
    let filter = EventFilter { attempt: params.trimmed("attempt"), ..event_filter(params)? };
    let order = if filter.attempt.is_some() { Order::OldestFirst } else { Order::NewestFirst };
    let after = params.get("after").map(str::parse).transpose()?;
    let found = index.events(&filter, order, after, PAGE_SIZE)?;
    let fields = html! {
        (text_filter(params, "attempt", "Attempt"))
        (network_fields(params, &index)?)
    };
    let body = html! {
        (heading("Events", "The logs of all attempts, line by line.", live_mark()))
        #damage data-live { (damage_banner(&index)?) }
        .card {
            (filter_form(PATH, params, fields))
            #events data-live {
                @if found.items.is_empty() { (empty("No event matches.")) } @else {
                    .scroll { table.rows.log {
                        thead { tr { th { "Time (UTC)" } th { "Attempt" } th { "Event" } th { "What happened" } } }
                        tbody { @for record in found.items.iter().map(|found| &found.record) {
                            tr.denied[is_denial(&record.event)] {
                                td { (time(record.time)) }
                                td { a.main.mono href=(attempt_url(&record.attempt)) { (line(&record.attempt)) } }
                                (event_cells(record))
                            }
                        } }
                    } }
                }
                (pager(PATH, params, found.next))
            }
        }
    };
    Ok(Page::new(Section::Events, "Events", body))
}

pub(super) fn event_filter(params: &Params) -> Result<EventFilter> {
    let access = |word| if word == "denied" { Access::Denied } else { Access::Allowed };
    Ok(EventFilter {
        attempt: None,
        repo: params.trimmed("repo"),
        host: params.trimmed("host"),
        access: params.word("decision", &["allowed", "denied"])?.map(access),
        phase: params.word("phase", Phase::ALL)?,
        since: params.time("since")?,
        until: params.time("until")?,
    })
}

/// The fields that [`event_filter`] reads.
pub(super) fn network_fields(params: &Params, index: &Index) -> Result<Markup> {
    Ok(html! {
        (text_filter(params, "host", "Host, or *.example.com"))
        (repo_select(params, &index.repos()?))
        (select(params, "decision", "Any decision", &[("allowed", "Allowed"), ("denied", "Denied")]))
        (select(params, "phase", "Any phase", &[("setup", "Setup"), ("agent", "Agent")]))
        (period_select(params))
    })
}

pub(super) fn is_denial(event: &Event) -> bool {
    match event {
        Event::Egress(Egress { decision, .. })
        | Event::EgressFolded(EgressFolded { decision, .. }) => {
            matches!(decision, Decision::Deny { .. })
        }
        Event::ToolCall(call) => !call.ok,
        Event::ToolCallsFolded { ok, .. } => !ok,
        Event::Verdict(verdict) => !verdict.violations.is_empty(),
        _ => false,
    }
}

pub(super) fn event_cells(record: &Record) -> Markup {
    html! {
        td.kind { (record.kind()) }
        td.wrap { bdi dir="ltr" { (record.event.summary()) } }
    }
}
