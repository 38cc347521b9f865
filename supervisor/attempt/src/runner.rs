//! What all of a process's attempts share.

use std::sync::OnceLock;

use forge::Forges;
use sandbox::Cgroups;
use store::Store;

use crate::error::{Result, invalid};
use crate::rootfs::Binary;
use crate::{Config, State};

/// A configuration and its state directory. Whatever an attempt may not need is opened on first use.
pub struct Runner {
    config: Config,
    state: State,
    forges: Forges,
    pub(crate) binary: Binary,
    cgroups: OnceLock<Result<Cgroups>>,
    store: OnceLock<Store>,
}

impl Runner {
    pub fn open(config: Config) -> Result<Self> {
        Ok(Self {
            forges: Forges::new(&config.forges, &config.network())?,
            state: State::open(&config.state_dir)?.join(config.fleet.as_ref())?,
            binary: Binary::find()?,
            config,
            cgroups: OnceLock::new(),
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

    /// On cgroup v2 the first call may move this process, so make it before starting another.
    pub fn cgroups(&self) -> Result<&Cgroups> {
        let prepare = || match rustix::process::geteuid().is_root() {
            true => Ok(Cgroups::prepare()?),
            false => Err(invalid("building a sandbox takes root; run this command with sudo")),
        };
        self.cgroups.get_or_init(prepare).as_ref().map_err(Clone::clone)
    }
}
