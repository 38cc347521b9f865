//! The operator's configuration. `docs/configuration.md` describes every key.

mod api;
mod egress;
mod images;
mod limits;
mod models;
mod repos;
mod secret;
mod syntax;
mod upstreams;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ::images::{Catalog, ServiceTable};
use evidence::KernelAccess;
use policy::Hostname;
use serde::Deserialize;

pub use self::api::Api;
pub use self::egress::Egress;
pub use self::images::Images;
pub use self::limits::{Limits, Retention, parse_duration};
pub use self::models::Gateway;
pub use self::repos::{FetchAllow, Repos};
pub use self::upstreams::UpstreamTable;

use crate::error::{Result, invalid};
use crate::recipes::{self, Recipe};
use crate::{places, request};

/// Where the configuration is unless the caller names a file. It may be absent.
pub const DEFAULT_PATH: &str = "/etc/runnerd/config.toml";

/// Every path in it is absolute.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub state_dir: PathBuf,
    pub profile: Option<PathBuf>,
    pub limits: Limits,
    pub sandbox: Sandbox,
    pub images: Images,
    pub egress: Egress,
    pub commit: Commit,
    pub gateway: Gateway,
    pub upstreams: BTreeMap<String, UpstreamTable>,
    pub api: Api,
    pub forges: BTreeMap<String, forge::ForgeConfig>,
    pub fetch_allow: Vec<FetchAllow>,
    pub webhook: Option<forge::WebhookConfig>,
    pub retention: Retention,
    pub fleet: Option<store::FleetConfig>,
    services: BTreeMap<String, ServiceTable>,
    agents: BTreeMap<String, Recipe>,
    /// Where relative paths start.
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub read_only: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub nested_sandboxes: Repos,
    pub root_setup: Repos,
}

/// The author of published commits.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Commit {
    pub name: String,
    pub email: String,
    pub sign: bool,
}

impl Default for Commit {
    fn default() -> Self {
        Self { name: "runnerd".into(), email: "runnerd@localhost".into(), sign: false }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            state_dir: "/var/lib/runnerd".into(),
            profile: None,
            limits: Limits::default(),
            sandbox: Sandbox::default(),
            images: Images::default(),
            egress: Egress::default(),
            commit: Commit::default(),
            gateway: Gateway::default(),
            upstreams: BTreeMap::new(),
            api: Api::default(),
            forges: BTreeMap::new(),
            fetch_allow: Vec::new(),
            webhook: None,
            retention: Retention::default(),
            fleet: None,
            services: BTreeMap::new(),
            agents: BTreeMap::new(),
            folder: "/".into(),
        }
    }
}

