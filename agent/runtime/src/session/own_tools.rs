//! The tools that the runtime answers itself.

use std::time::Instant;

use agent_kernel::{ErrorKind, Limits};
use serde_json::{Value, json};

use super::run::Run;
use crate::error::{Error, Result};
use crate::rules::Verdict;
use crate::world::Call;

const DEFINITIONS: &str = include_str!("own_tools.json");
const MAX_ANSWER_BYTES: usize = 48 << 10;
/// Half of the agent's, so that what a program keeps cannot starve the agent.
const PROGRAM_MEMORY: usize = 128 << 20;

/// The text for the model: an answer, or a mistake.
type Answered = std::result::Result<String, String>;

thread_local! {
    static TOOLS: Vec<Value> = serde_json::from_str(DEFINITIONS).expect("the tests read this file");
}

pub(super) fn definitions() -> Vec<Value> {
    TOOLS.with(Clone::clone)
}

pub(super) fn is_own(name: &str) -> bool {
    TOOLS.with(|tools| tools.iter().any(|tool| tool["name"] == name))
}

/// Whether its answer depends on the workspace.
pub(super) fn is_report(name: &str) -> bool {
    matches!(name, "changed_set" | "session_status" | "policy_check")
}

/// Whether the call has its tool's required inputs, which are all strings. `None` for another tool.
pub(super) fn check(Call { name, input }: &Call) -> Option<std::result::Result<(), String>> {
    TOOLS.with(|tools| {
        let tool = tools.iter().find(|tool| tool["name"] == *name)?;
        let mut required =
            tool["input_schema"]["required"].as_array()?.iter().flat_map(Value::as_str);
        let missing = required.find(|key| !input[key].is_string());
        Some(missing.map_or(Ok(()), |key| Err(format!("{name}: `{key}` must be a string"))))
    })
}

impl Run {
    pub(super) fn answer_own(&mut self, Call { name, input }: &Call) -> Result<Answered> {
        let text = |key: &str| input[key].as_str().unwrap_or_default();
        Ok(match name.as_str() {
            "changed_set" => self.world.tools.changed_set().map(|set| set.to_string()),
            "session_status" => self.status(),
            "policy_check" => Ok(self
                .check_policy(&Call { name: text("name").into(), input: input["input"].clone() })),
            "memory_read" => self
                .recall(text("key"))?
                .map(|note| note.unwrap_or_else(|| "Nothing is stored under that key.".into())),
            "memory_write" => self.remember(text("key"), text("value"))?.map(|()| "Stored.".into()),
            _ => self.run_program(text("code"))?,
        })
    }

    /// A program whose time is up can have no further effect, even if it catches this error.
    pub(super) fn check_program_time(&self) -> agent_kernel::Result<()> {
        let limit = self.configuration.settings.limits.eval_timeout();
        match self.agent.program {
            Some((started, waited)) if started.elapsed() > limit + (self.waited - waited) => {
                Err(agent_kernel::Error::fatal(OutOfTime(limit.as_secs())))
            }
            _ => Ok(()),
        }
    }

    fn run_program(&mut self, code: &str) -> Result<Answered> {
        if self.agent.program.is_some() {
            return Ok(Err("a program cannot call kernel_eval; use eval".into()));
        }
        let time = self.configuration.settings.limits.eval_timeout();
        let interpreter =
            self.interpreter(Limits { time, memory: PROGRAM_MEMORY, ..Limits::default() });
        let env = self.agent.programs.clone();
        self.agent.program = Some((Instant::now(), self.waited));
        let value = interpreter.load(self, &env, "program", code);
        self.agent.program = None;
        Ok(match value {
            Ok(value) => Ok(clip(value.as_str().unwrap_or(&value.to_string()))),
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(Error::Interrupted),
            Err(error) => match error.downcast::<Error>() {
                Ok(fatal) => return Err(fatal),
                Err(error) => Err(clip(&error.to_string())),
            },
        })
    }

    fn check_policy(&mut self, call: &Call) -> String {
        let (plan, mut decision) = self.decide(call);
        let op = match call.name.as_str() {
            "memory_read" => Some("recall"),
            "memory_write" => Some("remember"),
            _ => None,
        };
        if let Some(op) = op.filter(|_| !matches!(decision.verdict, Verdict::Deny(_))) {
            let key = call.input["key"].as_str().unwrap_or_default();
            let memory = self.configuration.policy.decide_memory(op, key);
            decision = if memory.verdict == Verdict::Allow { decision } else { memory };
        }
        let caveat = plan.err().map(|why| format!("\nAs given, the call would fail: {why}"));
        let (by, caveat) = (decision.by, caveat.unwrap_or_default());
        match decision.verdict {
            Verdict::Allow => format!("allow (by {by}){caveat}"),
            Verdict::Ask => format!("ask (by {by}): it is denied unless the user approves{caveat}"),
            Verdict::Deny(reason) => format!("deny: {reason}"),
        }
    }

    fn status(&mut self) -> Answered {
        let changed = self.world.tools.changed_set()?.totals();
        let (budget, tally) = (self.configuration.settings.budget, &self.tally);
        let (max_files, max_lines) = self.configuration.policy.limits();
        let tokens = tally.input_tokens.saturating_add(tally.output_tokens);
        let status = json!({
            "model_calls": {"used": tally.llm_calls, "limit": budget.llm_calls},
            "tokens": {"used": tokens, "limit": budget.tokens},
            "files_edited": {"used": changed.files, "limit": max_files},
            "lines_changed": {"used": changed.lines, "limit": max_lines},
            "calls_denied": tally.policy.denied,
        });
        Ok(status.to_string())
    }
}

fn clip(text: &str) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(MAX_ANSWER_BYTES));
    if rest.is_empty() {
        kept.into()
    } else {
        format!("{kept} [{} more bytes left out]", rest.len())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the program ran for more than {0} s (limits.eval_timeout_seconds)")]
struct OutOfTime(u64);
