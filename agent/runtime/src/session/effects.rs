//! The handlers of the effects, apart from tool calls.

use std::rc::Rc;

use agent_kernel::{Error as Raised, Host, Value as Kernel};
use serde_json::{Value, json};

use super::budget::Spending;
use super::run::{Agent, Run};
use crate::error::{Error, Result};
use crate::rules::Verdict;
use crate::source::Package;
use crate::world::{Answer, Call, Output, Question, tokens_of};

pub(super) const TAGS: &str =
    "jern/llm-call jern/tool-call jern/log jern/spawn jern/remember jern/recall";
const MAX_DEPTH: u32 = 2;

/// What the memory answered, or why it did not.
pub(super) type Remembered<T> = std::result::Result<T, String>;

impl Host for Run {
    fn perform(&mut self, tag: &str, value: Kernel) -> agent_kernel::Result<Kernel> {
        self.check_interrupt()?;
        self.check_program_time()?;
        let malformed =
            |form: &str| Raised::new(format!("{tag} takes {form}, not {}", value.show(200)));
        let text = |key| value.get(key).and_then(Kernel::as_str);
        match tag {
            "jern/llm-call" => self.call_model(&value),
            "jern/tool-call" => {
                let name = text("name").ok_or_else(|| malformed("(:name TEXT :input LIST)"))?;
                let input = value.get("input").map_or(Ok(json!({})), Kernel::to_json)?;
                Ok(Kernel::from_json(&self.call_tool(Call { name: name.into(), input })?))
            }
            "jern/log" => {
                self.record("log", json!({"data": value.to_json()?}))?;
                Ok(Kernel::Inert)
            }
            "jern/spawn" => {
                let agent = value.get("agent").filter(|agent| !agent.is_null());
                let task = text("task").filter(|_| agent.is_none_or(|it| it.as_str().is_some()));
                let task =
                    task.ok_or_else(|| malformed("(:task TEXT), and perhaps :agent TEXT"))?;
                Ok(Kernel::from_json(&self.spawn(task, text("agent"))?))
            }
            "jern/remember" => {
                let entry = text("key").zip(text("value"));
                let (key, note) = entry.ok_or_else(|| malformed("(:key TEXT :value TEXT)"))?;
                Ok(self.remember(key, note)?.is_ok().into())
            }
            "jern/recall" => {
                let found = self.recall(value.as_str().ok_or_else(|| malformed("a string"))?)?;
                Ok(found.ok().flatten().map_or_else(Kernel::null, Kernel::from))
            }
            _ => Err(Raised::new(format!("nothing handles {tag}"))),
        }
    }

    fn write_line(&mut self, text: &str) -> agent_kernel::Result<()> {
        self.check_program_time()?;
        self.world.user.show(Output::Line(text));
        Ok(())
    }
}

impl Run {
    fn call_model(&mut self, request: &Kernel) -> agent_kernel::Result<Kernel> {
        let json = request.to_json()?;
        let object = json.as_object().filter(|_| json["messages"].is_array());
        let object =
            object.ok_or_else(|| Raised::new("jern/llm-call takes (:messages VECTOR …)"))?;
        let is_top = self.is_top();
        self.progress.iter_mut().filter(|_| is_top).for_each(|progress| progress.sent(request));
        self.check_budget()?;
        self.spending.calls += 1;
        let keys = self.world.trace.request_keys(object);
        self.record("llm-call", keys)?;
        let reply = self.world.model.call(&json, &mut *self.world.user);
        self.world.user.show(Output::EndOfReply);
        let response = match reply {
            Ok(response) => response,
            Err(error) => {
                let is_full = matches!(error, Error::ContextFull(_));
                self.record(
                    "llm-error",
                    json!({"error": error.to_string(), "context_full": is_full}),
                )?;
                // An agent can send less, and a model can mend its own program.
                let is_mendable = self.agent.program.is_some() && matches!(error, Error::Failed(_));
                return Err(if is_full || is_mendable {
                    Raised::new(error.to_string())
                } else {
                    error.into()
                });
            }
        };
        let (input, output) = tokens_of(&response);
        self.spending.tokens = self.spending.tokens.saturating_add(input).saturating_add(output);
        self.record("llm-response", json!({"response": response}))?;
        self.progress.iter_mut().filter(|_| is_top).for_each(|it| it.replied(&response));
        Ok(Kernel::from_json(&response))
    }

