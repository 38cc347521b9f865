//! What a receipt tells a person, apart from how a terminal or a forge shows it.

use std::cmp::Reverse;

use super::wording::{self, abbreviate, against, count};
use crate::{AllowedHost, DeniedHost, Ended, OTHERS, Receipt};

/// Longer lists are cut, with a count of the rest.
const MAX_LINES: usize = 20;

/// Only our own words and numbers are shown as they are.
pub(super) enum Span {
    Trusted(String),
    Untrusted(String),
}

#[derive(Default)]
pub(super) struct Line(pub(super) Vec<Span>);

pub(super) struct Section<'a> {
    pub(super) label: &'static str,
    pub(super) lines: Vec<Line>,
    /// Untrusted text of several lines.
    pub(super) quote: Option<&'a str>,
}

impl Line {
    fn trusted(mut self, text: impl Into<String>) -> Self {
        self.0.push(Span::Trusted(text.into()));
        self
    }

    fn untrusted(mut self, text: &str) -> Self {
        self.0.push(Span::Untrusted(text.to_owned()));
        self
    }

    /// Adds our words and then their text, if there is any.
    fn with(self, words: &str, text: Option<&str>) -> Self {
        match text {
            Some(text) => self.trusted(words).untrusted(text),
            None => self,
        }
    }

    /// Adds ", 3 refused" unless the number is 0.
    fn tally(self, number: u64, words: &str) -> Self {
        if number == 0 { self } else { self.trusted(format!(", {number} {words}")) }
    }
}

fn trusted(text: impl Into<String>) -> Line {
    Line::default().trusted(text)
}

fn untrusted(text: &str) -> Line {
    Line::default().untrusted(text)
}

fn section<'a>(label: &'static str, lines: impl IntoIterator<Item = Line>) -> Section<'a> {
    Section { label, lines: lines.into_iter().collect(), quote: None }
}

impl<'a> Section<'a> {
    fn quoting(self, quote: Option<&'a str>) -> Self {
        Self { quote: quote.filter(|text| !text.trim().is_empty()), ..self }
    }
}

fn list<T>(items: &[T], line: impl Fn(&T) -> Line) -> Vec<Line> {
    let rest =
        (items.len() > MAX_LINES).then(|| trusted(format!("and {} more", items.len() - MAX_LINES)));
    items.iter().take(MAX_LINES).map(line).chain(rest).collect()
}

pub(super) fn headline(receipt: &Receipt) -> &'static str {
    receipt.outcome.map_or("Partial", wording::outcome)
}

/// The sections that have something to say, the most important first.
pub(super) fn sections(receipt: &Receipt) -> Vec<Section<'_>> {
    let partial =
        receipt.partial.then(|| trusted("The attempt is still running, or was cut short."));
    let mut sections = vec![
        section("State", partial),
        section("Error", []).quoting(receipt.error.as_deref()),
        section(
            "Task",
            receipt.task.iter().flat_map(|task| task.trim().lines().next()).map(untrusted),
        ),
        section(
            "Replay",
            receipt
                .replay_of
                .iter()
                .map(|id| trusted("of ").untrusted(id).trusted("; no provider was called")),
        ),
        section("Branch", branch(receipt)),
        section("Agent", agent(receipt)).quoting(receipt.question.as_deref()),
        section(
            "Inside",
            list(&receipt.attached, |person| {
                untrusted(person).trusted(" had a terminal in the sandbox")
            }),
        ),
        section("From", starting_change(receipt)),
        section("Change", change(receipt)),
        section(
            "Tests",
            receipt
                .tests
                .iter()
                .map(|tests| trusted(wording::tests(tests) + ": ").untrusted(&tests.command)),
        ),
        section("Refused", violations(receipt)),
        section(
            "Ignored",
            list(&receipt.change.hidden, |path| {
                untrusted(path).trusted(": hidden by a new ignore rule")
            }),
        ),
        section("Artifacts", artifacts(receipt)),
        section("Network", network(receipt)),
        section("Denied", denied(receipt)),
        section(
            "Upstream",
            receipt
                .upstreams
                .iter()
                .map(|it| untrusted(&it.name).trusted(format!(": {}", wording::upstream(it)))),
        ),
        section("Services", services(receipt)),
        section("Kernel", receipt.kernel_access.iter().map(|it| trusted(it.explain()))),
        section("Tools", tools(receipt)),
        section("Forge", forge_reads(receipt)),
        section("Model", model(receipt)),
        section("Used", receipt.resources.iter().map(wording::resources).map(trusted)),
        section("Recorded", receipt.recording.iter().map(wording::recording).map(trusted)),
        section("Memory", memory(receipt)),
        section("Account", account(receipt)),
        setup(receipt),
        section("Output", output(receipt)),
        section("Session", receipt.session_totals.as_ref().map(wording::session).map(trusted)),
        section("Base", base(receipt)),
        section(
            "With",
            receipt
                .with
                .iter()
                .map(|it| untrusted(&it.repo).trusted(" at ").untrusted(abbreviate(&it.commit))),
        ),
        section("Policy", policy(receipt)),
        section("Lock", receipt.lock.map(|lock| trusted(lock.to_string()))),
        section("Image", image(receipt)),
        section("Notice", list(&receipt.notices, |text| untrusted(text))),
        section("Message", []).quoting(receipt.final_message.as_deref()),
    ];
    sections.retain(|section| !section.lines.is_empty() || section.quote.is_some());
    sections
}

