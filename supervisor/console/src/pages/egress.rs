//! Hosts across attempts.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use search::{HostSummary, LARGE_UPLOAD, exactly};

use super::events::{event_filter, network_fields};
use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::params::{Params, attempt_url};
use crate::parts::*;

const PATH: &str = "/console/egress";
pub(crate) const PARAMS: &[&str] =
    &["mark", "host", "repo", "decision", "phase", "since", "until", "after"];
const PAGE_SIZE: usize = 100;
const MARKS: [(&str, &str, Tone); 4] = [
    ("reached", "Hosts reached", Tone::Plain),
    ("new", "First seen", Tone::Plain),
    ("large", "Large uploads", Tone::Warn),
    ("denied", "Hosts denied", Tone::Bad),
];

pub(crate) fn list(context: &Context) -> Result<Page> {
    let ((index, gaps), params) = (context.index()?, &context.params);
    let filter = event_filter(params)?;
    let recently = filter.since.unwrap_or(Timestamp::now() - SignedDuration::from_hours(24));
    let is_new = |host: &HostSummary| host.first_ever >= recently;
    let is_large = |host: &HostSummary| host.largest_upload >= LARGE_UPLOAD;

    let mut hosts = index.hosts(&filter)?;
    let has = |host: &HostSummary, mark: &str| match mark {
        "reached" => host.connections > 0,
        "new" => is_new(host),
        "large" => is_large(host),
        _ => host.denials > 0,
    };
    let sent = hosts.iter().fold(0, |sum, host| host.bytes_up.saturating_add(sum));
    let is_whole = hosts.iter().all(|host| host.open_connections == 0);
    let stats = html! {
        .stats {
            @for (mark, label, tone) in MARKS {
                @let count = hosts.iter().filter(|host| has(host, mark)).count();
                (stat(label, number(count as u64), tone, Some(params.without("after").with("mark", mark).link(PATH))))
            }
            (stat("Sent", size_so_far(sent, is_whole), Tone::Plain, None))
        }
    };
    if let Some(mark) = params.word("mark", &MARKS.map(|(mark, ..)| mark))? {
        hosts.retain(|host| has(host, mark));
    }
    // An agent can invent any number of denied names, so what was really reached comes first.
    hosts.sort_by_key(|host| Reverse((is_large(host), is_new(host) && host.connections > 0)));
    let start = params.number::<usize>("after")?.unwrap_or(0).min(hosts.len());
    let shown = &hosts[start..hosts.len().min(start + PAGE_SIZE)];

    let fields = html! {
        (network_fields(params, &index)?)
        (select(params, "mark", "Any mark", &MARKS.map(|(mark, label, _)| (mark, label))))
    };
    let body = html! {
        (heading("Egress", "Every host that an attempt reached or was denied.", html! {}))
        (context.warnings(&index, gaps, &index.host_notes(&filter)?)?)
        (stats)
        .card {
            (filter_form(PATH, params, fields))
            @if shown.is_empty() { (empty("No host matches.")) } @else {
                .scroll { table.rows.stacks {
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
            "First seen: the first connection to the host, or with none its first denial, is within "
            @if filter.since.is_some() { "this period" } @else { "the last 24 hours" }
            ". Large upload: one attempt sent it "
            (size(LARGE_UPLOAD)) " or more."
        }
    };
    Ok(Page::new(Section::Egress, "Egress", body))
}

fn row(params: &Params, host: &HostSummary, new: bool, large: bool) -> Markup {
    let narrowed = params.without("after").without("mark").with("host", exactly(&host.host));
    let attempts = match params.get("decision") {
        Some(decision) => narrowed.without("decision").with("network", decision),
        None => narrowed.clone(),
    };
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
            td.num data-label="Attempts" { a href=(attempts.link("/console")) { (number(host.attempts)) } }
            td.num data-label="Connections" { (number(host.connections)) }
            td.num.bad[host.denials > 0] data-label="Denied" { (number(host.denials)) }
            td.num.warn[large] data-label="Sent" { (size_so_far(host.bytes_up, host.open_connections == 0)) }
            td.num data-label="Received" { (size_so_far(host.bytes_down, host.open_connections == 0)) }
            td.num data-label="First seen" { (time(host.first_seen)) }
            td.num data-label="Last seen" { (time(host.last_seen)) }
        }
    }
}
