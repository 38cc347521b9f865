//! An attempt's limits against what happened, where it came from, and what it used.

use evidence::{Ended, Receipt, wording};
use maud::{Markup, html};

use super::{LogSummary, MAX_ROWS};
use crate::params::{link, repo_url};
use crate::parts::*;

pub(super) fn limits(summary: &LogSummary) -> Markup {
    let Receipt { change, model, network, .. } = &summary.receipt;
    let denials = network.denied.iter().fold(0, |sum, host| host.count.saturating_add(sum));
    let took = summary.last_time.duration_since(summary.receipt.started_at.unwrap_or_default());
    let timed_out = summary.receipt.ended == Some(Ended::Timeout);
    let is_sound = summary.fault.is_none();
    let logged = |count| match (is_sound, summary.is_whole(), count) {
        (false, ..) | (_, false, 0) => unknown(),
        (_, false, _) => html! { small { "at least " } (number(count)) },
        _ => number(count),
    };
    let judged = |label, count, limit| match (is_sound, change.judged) {
        (false, _) => stat(label, unknown(), Tone::Plain, None),
        (_, false) => against(label, html! { span.zero { "–" } }, 0, limit),
        _ => against(label, number(count), count, limit),
    };
    let tokens = model.input_tokens.saturating_add(model.output_tokens);
    let listed =
        summary.policy.as_ref().map(|policy| policy.hosts.len() + policy.setup_hosts.len());
    let reached = html! {
        (logged(network.allowed.len() as u64))
        @if let Some(listed @ 1..) = listed.filter(|_| is_sound) { small { " of " (listed) " allowed" } }
    };
    let took = html! {
        @if summary.is_whole() { (duration(took)) } @else { (unknown()) }
        @if timed_out { small { " time limit" } } @else if summary.running { small { " so far" } }
    };
    html! {
        .stats #limits {
            (judged("Files edited", change.files_edited, change.max_files_edited))
            (judged("Lines changed", change.lines_changed, change.max_lines_changed))
            @if is_sound { (against("Tokens", logged(tokens), tokens, model.token_cap)) } @else { (stat("Tokens", unknown(), Tone::Plain, None)) }
            (stat("Hosts reached", reached, Tone::Plain, Some("#network".into())))
            (stat("Denials", logged(denials), Tone::Bad, Some("#network".into())))
            (stat("Took", took, if timed_out { Tone::Warn } else { Tone::Plain }, None))
        }
    }
}

fn against(label: &str, shown: Markup, used: u64, limit: Option<u64>) -> Markup {
    let over = limit.is_some_and(|limit| used > limit);
    let value = html! {
        (shown)
        @match limit {
            Some(limit) => { small { " of " (number(limit)) } (meter(used, limit)) }
            None => small { " no limit" },
        }
    };
    stat(label, value, if over { Tone::Bad } else { Tone::Plain }, None)
}

pub(super) fn about(summary: &LogSummary) -> Markup {
    let (receipt, started) = (&summary.receipt, &summary.started);
    let task =
        started.task.as_deref().filter(|task| task.trim() != started.title(super::MAX_TITLE_CHARS));
    let body = html! {
        dl.facts {
            dt { "Repository" }
            dd {
                @if started.repo_id.is_empty() { (line(&started.repo)) }
                @else { a href=(repo_url(&started.repo_id)) { (line(&started.repo)) } }
            }
            @if let Some(commit) = &receipt.base_commit {
                dt { "Base" } dd { (short(commit)) @if let Some(rev) = &started.rev { " " span.muted { (line(rev)) } } }
            }
            @if let Some(change) = &receipt.starting_change {
                dt { "From" }
                dd {
                    @match &change.from { Some(id) => (attempt_link(id)), None => "uncommitted work", }
                    .muted { (wording::count(change.files, "file")) }
                    @if !change.incomplete.is_empty() { .warn { (change.incomplete.len()) " incomplete" } }
                }
            }
            @if let Some(tests) = &receipt.tests {
                dt { "Tests" }
                dd { (tag(if tests.passed { Tone::Good } else { Tone::Bad }, &wording::tests(tests))) .mono { (block(&tests.command)) } }
            }
            (publication(receipt))
            @if let Some(start) = receipt.started_at { dt { "Started" } dd { (time(start)) " UTC" } }
            @if let Some(ended) = receipt.ended { dt { "Ending" } dd { (wording::ending(ended, receipt.exit_code)) } }
            @if let Some(caller) = &started.caller { dt { "Caller" } dd { (line(caller)) } }
            @if let Some(agent) = &started.agent { dt { "Agent" } dd { (line(agent)) } }
            @if !started.command.is_empty() { dt { "Command" } dd.mono { (block(&started.command.join(" "))) } }
            @if let Some(task) = task { dt { "Task" } dd { (block(task)) } }
            @if let Some(image) = &receipt.image {
                dt { "Image" } dd { (line(&image.name)) @if let Some(digest) = &image.digest { " " (short(digest)) } }
            }
            @for other in &receipt.with { dt { "With" } dd { (line(&other.repo)) " " (short(&other.commit)) } }
            @for used in &receipt.upstreams { dt { "Upstream" } dd { (line(&used.name)) ": " (wording::upstream(used)) } }
            @if let Some(lock) = receipt.lock { dt { "Lock" } dd { (lock) } }
            @for access in &receipt.kernel_access { dt { "Kernel" } dd { (access.explain()) } }
            @if let Some(setup) = &receipt.setup {
                @if let Some(command) = &setup.root_command { dt { "Root setup" } dd { .mono { (block(command)) } } }
                dt { "Setup" } dd { .mono { (block(&setup.command)) } span.muted { (wording::setup(setup)) } }
            }
            @if let Some(session) = &started.session {
                dt { "Session" }
                dd {
                    a.mono href=(link("/console", &[("session", session)])) { (line(session)) }
                    @if let Some(totals) = &receipt.session_totals { .muted { (wording::session(totals)) } }
                }
            }
            @if started.try_number > 1 { dt { "Try" } dd { (started.try_number) ", after a host was lost" } }
            dt { "Runner" } dd { (line(&started.runner_version)) }
        }
    };
    panel("about", "Attempt", html! {}, body)
}

