//! Opening a store.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evidence::{Action, AuditLog, DataKey};

use crate::backend::{Nats, Sqlite};
use crate::names::random_word;
use crate::records::Records;
use crate::turns::Turns;
use crate::{FleetConfig, Result};

const FILE: &str = "runnerd.db";

/// Clones are cheap and share one connection.
#[derive(Clone)]
pub struct Store {
    pub(crate) records: Records,
    /// Absent on a single host, where a lease lasts as long as its process.
    pub(crate) lease: Option<Duration>,
    pub(crate) host: Arc<str>,
    /// Tells this opening of the store from any other on the host.
    pub(crate) process: Arc<str>,
    /// Held from counting the queue to adding to it.
    pub(crate) admission: Arc<Mutex<()>>,
    pub(crate) turns: Arc<Mutex<Turns>>,
    audit: AuditLog,
}

impl Store {
    /// One host's store: `runnerd.db` in the state directory, which is created if it is absent.
    pub fn open(state_dir: &Path, key: DataKey, audit: AuditLog) -> Result<Self> {
        let backend = Arc::new(Sqlite::open(&state_dir.join(FILE))?);
        Ok(Self::new(Records { backend, key }, None, audit))
    }

    /// Whether [`Self::open`] has ever been called on this state directory.
    pub fn exists(state_dir: &Path) -> bool {
        state_dir.join(FILE).exists()
    }

    /// A fleet's store. It connects, and makes what is missing there, on first use.
    pub fn join(config: &FleetConfig, audit: AuditLog) -> Result<Self> {
        config.check()?;
        let key = config.data_key()?;
        let backend = Arc::new(Nats::new(config.clone(), key.clone()));
        let store = Self::new(Records { backend, key }, config.host.clone(), audit);
        Ok(Self { lease: Some(config.lease), ..store })
    }

    fn new(records: Records, host: Option<String>, audit: AuditLog) -> Self {
        let system = || {
            let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
            name.as_deref().unwrap_or("localhost").trim().to_owned()
        };
        Self {
            records,
            lease: None,
            host: host.unwrap_or_else(system).into(),
            process: random_word().into(),
            admission: Arc::default(),
            turns: Arc::default(),
            audit,
        }
    }

    pub fn key(&self) -> &DataKey {
        &self.records.key
    }

    /// This host's name.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// For a change that stands, also if this fails.
    pub(crate) fn audit_change(&self, author: &str, action: Action) -> Result<()> {
        let appended = self.audit.append(author, None, action);
        appended
            .map_err(|cause| crate::error::storage("audit the change, which has been made", cause))
    }

    pub(crate) fn audit(&self, author: &str, attempt: Option<&str>, action: Action) -> Result<()> {
        Ok(self.audit.append(author, attempt, action)?)
    }
}
