//! What a policy answers.

use agent_tools::{Effect, TOOLS, Tool};

/// The runtime's own tools. What they lead to is decided on its own.
const HARMLESS: &str =
    "changed_set kernel_eval memory_read memory_write policy_check session_status";

/// Every tool but those of servers.
pub(crate) fn tool_names() -> Vec<&'static str> {
    TOOLS.iter().map(|tool| tool.name).chain(HARMLESS.split(' ')).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Allow,
    Ask,
    /// With the reason that the model sees.
    Deny(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Decision {
    pub(crate) verdict: Verdict,
    /// The layer that made it.
    pub(crate) by: &'static str,
}

impl Verdict {
    /// The rule for a tool where no file says otherwise. `run_tests` has a command to run only once
    /// that command is trusted.
    pub(super) fn built_in(tool: &str) -> Self {
        let reads = Tool::named(tool).is_some_and(|tool| tool.effect == Effect::Read);
        let is_free = reads || tool == "run_tests" || HARMLESS.split(' ').any(|it| it == tool);
        if is_free { Self::Allow } else { Self::Ask }
    }

    /// As the trace has it.
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny(reason) => reason,
        }
    }
}
