//! The `[images]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use images::{Credentials, Offer, PullOptions};
use serde::Deserialize;

use crate::error::{Result, invalid};

/// What a baseline's `environment.image` may name, and how it is pulled.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Images {
    pub offer: Vec<Offer>,
    /// By the host, with its port, that references start with.
    registries: BTreeMap<String, Registry>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Registry {
    username: Option<String>,
    password_file: Option<PathBuf>,
    plain_http: bool,
}

impl Images {
    pub(super) fn check(&self) -> Result<()> {
        for (host, registry) in &self.registries {
            let wrong = |why| Err(invalid(format!("[images.registries.{host:?}] {why}")));
            if images::registry_of(&format!("{host}/image")) != Some(host) || host.ends_with(':') {
                return wrong("names no registry; write a host, like \"registry.example.com\"");
            }
            if registry.username.is_some() != registry.password_file.is_some() {
                return wrong("needs both username and password_file, or neither");
            }
        }
        Ok(())
    }

    pub(super) fn password_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.registries.values().flat_map(|registry| &registry.password_file)
    }

    pub(super) fn password_files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.registries.values_mut().flat_map(|registry| &mut registry.password_file)
    }

    /// What the table of the registry `host` says. The password is read at each call.
    pub(crate) fn pull_options(&self, host: &str) -> Result<PullOptions> {
        let Some(registry) = self.registries.get(host) else { return Ok(PullOptions::default()) };
        let login =
            |(username, file): (&String, &PathBuf)| match monitor_client::read_to_string(file) {
                Ok(text) => {
                    let password =
                        text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
                    Ok(Credentials { username: username.clone(), password: password.into() })
                }
                Err(cause) => Err(invalid(format!(
                    "cannot read images.registries.{host:?}.password_file {}: {cause}",
                    file.display()
                ))),
            };
        let credentials = registry
            .username
            .as_ref()
            .zip(registry.password_file.as_ref())
            .map(login)
            .transpose()?;
        Ok(PullOptions { credentials, plain_http: registry.plain_http, ..PullOptions::default() })
    }
}
