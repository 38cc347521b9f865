//! Opening a store.

use std::path::Path;
use std::sync::{Arc, Mutex};

use evidence::{Action, AuditLog, DataKey};

use crate::backend::{Backend, Nats, Sqlite};
use crate::names::random_word;
use crate::records::Records;
use crate::{FleetConfig, Result};

const FILE: &str = "runnerd.db";

/// Clones are cheap and share one connection.
#[derive(Clone)]
pub struct Store {
    pub(crate) records: Records,
    pub(crate) fleet: Option<Arc<FleetConfig>>,
    pub(crate) host: Arc<str>,
    /// Tells this opening of the store from any other on the host.
    pub(crate) process: Arc<str>,
    /// Held from counting the queue to adding to it.
    pub(crate) admission: Arc<Mutex<()>>,
    audit: AuditLog,
}

impl Store {
    /// One host's store: `runnerd.db` in the state directory, which is created if it is absent.
    pub fn open(state_dir: &Path, key: DataKey, audit: AuditLog) -> Result<Self> {
        let backend = Arc::new(Sqlite::open(&state_dir.join(FILE))?);
        Ok(Self::new(backend, key, None, audit))
    }

    /// Whether [`Self::open`] has ever been called on this state directory.
    pub fn exists(state_dir: &Path) -> bool {
        state_dir.join(FILE).exists()
    }

    /// A fleet's store. It connects, and makes what is missing there, on first use.
    pub fn join(config: &FleetConfig, audit: AuditLog) -> Result<Self> {
        config.check()?;
        let key = config.data_key()?;
        Ok(Self::new(
            Arc::new(Nats::new(config.clone(), key.clone())),
            key,
            Some(config.clone()),
            audit,
        ))
    }

    fn new(
        backend: Arc<dyn Backend>,
        key: DataKey,
        fleet: Option<FleetConfig>,
        audit: AuditLog,
    ) -> Self {
        let named = fleet.as_ref().and_then(|fleet| fleet.host.clone());
        let system = || {
            let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
            name.as_deref().unwrap_or("localhost").trim().to_owned()
        };
        Self {
            records: Records { backend, key },
            fleet: fleet.map(Arc::new),
            host: named.unwrap_or_else(system).into(),
            process: random_word().into(),
            admission: Arc::default(),
            audit,
        }
    }

    /// Absent on a single host.
    pub fn fleet(&self) -> Option<&FleetConfig> {
        self.fleet.as_deref()
    }

    pub fn key(&self) -> &DataKey {
        &self.records.key
    }

    /// This host's name.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub(crate) fn audit(&self, author: &str, attempt: Option<&str>, action: Action) -> Result<()> {
        self.audit.append(author, attempt, action)?;
        Ok(self.audit.sync()?)
    }
}
