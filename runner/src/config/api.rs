//! The `[api]` table.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Result, invalid};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Api {
    pub socket: PathBuf,
    /// All that callers may name.
    pub repos: Vec<String>,
    pub listen: Option<SocketAddr>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

impl Default for Api {
    fn default() -> Self {
        let socket = "/run/runnerd.sock".into();
        Self { socket, repos: Vec::new(), listen: None, tls_cert: None, tls_key: None }
    }
}

impl Api {
    pub(super) fn resolve_paths(&mut self, folder: &Path) {
        let paths =
            [&mut self.socket].into_iter().chain(&mut self.tls_cert).chain(&mut self.tls_key);
        paths.for_each(|path| *path = folder.join(&*path));
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.listen.is_some() && (self.tls_cert.is_none() || self.tls_key.is_none()) {
            return Err(invalid("api.listen needs api.tls_cert and api.tls_key"));
        }
        Ok(())
    }
}
