//! One event as a line to read, or as a row for a spreadsheet.

use serde::Serialize;
use serde_json::{Value, json};

use super::wording::{self, abbreviate, count};
use crate::inert::{csv_cell, shorten, terminal_line};
use crate::{
    Decision, Egress, EgressFolded, Event, ModelCall, Record, Rules, Started, UpstreamAccess,
    Verdict,
};

/// Each column but the last is the event's key of that name.
pub const CSV_HEADER: &str = "time,attempt,seq,event,phase,via,host,port,decision,reason,address,connection,count,bytes_up,bytes_down,summary";
const MAX_SUMMARY_CHARS: usize = 500;

impl<E: Serialize> Record<E> {
    /// The `event` key.
    pub fn kind(&self) -> String {
        field(&json!(self), "event")
    }

    pub(super) fn csv_row(&self, header: &str, summary: &str) -> String {
        let json = json!(self);
        let cells = header.split(',').map(|column| match column {
            "summary" => csv_cell(summary),
            key => csv_cell(&field(&json, key)),
        });
        cells.collect::<Vec<_>>().join(",")
    }
}

impl Record {
    /// Time, attempt, kind and summary, without a line end.
    pub fn to_line(&self) -> String {
        let (attempt, kind) = (terminal_line(&self.attempt), self.kind());
        let line = format!("{:.3}  {attempt}  {kind:<16}  {}", self.time, self.event.summary());
        line.trim_end().to_owned()
    }

    /// The columns of [`CSV_HEADER`], without a line end.
    pub fn to_csv(&self) -> String {
        self.csv_row(CSV_HEADER, &self.event.summary())
    }
}

fn field(json: &Value, key: &str) -> String {
    match &json[key] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl Event {
    /// What happened, in one line that is safe for a terminal.
    pub fn summary(&self) -> String {
        let summary = match self {
            Self::Started(started) => start(started),
            Self::Pinned { base_commit, policy_commit, .. } => {
                format!(
                    "base {}, policy from {}",
                    abbreviate(base_commit),
                    abbreviate(policy_commit)
                )
            }
            Self::Policy(policy) => format!("{} {}", policy.source, abbreviate(&policy.digest)),
            Self::Rules(stated) => rules(stated),
            Self::Notice { text } | Self::Question { text } | Self::FinalMessage { text } => {
                text.clone()
            }
            Self::Image(image) => {
                format!("{}{}", image.name, after(" ", image.digest.as_deref().map(abbreviate)))
            }
            Self::OtherRepo(other) => {
                format!("/repos/{}: {} at {}", other.name, other.repo, abbreviate(&other.commit))
            }
            Self::Upstream(access) => upstream(access),
            Self::KernelAccess { features } => {
                features.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(", ")
            }
            Self::Setup(setup) => wording::setup(setup),
            Self::StartingChange(change) => {
                let source = change.from.as_deref().unwrap_or("uncommitted work");
                format!("{} from {source}", count(change.files, "file"))
            }
            Self::Attached { person } => person.clone(),
            Self::Artifacts(all) => {
                format!(
                    "{} kept, {} withheld",
                    count(all.files.len() as u64, "file"),
                    all.withheld_count
                )
            }
            Self::Tests(tests) => format!("{}: {}", wording::tests(tests), tests.command),
            Self::Egress(egress) => decision(egress),
            Self::ConnectionProgress(open) => {
                format!(
                    "{}: {} so far",
                    open.host,
                    wording::traffic(open.bytes_up, open.bytes_down)
                )
            }
            Self::ConnectionEnded(ended) => {
                format!(
                    "{}: {}, {}",
                    ended.host,
                    ended.ending,
                    wording::traffic(ended.bytes_up, ended.bytes_down)
                )
            }
            Self::EgressFolded(folded) => folded_decisions(folded),
            Self::ToolCall(call) => {
                format!("{} {}{}", call.tool, result(call.ok), after(": ", call.refusal.as_ref()))
            }
            Self::ToolCallsFolded { tool, ok, count: calls } => {
                format!(
                    "{} {}: {}",
                    tool.as_deref().unwrap_or("other tools"),
                    result(*ok),
                    count(*calls, "more call")
                )
            }
            Self::ServiceStarted { service } => service.clone(),
            Self::ForgeRead(read) => format!("{}{}", read.tool, after(" ", read.number)),
            Self::ModelCall(call) => model_call(call),
            Self::Resources(resources) => wording::resources(resources),
            Self::Recording(recording) => wording::recording(recording),
            Self::Memory { action, detail } => format!("{action}{}", after(": ", detail.as_ref())),
            Self::AgentAccount(account) => wording::account(account),
            Self::Output(output) => wording::output(output.bytes_kept, output.bytes_dropped),
            Self::AgentEnded { ended, exit_code } => wording::ending(*ended, *exit_code),
            Self::Verdict(verdict) => totals(verdict),
            Self::Publishing(intent) => {
                format!("{} at {}", intent.branch, abbreviate(&intent.commit))
            }
            Self::Published(done) => {
                let pull = after(", ", done.pull_request.as_ref().map(|pull| &pull.url));
                format!("{} at {}{pull}", done.branch, abbreviate(&done.commit))
            }
            Self::SessionTotals(totals) => wording::session(totals),
            Self::Finished { outcome, error } => {
                format!("{outcome}{}", after(": ", error.as_ref()))
            }
            Self::TornLine { bytes } => {
                format!("removed {} left by a crash", count(*bytes, "byte"))
            }
            Self::Unknown => "an event from a later version of runnerd".to_owned(),
        };
        shorten(terminal_line(&summary), MAX_SUMMARY_CHARS)
    }
}

impl Started {
    /// The task's first line, or else the command, in at most `width` characters and a mark.
    pub fn title(&self, width: usize) -> String {
        let task = self.task.as_deref().and_then(|task| task.trim().lines().next());
        shorten(task.map_or_else(|| self.command.join(" "), str::to_owned), width)
    }
}

fn after(separator: &str, text: Option<impl std::fmt::Display>) -> String {
    text.map(|text| format!("{separator}{text}")).unwrap_or_default()
}

fn result(ok: bool) -> &'static str {
    if ok { "ok" } else { "refused" }
}