fn branch(receipt: &Receipt) -> Vec<Line> {
    let at = |branch, commit| untrusted(branch).trusted(" at ").untrusted(abbreviate(commit));
    match (&receipt.publication, &receipt.publishing) {
        (Some(done), _) => {
            let pull = done
                .pull_request
                .as_ref()
                .map(|pull| trusted("pull request ").untrusted(&pull.url));
            [at(&done.branch, &done.commit)].into_iter().chain(pull).collect()
        }
        (None, Some(intent)) => {
            vec![
                at(&intent.branch, &intent.commit).trusted(" passed the gate; no push is recorded"),
            ]
        }
        (None, None) => Vec::new(),
    }
}

fn agent(receipt: &Receipt) -> Vec<Line> {
    let notable = |ended: &Ended| *ended != Ended::Exit || receipt.exit_code != Some(0);
    let ending = receipt
        .ended
        .filter(notable)
        .map(|ended| trusted(wording::ending(ended, receipt.exit_code)));
    let again = (receipt.try_number > 1)
        .then(|| trusted(format!("Try {}: ran again after a host was lost", receipt.try_number)));
    receipt.agent.as_deref().map(untrusted).into_iter().chain(again).chain(ending).collect()
}

fn starting_change(receipt: &Receipt) -> Vec<Line> {
    let Some(change) = &receipt.starting_change else { return Vec::new() };
    let source = change.from.as_deref().map_or_else(|| trusted("uncommitted work"), untrusted);
    let lacking = list(&change.incomplete, |path| {
        untrusted(path).trusted(": incomplete, as it was left out or has a masked credential")
    });
    [source.trusted(format!(", {}", count(change.files, "file")))]
        .into_iter()
        .chain(lacking)
        .collect()
}

fn artifacts(receipt: &Receipt) -> Vec<Line> {
    let Some(all) = &receipt.artifacts else { return Vec::new() };
    let mut lines = vec![trusted(wording::artifacts(all)).tally(all.withheld_count, "withheld")];
    lines.extend(list(&all.withheld, |file| {
        untrusted(&file.path).trusted(": withheld: ").untrusted(&file.why)
    }));
    lines
}

fn change(receipt: &Receipt) -> Vec<Line> {
    let change = &receipt.change;
    if !change.judged {
        return Vec::new();
    }
    let files = against(change.files_edited, change.max_files_edited, "file");
    let lines = against(change.lines_changed, change.max_lines_changed, "line");
    let each = list(&change.files, |file| {
        untrusted(&file.path).trusted(format!(": {}, {}", file.status, count(file.lines, "line")))
    });
    [trusted(format!("{files}, {lines}"))].into_iter().chain(each).collect()
}

fn violations(receipt: &Receipt) -> Vec<Line> {
    let line = |violation: &&policy::Violation| {
        let path =
            violation.path.as_deref().map(|path| untrusted(path).trusted(": ")).unwrap_or_default();
        path.untrusted(&violation.detail)
            .trusted(format!(" ({}, from {})", violation.rule, violation.source))
    };
    policy::gravest_first(&receipt.violations).iter().flat_map(|kind| list(kind, line)).collect()
}

fn network(receipt: &Receipt) -> Vec<Line> {
    let network = &receipt.network;
    let mut lines = list(&network.allowed, |host| reached(host, receipt));
    if lines.is_empty() && receipt.ended.is_some() && receipt.upstreams.is_empty() {
        let is_whole = !receipt.may_lack_its_end();
        lines.push(trusted(if is_whole { "no host reached" } else { "no host is logged" }));
    }
    if !network.allow_ranges.is_empty() {
        lines.push(trusted("private ranges allowed: ").untrusted(&network.allow_ranges.join(", ")));
    }
    lines
}

fn reached(host: &AllowedHost, receipt: &Receipt) -> Line {
    let uses = [(host.connections, "connection"), (host.fetches, "fetch")];
    let uses =
        uses.iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(*number, noun));
    let bytes = match receipt.network.bytes_so_far(host) {
        [up, down] if !receipt.may_lack_its_end() => wording::traffic(up, down),
        [0, 0] => "bytes unknown".into(),
        [up, down] => format!("at least {}", wording::traffic(up, down)),
    };
    let parts: Vec<_> = uses.chain([bytes]).collect();
    untrusted(&host.host)
        .trusted(format!(": {}", parts.join(", ")))
        .tally(host.unreachable, "failed to resolve or connect")
}

