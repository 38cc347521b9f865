//! Hosts across attempts.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use search::{HostSummary, LARGE_UPLOAD};

use super::events::{event_filter, network_fields};
use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::params::{Params, attempt_url};
use crate::parts::*;

const PATH: &str = "/console/egress";
const PAGE_SIZE: usize = 100;

pub(crate) fn list(context: &Context) -> Result<Page> {
    let (index, params) = (context.index()?, &context.params);
    let filter = event_filter(params)?;
    let recently = filter.since.unwrap_or(Timestamp::now() - SignedDuration::from_hours(24));
    let is_new = |host: &HostSummary| host.first_ever >= recently;
    let is_large = |host: &HostSummary| host.largest_upload >= LARGE_UPLOAD;

    let mut hosts = index.hosts(&filter)?;
    let count = |wanted: &dyn Fn(&HostSummary) -> bool| {
        number(hosts.iter().filter(|host| wanted(host)).count() as u64)
    };
    let sent = hosts.iter().fold(0, |sum, host| host.bytes_up.saturating_add(sum));
    let only = |name, value| Some(params.without("after").with(name, value).link(PATH));
    let stats = html! {
        .stats {
            (stat("Hosts reached", count(&|host| host.connections > 0), Tone::Plain, only("decision", "allowed")))
            (stat("Sent", size(sent), Tone::Plain, None))
            (stat("First seen", count(&is_new), Tone::Plain, only("mark", "new")))
            (stat("Large uploads", count(&is_large), Tone::Warn, only("mark", "large")))
            (stat("Hosts denied", count(&|host| host.denials > 0), Tone::Bad, only("decision", "denied")))
        }
    };
    match params.word("mark", &["new", "large"])? {
        Some("new") => hosts.retain(is_new),
        Some(_) => hosts.retain(is_large),
        None => {}
    }
    // An agent can invent any number of denied names, so what was really reached comes first.
    hosts.sort_by_key(|host| Reverse((is_large(host), is_new(host) && host.connections > 0)));
    let start = params.number::<usize>("after")?.unwrap_or(0).min(hosts.len());
    let shown = &hosts[start..hosts.len().min(start + PAGE_SIZE)];

    let fields = html! {
        (network_fields(params, &index)?)
        (select(params, "mark", "Any mark", &[("new", "First seen"), ("large", "Large upload")]))
    };
    let body = html! {
        (heading("Egress", "Every host that an attempt reached or was denied.", html! {}))
        (damage_banner(&index)?)
        (stats)
        .card {
            (filter_form(PATH, params, fields))
            @if shown.is_empty() { (empty("No host matches.")) } @else {
                .scroll { table.rows {
                    thead { tr {
                        th { "Host" } th.num { "Attempts" } th.num { "Connections" } th.num { "Denied" }
                        th.num { "Sent" } th.num { "Received" } th.num { "First seen (UTC)" }
                        th.num { "Last seen (UTC)" }
                    } }
                    tbody { @for host in shown { (row(params, host, is_new(host), is_large(host))) } }
                } }
            }
            (pager(PATH, params, Some(start + PAGE_SIZE).filter(|&next| next < hosts.len())))
        }
        p.hint {
            "First seen: the first connection to the host from this runner, or with none its first denial, is within "
            @if filter.since.is_some() { "this period" } @else { "the last 24 hours" }
            ". Large upload: one attempt sent it "
            (size(LARGE_UPLOAD)) " or more."
        }
    };
    Ok(Page::new(Section::Egress, "Egress", body))
}

fn row(params: &Params, host: &HostSummary, new: bool, large: bool) -> Markup {
    let narrowed = params.without("after").without("mark").with("host", &host.host);
    html! {
        tr {
            td.wide { .cell {
                a.main.mono.host href=(narrowed.link("/console/events")) title=(host.host) { (line(&host.host)) }
                @if new {
                    a.tag.info href=(attempt_url(&host.first_ever_attempt)) title="Open the attempt" { "first seen" }
                }
                @if large {
                    a.tag.warn href=(attempt_url(&host.largest_upload_attempt)) title="Open the attempt" {
                        "large upload: " (size(host.largest_upload))
                    }
                }
            } }
            td.num { a href=(narrowed.link("/console")) { (number(host.attempts)) } }
            td.num { (number(host.connections)) }
            td.num.bad[host.denials > 0] { (number(host.denials)) }
            td.num.warn[large] { (size(host.bytes_up)) }
            td.num { (size(host.bytes_down)) }
            td.num { (time(host.first_seen)) }
            td.num { (time(host.last_seen)) }
        }
    }
}
