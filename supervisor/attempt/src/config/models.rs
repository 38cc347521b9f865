//! The `[gateway.*]` tables.

use std::path::PathBuf;

use gateway::{Feature, Provider};
use policy::Hostname;
use serde::Deserialize;

use crate::error::{Result, invalid};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    base_url: Option<String>,
    key_file: Option<PathBuf>,
    #[serde(default)]
    models: Vec<String>,
    #[serde(default)]
    allow: Vec<Feature>,
    #[serde(default)]
    pass: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gateway {
    anthropic: Option<Table>,
    openai: Option<Table>,
}

/// A provider with its key read.
pub(crate) struct Keyed {
    pub(crate) provider: Provider,
    pub(crate) key: Option<String>,
}

impl Gateway {
    /// Each configured provider's name, its table, and its settings without the key.
    fn tables(&self) -> impl Iterator<Item = (&'static str, &Table, Provider)> {
        let all = [
            ("anthropic", &self.anthropic, "https://api.anthropic.com"),
            ("openai", &self.openai, "https://api.openai.com/v1"),
        ];
        all.into_iter().filter_map(|(name, table, default)| {
            let table = table.as_ref()?;
            let provider = Provider {
                base_url: table.base_url.as_deref().unwrap_or(default).into(),
                key: None,
                models: table.models.clone(),
                allow: table.allow.clone(),
                pass: table.pass.clone(),
            };
            Some((name, table, provider))
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        self.tables().try_for_each(|(name, _, provider)| checked(name, &provider))
    }

    /// The names of the configured providers.
    pub fn providers(&self) -> impl Iterator<Item = &'static str> {
        self.tables().map(|(name, ..)| name)
    }

    pub(super) fn hosts(&self) -> impl Iterator<Item = Hostname> {
        self.tables().filter_map(|(.., provider)| {
            Hostname::from_wire(url::Url::parse(&provider.base_url).ok()?.host_str()?).ok()
        })
    }

    pub(super) fn key_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.tables().filter_map(|(_, table, _)| table.key_file.as_ref())
    }

    pub(super) fn key_files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.anthropic.iter_mut().chain(&mut self.openai).flat_map(|table| &mut table.key_file)
    }

    /// Reads and checks every key, as an attempt would.
    pub fn check_keys(&self) -> Result<()> {
        self.providers().try_for_each(|name| self.provider(name).map(drop))
    }

    /// Reads the key for each attempt, so that a new one needs no restart.
    pub(crate) fn provider(&self, wanted: &str) -> Result<Option<Keyed>> {
        let Some((name, table, mut provider)) = self.tables().find(|(name, ..)| *name == wanted)
        else {
            return Ok(None);
        };
        let read = |path: &PathBuf| match monitor_client::read_to_string(path) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim().to_owned()),
            Err(cause) => Err(invalid(format!(
                "cannot read gateway.{name}.key_file {}: {cause}",
                path.display()
            ))),
        };
        let key = table.key_file.as_ref().map(read).transpose()?;
        provider.key = key.clone().map(Into::into);
        checked(name, &provider).map(|()| Some(Keyed { provider, key }))
    }
}

fn checked(name: &str, provider: &Provider) -> Result<()> {
    provider.check().map_err(|error| invalid(format!("in [gateway.{name}]: {error}")))
}
