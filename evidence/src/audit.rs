//! The chained log of what people and callers did.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::{During, Result};
use crate::files::{self, Lock};
use crate::string_enum;
use crate::{Credentials, Entry, Log, Reader, SCHEMA};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEvent {
    /// On every line, because one log outlives many versions of the runner.
    pub schema: u32,
    /// A user, a token's name or an attempt.
    pub actor: String,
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
    TornLine {
        bytes: u64,
    },
    /// A kind from a later version.
    #[serde(other)]
    Unknown,
}

impl Action {
    /// Replaces a repository's id with its name, for showing. `names` is by id.
    pub fn name_repo(&mut self, names: &BTreeMap<String, String>) {
        if let Self::MemoryWritten { repo, .. }
        | Self::MemoryEdited { repo, .. }
        | Self::MemoryDeleted { repo }
        | Self::Claim { repo, .. } = self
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
        Self { schema: SCHEMA, actor: "runnerd".to_owned(), action: Action::TornLine { bytes } }
    }
}

/// A log that any number of threads and processes append to, each under an flock.
#[derive(Clone, Debug)]
pub struct AuditLog {
    path: PathBuf,
}

impl AuditLog {
    /// Creates the file if it is absent.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        files::private().append(true).create(true).open(&path).during("open", &path)?;
        Ok(Self { path })
    }

    pub fn append(&self, actor: &str, attempt: Option<&str>, action: Action) -> Result<()> {
        let _lock = Lock::wait(&self.path)?;
        let event = AuditEvent { schema: SCHEMA, actor: actor.to_owned(), action };
        let mut log = Log::reopen(&self.path, "")?;
        log.append(attempt.unwrap_or_default(), [event], &Credentials::default()).map(drop)
    }

    /// Makes what has been appended survive a power cut.
    pub fn sync(&self) -> Result<()> {
        files::sync(&self.path)?;
        files::sync_parent(&self.path)
    }

    pub fn read(&self) -> Result<Reader<AuditEvent>> {
        Reader::open(&self.path)
    }
}
