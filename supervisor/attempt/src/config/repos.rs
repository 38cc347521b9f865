//! Lists of repositories: the `[[fetch_allow]]` tables, and those to which something is offered.

use std::path::Path;

use git::repo_list;
use serde::Deserialize;

use crate::error::Result;

/// Lets the submodules and LFS files of `repos` be fetched from `from`, with credentials.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FetchAllow {
    pub repos: Vec<String>,
    pub from: Vec<String>,
}

impl FetchAllow {
    pub(super) fn resolve_paths(&mut self, folder: &Path) {
        repo_list::resolve(&mut self.repos, folder);
        repo_list::resolve(&mut self.from, folder);
    }

    pub(super) fn check(&self) -> Result<()> {
        repo_list::check("fetch_allow.repos", &self.repos)?;
        Ok(repo_list::check("fetch_allow.from", &self.from)?)
    }
}

/// The repositories to which something is offered. `*` stands for all.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Repos(pub Vec<String>);

impl Repos {
    fn named(&self, folder: &Path) -> Vec<String> {
        let mut named: Vec<_> = self.0.iter().filter(|entry| *entry != "*").cloned().collect();
        repo_list::resolve(&mut named, folder);
        named
    }

    pub(super) fn check(&self, key: &str, folder: &Path) -> Result<()> {
        Ok(repo_list::check(key, &self.named(folder))?)
    }

    /// Relative paths start at `folder`.
    pub(super) fn has(&self, origin: &git::Origin, folder: &Path) -> bool {
        let real = |entry: String| match entry.starts_with('/') {
            true => monitor_client::without_links(entry.as_ref()).display().to_string(),
            false => entry,
        };
        let named: Vec<_> = self.named(folder).into_iter().map(real).collect();
        self.0.iter().any(|entry| entry == "*") || repo_list::has(&named, &origin.location())
    }
}
