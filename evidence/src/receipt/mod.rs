//! The receipt: a pure function of an attempt's events.

mod fold;
mod network;

use jiff::Timestamp;
use policy::{Lock, Source, Violation};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use network::{AllowedHost, DeniedHost, Network};

use crate::{
    AgentAccount, Artifacts, Ended, FileChange, ForgeRead, Image, Outcome, Output, Publication,
    Publishing, Recording, Resources, SessionTotals, Setup, StartingChange, Tests,
};

/// The entry under which a list counts names beyond those that it keeps apart.
pub const OTHERS: &str = "(others)";

/// What happened. `docs/formats.md` describes each key, and it may gain more.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub schema: u32,
    pub attempt: String,
    /// Absent exactly when the receipt is partial.
    pub outcome: Option<Outcome>,
    /// The log does not end in `finished`: the attempt is running or was cut short.
    pub partial: bool,
    pub ended: Option<Ended>,
    pub exit_code: Option<i32>,
    pub error: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    pub repo: Option<String>,
    pub task: Option<String>,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub try_number: u32,
    /// The attempt whose recording stood in for the model.
    pub replay_of: Option<String>,
    pub base_commit: Option<String>,
    /// Absent if the caller named no further repository.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<crate::OtherRepo>,
    pub policy: PolicySummary,
    pub lock: Option<Lock>,
    pub image: Option<Image>,
    /// Absent if the attempt had the usual system-call filter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernel_access: Vec<crate::KernelAccess>,
    pub setup: Option<Setup>,
    pub starting_change: Option<StartingChange>,
    /// Who had a terminal in the sandbox.
    #[serde(default)]
    pub attached: Vec<String>,
    pub change: Change,
    /// Absent unless the runner ran them.
    pub tests: Option<Tests>,
    /// Absent if there were none.
    pub artifacts: Option<Artifacts>,
    pub violations: Vec<Violation>,
    pub network: Network,
    /// Absent if the baseline declares none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstreams: Vec<UpstreamUse>,
    pub services: Services,
    pub tools: Vec<ToolUse>,
    pub forge_reads: Vec<ForgeReads>,
    pub model: ModelUse,
    /// Absent unless a command ran to an end that was logged.
    pub resources: Option<Resources>,
    /// Absent unless the model's calls were recorded to their end.
    pub recording: Option<Recording>,
    pub memory: MemoryUse,
    /// What the built-in agent says of itself. The runner has not checked it.
    pub agent_account: Option<AgentAccount>,
    pub output: Output,
    pub question: Option<String>,
    pub final_message: Option<String>,
    /// The commit that passed the gate, whether or not its push succeeded.
    pub publishing: Option<Publishing>,
    pub publication: Option<Publication>,
    pub session_totals: Option<SessionTotals>,
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PolicySummary {
    pub source: Option<Source>,
    pub digest: Option<String>,
    /// The commit that the policy was read from.
    pub commit: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    /// Whether the gate gave a verdict. Without one, the counts say nothing.
    pub judged: bool,
    pub files: Vec<FileChange>,
    pub files_edited: u64,
    pub lines_changed: u64,
    pub max_files_edited: Option<u64>,
    pub max_lines_changed: Option<u64>,
    /// New files that were left out only because of a new ignore rule.
    pub hidden: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Services {
    pub declared: Vec<String>,
    pub started: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct UpstreamUse {
    pub name: String,
    pub requests: u64,
    pub connections: u64,
    /// Requests and connections that were not passed on. The other two leave these out.
    pub refused: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ToolUse {
    pub tool: String,
    pub calls: u64,
    /// Of the calls, those that were refused or failed.
    pub refused: u64,
    /// Of the calls, those that the log counts but does not hold one by one.
    pub folded: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ForgeReads {
    #[serde(flatten)]
    pub read: ForgeRead,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ModelUse {
    pub calls: u64,
    /// Includes `cached_tokens`.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    pub token_cap: Option<u64>,
    /// Calls that were charged an estimate.
    pub estimated_calls: u64,
    pub failed_calls: u64,
    pub last_error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MemoryUse {
    pub restored: bool,
    pub updated: bool,
    /// Why the agent's version was not stored.
    pub not_stored: Option<String>,
}

/// Counts come from the broker, so they must not overflow.
fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

/// The entry at the place that a binary search gave, inserted if the search found none.
fn entry<T>(list: &mut Vec<T>, place: Result<usize, usize>, new: impl FnOnce() -> T) -> &mut T {
    let index = place.unwrap_or_else(|index| {
        list.insert(index, new());
        index
    });
    &mut list[index]
}
