//! What a run did, derived from its trace alone.

mod render;

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::trace::TraceReader;
use crate::world::{edit_tools, tokens_of};

const SCHEMA: u32 = 1;
const MAX_DENIALS: usize = 64;
const MAX_MEMORY_ACCESSES: usize = 256;
const MAX_NAME_BYTES: usize = 200;
const MAX_REASON_BYTES: usize = 500;

/// A key that the trace does not tell is null.
#[derive(Debug, Default, Serialize)]
pub struct Receipt {
    schema: u32,
    run_id: Option<String>,
    /// The trace lacks its start, its end or a line.
    partial: bool,
    pub status: Option<String>,
    reason: Option<String>,
    duration_ms: Option<u64>,
    command: Option<String>,
    pub(crate) task: Option<String>,
    model: Option<String>,
    agent: Option<String>,
    sandbox: Option<String>,
    pub(crate) llm_calls: u64,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    budget: Budget,
    pub(crate) tools: BTreeMap<String, u64>,
    pub(crate) files_touched: BTreeSet<String>,
    commits: u64,
    subagents: u64,
    layers: Vec<Value>,
    pub(crate) policy: Decisions,
    memory: Vec<MemoryAccess>,
    memory_omitted: u64,
    unreadable_lines: u64,
    trace: String,
    #[serde(skip)]
    open: Open,
}

#[derive(Debug, Default, Serialize)]
struct Budget {
    llm_calls: Option<u64>,
    tokens: Option<u64>,
    extensions: u64,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Decisions {
    allowed: u64,
    approved: u64,
    /// Those of `approved` that `--yes` or `--auto` answered.
    auto_approved: u64,
    pub(crate) denied: u64,
    denials: Vec<Denial>,
    denials_omitted: u64,
}

#[derive(Debug, Serialize)]
struct Denial {
    tool: String,
    by: String,
    reason: String,
    count: u64,
}

#[derive(Debug, Serialize)]
struct MemoryAccess {
    op: &'static str,
    key: String,
    allowed: bool,
}

/// What has begun and not yet ended.
#[derive(Debug, Default)]
struct Open {
    has_started: bool,
    is_asking: bool,
    /// For each unfinished tool call, the file that it edits. A program's calls are inside its own.
    calls: Vec<Option<String>>,
}

impl Receipt {
    /// `name` is what the receipt calls the trace.
    pub fn of_trace(input: impl BufRead, name: &str) -> Result<Self> {
        let mut reader = TraceReader::new(input, name);
        let mut receipt = Self { schema: SCHEMA, trace: name.into(), ..Self::default() };
        let mut has_events = false;
        while let Some(event) = reader.next_line()? {
            receipt.add(event["event"].as_str().unwrap_or_default(), &event);
            has_events = true;
        }
        receipt.unreadable_lines = reader.unreadable();
        if !has_events && receipt.unreadable_lines > 0 {
            return Err(Error::Invalid(format!("{name} is not a trace: no line is an event")));
        }
        receipt.partial = !receipt.gaps().is_empty();
        Ok(receipt)
    }

    /// The bounded part that an attempt's receipt takes.
    pub(crate) fn account(&self) -> Value {
        json!({
            "schema": SCHEMA,
            "policy": self.policy,
            "memory": self.memory,
            "memory_omitted": self.memory_omitted,
        })
    }

