//! The `[api]` table.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use git::{Origin, repo_list};
use serde::Deserialize;
use store::Role;

use crate::error::{Result, invalid};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Api {
    pub socket: PathBuf,
    /// The group that may connect to the socket, beside root.
    pub socket_group: Option<String>,
    /// The roles of users on the socket, by name or uid. Root is always an admin.
    pub users: BTreeMap<String, Role>,
    /// All that callers may name: folders, and URLs.
    pub repos: Vec<String>,
    pub listen: Option<SocketAddr>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

impl Default for Api {
    fn default() -> Self {
        Self {
            socket: "/run/runnerd.sock".into(),
            socket_group: None,
            users: BTreeMap::new(),
            repos: Vec::new(),
            listen: None,
            tls_cert: None,
            tls_key: None,
        }
    }
}

impl Api {
    pub(super) fn resolve_paths(&mut self, folder: &Path) {
        let paths =
            [&mut self.socket].into_iter().chain(&mut self.tls_cert).chain(&mut self.tls_key);
        paths.for_each(|path| *path = folder.join(&*path));
        repo_list::resolve(&mut self.repos, folder);
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.listen.is_some() && (self.tls_cert.is_none() || self.tls_key.is_none()) {
            return Err(invalid("api.listen needs api.tls_cert and api.tls_key"));
        }
        Ok(repo_list::check("api.repos", &self.repos)?)
    }

    /// The repository, if a caller may name it. `None` says nothing of what is on this host.
    pub fn allowed(&self, repo: &str) -> Result<Option<Origin>> {
        Ok(repo_list::find(&self.repos, repo)?)
    }
}
