//! The hosts that share this runner's queue.

use axum::response::Response;
use maud::{Markup, html};
use store::{FleetStatus, HostReport, HostState};

use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::parts::*;
use crate::visit::Visit;

pub(crate) async fn show(visit: Visit) -> Response {
    visit.answer(page).await
}

fn page(visit: &Visit) -> Result<Page> {
    let FleetStatus { hosts, depth } = visit.runner().store()?.fleet_status()?;
    let body = html! {
        (heading("Fleet", "The hosts that take attempts from the queue.", live_mark()))
        #fleet data-live {
            .stats {
                (stat("Queued", number(depth.queued), Tone::Plain, None))
                (stat("Running", number(depth.running), Tone::Plain, None))
            }
            @if hosts.is_empty() {
                (empty("This host works alone. A [fleet] table in the configuration joins it to others."))
            } @else {
                (panel("hosts", "Hosts", html! {}, table(&hosts)))
            }
        }
    };
    Ok(Page::new(Section::Fleet, "Fleet", body))
}

fn table(hosts: &[HostReport]) -> Markup {
    let tone = |state| match state {
        HostState::Active => Tone::Good,
        HostState::Draining => Tone::Warn,
        HostState::Stopped => Tone::Plain,
        HostState::Silent => Tone::Bad,
    };
    html! {
        .scroll { table.rows {
            thead { tr {
                th { "Host" } th { "State" } th { "Version" } th { "Labels" }
                th.num { "Running" } th.num { "Slots" } th.num { "Last seen (UTC)" }
            } }
            tbody { @for host in hosts { tr {
                td.wide { (line(&host.name)) }
                td { (tag(tone(host.state), host.state.as_str())) }
                td { (line(&host.version)) }
                td { (line(&host.labels.iter().collect::<Vec<_>>().join(", "))) }
                td.num { (number(host.running.into())) }
                td.num { (number(host.slots.into())) }
                td.num { (time(host.seen)) }
            } } }
        } }
    }
}
