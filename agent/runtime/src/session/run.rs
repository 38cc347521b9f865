//! What a run and its subagents share, and how they record and ask.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use agent_kernel::{Env, Interpreter, Limits};
use serde_json::Value;

use super::budget::Spending;
use super::progress::Progress;
use crate::config::Configuration;
use crate::error::{Error, Result};
use crate::receipt::Receipt;
use crate::source::Package;
use crate::world::{Answer, Question, World};

/// The events that change the account that an attempt's runner reads.
const ACCOUNTED: &str =
    "run-started policy-decision approval-denied memory-recall memory-remember run-finished";

pub(crate) const NOBODY_TO_ASK: &str = "and there is nobody to ask";

pub(super) struct Run {
    pub(super) world: World,
    pub(super) configuration: Configuration,
    pub(super) interrupt: Arc<AtomicBool>,
    /// The events so far, summed up.
    pub(super) tally: Receipt,
    pub(super) spending: Spending,
    pub(super) approves_all: bool,
    /// The tools that the user answered `a` for.
    pub(super) always: HashSet<String>,
    /// How long the user has taken to answer, which no time limit counts.
    pub(super) waited: Duration,
    pub(super) subagents: u32,
    /// The agent that is running now.
    pub(super) agent: Agent,
    /// Only during a turn of a chat.
    pub(super) progress: Option<Progress>,
}

pub(super) struct Agent {
    pub(super) package: Rc<Package>,
    pub(super) env: Env,
    /// Where `kernel_eval` keeps its definitions.
    pub(super) programs: Env,
    /// A subagent's number in the trace.
    pub(super) number: Option<u32>,
    pub(super) depth: u32,
    /// While a model's program runs: when it started, and [`Run::waited`] then.
    pub(super) program: Option<(Instant, Duration)>,
}

impl Agent {
    pub(super) fn new(package: Rc<Package>, number: Option<u32>, depth: u32) -> Self {
        let env = agent_kernel::environment();
        Self { package, programs: env.child(), env, number, depth, program: None }
    }
}

impl Run {
    pub(super) fn record(&mut self, event: &str, mut keys: Value) -> Result<()> {
        if let Some(number) = self.agent.number {
            keys["spawn"] = number.into();
        }
        self.world.trace.write(event, &keys)?;
        self.tally.add(event, &keys);
        match &self.world.attempt {
            Some(folder) if ACCOUNTED.split(' ').any(|kind| kind == event) => {
                folder.write_account(&self.tally.account())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_interrupt(&self) -> Result<()> {
        if self.interrupt.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(super) fn ask(&mut self, question: &Question<'_>) -> Result<Answer> {
        let asked = Instant::now();
        let answer = self.world.user.ask(question);
        self.waited += asked.elapsed();
        self.check_interrupt().map(|()| answer)
    }

    /// Settles what the policy asks about. It gives who approved, or else why nobody did.
    pub(super) fn approve(
        &mut self,
        tool: &str,
        subject: &str,
        detail: &str,
        missing_grant: &str,
    ) -> Result<std::result::Result<&'static str, String>> {
        if self.approves_all || self.always.contains(tool) {
            return Ok(Ok(if self.approves_all { "auto" } else { "user" }));
        }
        Ok(match self.ask(&Question { subject, detail, prompt: "Allow?", always: Some(tool) })? {
            Answer::Yes => Ok("user"),
            Answer::Automatic => Ok("auto"),
            Answer::Always => {
                self.always.insert(tool.into());
                Ok("user")
            }
            Answer::No => Err("the user declined this".into()),
            Answer::NobodyToAsk => Err(format!("{missing_grant}, {NOBODY_TO_ASK}")),
        })
    }

    pub(super) fn interpreter(&self, limits: Limits) -> Interpreter {
        Interpreter { limits, interrupt: self.interrupt.clone() }
    }

    /// Whether the effect comes from the top agent's own source.
    pub(super) fn is_top(&self) -> bool {
        self.agent.depth == 0 && self.agent.program.is_none()
    }
}
