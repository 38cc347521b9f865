//! Tool names, the patterns that match them, and refusals.

mod list;
mod text;

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) use self::list::CHECK_CHANGE;
pub use self::list::{ClaimKind, OFFERED, Tool};
pub use self::text::{List, Text};
use crate::Source;
use crate::error::file_name;

pub(crate) const START_SERVICE: &str = "mcp__jern__start_service";
pub(crate) const ASK_HUMAN: &str = "mcp__jern__ask_human";
/// The tools with which the built-in agent and jern change files.
pub(crate) const EDIT_TOOLS: [&str; 4] = ["edit_file", "edit_symbol", "apply_patch", "write_file"];
pub(crate) const RUN_TESTS: &str = "run_tests";
/// A policy names a tool with this before its name.
pub const PREFIX: &str = "mcp__jern__";

/// The names that stand for a group of an agent's own tools, as jern defines them.
pub const PACKS: [(&str, &[&str]); 6] = [
    ("pack:edit", &EDIT_TOOLS),
    ("pack:git", &["git_status", "git_diff", "git_log", "git_blame", "changed_set"]),
    ("pack:memory", &["memory_read", "memory_write"]),
    (
        "pack:read",
        &[
            "read_file",
            "list_dir",
            "file_tree",
            "grep",
            "symbols",
            "outline",
            "read_symbol",
            "references",
        ],
    ),
    ("pack:session", &["policy_check", "session_status"]),
    ("pack:verify", &[RUN_TESTS]),
];

/// An entry of `allow` or `deny`: a name, the start of one and `*`, or a pack.
#[derive(Clone, Debug)]
pub(crate) struct ToolPattern(String);

impl ToolPattern {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.strip_suffix('*').unwrap_or(text).contains('*') {
            return Err(format!(
                "{text:?} has \"*\" before its end; write a whole name, or a start like \"mcp__*\""
            ));
        }
        Ok(Self(text.to_owned()))
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        match self.pack() {
            Some(tools) => tools.contains(&name),
            None => self.0.strip_suffix('*').map_or(self.0 == name, |it| name.starts_with(it)),
        }
    }

    fn pack(&self) -> Option<&'static [&'static str]> {
        PACKS.into_iter().find_map(|(name, tools)| (name == self.0).then_some(tools))
    }

    pub(crate) fn is_enforced_here(&self) -> bool {
        OFFERED.iter().any(|name| self.matches(name))
    }

    /// Whether it names a pack that is not one of [`PACKS`], such as one of a later jern.
    pub(crate) fn is_unknown_pack(&self) -> bool {
        self.0.starts_with("pack:") && self.pack().is_none()
    }

    /// The full name of the offered tool, if this is its short name.
    pub(crate) fn full_name(&self) -> Option<&'static str> {
        OFFERED.into_iter().find(|name| name.strip_prefix(PREFIX) == Some(&self.0))
    }
}

impl fmt::Display for ToolPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Why a tool may not be called.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub tool: String,
    pub source: Source,
    /// The `deny` entry that matched. Without one, the layer's `allow` lacks the tool.
    pub denied_by: Option<String>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tool, file) = (self.tool.escape_debug(), file_name(self.source));
        match &self.denied_by {
            Some(entry) => write!(f, "{tool} is denied by {entry:?} in policy.deny of {file}"),
            None => write!(f, "{tool} is not granted by policy.allow of {file}"),
        }
    }
}

impl std::error::Error for Refusal {}
