//! The place in a trace that a replay has reached. Each event of the replay is held against it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::divergence::Divergence;
use super::recorded::Recorded;
use crate::error::{Error, Result};

/// The events that a replay goes by. The others only describe these.
const FOLLOWED: &str = "chat-turn turn-interrupted llm-call llm-response llm-error \
    policy-decision approval-denied tool-call tool-result memory-recall memory-remember spawn \
    spawn-result budget-extended budget-denied run-finished";

pub(super) enum Stop {
    Diverged(Divergence),
    EndOfTrace,
}

pub(super) struct Cursor {
    rest: Box<dyn Iterator<Item = Value>>,
    /// The next two events, or as many as are left.
    ahead: VecDeque<Value>,
    interrupt: Arc<AtomicBool>,
    approves_all: bool,
    model_calls: u64,
    tool_calls: u64,
    pub(super) effects: u64,
    /// Once this is set, every event fails, so that no source can go on.
    pub(super) stop: Option<Stop>,
    pub(super) notices: BTreeSet<&'static str>,
}

impl Cursor {
    pub(super) fn new(recorded: &Recorded, interrupt: Arc<AtomicBool>, approves_all: bool) -> Self {
        let mut rest = recorded.events().filter(is_followed);
        Self {
            ahead: rest.by_ref().take(2).collect(),
            rest: Box::new(rest),
            interrupt,
            approves_all,
            model_calls: 0,
            tool_calls: 0,
            effects: 0,
            stop: None,
            notices: BTreeSet::new(),
        }
    }

    /// Null past the trace's end.
    pub(super) fn peek(&self, skipped: usize) -> &Value {
        self.ahead.get(skipped).unwrap_or(&Value::Null)
    }

    pub(super) fn next_turn(&mut self) -> Option<Value> {
        self.interrupt.store(false, Ordering::Relaxed);
        let has_turn = self.stop.is_none() && kind(self.peek(0)) == "chat-turn";
        has_turn.then(|| self.peek(0).clone())
    }

    pub(super) fn observe(&mut self, actual: &Value) -> Result<()> {
        if self.stop.is_none() && is_followed(actual) {
            self.stop = self.compare(actual).err();
        }
        self.stop.as_ref().map_or(Ok(()), |_| Err(Error::Failed("the replay has stopped".into())))
    }

    /// A chat ends well or badly by what the person does, so only a task's status is compared.
    pub(super) fn end(&mut self, error: Option<&Error>, is_task: bool) {
        let mut actual = match error {
            None => json!({"event": "run-finished", "status": "ok"}),
            Some(Error::Interrupted) => json!({"event": "run-finished", "status": "interrupted"}),
            Some(it) => {
                json!({"event": "run-finished", "status": "error", "reason": it.to_string()})
            }
        };
        if !is_task {
            actual["status"] = self.peek(0)["status"].clone();
        }
        let _ = self.observe(&actual);
    }

    fn compare(&mut self, actual: &Value) -> std::result::Result<(), Stop> {
        if kind(actual) == "policy-decision" {
            return self.compare_decision(actual);
        }
        // A call that could only fail is not always decided on.
        if kind(actual) == "tool-call"
            && kind(self.peek(0)) == "policy-decision"
            && kind(self.peek(1)) == "tool-call"
            && !is_denial(self.peek(0))
        {
            self.advance();
        }
        let (recorded, place) = (self.ahead.front().ok_or(Stop::EndOfTrace)?, self.place(actual));
        let keys: &[&str] = match kind(actual) {
            "llm-call" => &["request"],
            "tool-call" => &["call"],
            "tool-result" | "spawn-result" => &["result"],
            "memory-recall" | "memory-remember" => &["key", "value"],
            "spawn" => &["spec"],
            _ => &[],
        };
        let differs = |key| recorded.get(key).is_some_and(|it| *it != actual[key]);
        let is_other = ["event", "status", "allowed"].into_iter().any(differs);
        if is_other || self.is_new_question(recorded, actual) {
            return Err(self.diverged(actual));
        }
        for key in keys {
            let Some(value) = recorded.get(key) else { continue };
            let place = if keys.len() == 1 { place.clone() } else { format!("{place}, at {key}") };
            if let Some(divergence) = Divergence::between(&place, value, &actual[key]) {
                return Err(Stop::Diverged(divergence));
            }
        }
        self.model_calls += u64::from(kind(actual) == "llm-call");
        self.tool_calls += u64::from(kind(actual) == "tool-call");
        self.effects += u64::from(!keys.is_empty() && !kind(actual).ends_with("-result"));
        self.advance();
        Ok(())
    }

