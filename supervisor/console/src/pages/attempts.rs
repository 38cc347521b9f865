//! The live list of attempts.

use evidence::{Outcome, terminal_line, wording};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use search::{AttemptFilter, AttemptSummary, Index, LARGE_UPLOAD, Status};

use super::PAGE_SIZE;
use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::params::{Params, attempt_url, link, repo_url};
use crate::parts::*;

const PATH: &str = "/console";

pub(crate) fn list(context: &Context) -> Result<Page> {
    let (index, params) = (context.index()?, &context.params);
    let found = index.attempts(&filter(params)?, params.get("after"), PAGE_SIZE)?;
    let outcomes =
        Outcome::ALL.iter().map(|&outcome| (outcome.as_str(), wording::outcome(outcome)));
    let outcomes: Vec<_> = [("unfinished", "Unfinished")].into_iter().chain(outcomes).collect();
    let fields = html! {
        (text_filter(params, "q", "Task, attempt, branch or commit"))
        (text_filter(params, "host", "Host"))
        (repo_select(params, &index.repos()?))
        (select(params, "outcome", "Any outcome", &outcomes))
        (select(params, "network", "Any traffic", &[("denied", "With denials")]))
        (period_select(params))
    };
    let body = html! {
        (heading("Attempts", "What each agent was asked, what it changed and what it reached.", live_mark()))
        #summary data-live { (damage_banner(&index)?) (last_day(&index)?) }
        .card {
            (filter_form(PATH, params, fields))
            #attempts data-live {
                @if !found.items.is_empty() { (table(&found.items)) }
                @else if params.is_empty() { (empty("No attempt has run here yet. Try: sudo runnerd demo")) }
                @else { (empty("No attempt matches these filters.")) }
                (pager(PATH, params, found.next))
            }
        }
    };
    Ok(Page::new(Section::Attempts, "Attempts", body))
}

fn filter(params: &Params) -> Result<AttemptFilter> {
    Ok(AttemptFilter {
        repo: params.trimmed("repo"),
        status: match params.get("outcome") {
            Some("unfinished") => Some(Status::Unfinished),
            _ => params.word("outcome", Outcome::ALL)?.map(Status::Finished),
        },
        host: params.trimmed("host"),
        with_denials: params.word("network", &["denied"])?.is_some(),
        text: params.trimmed("q"),
        since: params.time("since")?,
        until: params.time("until")?,
        ..AttemptFilter::default()
    })
}

fn last_day(index: &Index) -> Result<Markup> {
    let since = Some(Timestamp::now() - SignedDuration::from_hours(24));
    let day = index.totals(&AttemptFilter { since, ..AttemptFilter::default() })?;
    let tile = |label, count, tone, field: Option<(&str, &str)>| {
        let fields: Vec<_> = [("since", "24h")].into_iter().chain(field).collect();
        stat(label, number(count), tone, Some(link(PATH, &fields)))
    };
    Ok(html! {
        .stats {
            (tile("Last 24 hours", day.attempts, Tone::Plain, None))
            (tile("Unfinished", day.unfinished, Tone::Plain, Some(("outcome", "unfinished"))))
            (tile("Published", day.published, Tone::Plain, Some(("outcome", "published"))))
            (tile("Failed", day.failed, Tone::Plain, Some(("outcome", "failed"))))
            (tile("Refused by the gate", day.refused, Tone::Bad, Some(("outcome", "refused"))))
            (tile("With denied traffic", day.with_denials, Tone::Bad, Some(("network", "denied"))))
        }
    })
}

fn table(attempts: &[AttemptSummary]) -> Markup {
    html! {
        .scroll { table.rows {
            thead { tr {
                th { "Outcome" } th { "Task" } th { "Repository" } th.num { "Files" } th.num { "Lines" }
                th.num { "Connections" } th.num { "Denied" } th.num { "Sent" } th.num { "Took" }
                th.num { "Started (UTC)" }
            } }
            tbody { @for attempt in attempts { (row(attempt)) } }
        } }
    }
}

fn row(attempt: &AttemptSummary) -> Markup {
    let title = if attempt.title.trim().is_empty() { &attempt.attempt } else { &attempt.title };
    let took = attempt.started_at.zip(attempt.finished_at);
    html! {
        tr {
            td { (outcome_badge(attempt.outcome, attempt.running)) }
            td.wide { .cell {
                a.main href=(attempt_url(&attempt.attempt)) title=(terminal_line(title)) { (line(title)) }
                @if attempt.damage.is_some() { (tag(Tone::Bad, "damaged log")) }
                @if attempt.violations > 0 { (tag(Tone::Bad, &wording::count(attempt.violations, "violation"))) }
                @if attempt.ended == Some(evidence::Ended::Asked) { (tag(Tone::Info, "asked")) }
                @if let Some(cap) = attempt.ended.and_then(wording::cap) { (tag(Tone::Warn, cap)) }
            } }
            td.tail title=(terminal_line(&attempt.repo)) {
                @if attempt.repo_id.is_empty() { span.muted { (line(&attempt.repo)) } }
                @else { a.muted href=(repo_url(&attempt.repo_id)) { (line(&attempt.repo)) } }
            }
            td.num { (number(attempt.files_edited)) }
            td.num { (number(attempt.lines_changed)) }
            td.num { (number(attempt.connections)) }
            td.num.bad[attempt.denials > 0] { (number(attempt.denials)) }
            td.num.warn[attempt.bytes_up >= LARGE_UPLOAD] { (size(attempt.bytes_up)) }
            td.num.muted { @if let Some((start, end)) = took { (duration(end.duration_since(start))) } }
            td.num { @if let Some(start) = attempt.started_at { (time(start)) } }
        }
    }
}
