//! The live list of attempts.

use evidence::{Ended, Outcome, Phase, terminal_line, wording};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use search::{AttemptFilter, AttemptSummary, Index, LARGE_UPLOAD, Status};

use super::PAGE_SIZE;
use super::events::{access, phase_select};
use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::params::{Params, attempt_url, link, repo_url};
use crate::parts::*;

const PATH: &str = "/console";
pub(crate) const PARAMS: &[&str] =
    &["q", "host", "repo", "outcome", "network", "phase", "session", "since", "until", "after"];

pub(crate) fn list(context: &Context) -> Result<Page> {
    let (params, filter) = (&context.params, filter(&context.params)?);
    let (index, gaps) = context.index()?;
    let found = index.attempts(&filter, params.get("after"), PAGE_SIZE)?;
    let (total, notes) = (index.count(&filter)?, index.host_notes(&filter.traffic())?);
    let outcomes =
        Outcome::ALL.iter().map(|&outcome| (outcome.as_str(), wording::outcome(outcome)));
    let outcomes: Vec<_> = [("unfinished", "Unfinished")].into_iter().chain(outcomes).collect();
    let fields = html! {
        (text_filter(params, "q", "Task, attempt, branch or commit"))
        (text_filter(params, "host", "Host"))
        (repo_select(params, &index.repo_names()?))
        (select(params, "outcome", "Any outcome", &outcomes))
        (select(params, "network", "Any traffic", &[("denied", "Denied"), ("allowed", "Allowed")]))
        @if filter.phase.is_some() { (phase_select(params)) }
        @if filter.session.is_some() { (text_filter(params, "session", "Session")) }
        (period_select(params))
    };
    let body = html! {
        (heading("Attempts", "What each agent was asked, what it changed and what it reached.", live_mark()))
        #summary data-live { (context.warnings(&index, gaps, &notes)?) (last_day(&index)?) }
        .card {
            (filter_form(PATH, params, fields))
            #attempts data-live {
                @if !found.items.is_empty() { p.total { (number(total)) @if total == 1 { " attempt" } @else { " attempts" } } (table(&found.items)) }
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
        access: access(params, "network")?,
        phase: params.word("phase", Phase::ALL)?,
        session: params.trimmed("session"),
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
            (tile("Failed or cancelled", day.failed, Tone::Plain, Some(("outcome", "failed"))))
            (tile("Refused by the gate", day.refused, Tone::Bad, Some(("outcome", "refused"))))
            (tile("With denied traffic", day.with_denials, Tone::Bad, Some(("network", "denied"))))
        }
    })
}

fn table(attempts: &[AttemptSummary]) -> Markup {
    html! {
        .scroll { table.rows.stacks {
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
    let end = attempt.finished_at.or(attempt.running.then(Timestamp::now));
    let is_sound = attempt.damage.is_none();
    let is_cut = attempt.is_cut_short();
    let logged = |count| match (is_sound, is_cut, count) {
        (false, ..) | (_, true, 0) => unknown(),
        (_, true, _) => html! { small.muted { "at least " } (number(count)) },
        _ => number(count),
    };
    let judged = |count| match (is_sound, attempt.judged) {
        (false, _) => unknown(),
        (_, false) => html! { span.zero title="The gate has not judged a change" { "–" } },
        _ => number(count),
    };
    html! {
        tr id=(attempt.attempt) {
            td { @if is_sound { (outcome_badge(attempt.outcome, attempt.ended, attempt.running)) } @else { (damaged_badge()) } }
            td.wide { .cell {
                a.main href=(attempt_url(&attempt.attempt)) title=(terminal_line(title)) { (line(title)) }
                @if let Some(rule) = &attempt.gravest {
                    (tag(Tone::Bad, &if attempt.violations > 1 { format!("{rule} and {} more", attempt.violations - 1) } else { rule.clone() }))
                }
                @if attempt.ended == Some(Ended::Asked) { (tag(Tone::Info, "asked")) }
                @if attempt.ended == Some(Ended::Interrupted) { (tag(Tone::Warn, "interrupted")) }
                @if let Some(cap) = attempt.ended.and_then(wording::cap) { (tag(Tone::Warn, cap)) }
            } }
            td.tail title=(terminal_line(&attempt.repo)) {
                @if attempt.repo_id.is_empty() { span.muted { (line(&attempt.repo)) } }
                @else { a.muted href=(repo_url(&attempt.repo_id)) { (line(&attempt.repo)) } }
            }
            td.num data-label="Files" { (judged(attempt.files_edited)) }
            td.num data-label="Lines" { (judged(attempt.lines_changed)) }
            td.num data-label="Connections" { (logged(attempt.connections)) }
            td.num.bad[attempt.denials > 0] data-label="Denied" { (logged(attempt.denials)) }
            td.num.warn[attempt.bytes_up >= LARGE_UPLOAD] data-label="Sent" {
                @if is_sound { (size_so_far(attempt.bytes_up, !is_cut && attempt.open_connections == 0)) } @else { (unknown()) }
            }
            td.num.muted data-label="Took" {
                @match attempt.started_at.zip(end).filter(|_| is_sound && !is_cut) {
                    Some((start, end)) => (duration(end.duration_since(start))),
                    None => (unknown()),
                }
            }
            td.num { @if let Some(start) = attempt.started_at { (time(start)) } }
        }
    }
}