fn denied(receipt: &Receipt) -> Vec<Line> {
    let mut denied: Vec<&DeniedHost> = receipt.network.denied.iter().collect();
    denied.sort_by_key(|host| Reverse(host.count));
    let mut lines = list(&denied, |host| {
        let name = if host.host == OTHERS { trusted("other hosts") } else { untrusted(&host.host) };
        name.trusted(format!(": {}, {}", host.reason.explain(), count(host.count, "time")))
    });
    if receipt.network.folded > 0 {
        let total = denied.iter().fold(0, |total, host| host.count.saturating_add(total));
        let folded = receipt.network.folded;
        lines.push(trusted(format!(
            "{total} denials in all, {folded} of them folded into counts in the log"
        )));
    }
    lines
}

fn services(receipt: &Receipt) -> Vec<Line> {
    list(&receipt.services.declared, |service| {
        let started = receipt.services.started.contains(service);
        untrusted(service).trusted(if started { ": started" } else { ": declared, not started" })
    })
}

fn tools(receipt: &Receipt) -> Vec<Line> {
    list(&receipt.tools, |tool| {
        let calls = untrusted(&tool.tool).trusted(format!(": {}", count(tool.calls, "call")));
        calls
            .tally(tool.refused, "refused or failed")
            .tally(tool.folded, "folded into counts in the log")
    })
}

fn forge_reads(receipt: &Receipt) -> Vec<Line> {
    list(&receipt.forge_reads, |reads| {
        let number = reads.read.number.map(|number| format!(" {number}")).unwrap_or_default();
        untrusted(&reads.read.tool).trusted(format!("{number}: {}", count(reads.count, "time")))
    })
}

fn model(receipt: &Receipt) -> Vec<Line> {
    let model = &receipt.model;
    if model.calls == 0 {
        return Vec::new();
    }
    let tokens =
        against(model.input_tokens.saturating_add(model.output_tokens), model.token_cap, "token");
    let (input, cached, output) = (model.input_tokens, model.cached_tokens, model.output_tokens);
    let calls = trusted(count(model.calls, "call"))
        .tally(model.failed_calls, "failed")
        .tally(model.estimated_calls, "charged an estimate");
    let usage =
        calls.trusted(format!(", {tokens} ({input} in, {cached} of them cached, {output} out)"));
    let error = model.last_error.as_deref().map(|error| trusted("last error: ").untrusted(error));
    [usage].into_iter().chain(error).collect()
}

fn memory(receipt: &Receipt) -> Vec<Line> {
    let done = match (receipt.memory.restored, receipt.memory.updated) {
        (true, true) => Some("restored and updated"),
        (true, false) => Some("restored"),
        (false, true) => Some("updated"),
        (false, false) => None,
    };
    let not_stored =
        receipt.memory.not_stored.as_deref().map(|why| trusted("not stored: ").untrusted(why));
    done.map(trusted).into_iter().chain(not_stored).collect()
}

fn account(receipt: &Receipt) -> Vec<Line> {
    let Some(account) = &receipt.agent_account else { return Vec::new() };
    let denials = list(&account.denials, |denial| {
        let times = format!(": denied {} by ", count(denial.count, "time"));
        untrusted(&denial.tool).with(&times, Some(&denial.by)).with(": ", Some(&denial.refusal))
    });
    let memory = list(&account.memory, |access| {
        trusted(wording::memory_access(access)).with(": ", Some(&access.key))
    });
    [trusted(wording::account(account))].into_iter().chain(denials).chain(memory).collect()
}

fn setup(receipt: &Receipt) -> Section<'_> {
    let line = receipt.setup.as_ref().map(|setup| {
        trusted(wording::setup(setup))
            .with("; no snapshot was kept: ", setup.not_kept_because.as_deref())
    });
    section("Setup", line)
        .quoting(receipt.setup.as_ref().and_then(|setup| setup.output_tail.as_deref()))
}

fn output(receipt: &Receipt) -> Option<Line> {
    let output = receipt.output;
    (output.bytes_dropped > 0)
        .then(|| trusted(wording::output(output.bytes_kept, output.bytes_dropped)))
}

fn base(receipt: &Receipt) -> Option<Line> {
    receipt.base_commit.as_deref().map(abbreviate).map(untrusted)
}

fn policy(receipt: &Receipt) -> Option<Line> {
    let policy = &receipt.policy;
    let elsewhere = policy.commit.as_deref().filter(|_| policy.commit != receipt.base_commit);
    let line =
        trusted(policy.source?.to_string()).with(" ", policy.digest.as_deref().map(abbreviate));
    Some(line.with(", read from ", elsewhere.map(abbreviate)))
}

/// The host's own file system, which has no digest, goes without saying.
fn image(receipt: &Receipt) -> Option<Line> {
    let image = receipt.image.as_ref()?;
    Some(untrusted(&image.name).trusted(" ").untrusted(abbreviate(image.digest.as_deref()?)))
}
