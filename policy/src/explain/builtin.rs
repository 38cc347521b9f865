//! The documents from which the built-in agent takes its rules in an attempt.

use serde_json::{Value, json};

use crate::Policy;
use crate::error::file_name;
use crate::tools::{EDIT_TOOLS, RUN_TESTS};

/// What the briefing tells every agent to run. The runner decides each of these itself. The bare
/// name is not among them, since the command has hidden forms that start any program.
const RUNNERS_COMMANDS: [&str; 4] =
    ["attempt ask", "attempt call", "attempt check", "attempt start-service"];

impl Policy {
    /// The baseline that the agent trusts. `test_command` counts only under the built-in profile,
    /// which names none and whose digest cannot take in new grants. Without `memory`, the runner
    /// keeps no notes of this attempt, so a note would be lost or become part of the change.
    pub fn builtin_baseline(&self, test_command: Option<&str>, memory: bool) -> String {
        let mut rules = self.base.stated.clone();
        let shell_allow = self.base.layer.shell_allow.iter().map(String::as_str);
        let shell_allow: Vec<_> = shell_allow.chain(RUNNERS_COMMANDS).collect();
        rules.insert("shell_allow".into(), json!(shell_allow));
        rules.insert("memory".into(), json!(if memory { "allow" } else { "deny" }));
        let mut command = self.test_command();
        if self.is_built_in_profile() {
            rules.insert("allow".into(), json!([&EDIT_TOOLS[..], &[RUN_TESTS]].concat()));
            command = test_command;
        }
        let mut baseline = json!({ "policy": rules });
        if let Some(command) = command.filter(|command| !command.trim().is_empty()) {
            baseline["test_command"] = command.into();
        }
        format!("{baseline:#}\n")
    }

    /// The pinned `jern.json`, less its budget. The gateway enforces that, so that reaching it ends
    /// the attempt as it does for any agent, with the work so far judged.
    pub fn builtin_settings(&self) -> String {
        let mut settings =
            self.narrowing.as_ref().map(|narrowing| narrowing.document.clone()).unwrap_or_default();
        settings.remove("budget");
        format!("{:#}\n", Value::Object(settings))
    }

    /// The `test_command` of `jern.json`, which grants nothing by itself.
    pub fn suggested_test_command(&self) -> Option<&str> {
        self.narrowing.as_ref()?.document.get("test_command")?.as_str()
    }

    /// What to tell the owner of a policy that was written for agents that ask for no grants.
    pub fn builtin_warning(&self) -> Option<String> {
        let is_granted = |tool| self.base.layer.grants(tool);
        (!self.is_built_in_profile() && !EDIT_TOOLS.into_iter().any(is_granted)).then(|| {
            let (file, tools) = (file_name(self.source()), json!(EDIT_TOOLS));
            format!("{file} grants the built-in agent no edit tool; add {tools} to policy.allow")
        })
    }
}
