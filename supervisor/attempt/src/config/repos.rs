//! The `[[fetch_allow]]` tables.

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
