//! The `[api]` table.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use store::Role;
use workspace::Origin;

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
        for entry in self.repos.iter_mut().filter(|entry| !entry.is_empty() && !is_remote(entry)) {
            *entry = folder.join(&*entry).display().to_string();
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.listen.is_some() && (self.tls_cert.is_none() || self.tls_key.is_none()) {
            return Err(invalid("api.listen needs api.tls_cert and api.tls_key"));
        }
        for (n, entry) in (1..).zip(&self.repos).filter(|(_, entry)| local_path(entry).is_none()) {
            Origin::parse(entry)
                .map_err(|cause| invalid(format!("entry {n} of api.repos: {cause}")))?;
        }
        Ok(())
    }

    /// The repository, if a caller may name it. `None` says nothing of what is on this host.
    pub fn allowed(&self, repo: &str) -> Result<Option<Origin>> {
        let Some(path) = local_path(repo) else {
            let origin = Origin::parse(repo).ok().filter(|_| is_remote(repo));
            let entries = self.repos.iter().filter(|entry| local_path(entry).is_none());
            return Ok(origin.filter(|origin| entries.clone().any(|entry| covers(entry, origin))));
        };
        let folders: Vec<_> =
            self.repos.iter().filter_map(|entry| local_path(entry)?.canonicalize().ok()).collect();
        let inside = |path: &Path| folders.iter().any(|folder| path.starts_with(folder));
        if !path
            .ancestors()
            .find_map(|path| path.canonicalize().ok())
            .is_some_and(|nearest| inside(&nearest))
        {
            return Ok(None);
        }
        // A folder can lie in a repository above it, and a `.git` file can point anywhere.
        let origin = Origin::from_path(&path)?;
        Ok((origin.local_path().is_some_and(inside) && inside(Path::new(&origin.location())))
            .then_some(origin))
    }
}

/// As git tells a URL from a path: by a colon before any slash.
fn is_remote(text: &str) -> bool {
    text.split('/').next().is_some_and(|first| first.contains(':'))
}

fn local_path(text: &str) -> Option<PathBuf> {
    if text.starts_with('/') {
        return Some(text.into());
    }
    url::Url::parse(text).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// The same scheme, user, host and port, and whole components of the path.
fn covers(entry: &str, origin: &Origin) -> bool {
    let scheme = |origin: &Origin| {
        origin.location().split_once("://").map_or("ssh", |(scheme, _)| scheme).to_owned()
    };
    let Ok(allowed) = Origin::parse(entry) else { return false };
    let (name, start) = (origin.name(), allowed.name());
    let names_one = entry.trim_end_matches('/').ends_with(".git");
    let rest = name.strip_prefix(start.trim_end_matches('/'));
    origin.local_path().is_none()
        && scheme(&allowed) == scheme(origin)
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') && !names_one)
}
