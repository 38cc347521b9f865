//! Parses, layers and digests a repository's policy, and decides what it allows.
//!
//! The crate does no I/O. It trusts no document, path or name that it is given; it trusts its
//! caller to read the documents from the pinned commit. Start at [`Policy::load`].

mod declared;
mod digest;
mod document;
mod edit_rules;
mod environment;
mod error;
mod explain;
mod hostname;
mod init;
mod json;
mod layer;
mod paths;
mod pattern;
mod policy;
mod repo_path;
mod section;
mod standalone;
mod suggest;
mod tools;
mod violation;

pub use declared::{
    Declared, Lock, MAX_TEXT_BYTES, RUNNERS_VARIABLES, Workdir, check_text, check_variable_name,
};
pub use digest::DigestError;
pub use document::{Budget, Inputs};
pub use edit_rules::EditRules;
pub use environment::{MAX_HOSTS, check_name};
pub use error::PolicyError;
pub use explain::RuleRow;
pub use hostname::{Hostname, HostnameError, WireError};
pub use init::{FirstBaseline, MANIFESTS, PastChange, Project};
pub use json::MAX_DOCUMENT_BYTES;
pub use pattern::artifact_pattern;
pub use policy::Policy;
pub use repo_path::RepoPath;
pub use standalone::{Rules, canonical_digest, parse_document};
pub use suggest::{ChangedFile, Denied};
pub use tools::{
    ClaimKind, List, OFFERED as OFFERED_TOOLS, PACKS, PREFIX as TOOL_PREFIX, Refusal, Text, Tool,
};
pub use violation::{Rule, Source, Violation, gravest_first};

/// Where a repository keeps its baseline.
pub const BASELINE_PATH: &str = ".jern/baseline.json";

/// Where a repository keeps the agent's settings, which can narrow the baseline.
pub const JERN_JSON_PATH: &str = "jern.json";
