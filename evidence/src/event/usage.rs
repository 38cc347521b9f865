//! What the agent used: tools, the forge, the model, memory and output.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::string_enum;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub tool: String,
    pub ok: bool,
    /// What the agent was told, if the call was refused or failed.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct ForgeRead {
    pub tool: String,
    /// The issue or pull request, if the tool reads one.
    pub number: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelCall {
    /// `anthropic`, `openai`, or the name of a further provider.
    pub provider: String,
    /// Such as `messages`, `responses` or `chat_completions`.
    pub api: String,
    pub model: Option<String>,
    /// The HTTP status that the agent got.
    pub status: u16,
    /// Includes `cached_tokens`.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// The provider's own count never arrived.
    pub estimated: bool,
    pub error: Option<String>,
}

string_enum! {
    /// What happened to the repository's memory.
    MemoryAction {
        Restored = "restored",
        Updated = "updated",
        NotStored = "not_stored",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Output {
    pub bytes_kept: u64,
    pub bytes_dropped: u64,
}

/// An attempt's limits, and the most that its sandboxes and its broker used. Services are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Resources {
    pub max_memory_bytes: u64,
    pub max_disk_bytes: u64,
    pub max_pids: u32,
    /// Thousandths of a core.
    pub max_millicpus: u64,
    pub timeout_seconds: u64,
    /// With the page cache. Absent if the kernel does not count it.
    pub peak_memory_bytes: Option<u64>,
    /// Looked at twice a second, and at the end.
    pub peak_disk_bytes: u64,
    pub cpu_milliseconds: Option<u64>,
}

/// What was kept of the model's calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Recording {
    pub steps: u64,
    /// Of the recording and the transcript together.
    pub bytes: u64,
}

/// A session so far, this attempt included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SessionTotals {
    pub attempts: u64,
    pub files_edited: u64,
    pub lines_changed: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}
