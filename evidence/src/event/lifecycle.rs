//! What an attempt was asked to do, under which rules, and how it came to an end.

use policy::{Lock, Source};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::string_enum;

/// The first event. Build it with `..Started::default()`, which fills in the versions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Started {
    pub schema: u32,
    pub runner_version: String,
    /// The path or URL, without credentials.
    pub repo: String,
    /// The same for every spelling of one repository.
    pub repo_id: String,
    /// The revision as the caller named it.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub rev: Option<String>,
    pub task: Option<String>,
    /// Empty when a recipe, named by `agent`, supplies it.
    pub command: Vec<String>,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub caller: Option<String>,
    /// Above 1 when a host was lost and the attempt ran again.
    pub try_number: u32,
    /// The attempt whose recording stands in for the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
}

impl Default for Started {
    fn default() -> Self {
        Self {
            schema: crate::SCHEMA,
            runner_version: env!("CARGO_PKG_VERSION").to_owned(),
            repo: String::new(),
            repo_id: String::new(),
            rev: None,
            task: None,
            command: Vec::new(),
            agent: None,
            session: None,
            caller: None,
            try_number: 1,
            replay_of: None,
        }
    }
}

/// The policy after every layer has been applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyInForce {
    pub source: Source,
    pub digest: String,
    pub max_files_edited: Option<u64>,
    pub max_lines_changed: Option<u64>,
    pub hosts: Vec<String>,
    /// Further hosts, for the setup phase only.
    pub setup_hosts: Vec<String>,
    pub services: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstreams: Vec<String>,
    pub allow_ranges: Vec<String>,
    pub token_cap: Option<u64>,
    /// Absent from logs that were written before the lock was a choice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Image {
    pub name: String,
    /// The host's own file system has none.
    pub digest: Option<String>,
}

/// A further repository, which the attempt could read at `/repos/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct OtherRepo {
    pub name: String,
    /// The path or URL, without credentials.
    pub repo: String,
    pub commit: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Setup {
    /// What ran before `command`, as the image's root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_command: Option<String>,
    pub command: String,
    /// A snapshot stood in for running the command.
    pub restored: bool,
    pub exit_code: Option<i32>,
    pub snapshot_kept: bool,
    /// Why a snapshot that was asked for was not kept.
    pub not_kept_because: Option<String>,
    /// The end of the output, if the command failed.
    pub output_tail: Option<String>,
}

string_enum! {
    /// Something that gave an attempt more of the kernel than the usual filter does.
    KernelAccess {
        Containers = "containers",
        NestedSandboxes = "nested_sandboxes",
        RootSetup = "root_setup",
    }
}

impl KernelAccess {
    pub const fn explain(self) -> &'static str {
        match self {
            Self::Containers => "containers may use namespaces, mounts and the packet filter",
            Self::NestedSandboxes => "every command may use namespaces and mounts",
            Self::RootSetup => "setup is the image's root, and may use namespaces and mounts",
        }
    }
}

string_enum! {
    /// Why the agent stopped.
    Ended {
        Exit = "exit",
        Asked = "asked",
        Timeout = "timeout",
        TokenCap = "token_cap",
        OutOfMemory = "out_of_memory",
        Cancelled = "cancelled",
        Interrupted = "interrupted",
    }
}

string_enum! {
    /// What became of an attempt.
    Outcome {
        Published = "published",
        NoChange = "no_change",
        Failed = "failed",
        Rejected = "rejected",
        Refused = "refused",
        /// The change of a shell or a replay passed the gate, and nobody asked to publish it.
        NotPublished = "not_published",
    }
}

impl Outcome {
    /// The exit status of `runnerd run`.
    pub const fn exit_status(self) -> u8 {
        match self {
            Self::Published | Self::NoChange | Self::NotPublished => 0,
            Self::Failed => 1,
            Self::Rejected => 2,
            Self::Refused => 3,
        }
    }
}
