//! What all of a process's attempts share.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use forge::Forges;
use store::Store;

use crate::binary::Binary;
use crate::error::{Result, invalid};
use crate::{Config, State};

/// A configuration and its state directory. Whatever an attempt may not need is opened on first use.
pub struct Runner {
    config: Config,
    state: State,
    forges: Forges,
    pub(crate) binary: Arc<Binary>,
    store: OnceLock<Store>,
}

impl Runner {
    pub fn open(config: Config) -> Result<Self> {
        Ok(Self {
            forges: Forges::new(&config.forges, &config.network())?,
            state: State::open(&config.state_dir)?.join(config.fleet.as_ref())?,
            binary: Binary::find()?.into(),
            config,
            store: OnceLock::new(),
        })
    }

    /// A runner on the same state, with the configuration as `file` has it now.
    pub fn reload(&self, file: Option<&Path>) -> Result<Self> {
        let (old, mut config) = (&self.config, Config::load(file)?);
        config.state_dir = monitor_client::without_links(&config.state_dir);
        let fixed = |it: &Config| {
            let api = (&it.api.socket, &it.api.socket_group, it.api.listen);
            [
                ("state_dir", format!("{:?}", it.state_dir.components())),
                ("api.socket, api.socket_group or api.listen", format!("{api:?}")),
                ("[fleet]", format!("{:?}", it.fleet)),
                ("[webhook]", format!("{:?}", it.webhook)),
            ]
        };
        if let Some(((keys, _), _)) = fixed(old).iter().zip(fixed(&config)).find(|(a, b)| *a != b) {
            return Err(invalid(format!("a change to {keys} takes a restart")));
        }
        monitor_client::reload().map_err(invalid)?;
        Ok(Self {
            forges: Forges::new(&config.forges, &config.network())?,
            state: self.state.clone(),
            binary: self.binary.clone(),
            config,
            store: self.store.clone(),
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