    /// Only a person extends a budget: `--yes` and `--auto` do not.
    fn check_budget(&mut self) -> Result<()> {
        let Some(subject) = self.spending.exhausted(self.configuration.settings.budget) else {
            return Ok(());
        };
        let used = json!({"llm_calls": self.spending.calls, "tokens": self.spending.tokens});
        let prompt = "Grant as much again?";
        if self.ask(&Question { subject: &subject, detail: "", prompt, always: None })?
            == Answer::Yes
        {
            self.spending = Spending::default();
            return self.record("budget-extended", used);
        }
        self.record("budget-denied", used)?;
        Err(Error::Budget(format!("{subject}; raise --budget, or \"budget\" in jern.json")))
    }

    fn spawn(&mut self, task: &str, agent: Option<&str>) -> Result<Value> {
        self.record("spawn", json!({"spec": {"task": task, "agent": agent}}))?;
        let result = match self.run_subagent(task, agent) {
            Ok(text) => json!({"content": text, "is_error": false}),
            Err(error @ (Error::Interrupted | Error::Budget(_))) => return Err(error),
            Err(error) => {
                json!({"content": format!("the subagent failed: {error}"), "is_error": true})
            }
        };
        self.record("spawn-result", json!({"result": result}))?;
        Ok(result)
    }

    fn run_subagent(&mut self, task: &str, agent: Option<&str>) -> Result<String> {
        if self.agent.depth == MAX_DEPTH {
            return Err(Error::Failed(format!("subagents nest at most {MAX_DEPTH} deep")));
        }
        let package = match agent {
            Some(name) => Rc::new(Package::named(&self.configuration.places.root, name)?),
            None => self.agent.package.clone(),
        };
        self.subagents += 1;
        let child = Agent::new(package, Some(self.subagents), self.agent.depth + 1);
        let parent = std::mem::replace(&mut self.agent, child);
        let answer = self.load().and_then(|()| self.run_task(task));
        self.agent = parent;
        answer
    }

    pub(super) fn remember(&mut self, key: &str, value: &str) -> Result<Remembered<()>> {
        let (mut keys, allowed) = self.decide_memory("remember", key, value)?;
        let stored = allowed.and_then(|()| self.with_memory(|it| it.world.memory.set(key, value)));
        (keys["allowed"], keys["value"]) = (stored.is_ok().into(), value.into());
        self.record("memory-remember", keys).map(|()| stored)
    }

    pub(super) fn recall(&mut self, key: &str) -> Result<Remembered<Option<String>>> {
        let (mut keys, allowed) = self.decide_memory("recall", key, "")?;
        let found = allowed.and_then(|()| self.with_memory(|it| it.world.memory.get(key)));
        let value = found.as_ref().ok().and_then(Option::as_ref);
        (keys["allowed"], keys["found"]) = (found.is_ok().into(), value.is_some().into());
        keys["value"] = json!(value);
        self.record("memory-recall", keys).map(|()| found)
    }

    /// Source gets only `#f` or `:null` from a memory that is broken, so the user is told why.
    fn with_memory<T>(&mut self, access: impl FnOnce(&mut Self) -> Result<T>) -> Remembered<T> {
        let result = access(self).map_err(|error| error.to_string());
        result.inspect_err(|problem| self.world.user.show(Output::Notice(problem)))
    }

    /// The keys of the access's event, and whether it may go ahead.
    fn decide_memory(
        &mut self,
        op: &str,
        key: &str,
        value: &str,
    ) -> Result<(Value, Remembered<()>)> {
        let decision = self.configuration.policy.decide_memory(op, key);
        let keys = json!({"key": key, "decision": decision.verdict.as_str(), "by": decision.by});
        let allowed = match decision.verdict {
            Verdict::Allow => Ok(()),
            Verdict::Deny(reason) => Err(reason),
            Verdict::Ask => {
                let missing = "policy.memory does not allow this";
                self.approve(op, &format!("{op}: {key}"), value, missing)?.map(drop)
            }
        };
        Ok((keys, allowed))
    }
}
