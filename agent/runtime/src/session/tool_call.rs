//! The way of every tool call: prepare, decide, approve, carry out. Each step is recorded.

use agent_tools::{Outcome, Totals};
use serde_json::{Value, json};

use super::own_tools;
use super::run::Run;
use crate::error::Result;
use crate::rules::{Decision, Verdict};
use crate::world::{Call, Output, Plan};

impl Run {
    /// The result has `content` and `is_error`. A denial is a result too.
    pub(super) fn call_tool(&mut self, call: Call) -> Result<Value> {
        let (plan, decision) = self.decide(&call);
        self.check_interrupt()?;
        let result = match self.admit(&call, plan.as_ref().ok(), decision)? {
            Ok(()) => self.carry_out(&call, plan)?,
            Err(reason) => {
                self.world.user.show(Output::Notice(&format!("denied {}: {reason}", call.name)));
                json!({"content": format!("denied: {reason}"), "is_error": true})
            }
        };
        let is_top = self.is_top();
        if let Some(progress) = self.progress.as_mut().filter(|_| is_top) {
            progress.called(call, result.clone());
        }
        self.check_interrupt().map(|()| result)
    }

    /// What the call would do, or why it cannot be made; and what the policy says to it.
    pub(super) fn decide(&mut self, call: &Call) -> (std::result::Result<Plan, String>, Decision) {
        let policy = &self.configuration.policy;
        let plan = match own_tools::check(call) {
            Some(checked) => checked.map(|()| Plan::default()),
            None => self.world.tools.prepare(call, policy.limits() != (None, None)),
        };
        let decision = policy.decide_call(call, plan.as_ref().ok());
        (plan, decision)
    }

    fn admit(
        &mut self,
        call: &Call,
        plan: Option<&Plan>,
        Decision { verdict, by }: Decision,
    ) -> Result<std::result::Result<(), String>> {
        // Nobody is asked about a call that can only answer with its mistake.
        if plan.is_none() && verdict == Verdict::Ask {
            return Ok(Ok(()));
        }
        let nothing = Plan::default();
        let Plan { path, command, diff, growth } = plan.unwrap_or(&nothing);
        let subject = subject_of(call, plan);
        let mut keys = json!({"call": subject, "decision": verdict.as_str(), "by": by});
        if let Some(path) = path {
            keys["path"] = path.to_string().into();
        }
        if let Some(growth) = growth {
            let totals = |Totals { files, lines }| json!({"files": files, "lines": lines});
            keys["totals"] =
                json!({"before": totals(growth.before), "after": totals(growth.after)});
        }
        self.record("policy-decision", keys)?;
        match verdict {
            Verdict::Allow => return Ok(Ok(())),
            Verdict::Deny(reason) => return Ok(Err(reason)),
            Verdict::Ask => {}
        }
        let (detail, missing) = match command {
            Some(_) => {
                (String::new(), "no entry of policy.shell_allow covers this whole line".into())
            }
            None => (
                diff.clone().unwrap_or_else(|| format!("{:#}", call.input)),
                format!("policy.allow does not grant {}", call.name),
            ),
        };
        match self.approve(&call.name, &subject, &detail, &missing)? {
            Ok(by) => self.record("approval-granted", json!({"call": subject, "by": by})).map(Ok),
            Err(reason) => {
                self.record("approval-denied", json!({"call": subject, "reason": reason}))?;
                Ok(Err(reason))
            }
        }
    }

    fn carry_out(&mut self, call: &Call, plan: std::result::Result<Plan, String>) -> Result<Value> {
        self.record("tool-call", json!({"call": {"name": call.name, "input": call.input}}))?;
        let subject = &subject_of(call, plan.as_ref().ok());
        let diff = plan.as_ref().ok().and_then(|plan| plan.diff.as_deref());
        self.world.user.show(Output::Call { subject, input: &call.input, diff });
        let is_recorded = self.world.tools.is_recorded() && own_tools::is_report(&call.name);
        let outcome = match plan.err() {
            Some(content) => Outcome { content, is_error: true, ..Outcome::default() },
            None if own_tools::is_own(&call.name) && !is_recorded => {
                let answer = self.answer_own(call)?;
                let is_error = answer.is_err();
                Outcome {
                    content: answer.unwrap_or_else(|why| why),
                    is_error,
                    ..Outcome::default()
                }
            }
            None => self.world.tools.carry_out(),
        };
        let result = json!({"content": outcome.content, "is_error": outcome.is_error});
        let path = outcome.edited.map(|path| path.to_string());
        let mut keys = json!({"result": result});
        if let Some(path) = &path {
            keys["path"] = path.as_str().into();
        }
        self.record("tool-result", keys)?;
        let (content, is_error) = (&outcome.content, outcome.is_error);
        self.world.user.show(Output::Result { content, is_error });
        if let Some(hash) = outcome.commit {
            self.record("git-commit", json!({"hash": hash, "path": path}))?;
        }
        outcome.notice.iter().for_each(|notice| self.world.user.show(Output::Notice(notice)));
        Ok(result)
    }
}

/// Such as `shell: make`.
fn subject_of(call: &Call, plan: Option<&Plan>) -> String {
    let planned =
        plan.and_then(|it| it.command.clone().or(it.path.as_ref().map(ToString::to_string)));
    let about = planned.as_deref().or(call.input["path"].as_str());
    about.map_or(call.name.clone(), |about| format!("{}: {about}", call.name))
}