impl Config {
    /// Reads `file`, or with none [`DEFAULT_PATH`]. It reads no file that the configuration names.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let path = file.unwrap_or(Path::new(DEFAULT_PATH));
        if file.is_none() && matches!(path.try_exists(), Ok(false)) {
            return Ok(Self::default());
        }
        let parse = || {
            let text = monitor_client::read_to_string(path).map_err(invalid)?;
            let mut config: Self =
                toml::from_str(&text).map_err(|error| invalid(syntax::explain(&error)))?;
            config.folder = std::path::absolute(path).map_err(invalid)?;
            config.folder.pop();
            config.resolve_paths();
            config.check().map(|()| config)
        };
        parse().map_err(|error| {
            invalid(format_args!("configuration {}: {}", path.display(), error.to_string().trim()))
        })
    }

    fn resolve_paths(&mut self) {
        let folder = &self.folder;
        let paths = [&mut self.state_dir]
            .into_iter()
            .chain(&mut self.profile)
            .chain(&mut self.sandbox.read_only)
            .chain(&mut self.egress.ca_file)
            .chain(self.images.password_files_mut())
            .chain(self.upstreams.values_mut().flat_map(|table| &mut table.value_file))
            .chain(self.gateway.key_files_mut());
        paths.for_each(|path| *path = folder.join(&*path));
        self.api.resolve_paths(folder);
        self.fetch_allow.iter_mut().for_each(|table| table.resolve_paths(folder));
        self.forges.values_mut().for_each(|forge| forge.resolve_paths(folder));
        self.webhook.iter_mut().for_each(|webhook| webhook.resolve_paths(folder));
        self.fleet.iter_mut().for_each(|fleet| fleet.resolve_paths(folder));
    }

    fn check(&self) -> Result<()> {
        self.limits.check()?;
        self.images.check()?;
        self.gateway.check()?;
        self.upstreams.iter().try_for_each(|(name, table)| table.check(name, &self.folder))?;
        self.api.check()?;
        self.fetch_allow.iter().try_for_each(FetchAllow::check)?;
        self.fleet.iter().try_for_each(store::FleetConfig::check)?;
        for &feature in KernelAccess::ALL {
            let (key, repos) = self.offer(feature)?;
            repos.check(key, &self.folder)?;
        }
        self.sandbox.read_only.iter().try_for_each(|path| places::check_place(path))?;
        self.sandbox
            .env
            .iter()
            .try_for_each(|(name, value)| request::check_variable(name, value))?;
        let further: Vec<_> = self.gateway.further().collect();
        self.agents.keys().try_for_each(|name| self.recipe(name)?.check(name, &further))
    }

    /// The built-in services and the operator's.
    pub fn catalog(&self) -> Result<Catalog> {
        Ok(Catalog::new(&self.services, &self.folder)?)
    }

    /// The key that offers a feature, and its value.
    pub fn offer(&self, feature: KernelAccess) -> Result<(&'static str, Repos)> {
        Ok(match feature {
            KernelAccess::Containers => (
                "services.docker.repos",
                Repos(self.catalog()?.engine_repos().unwrap_or(&[]).into()),
            ),
            KernelAccess::NestedSandboxes => {
                ("sandbox.nested_sandboxes", self.sandbox.nested_sandboxes.clone())
            }
            KernelAccess::RootSetup => ("sandbox.root_setup", self.sandbox.root_setup.clone()),
        })
    }

    pub(crate) fn is_listed(&self, repos: &Repos, origin: &git::Origin) -> bool {
        repos.has(origin, &self.folder)
    }

    /// The names of the services that the operator has a table for.
    pub fn configured_services(&self) -> impl Iterator<Item = &str> {
        self.services.keys().map(String::as_str)
    }

    /// The hosts that no policy may allow.
    pub fn platform_hosts(&self) -> Vec<Hostname> {
        self.egress.platform_hosts.iter().cloned().chain(self.gateway.hosts()).collect()
    }

    /// How the runner's own requests leave the host.
    pub fn network(&self) -> forge::Network {
        forge::Network {
            ca_file: self.egress.ca_file.clone(),
            proxy: self.egress.upstream_proxy.clone().map(String::from),
            ..forge::Network::default()
        }
    }

    /// The operator's recipe of that name, or else the built-in one.
    pub(crate) fn recipe(&self, name: &str) -> Result<Recipe> {
        self.recipe_with(name, self.gateway.further())
    }

    /// `further` names the providers beyond Anthropic and OpenAI.
    pub(crate) fn recipe_with<'a>(
        &self,
        name: &str,
        further: impl Iterator<Item = &'a str>,
    ) -> Result<Recipe> {
        let mut all = recipes::all(&self.agents, further);
        all.remove(name).ok_or_else(|| {
            let known = all.into_keys().collect::<Vec<_>>().join(", ");
            invalid(format_args!("there is no agent {name:?}; the recipes are {known}"))
        })
    }

    /// For doctor's own repositories.
    pub fn offer_to_every_repository(&mut self) {
        self.sandbox.nested_sandboxes = Repos(vec!["*".into()]);
        self.services.insert(::images::ENGINE.into(), ServiceTable::engine_for_all());
    }

    /// Forgets the operator's `[agents]` tables.
    pub fn reset_recipes(&mut self) {
        self.agents.clear();
    }

    /// Files that no sandbox may see, even inside a folder that it is shown.
    pub fn secret_files(&self) -> impl Iterator<Item = &PathBuf> {
        let tokens = self.forges.values().flat_map(|forge| {
            let app = forge.app.as_ref().map(|app| &app.key_file);
            forge.read_token_file.iter().chain(&forge.write_token_file).chain(app)
        });
        let webhook = self.webhook.iter().map(|webhook| &webhook.secret_file);
        self.gateway
            .key_files()
            .chain(tokens)
            .chain(self.upstreams.values().flat_map(|table| &table.value_file))
            .chain(webhook)
            .chain(self.images.password_files())
            .chain(&self.api.tls_key)
            .chain(self.fleet.iter().flat_map(store::FleetConfig::secret_files))
    }
}
