//! The hosts that share this runner's queue.

use maud::{Markup, html};
use store::{HostReport, HostState};

use super::dispatched::{self, PATH as DISPATCHED, Standing, tile};
use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::parts::*;

pub(crate) fn hosts(context: &Context) -> Result<Page> {
    let store = context.store()?;
    let status = context.daemon().map_or_else(|| Ok(store.fleet_status()?), |it| it.status())?;
    let taken = dispatched::taken(context, &store)?;
    let standing = |wanted| taken.iter().filter(|(_, standing)| *standing == wanted).count() as u64;
    let having = |state| status.hosts.iter().filter(move |host| host.state == state);
    let count = |state| number(having(state).count() as u64);
    let free =
        having(HostState::Active).map(|host| u64::from(host.slots.saturating_sub(host.running)));
    let aside = html! { (live_mark()) a.button href=(DISPATCHED) { "Dispatched attempts" } };
    let body = html! {
        (heading("Fleet", "The queue, and the hosts that take attempts from it.", aside))
        #fleet data-live {
            @if !context.model().is_in_fleet() && !context.model().has_daemon()? {
                (banner(Tone::Warn, html! { strong { "No daemon is running on this host," } " so nothing is taken from the queue." }))
            }
            .stats {
                (tile(Standing::Queued, status.depth.queued, Tone::Plain))
                (tile(Standing::Running, standing(Standing::Running), Tone::Plain))
                (tile(Standing::Lost, standing(Standing::Lost), Tone::Bad))
                @if !status.hosts.is_empty() {
                    (stat("Free slots", number(free.sum()), Tone::Plain, None))
                    (stat("Active hosts", count(HostState::Active), Tone::Plain, None))
                    (stat("Silent hosts", count(HostState::Silent), Tone::Bad, None))
                }
            }
            .card {
                @if !status.hosts.is_empty() {
                    .scroll { table.rows.stacks {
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
            td { (badge(tone, state)) }
            td.wrap.half.mono { (line(&host.name)) }
            td.wrap.half { .chips { @for label in host.labels.iter() { code { (line(label)) } } } }
            td.clip.mono { (line(&host.version)) }
            @if host.state == HostState::Silent { td colspan="2" data-label="Load" { (unknown()) } } @else {
                td.load { (meter(host.running.into(), host.slots.into())) }
                td.num { (host.running) span.muted { " of " (host.slots) } }
            }
            td.num { (time(host.seen)) }
        }
    }
}
