//! What all of a process's attempts share.

use std::sync::OnceLock;

use forge::Forges;
use store::Store;

use crate::binary::Binary;
use crate::error::Result;
use crate::{Config, State};

/// A configuration and its state directory. Whatever an attempt may not need is opened on first use.
pub struct Runner {
    config: Config,
    state: State,
    forges: Forges,
    pub(crate) binary: Binary,
    store: OnceLock<Store>,
}

impl Runner {
    pub fn open(config: Config) -> Result<Self> {
        Ok(Self {
            forges: Forges::new(&config.forges, &config.network())?,
            state: State::open(&config.state_dir)?.join(config.fleet.as_ref())?,
            binary: Binary::find()?,
            config,
            store: OnceLock::new(),
        })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn forges(&self) -> &Forges {
        &self.forges
    }

    pub fn store(&self) -> Result<&Store> {
        if let Some(store) = self.state.fleet().or(self.store.get()) {
            return Ok(store);
        }
        let key = self.state.keys()?.data_key().clone();
        let store = Store::open(self.state.path(), key, self.state.audit()?)?;
        Ok(self.store.get_or_init(|| store))
    }
}
