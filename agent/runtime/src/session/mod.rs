//! One run of an agent, from the first line of its trace to the last.

mod agent;
mod budget;
mod effects;
mod own_tools;
mod progress;
mod run;
mod tool_call;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use agent_kernel::{Env, ErrorKind, Limits, Value as Kernel};
use serde_json::{Value, json};

use self::progress::Progress;
pub(crate) use self::run::NOBODY_TO_ASK;
use self::run::{Agent, Run};
use crate::config::Configuration;
use crate::error::{Error, Result};
use crate::source::{Package, Source};
use crate::trace::SCHEMA_VERSION;
use crate::world::World;

/// What a run is started for.
pub struct Start<'a> {
    pub run_id: &'a str,
    /// `run`, `chat`, `ui`, `repl`, `script` or `test`.
    pub command: &'a str,
    pub task: Option<&'a str>,
    pub package: Package,
    /// Whether each question of the policy is answered with yes.
    pub approves_all: bool,
    /// Setting it ends what the session is doing. Its owner clears it.
    pub interrupt: Arc<AtomicBool>,
}

pub struct Session {
    run: Run,
    started: Instant,
    is_loaded: bool,
    /// What the model is told with the user's next message.
    news: String,
    has_chatted: bool,
}

impl Session {
    /// Opens the trace. No source runs yet. Call [`Self::finish`] whatever happens afterwards.
    pub fn start(configuration: Configuration, world: World, start: Start<'_>) -> Result<Self> {
        let layers = configuration.policy.layers();
        let brief = |layer: &Value| -> Value {
            ["source", "digest", "protected"]
                .into_iter()
                .map(|key| (key, layer[key].clone()))
                .collect()
        };
        let opening = json!({
            "schema_version": SCHEMA_VERSION,
            "runnerd_version": env!("CARGO_PKG_VERSION"),
            "run_id": start.run_id,
            "command": start.command,
            "task": start.task,
            "model": world.model.name(),
            "agent": start.package.name,
            "budget": configuration.settings.budget,
            "config": configuration.for_source(),
            "sandbox": world.tools.sandbox(),
            "policy": layers.iter().map(brief).collect::<Value>(),
        });
        let mut run = Run {
            world,
            configuration,
            interrupt: start.interrupt,
            tally: Default::default(),
            spending: Default::default(),
            approves_all: start.approves_all,
            always: Default::default(),
            waited: Duration::ZERO,
            subagents: 0,
            agent: Agent::new(Rc::new(start.package), None, 0),
            progress: None,
        };
        run.record("run-started", opening)?;
        layers.into_iter().try_for_each(|layer| run.record("policy-layer", layer))?;
        Ok(Self {
            run,
            started: Instant::now(),
            is_loaded: false,
            news: String::new(),
            has_chatted: false,
        })
    }

    /// Evaluates the workspace's skills and the package, unless that has been done.
    pub fn load(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_loaded, true) { Ok(()) } else { self.run.load() }
    }

    /// Calls `run-agent`, and returns its final text.
    pub fn run_task(&mut self, task: &str) -> Result<String> {
        self.load()?;
        self.run.run_task(task)
    }

    /// Calls `chat-turn`. `messages` is oldest first, and is whole afterwards however the turn
    /// ended.
    pub fn chat_turn(&mut self, messages: &mut Vec<Value>, text: &str) -> Result<()> {
        self.load()?;
        let text = std::mem::take(&mut self.news) + text;
        let mut keys = json!({"text": text});
        // A replay of a resumed chat starts from them.
        if !std::mem::replace(&mut self.has_chatted, true) && !messages.is_empty() {
            keys["earlier"] = messages.clone().into();
        }
        self.run.record("chat-turn", keys)?;
        let newest_first = Kernel::list(messages.iter().rev().map(Kernel::from_json));
        self.run.progress = Some(Progress::default());
        let answer = self.run.enter("chat-turn", vec![newest_first, text.into()]);
        let progress = self.run.progress.take().unwrap_or_default();
        match answer.and_then(|answer| self.conversation_in(&answer)) {
            Ok(longer) => *messages = longer,
            Err(error) => {
                let ending = match error {
                    Error::Interrupted => "[The user interrupted this turn.]",
                    _ => "[An error ended this turn.]",
                };
                if let Some(longer) = progress.conversation(messages, ending) {
                    *messages = longer;
                }
                if matches!(error, Error::Interrupted) {
                    self.run.record("turn-interrupted", json!({"messages": messages.len()}))?;
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// Evaluates source in the agent's environment. It gives the last value, unless that is
    /// `#inert`.
    pub fn evaluate(&mut self, source: &Source) -> Result<Option<String>> {
        self.load()?;
        let value = self.run.evaluate(source)?;
        Ok((value != Kernel::Inert).then(|| value.to_string()))
    }

    /// Evaluates sources in a new environment below the agent's, in which `define` binds names
    /// first. The procedures that they define run with the agent's own rights.
    pub(crate) fn load_beside(&mut self, define: impl Fn(&Env), sources: &[&Source]) -> Result<()> {
        self.load()?;
        let text = "(make-environment (get-current-environment))".into();
        let Kernel::Env(env) = self.run.evaluate(&Source { name: "test".into(), text })? else {
            return Err(Error::Invalid("the package must not redefine make-environment".into()));
        };
        define(&env);
        let interpreter = self.run.interpreter(Limits::default());
        for Source { name, text } in sources {
            interpreter.load(&mut self.run, &env, name, text)?;
        }
        Ok(())
    }

    pub(crate) fn call(&mut self, procedure: &Kernel) -> Result<Kernel> {
        Ok(self.run.interpreter(Limits::default()).call(&mut self.run, procedure, Vec::new())?)
    }

    /// Whether source ends inside a list or a string.
    pub fn is_incomplete(text: &str) -> bool {
        agent_kernel::read("", text).is_err_and(|error| error.kind() == ErrorKind::Incomplete)
    }

    /// Takes back the agent's latest edit, and says what that did.
    pub fn undo(&mut self) -> Result<String> {
        let undone = self.run.world.tools.undo().map_err(Error::Failed)?;
        let path = undone.path.to_string();
        self.news += &format!("[The user took back your latest edit of {path}.]\n");
        self.run.record("undo", json!({"path": path, "hash": undone.removed_commit}))?;
        Ok(undone.to_string())
    }

    /// Ends the trace, and the servers that the world started.
    pub fn finish(mut self, error: Option<&Error>) -> Result<()> {
        let status = match error {
            None => "ok",
            Some(Error::Interrupted) => "interrupted",
            Some(_) => "error",
        };
        let duration = u64::try_from(self.started.elapsed().as_millis()).unwrap_or(u64::MAX);
        let mut keys = json!({"status": status, "duration_ms": duration});
        if let Some(error) = error.filter(|_| status == "error") {
            keys["reason"] = error.to_string().into();
        }
        self.run.record("run-finished", keys)
    }

    fn conversation_in(&self, answer: &Kernel) -> Result<Vec<Value>> {
        let messages = answer.to_vec().filter(|all| all.iter().all(|it| it.get("role").is_some()));
        let messages = messages.ok_or_else(|| {
            let (file, answer) = (&self.run.agent.package.main.name, answer.show(200));
            Error::Failed(format!(
                "chat-turn of {file} answered {answer}, and not a list of messages"
            ))
        })?;
        Ok(messages.iter().rev().map(Kernel::to_json).collect::<agent_kernel::Result<_>>()?)
    }
}