fn publication(receipt: &Receipt) -> Markup {
    let pull = receipt.publication.as_ref().and_then(|done| done.pull_request.as_ref());
    html! {
        @if let Some(done) = &receipt.publication {
            dt { "Commit" } dd { (short(&done.commit)) }
            dt { "Branch" } dd.mono { (line(&done.branch)) }
        } @else if let Some(intent) = &receipt.publishing {
            dt { "Commit" } dd { (short(&intent.commit)) " passed the gate; no push is recorded" }
        }
        @if let Some(pull) = pull {
            dt { "Pull request" }
            dd {
                @if ["https://", "http://"].iter().any(|scheme| pull.url.starts_with(scheme)) {
                    a href=(pull.url) rel="noreferrer" { "#" (pull.number) }
                } @else { "#" (pull.number) }
            }
        }
    }
}

pub(super) fn usage(summary: &LogSummary) -> Markup {
    let Receipt { services, model, tools, forge_reads, memory, .. } = &summary.receipt;
    let none = if summary.is_whole() {
        html! { span.muted { "none" } }
    } else {
        unknown()
    };
    let body = html! {
        dl.facts {
            dt { "Services" }
            dd {
                @for service in &services.declared { div {
                    code { (line(service)) } " "
                    span.muted { @if services.started.contains(service) { "started" } @else { "not started" } }
                } }
                @if services.declared.is_empty() { (none) }
            }
            dt { "Model" }
            dd {
                @for name in &summary.models { div { code { (line(name)) } } }
                @if model.calls == 0 { (none) } @else {
                    div {
                        (wording::count(model.calls, "call"))
                        @if model.failed_calls > 0 { span.warn { ", " (model.failed_calls) " failed" } }
                        @if model.estimated_calls > 0 { ", " (model.estimated_calls) " estimated" }
                    }
                    .muted { (number(model.input_tokens)) " in, " (number(model.cached_tokens)) " cached" }
                    .muted { (number(model.output_tokens)) " out" }
                    @if let Some(error) = &model.last_error { .warn { (line(error)) } }
                }
            }
            dt { "Tools" }
            dd {
                @for tool in tools.iter().take(MAX_ROWS) { div {
                    code { (line(&tool.tool)) } span.muted { " × " (tool.calls) }
                    @if tool.refused > 0 { " " span.tag.bad { (tool.refused) " refused or failed" } }
                } }
                (super::more(tools.len()))
                @if tools.is_empty() { (none) }
            }
            @if !forge_reads.is_empty() {
                dt { "Forge" }
                dd { @for reads in forge_reads { div {
                    code { (line(&reads.read.tool)) } @if let Some(number) = reads.read.number { " #" (number) }
                    span.muted { " × " (reads.count) }
                } } }
            }
            dt { "Memory" }
            dd {
                @if memory.restored { div { "restored" } }
                @if memory.updated { div { "updated" } }
                @if let Some(why) = &memory.not_stored { .warn { "not stored: " (line(why)) } }
                @if *memory == Default::default() { (none) }
            }
            @if let Some(account) = &summary.receipt.agent_account {
                dt { "Account" }
                dd {
                    .muted { (wording::account(account)) }
                    @for denial in &account.denials { div {
                        code { (line(&denial.tool)) } span.muted { " × " (denial.count) } " "
                        span.warn { "denied by " (line(&denial.by)) ": " (line(&denial.refusal)) }
                    } }
                    @for access in &account.memory { div {
                        (wording::memory_access(access)) ": " code { (line(&access.key)) }
                    } }
                }
            }
        }
    };
    panel("usage", "Used", html! {}, body)
}
