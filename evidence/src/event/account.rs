//! What the built-in agent says that its own policy decided. It is written inside the sandbox, where
//! any command could have changed it, so it proves nothing.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The agent's own account of its tool calls and its use of the memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AgentAccount {
    pub allowed: u64,
    pub denied: u64,
    /// The first different denials.
    pub denials: Vec<AgentDenial>,
    pub denials_omitted: u64,
    /// The first reads and writes, in order.
    pub memory: Vec<MemoryAccess>,
    pub memory_omitted: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AgentDenial {
    pub tool: String,
    /// The layer that decided.
    pub by: String,
    pub refusal: String,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MemoryAccess {
    pub action: MemoryOperation,
    pub key: String,
    pub allowed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemoryOperation {
    Read,
    Write,
}
