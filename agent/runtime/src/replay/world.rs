//! A model, tools, a memory and a user that all answer from a trace, and touch nothing.
//!
//! They only look at the next event. The cursor moves when the run records what it was answered,
//! and stops the run if that event was not the one to look at.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeSet;
use std::rc::Rc;

use agent_tools::{ChangedSet, Outcome, Totals, Undone};
use policy::RepoPath;
use serde_json::Value;

use super::cursor::{Cursor, kind, text};
use super::recorded::Recorded;
use crate::error::{Error, Result};
use crate::rules::{is_served, plain_path};
use crate::session::NOBODY_TO_ASK;
use crate::trace::Trace;
use crate::world::{
    Answer, Call, Growth, Memory, Model, Output, Plan, Question, Tools, User, World, edit_tools,
    workspace_tools,
};

const NO_TOTALS: &str = "max_lines_changed was not checked, and max_files_edited only against the \
    edit tools: the run had no such limit, so its trace has no totals";

#[derive(Clone)]
pub(super) struct StandIn {
    cursor: Rc<RefCell<Cursor>>,
    offered: Vec<Value>,
    is_ours: bool,
    limits_lines: bool,
    edited: BTreeSet<RepoPath>,
    /// The file that the prepared call would edit.
    editing: Option<RepoPath>,
}

impl StandIn {
    pub(super) fn new(recorded: &Recorded, cursor: Cursor, limits_lines: bool) -> Self {
        Self {
            cursor: Rc::new(cursor.into()),
            offered: recorded.tools.clone(),
            is_ours: recorded.is_ours(),
            limits_lines,
            edited: BTreeSet::new(),
            editing: None,
        }
    }

    pub(super) fn cursor(&self) -> RefMut<'_, Cursor> {
        self.cursor.borrow_mut()
    }

    pub(super) fn world(&self) -> World {
        let observer = self.clone();
        World {
            model: Box::new(self.clone()),
            tools: Box::new(self.clone()),
            memory: Box::new(self.clone()),
            user: Box::new(self.clone()),
            trace: Trace::observed(move |event| observer.cursor().observe(&event)),
            attempt: None,
        }
    }

    /// As it was counted, or else by the files that have been edited.
    fn growth(&self, totals: &Value, path: &RepoPath) -> Growth {
        let read = |it: &Value| {
            Some(Totals { files: it["files"].as_u64()?, lines: it["lines"].as_u64()? })
        };
        if let Some((before, after)) = read(&totals["before"]).zip(read(&totals["after"])) {
            return Growth { before, after };
        }
        self.cursor().notices.extend(self.limits_lines.then_some(NO_TOTALS));
        let files = self.edited.len() as u64;
        let after = Totals { files: files + u64::from(!self.edited.contains(path)), lines: 0 };
        Growth { before: Totals { files, lines: 0 }, after }
    }
}

impl Model for StandIn {
    fn name(&self) -> Option<String> {
        None
    }

    fn call(&mut self, _: &Value, _: &mut dyn User) -> Result<Value> {
        let next = self.cursor().peek(0).clone();
        match (kind(&next), text(&next["error"])) {
            ("llm-response", _) => Ok(next["response"].clone()),
            (_, error) if next["context_full"] == true => Err(Error::ContextFull(error.into())),
            (_, error) if error == Error::Interrupted.to_string() => Err(Error::Interrupted),
            (_, error) => Err(Error::Failed(error.into())),
        }
    }
}

impl Tools for StandIn {
    /// Ours are part of the agent, and may have changed. A server's, and jern's, are as recorded.
    fn definitions(&self, own: Vec<Value>) -> Vec<Value> {
        let served = self.offered.iter().filter(|tool| is_served(text(&tool["name"])));
        match self.is_ours {
            true => workspace_tools().chain(served.cloned()).chain(own).collect(),
            false => self.offered.clone(),
        }
    }

    fn is_recorded(&self) -> bool {
        true
    }

    fn sandbox(&self) -> &str {
        "none"
    }

    fn prepare(&mut self, call: &Call, has_limits: bool) -> std::result::Result<Plan, String> {
        let next = self.cursor().peek(0).clone();
        if self.is_ours && kind(&next) == "tool-call" {
            return Err(text(&self.cursor().peek(1)["result"]["content"]).into());
        }
        let subject = text(&next["call"]).split_once(": ").filter(|(tool, _)| *tool == call.name);
        let reached = next["path"].as_str().filter(|_| subject.is_some()).map(RepoPath::new);
        let written = call.input["path"].as_str().filter(|_| !is_served(&call.name));
        let path = reached.or_else(|| plain_path(written?));
        let command = match call.name.as_str() {
            "shell" => call.input["command"].as_str(),
            "run_tests" => subject.map(|(_, line)| line),
            _ => None,
        };
        self.editing = path.clone().filter(|_| edit_tools().any(|tool| tool == call.name));
        // An edit that could not be made has no totals, and adds to none.
        let could_be_made = !self.is_ours || next["path"].is_string();
        let counted = self.editing.as_ref().filter(|_| has_limits && could_be_made);
        let growth = counted.map(|path| self.growth(&next["totals"], path));
        Ok(Plan { path, command: command.map(Into::into), diff: None, growth })
    }

    fn carry_out(&mut self) -> Outcome {
        let result = self.cursor().peek(0)["result"].clone();
        let is_error = result["is_error"] == true;
        self.edited.extend(self.editing.take().filter(|_| !is_error));
        Outcome { content: text(&result["content"]).into(), is_error, ..Outcome::default() }
    }

    fn changed_set(&mut self) -> std::result::Result<ChangedSet, String> {
        Err("a replay has no workspace".into())
    }

    fn undo(&mut self) -> std::result::Result<Undone, String> {
        Err("a replay has no workspace".into())
    }
}

impl Memory for StandIn {
    fn get(&mut self, _: &str) -> Result<Option<String>> {
        Ok(self.cursor().peek(0)["value"].as_str().map(Into::into))
    }

    fn set(&mut self, _: &str, _: &str) -> Result<()> {
        Ok(())
    }
}

impl User for StandIn {
    fn show(&mut self, _: Output<'_>) {}

    fn ask(&mut self, _: &Question<'_>) -> Answer {
        let cursor = self.cursor();
        let (next, then) = (cursor.peek(0), cursor.peek(1));
        let reason = next.get("reason").unwrap_or(&then["result"]["content"]);
        match kind(next) {
            "tool-call" | "budget-extended" => Answer::Yes,
            "memory-recall" | "memory-remember" if next["allowed"] != false => Answer::Yes,
            _ if text(reason).ends_with(NOBODY_TO_ASK) => Answer::NobodyToAsk,
            _ => Answer::No,
        }
    }
}
