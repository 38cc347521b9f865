//! The search over every attempt's events.

use evidence::{Decision, Egress, EgressFolded, Event, Phase, Record};
use maud::{Markup, html};
use search::{Access, EventFilter, Found, Index, Order};

use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::params::{Params, attempt_url};
use crate::parts::*;

const PATH: &str = "/console/events";
pub(crate) const PARAMS: &[&str] =
    &["attempt", "host", "repo", "decision", "phase", "since", "until", "after"];
const PAGE_SIZE: usize = 100;

pub(crate) fn list(context: &Context) -> Result<Page> {
    let ((index, gaps), params) = (context.index()?, &context.params);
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
        #damage data-live { (context.warnings(&index, gaps, &index.host_notes(&filter)?)?) }
        .card {
            (filter_form(PATH, params, fields))
            #events data-live {
                @if found.items.is_empty() { (empty("No event matches.")) } @else {
                    .scroll { table.rows.log.stacks {
                        thead { tr { th { "Time (UTC)" } th { "Attempt" } th { "Event" } th { "What happened" } } }
                        tbody { @for Found { record, cursor, is_damaged, .. } in &found.items {
                            tr.denied[is_denial(&record.event)] id=(cursor) {
                                td { (time(record.time)) }
                                td { a.main.mono href=(attempt_url(&record.attempt)) { (line(&record.attempt)) } @if *is_damaged { " " (tag(Tone::Bad, "damaged log")) } }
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
    Ok(EventFilter {
        attempt: None,
        repo: params.trimmed("repo"),
        host: params.trimmed("host"),
        access: access(params, "decision")?,
        phase: params.word("phase", Phase::ALL)?,
        since: params.time("since")?,
        until: params.time("until")?,
    })
}

pub(super) fn access(params: &Params, name: &str) -> Result<Option<Access>> {
    let word = params.word(name, &["allowed", "denied"])?;
    Ok(word.map(|word| if word == "denied" { Access::Denied } else { Access::Allowed }))
}

pub(super) fn phase_select(params: &Params) -> Markup {
    select(params, "phase", "Any phase", &[("setup", "Setup"), ("agent", "Agent")])
}

/// The fields that [`event_filter`] reads.
pub(super) fn network_fields(params: &Params, index: &Index) -> Result<Markup> {
    Ok(html! {
        (text_filter(params, "host", "Host, *.example.com or *part*"))
        (repo_select(params, &index.repo_names()?))
        (select(params, "decision", "Any decision", &[("allowed", "Allowed"), ("denied", "Denied")]))
        (phase_select(params))
        (period_select(params))
    })
}

pub(super) fn is_denial(event: &Event) -> bool {
    match event {
        Event::Egress(Egress { decision, .. })
        | Event::EgressFolded(EgressFolded { decision, .. }) => {
            matches!(decision, Decision::Deny { .. })
        }
        Event::Upstream(access) => access.refused.is_some(),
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