    /// What counts is whether the call goes ahead, and not which rule or person said so.
    fn compare_decision(&mut self, actual: &Value) -> std::result::Result<(), Stop> {
        let recorded = self.ahead.front().ok_or(Stop::EndOfTrace)?;
        if kind(recorded) == "tool-call" && !is_denial(actual) {
            return Ok(());
        }
        let tool = |event: &Value| text(&event["call"]).split(':').next().map(str::to_owned);
        let was_declined = recorded["decision"] == "ask" && kind(self.peek(1)) == "approval-denied";
        let is_same = kind(recorded) == "policy-decision"
            && tool(recorded) == tool(actual)
            && is_denial(recorded) == is_denial(actual)
            && (!was_declined || actual["decision"] == "ask")
            && !self.is_new_question(recorded, actual);
        if !is_same {
            return Err(self.diverged(actual));
        }
        self.tool_calls += u64::from(is_denial(actual) || was_declined);
        self.advance();
        Ok(())
    }

    fn is_new_question(&self, recorded: &Value, actual: &Value) -> bool {
        !self.approves_all && recorded["decision"] == "allow" && actual["decision"] == "ask"
    }

    fn diverged(&self, actual: &Value) -> Stop {
        let mut recorded = describe(self.peek(0));
        if self.peek(0)["decision"] == "ask" {
            let was_declined = kind(self.peek(1)) == "approval-denied";
            recorded += if was_declined { ", and was declined" } else { ", and was approved" };
        }
        Stop::Diverged(Divergence::new(self.place(actual), &recorded, &describe(actual)))
    }

    fn place(&self, actual: &Value) -> String {
        match kind(actual) {
            "llm-call" => format!("model call {}", self.model_calls + 1),
            "policy-decision" | "tool-call" => format!("tool call {}", self.tool_calls + 1),
            "tool-result" => format!("the result of tool call {}", self.tool_calls),
            _ => format!("effect {}", self.effects + 1),
        }
    }

    /// Where the person pressed Ctrl-C, so does the replay.
    fn advance(&mut self) {
        self.ahead.pop_front();
        self.ahead.extend(self.rest.next());
        let next = self.peek(0);
        if kind(next) == "turn-interrupted" || next["status"] == "interrupted" {
            self.interrupt.store(true, Ordering::Relaxed);
        }
    }
}

pub(super) fn kind(event: &Value) -> &str {
    text(&event["event"])
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_followed(event: &Value) -> bool {
    FOLLOWED.split(' ').any(|followed| followed == kind(event))
}

fn is_denial(decision: &Value) -> bool {
    !matches!(text(&decision["decision"]), "allow" | "ask")
}

fn describe(event: &Value) -> String {
    let decided = |subject: &str| {
        // The decision must not be cut off by a long command.
        let subject = &subject[..subject.floor_char_boundary(120)];
        match text(&event["decision"]) {
            "allow" => format!("{subject} is allowed"),
            "ask" => format!("{subject} needs approval"),
            reason => format!("{subject} is denied: {reason}"),
        }
    };
    match kind(event) {
        "llm-call" => "the agent calls the model".into(),
        "policy-decision" => decided(text(&event["call"])),
        "tool-call" => format!("{} {}", text(&event["call"]["name"]), event["call"]["input"]),
        "memory-recall" => decided(&format!("recall: {}", text(&event["key"]))),
        "memory-remember" => decided(&format!("remember: {}", text(&event["key"]))),
        "spawn" => format!("a subagent starts: {}", text(&event["spec"]["task"])),
        "spawn-result" => "the subagent ends".into(),
        "budget-denied" | "budget-extended" => "the budget is spent".into(),
        "chat-turn" => "the turn ends".into(),
        "run-finished" if event["reason"].is_string() => {
            format!("the run fails: {}", text(&event["reason"]))
        }
        "run-finished" => "the run ends".into(),
        other => other.into(),
    }
}
