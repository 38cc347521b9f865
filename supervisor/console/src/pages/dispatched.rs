//! The attempts that went through the queue, and what the unfinished ones wait for.

use evidence::{Ended, wording};
use maud::{Markup, html};
use store::{Attempt, HostState, State, Store};

use super::PAGE_SIZE;
use super::attempt::actions;
use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::params::{attempt_url, link};
use crate::parts::*;

pub(super) const PATH: &str = "/console/fleet/attempts";

/// An attempt's state in the queue, told apart by whether anything still runs it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Queued,
    Running,
    Lost,
    Finished,
}

/// Each with its word in a query, and its name.
const STANDINGS: [(Standing, &str, &str); 4] = [
    (Standing::Queued, "queued", "Queued"),
    (Standing::Running, "running", "Running"),
    (Standing::Lost, "lost", "Lost their host"),
    (Standing::Finished, "finished", "Finished"),
];

/// A count that opens its list.
pub(super) fn tile(standing: Standing, count: u64, tone: Tone) -> Markup {
    let (_, word, name) = STANDINGS[standing as usize];
    stat(name, number(count), tone, Some(link(PATH, &[("state", word)])))
}

/// Tells an attempt's standing.
fn judge(context: &Context) -> Result<impl Fn(&Attempt) -> Standing> {
    let is_served = context.model().is_in_fleet() || context.model().has_daemon()?;
    Ok(move |attempt: &Attempt| match attempt.state {
        State::Queued => Standing::Queued,
        State::Running if is_served && !attempt.has_lost_its_host() => Standing::Running,
        State::Running => Standing::Lost,
        State::Finished => Standing::Finished,
    })
}

