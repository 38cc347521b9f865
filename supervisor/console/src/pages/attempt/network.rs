//! The hosts of one attempt, each with its connections along the attempt's time.

use std::collections::{BTreeMap, BTreeSet};

use evidence::{DeniedHost, terminal_line, wording};
use jiff::Timestamp;
use maud::{Markup, html};
use search::{EventFilter, Index, LARGE_UPLOAD, exactly, host_key};

use super::{LogSummary, MAX_ROWS, more};
use crate::failure::Result;
use crate::params::link;
use crate::parts::*;

pub(super) fn section(index: &Index, summary: &LogSummary) -> Result<Markup> {
    let (attempt, network) = (&summary.receipt.attempt, &summary.receipt.network);
    if network.allowed.is_empty() && network.denied.is_empty() {
        let body = empty(match (summary.is_whole(), summary.running) {
            (false, _) => {
                "What the attempt reached is unknown. What is left of its log names no host."
            }
            _ if !summary.receipt.upstreams.is_empty() => {
                "Apart from its upstreams, the attempt reached no host, and was denied none."
            }
            (_, true) => "So far the attempt has reached no host, and been denied none.",
            _ => "The attempt reached no host, and was denied none.",
        });
        return Ok(panel("network", "Network", html! {}, body));
    }
    let filter = EventFilter { attempt: Some(attempt.clone()), ..EventFilter::default() };
    let hosts = index.hosts(&filter)?.into_iter();
    let new: BTreeSet<_> =
        hosts.filter(|host| host.first_ever_attempt == *attempt).map(|host| host.host).collect();
    let name = |host: &str| {
        let events =
            link("/console/events", &[("attempt", attempt), ("host", &exactly(&host_key(host)))]);
        html! {
            a.mono.host href=(events) title=(terminal_line(host)) { (line(host)) }
            @if new.contains(&host_key(host)) { (tag(Tone::Info, "first seen")) }
        }
    };
    let denied = by_rarity(&network.denied);
    let body = html! {
        .scroll { table.swimlanes.stacks {
            thead { tr {
                th { "Host" }
                th.axis { div {
                    span { "0" }
                    @if summary.setup_ended.is_some() { span { "setup is shaded" } }
                    span { (duration(summary.last_time.duration_since(start(summary)))) }
                } }
                th.num { "Times" } th.num { "Sent" } th.num { "Received" }
            } }
            tbody {
                @for host in denied.iter().take(MAX_ROWS) {
                    tr.denied {
                        td.name { .cell { (name(&host.host)) } }
                        td.swimlane { (swimlane(summary, &host.host, true)) }
                        td.num.bad data-label="Times" { (number(host.count)) }
                        td.reason.bad colspan="2" title=(host.reason) { "Denied: " (host.reason.explain()) }
                    }
                }
                @for host in &network.allowed {
                    @let [up, down] = network.bytes_so_far(host);
                    @let (large, is_whole) = (up >= LARGE_UPLOAD, summary.is_whole() && !summary.is_open(&host.host));
                    tr {
                        td.name { .cell {
                            (name(&host.host))
                            @if host.unreachable > 0 { (tag(Tone::Plain, &format!("{} failed to resolve or connect", host.unreachable))) }
                        } }
                        td.swimlane { (swimlane(summary, &host.host, false)) }
                        td.num data-label="Times" { (number(host.connections.saturating_add(host.fetches))) }
                        td.num.warn[large] data-label="Sent" { @if large { (tag(Tone::Warn, "large upload")) " " } (size_so_far(up, is_whole)) }
                        td.num data-label="Received" { (size_so_far(down, is_whole)) }
                    }
                }
            }
        } }
        (more(denied.len()))
        @if !summary.is_whole() { p.more.warn { "There may have been more than this: part of the log may be missing." } }
        @if !summary.open.is_empty() {
            p.more { "No end is recorded for " (wording::count(summary.open.len() as u64, "connection")) ". Bytes are logged every two seconds." }
        }
        @if network.folded > 0 {
            p.more { (number(network.folded)) " denials came in a flood, and the log holds them as counts." }
        }
    };
    let across = html! { a.button href=(link("/console/egress", &[("repo", &summary.started.repo_id)])) { "Across attempts" } };
    Ok(panel("network", "Network", across, body))
}

/// The rarest reason first, so that a flood of one kind does not push another off the page.
fn by_rarity(denied: &[DeniedHost]) -> Vec<&DeniedHost> {
    let mut names = BTreeMap::<_, usize>::new();
    denied.iter().for_each(|host| *names.entry(host.reason).or_default() += 1);
    let mut sorted: Vec<_> = denied.iter().collect();
    sorted.sort_by_key(|host| (names[&host.reason], std::cmp::Reverse(host.count)));
    sorted
}

fn start(summary: &LogSummary) -> Timestamp {
    summary.receipt.started_at.unwrap_or_default()
}

fn swimlane(summary: &LogSummary, host: &str, denied: bool) -> Markup {
    let whole = summary.last_time.duration_since(start(summary)).as_secs_f64().max(1e-6);
    let at = |time: Timestamp| {
        let share = time.duration_since(start(summary)).as_secs_f64() / whole;
        format!("{:.2}%", share.clamp(0.0, 1.0) * 100.0)
    };
    let swimlane = summary.swimlanes.get(&(host.to_owned(), denied));
    html! {
        svg aria-hidden="true" {
            @if let Some(end) = summary.setup_ended { rect.setup width=(at(end)) height="100%" {} }
            line.track x1="0" x2="100%" y1="50%" y2="50%" {}
            @for &(from, to) in swimlane.into_iter().flatten() {
                line.mark x1=(at(from)) x2=(at(to)) y1="50%" y2="50%" {}
            }
        }
    }
}
