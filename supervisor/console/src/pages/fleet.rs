//! The hosts that share this runner's queue, and the attempts that went through it.

use maud::{Markup, html};
use store::{Attempt, HostReport, HostState, State};

use super::PAGE_SIZE;
use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::params::attempt_url;
use crate::parts::*;

const DISPATCHED: &str = "/console/fleet/attempts";

pub(crate) fn hosts(context: &Context) -> Result<Page> {
    let status = context.model().store()?.fleet_status()?;
    let having = |state| status.hosts.iter().filter(move |host| host.state == state);
    let count = |state| number(having(state).count() as u64);
    let free =
        having(HostState::Active).map(|host| u64::from(host.slots.saturating_sub(host.running)));
    let aside = html! { (live_mark()) a.button href=(DISPATCHED) { "Dispatched attempts" } };
    let body = html! {
        (heading("Fleet", "The queue, and the hosts that take attempts from it.", aside))
        #fleet data-live {
            .stats {
                (stat("Queued", number(status.depth.queued), Tone::Plain, Some(DISPATCHED.into())))
                (stat("Running", number(status.depth.running), Tone::Plain, Some(DISPATCHED.into())))
                @if !status.hosts.is_empty() {
                    (stat("Free slots", number(free.sum()), Tone::Plain, None))
                    (stat("Active hosts", count(HostState::Active), Tone::Plain, None))
                    (stat("Silent hosts", count(HostState::Silent), Tone::Bad, None))
                }
            }
            .card {
                @if !status.hosts.is_empty() {
                    .scroll { table.rows {
                        thead { tr {
                            th { "State" } th { "Host" } th { "Labels" } th { "Version" } th colspan="2" { "Load" }
                            th.num { "Last heard (UTC)" }
                        } }
                        tbody { @for host in &status.hosts { (host_row(host)) } }
                    } }
                }
                @else if context.model().is_in_fleet() { (empty("No host has reported in the last day.")) }
                @else { (empty("This host is in no fleet, so the queue is its own.")) }
            }
        }
    };
    Ok(Page::new(Section::Fleet, "Fleet", body))
}

fn host_row(host: &HostReport) -> Markup {
    let (tone, state) = match host.state {
        HostState::Active => (Tone::Good, "Active"),
        HostState::Draining => (Tone::Warn, "Draining"),
        HostState::Stopped => (Tone::Plain, "Stopped"),
        HostState::Silent => (Tone::Bad, "Silent"),
    };
    html! {
        tr {
            td { span.badge.(tone.class()) { (state) } }
            td.wrap.half.mono { (line(&host.name)) }
            td.wrap.half { .chips { @for label in host.labels.iter() { code { (line(label)) } } } }
            td.clip.mono { (line(&host.version)) }
            td.load { (meter(host.running.into(), host.slots.into())) }
            td.num { (host.running) span.muted { " of " (host.slots) } }
            td.num { (time(host.seen)) }
        }
    }
}

/// It is not live, because listing a fleet's attempts is costly.
pub(crate) fn attempts(context: &Context) -> Result<Page> {
    let found =
        context.model().store()?.attempts(context.params.get("after"), PAGE_SIZE, |_| true)?;
    let body = html! {
        nav.crumbs { a href="/console/fleet" { "Fleet" } }
        (heading("Dispatched attempts", "What callers have sent to the API, on any host.", html! {}))
        .card {
            @if found.items.is_empty() { (empty("No attempt has been dispatched.")) } @else {
                .scroll { table.rows {
                    thead { tr {
                        th { "State" } th { "Attempt" } th { "Repository" } th { "Caller" } th { "Host" }
                        th.num { "Tries" } th.num { "Accepted (UTC)" }
                    } }
                    tbody { @for attempt in &found.items { (attempt_row(attempt)) } }
                } }
            }
            (pager(DISPATCHED, &context.params, found.next))
        }
    };
    Ok(Page::new(Section::Fleet, "Dispatched attempts", body))
}

fn attempt_row(attempt: &Attempt) -> Markup {
    html! {
        tr {
            @if attempt.state == State::Queued {
                td { span.badge.plain { "Queued" } }
                td.mono { (line(&attempt.id)) }
            } @else {
                td { (outcome_badge(attempt.result.as_ref().map(|result| result.outcome), true)) }
                td { a.main.mono href=(attempt_url(&attempt.id)) { (line(&attempt.id)) } }
            }
            td.wrap { (line(&attempt.repo)) }
            td.clip { (line(&attempt.caller)) }
            td.clip.mono { (line(attempt.host.as_deref().unwrap_or_default())) }
            td.num.warn[attempt.tries > 1] { (number(attempt.tries.into())) }
            td.num { (time(attempt.accepted)) }
        }
    }
}
