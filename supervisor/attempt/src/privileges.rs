//! Giving up root, and telling the monitor what the configuration names.

use std::path::PathBuf;
use std::time::Duration;

use git::repo_list;
use monitor_client::Bounds;

use crate::error::{Context, Result, invalid};
use crate::{Config, State};

/// What a command needs of the monitor, beside what its configuration names.
#[derive(Default)]
pub struct Needs {
    /// It starts sandboxes or jails.
    pub confines: bool,
    /// It serves the API.
    pub listens: bool,
    /// What its command line names.
    pub bounds: Bounds,
}

pub fn check_can_confine() -> Result<()> {
    let missing = || invalid("building a sandbox takes root; run this command with sudo");
    monitor_client::cgroup_version().map(drop).ok_or_else(missing)
}

impl Config {
    /// Makes root's process the supervisor, and leaves any other as it is. Call it before the state
    /// directory is opened, and while the process has one thread.
    pub fn give_up_root(&mut self, needs: Needs) -> Result<()> {
        if !rustix::process::geteuid().is_root() {
            return Ok(());
        }
        let confines = needs.confines;
        if let Some(why) = monitor_client::start(self.bounds(needs)?, confines)? {
            tracing::warn!("this command stays root: {why}");
        }
        // Starting up takes more memory than waiting for an agent does.
        let _ = std::thread::Builder::new().spawn(|| {
            std::thread::sleep(Duration::from_secs(1));
            monitor_client::trim_heap();
        });
        Ok(())
    }

    /// All that the command and the configuration name, as root finds it.
    pub fn bounds(&mut self, Needs { listens, mut bounds, .. }: Needs) -> Result<Bounds> {
        // The supervisor may not be able to follow a link or a `..` in it.
        self.state_dir = monitor_client::without_links(&self.state_dir);
        (bounds.sources.state, bounds.not_state) =
            (self.state_dir.clone(), State::foreign_names(&self.state_dir)?);
        let program = std::env::current_exe().context("find runnerd's own program")?;
        let named = &mut bounds.sources.named;
        named.extend(self.sandbox.read_only.iter().cloned());
        // Each path is costly to vet, and only a daemon outlives the installing of a service.
        named.extend(self.catalog()?.prefixes().filter(|it| listens || it.exists()).cloned());
        named.extend(ca_roots::system_file().into_iter().chain([program]));
        bounds
            .files
            .extend(self.named_files().cloned().chain(ca_roots::system_file()).map(Into::into));
        let lists = self.fetch_allow.iter().flat_map(|table| [&table.repos, &table.from]);
        bounds
            .repositories
            .extend(lists.chain([&self.api.repos]).flat_map(|list| repo_list::folders(list)));
        bounds.commands.extend(self.forges.values().flat_map(forge::ForgeConfig::token_commands));
        if listens {
            bounds.socket = Some((self.api.socket.clone(), self.api.socket_group.clone()));
            bounds.port = self.api.listen;
        }
        Ok(bounds)
    }

    fn named_files(&self) -> impl Iterator<Item = &PathBuf> {
        let fleet = self.fleet.iter().flat_map(|fleet| [&fleet.tls_ca, &fleet.tls_cert]);
        let public =
            [&self.profile, &self.egress.ca_file, &self.api.tls_cert].into_iter().chain(fleet);
        self.secret_files().chain(public.flatten())
    }
}