    pub(crate) fn add(&mut self, kind: &str, event: &Value) {
        let text = |key: &str| event[key].as_str().map(str::to_owned);
        match kind {
            "run-started" => {
                self.open.has_started = true;
                (self.run_id, self.command, self.task) =
                    (text("run_id"), text("command"), text("task"));
                (self.model, self.agent, self.sandbox) =
                    (text("model"), text("agent"), text("sandbox"));
                self.budget.llm_calls = event["budget"]["llm_calls"].as_u64();
                self.budget.tokens = event["budget"]["tokens"].as_u64();
            }
            "run-finished" => {
                (self.status, self.reason) = (text("status"), text("reason"));
                self.duration_ms = event["duration_ms"].as_u64();
            }
            "policy-layer" => {
                let keys = ["source", "digest", "grants", "protected"];
                self.layers.push(keys.into_iter().map(|key| (key, event[key].clone())).collect());
            }
            "llm-call" => self.llm_calls += 1,
            "llm-response" => {
                let (input, output) = tokens_of(&event["response"]);
                self.input_tokens = self.input_tokens.saturating_add(input);
                self.output_tokens = self.output_tokens.saturating_add(output);
            }
            "policy-decision" => {
                self.open.is_asking = event["decision"] == "ask";
                match event["decision"].as_str() {
                    Some("allow") => self.policy.allowed += 1,
                    Some("ask") | None => {}
                    Some(reason) => self.deny(event, reason),
                }
            }
            "approval-granted" => self.policy.auto_approved += u64::from(event["by"] == "auto"),
            "approval-denied" => {
                self.open.is_asking = false;
                self.deny(event, event["reason"].as_str().unwrap_or("not approved"));
            }
            "tool-call" => self.begin_call(&event["call"]),
            "tool-result" => {
                let edited = self.open.calls.pop().flatten();
                let edited = edited.filter(|_| event["result"]["is_error"] == false);
                self.files_touched.extend(edited.map(|given| text("path").unwrap_or(given)));
            }
            "memory-recall" => self.access_memory("read", event),
            "memory-remember" => self.access_memory("write", event),
            "git-commit" => self.commits += 1,
            "spawn" => self.subagents += 1,
            "budget-extended" => self.budget.extensions += 1,
            _ => {}
        }
    }

    fn begin_call(&mut self, call: &Value) {
        // jern has no event for an approval, so the call that follows a question stands for it.
        self.policy.approved += u64::from(std::mem::take(&mut self.open.is_asking));
        let name = call["name"].as_str().unwrap_or_default();
        *self.tools.entry(cut(name, MAX_NAME_BYTES)).or_default() += 1;
        let path = call["input"]["path"].as_str().filter(|_| edit_tools().any(|tool| tool == name));
        self.open.calls.push(path.map(str::to_owned));
    }

    fn deny(&mut self, event: &Value, reason: &str) {
        let call = event["call"].as_str().unwrap_or_default();
        let tool = cut(call.split(": ").next().unwrap_or(call), MAX_NAME_BYTES);
        let by = cut(event["by"].as_str().unwrap_or("approval"), MAX_NAME_BYTES);
        let reason = cut(reason, MAX_REASON_BYTES);
        let Decisions { denied, denials, denials_omitted, .. } = &mut self.policy;
        *denied += 1;
        match denials.iter().position(|known| known.tool == tool && known.reason == reason) {
            Some(index) => denials[index].count += 1,
            None if denials.len() == MAX_DENIALS => *denials_omitted += 1,
            None => denials.push(Denial { tool, by, reason, count: 1 }),
        }
    }

    fn access_memory(&mut self, op: &'static str, event: &Value) {
        if self.memory.len() == MAX_MEMORY_ACCESSES {
            self.memory_omitted += 1;
            return;
        }
        let key = cut(event["key"].as_str().unwrap_or_default(), MAX_NAME_BYTES);
        let allowed = event["allowed"].as_bool().unwrap_or(event["decision"] == "allow");
        self.memory.push(MemoryAccess { op, key, allowed });
    }

    /// Why the receipt is partial.
    pub(crate) fn gaps(&self) -> Vec<&'static str> {
        let gaps = [
            (!self.open.has_started, "the trace has no start"),
            (self.status.is_none(), "the trace has no end"),
            (self.unreadable_lines > 0, "the trace has unreadable lines"),
        ];
        gaps.into_iter().filter_map(|(is_gap, why)| is_gap.then_some(why)).collect()
    }
}

/// Control characters are spelled out first, so that JSON's escapes cannot multiply the size.
fn cut(text: &str, limit: usize) -> String {
    let mut line = evidence::terminal_line(&text[..text.floor_char_boundary(limit)]);
    line.truncate(line.floor_char_boundary(limit));
    line
}