fn start(started: &Started) -> String {
    let program = started.agent.clone().unwrap_or_else(|| started.command.join(" "));
    format!("{}{}: {program}", started.repo, after(" for ", started.caller.as_ref()))
}

fn rules(stated: &Rules) -> String {
    let mut layers: Vec<_> = stated.rules.iter().map(|rule| rule.source.to_string()).collect();
    layers.dedup();
    format!("{} from {}", count(stated.rules.len() as u64, "rule"), layers.join(", "))
}

fn decision(egress: &Egress) -> String {
    let Egress { phase, via, host, port, .. } = egress;
    let port = after(":", *port);
    match egress.decision {
        Decision::Allow { address } => {
            format!("allow {host}{port}{} ({phase}, {via})", after(" at ", address))
        }
        Decision::Deny { reason } => {
            format!("deny {host}{port} ({phase}, {via}): {reason}, {}", reason.explain())
        }
    }
}

fn upstream(access: &UpstreamAccess) -> String {
    let UpstreamAccess { phase, upstream, method, path, refused } = access;
    let (method, path) = (method.as_deref().unwrap_or("connection"), after(" ", path.as_ref()));
    match refused {
        None => format!("allow {upstream} ({phase}): {method}{path}"),
        Some(why) => format!("deny {upstream} ({phase}), as {}: {method}{path}", why.explain()),
    }
}

fn folded_decisions(folded: &EgressFolded) -> String {
    let EgressFolded { phase, via, .. } = folded;
    let (host, times) =
        (folded.host.as_deref().unwrap_or("other hosts"), count(folded.count, "more time"));
    match folded.decision {
        Decision::Allow { .. } => format!("allow {host} ({phase}, {via}), {times}"),
        Decision::Deny { reason } => format!("deny {host} ({phase}, {via}): {reason}, {times}"),
    }
}

fn model_call(call: &ModelCall) -> String {
    let ModelCall { provider, status, input_tokens, output_tokens, .. } = call;
    let (model, error) = (after(" ", call.model.as_ref()), after(": ", call.error.as_ref()));
    let estimated = if call.estimated { " (estimated)" } else { "" };
    format!(
        "{provider}{model}: status {status}, {input_tokens} tokens in, {output_tokens} out{estimated}{error}"
    )
}

fn totals(verdict: &Verdict) -> String {
    let violations = count(verdict.violations.len() as u64, "violation");
    format!(
        "{}, {}, {violations}",
        count(verdict.files_edited, "file"),
        count(verdict.lines_changed, "line")
    )
}