/// `None` for one that was never dispatched, or that retention has removed.
pub(super) fn record(store: &Store, id: &str) -> Result<Option<Attempt>> {
    match store.attempt(id) {
        Err(store::Error::NotFound(_)) => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// Those that a host has taken, newest first.
pub(super) fn taken(context: &Context, store: &Store) -> Result<Vec<(Attempt, Standing)>> {
    let (standing, mut all) = (judge(context)?, Vec::new());
    for id in store.running()?.iter().rev() {
        all.extend(record(store, id)?.map(|attempt| (attempt.clone(), standing(&attempt))));
    }
    Ok(all)
}

fn page(
    context: &Context,
    store: &Store,
    wanted: Option<Standing>,
) -> Result<store::Page<Attempt>> {
    let after = context.params.get("after");
    let ids: Vec<_> = match wanted {
        None | Some(Standing::Finished) => {
            return Ok(store.attempts(after, PAGE_SIZE, |it| {
                wanted.is_none() || it.state == State::Finished
            })?);
        }
        Some(Standing::Queued) => {
            (&store.unfinished()? - &store.running()?).into_iter().rev().collect()
        }
        _ => taken(context, store)?
            .into_iter()
            .filter(|it| Some(it.1) == wanted)
            .map(|it| it.0.id)
            .collect(),
    };
    let ids: Vec<_> =
        ids.iter().filter(|id| after.is_none_or(|after| id.as_str() < after)).collect();
    let items = ids.iter().take(PAGE_SIZE).filter_map(|id| record(store, id).transpose());
    let next = ids.get(PAGE_SIZE).map(|_| ids[PAGE_SIZE - 1].clone());
    Ok(store::Page { items: items.collect::<Result<_>>()?, next })
}

pub(crate) fn list(context: &Context) -> Result<Page> {
    let (params, store, standing) = (&context.params, context.store()?, judge(context)?);
    let word = params.word("state", &STANDINGS.map(|(_, word, _)| word))?;
    let found =
        page(context, &store, STANDINGS.iter().find(|it| Some(it.1) == word).map(|it| it.0))?;
    let (index, gaps) = context.index()?;
    let states = STANDINGS.map(|(_, word, name)| (word, name));
    let body = html! {
        nav.crumbs { a href="/console/fleet" { "Fleet" } }
        (heading("Dispatched attempts", "What callers have sent to the API, on any host.", live_mark()))
        #gaps data-live { (gaps) }
        .card {
            (filter_form(PATH, params, select(params, "state", "Any state", &states)))
            #dispatched data-live {
                @if found.items.is_empty() { (empty("No dispatched attempt matches.")) } @else {
                    .scroll { table.rows.stacks {
                        thead { tr {
                            th { "State" } th { "Task" } th { "Repository" } th { "Caller" } th { "Host" }
                            th.num { "Tries" } th.num { "Accepted (UTC)" }
                        } }
                        tbody { @for attempt in &found.items {
                            @let logged = index.summary(&attempt.id)?;
                            @let is_damaged = logged.as_ref().is_some_and(|it| it.damage.is_some());
                            @let title = match logged { Some(it) => Some(it.title), None => context.model().title(attempt)? };
                            (row(attempt, standing(attempt), title, is_damaged))
                        } }
                    } }
                }
                (pager(PATH, params, found.next))
            }
        }
    };
    Ok(Page::new(Section::Fleet, "Dispatched attempts", body))
}

fn state_badge(attempt: &Attempt, standing: Standing) -> Markup {
    match standing {
        Standing::Queued => badge(Tone::Plain, "Queued"),
        Standing::Lost => badge(Tone::Warn, "Lost its host"),
        Standing::Running if attempt.cancel_requested => badge(Tone::Info, "Stopping"),
        _ => {
            let outcome = attempt.result.as_ref().map(|result| result.outcome);
            outcome_badge(outcome, attempt.cancel_requested.then_some(Ended::Cancelled), true)
        }
    }
}

fn row(attempt: &Attempt, standing: Standing, title: Option<String>, is_damaged: bool) -> Markup {
    let title = title.filter(|title| !title.trim().is_empty());
    html! {
        tr id=(attempt.id) {
            td { (state_badge(attempt, standing)) }
            td.wide { .cell {
                a.main href=(attempt_url(&attempt.id)) title=(attempt.id) { (line(title.as_ref().unwrap_or(&attempt.id))) }
                @if is_damaged { (tag(Tone::Bad, "damaged log")) }
                @for label in attempt.labels.iter() { (tag(Tone::Plain, label)) }
            } }
            td.tail { (line(&attempt.repo)) }
            td.clip data-label="Caller" { (line(&attempt.caller)) }
            td.clip.mono { (line(attempt.host.as_deref().unwrap_or_default())) }
            td.num.warn[attempt.tries > 1] data-label="Tries" { (number(attempt.tries.into())) }
            td.num { (time(attempt.accepted)) }
        }
    }
}

/// The page of an attempt whose log is not on this host.
pub(super) fn show(context: &Context, attempt: &Attempt) -> Result<Page> {
    let standing = judge(context)?(attempt);
    let title = context.model().title(attempt)?.filter(|title| !title.trim().is_empty());
    let (title, is_live) = (title.unwrap_or(attempt.id.clone()), standing != Standing::Finished);
    let facts = html! {
        dl.facts {
            dt { "Repository" } dd { (line(&attempt.repo)) }
            dt { "Caller" } dd { (line(&attempt.caller)) }
            dt { "Accepted" } dd { (time(attempt.accepted)) " UTC" }
            @if attempt.labels.iter().next().is_some() {
                dt { "Labels" } dd.chips { @for label in attempt.labels.iter() { code { (label) } } }
            }
            @if let Some(session) = &attempt.session { dt { "Session" } dd.mono { (line(session)) } }
            @if let Some(start) = attempt.started { dt { "Taken" } dd { (time(start)) " UTC" } }
            @if !attempt.lost_by.is_empty() { dt { "Lost by" } dd { (line(&attempt.lost_by.join(", "))) } }
            @if let Some(error) = attempt.result.as_ref().and_then(|it| it.error.as_ref()) { dt { "Error" } dd { (block(error)) } }
        }
    };
    let body = html! {
        #attempt data-live[is_live] {
            nav.crumbs { a href=(PATH) { "Dispatched attempts" } span.mono { (line(&attempt.id)) } }
            header.heading {
                .title { (state_badge(attempt, standing)) h1 { (line(&title)) } }
                .actions { @if is_live { (live_mark()) } (actions::cancel(context, attempt)) }
            }
            (banner(Tone::Info, line(&waits_for(context, attempt, standing)?)))
            (panel("dispatch", "Attempt", html! {}, facts))
        }
    };
    Ok(Page::new(Section::Attempts, title, body))
}

fn waits_for(context: &Context, attempt: &Attempt, standing: Standing) -> Result<String> {
    let (store, host) = (context.store()?, attempt.host.as_deref().unwrap_or("its host"));
    let status = context.daemon().map_or_else(|| Ok(store.fleet_status()?), |it| it.status())?;
    let has_host = status
        .hosts
        .iter()
        .any(|host| host.state == HostState::Active && attempt.labels.are_among(&host.labels));
    let needs = attempt.labels.iter().collect::<Vec<_>>().join(", ");
    // Apart from its daemon, a single host reports nothing.
    let knows_hosts = context.model().is_in_fleet() || context.daemon().is_some();
    Ok(match (standing, store.ahead_of(attempt)?) {
        (Standing::Finished, _) => "It has finished, and its evidence is no longer kept.".into(),
        (Standing::Running, _) => {
            format!("It is running on {host}. Its evidence is shown here when it finishes.")
        }
        (Standing::Lost, _) => format!(
            "It was running on {host}, which has stopped. It waits for a daemon to take it over."
        ),
        (_, ahead @ 1..) => format!(
            "It waits for {} of its session.",
            wording::count(ahead.into(), "earlier attempt")
        ),
        _ if !knows_hosts && !context.model().has_daemon()? => {
            "It waits for the daemon, which is not running.".into()
        }
        _ if knows_hosts && !has_host && needs.is_empty() => {
            "It waits for a host: none is active.".into()
        }
        _ if knows_hosts && !has_host => {
            format!("It waits for an active host with these labels: {needs}.")
        }
        _ => "It waits for a free slot.".into(),
    })
}
