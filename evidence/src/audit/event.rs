//! What the audit log can say.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Entry, Network, OTHERS, SCHEMA, string_enum};

/// An agent can invent any number of names.
const DENIED_HOSTS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEvent {
    /// On every line, because one log outlives many versions of the runner.
    pub schema: u32,
    /// A user, a token's name or an attempt.
    pub actor: String,
    /// The log had a checkpoint when this was written, so it must have one now.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checkpointed: bool,
    #[serde(flatten)]
    pub action: Action,
}

/// What was done. The record names the attempt, where there is one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Action {
    Dispatched {
        repo: String,
        session: Option<String>,
    },
    Cancelled,
    /// A person got a terminal in the attempt.
    Attached,
    PublishRetried,
    /// The attempt's evidence was deleted, as retention does.
    EvidenceRemoved,
    ServiceStarted {
        service: String,
    },
    /// An attempt's connections and denials, at its end.
    Egress {
        allowed: Vec<HostCount>,
        denied: Vec<HostCount>,
    },
    /// An attempt stored memory.
    MemoryWritten {
        repo: String,
        bytes: u64,
        digest: String,
    },
    /// A person changed memory.
    MemoryEdited {
        repo: String,
        bytes: u64,
        digest: String,
    },
    MemoryDeleted {
        repo: String,
    },
    Claim {
        repo: String,
        claim: String,
        action: ClaimChange,
    },
    TokenCreated {
        name: String,
        role: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        repos: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expires: Option<jiff::Timestamp>,
    },
    TokenRevoked {
        name: String,
    },
    KeyRotated {
        key_id: String,
    },
    Drained,
    /// The log no longer had its last checkpoint, so lines before this one may be lost.
    CheckpointFailed {
        cause: String,
    },
    TornLine {
        bytes: u64,
    },
    /// A kind from a later version.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostCount {
    pub host: String,
    pub count: u64,
}

impl Action {
    /// `None` if the attempt had no traffic.
    pub fn egress(network: &Network) -> Option<Self> {
        let entry = |host: &str, count| HostCount { host: host.into(), count };
        let allowed = network.allowed.iter();
        let allowed: Vec<_> =
            allowed.map(|it| entry(&it.host, it.connections.saturating_add(it.fetches))).collect();
        let mut by_count: Vec<_> = network.denied.iter().collect();
        by_count.sort_by_key(|denied| Reverse(denied.count));
        let mut counts = BTreeMap::<&str, u64>::new();
        for denied in by_count {
            let is_named = counts.len() < DENIED_HOSTS || counts.contains_key(&*denied.host);
            let count = counts.entry(if is_named { &denied.host } else { OTHERS }).or_default();
            *count = count.saturating_add(denied.count);
        }
        let denied: Vec<_> = counts.into_iter().map(|(host, count)| entry(host, count)).collect();
        (allowed.len() + denied.len() > 0).then_some(Self::Egress { allowed, denied })
    }

    /// The id of the repository whose memory or claims it concerns.
    pub fn repo_id(&mut self) -> Option<&mut String> {
        match self {
            Self::MemoryWritten { repo, .. }
            | Self::MemoryEdited { repo, .. }
            | Self::MemoryDeleted { repo }
            | Self::Claim { repo, .. } => Some(repo),
            _ => None,
        }
    }

    /// Replaces a repository's id with its name, for showing. `names` is by id.
    pub fn name_repo(&mut self, names: &BTreeMap<String, String>) {
        if let Some(repo) = self.repo_id()
            && let Some(name) = names.get(repo)
        {
            repo.clone_from(name);
        }
    }
}

string_enum! {
    /// What was done to a claim.
    ClaimChange {
        Suggested = "suggested",
        Added = "added",
        Held = "held",
        Edited = "edited",
        Retired = "retired",
        Deleted = "deleted",
    }
}

impl Entry for AuditEvent {
    fn torn_line(bytes: u64) -> Self {
        Self::new("runnerd", Action::TornLine { bytes })
    }
}

impl AuditEvent {
    pub fn new(actor: &str, action: Action) -> Self {
        Self { schema: SCHEMA, actor: actor.to_owned(), checkpointed: true, action }
    }
}
