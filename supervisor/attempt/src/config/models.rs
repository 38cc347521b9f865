//! The `[gateway.*]` tables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gateway::{Feature, GEMINI, Provider};
use policy::Hostname;
use serde::Deserialize;

use crate::error::{Result, invalid};

const VENDORS: [&str; 3] = ["anthropic", "openai", GEMINI];
const MAX_NAME: usize = 32;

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
    /// Whether every attempt is recorded, whatever its caller asks.
    #[serde(default)]
    pub(crate) record: bool,
    anthropic: Option<Table>,
    openai: Option<Table>,
    gemini: Option<Table>,
    /// Further providers that speak OpenAI's formats.
    #[serde(default)]
    providers: BTreeMap<String, Table>,
}

/// A provider with its key read.
pub(crate) struct Keyed {
    pub(crate) provider: Provider,
    pub(crate) key: Option<String>,
}

impl Gateway {
    /// Each configured provider's name, its table, and its settings without the key.
    fn tables(&self) -> impl Iterator<Item = (&str, &Table, Provider)> {
        let vendors = [
            ("anthropic", self.anthropic.as_ref(), "https://api.anthropic.com"),
            ("openai", self.openai.as_ref(), "https://api.openai.com/v1"),
            (GEMINI, self.gemini.as_ref(), "https://generativelanguage.googleapis.com"),
        ];
        let further = self.providers.iter().map(|(name, table)| (name.as_str(), Some(table), ""));
        vendors.into_iter().chain(further).filter_map(|(name, table, default)| {
            let table = table?;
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
        self.providers.iter().try_for_each(|(name, table)| check_further(name, table))?;
        self.tables().try_for_each(|(name, _, provider)| checked(name, &provider))
    }

    /// The names of the configured providers.
    pub fn providers(&self) -> impl Iterator<Item = &str> {
        self.tables().map(|(name, ..)| name)
    }

    /// Those of them that are served under a name of their own.
    pub(crate) fn further(&self) -> impl Iterator<Item = &str> {
        self.providers().filter(|name| !["anthropic", "openai"].contains(name))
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
        let vendors = self.anthropic.iter_mut().chain(&mut self.openai).chain(&mut self.gemini);
        vendors.chain(self.providers.values_mut()).flat_map(|table| &mut table.key_file)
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
                "cannot read {}.key_file {}: {cause}",
                table_name(name),
                path.display()
            ))),
        };
        let key = table.key_file.as_ref().map(read).transpose()?;
        provider.key = key.clone().map(Into::into);
        checked(name, &provider).map(|()| Some(Keyed { provider, key }))
    }
}

/// The name goes into a URL's path, and in capitals into the names of variables.
fn check_further(name: &str, table: &Table) -> Result<()> {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let mistake = if VENDORS.contains(&name) {
        format!("that provider has a table of its own; write [gateway.{name}]")
    } else if !plain || name.len() > MAX_NAME || !name.starts_with(char::is_alphabetic) {
        format!(
            "a name is up to {MAX_NAME} lower-case letters, digits and `-`, with a letter first"
        )
    } else if table.base_url.is_none() {
        "base_url is missing; write it like https://models.example.com/v1".into()
    } else {
        return Ok(());
    };
    Err(invalid(format!("in [gateway.providers.{name:?}]: {mistake}")))
}

fn table_name(name: &str) -> String {
    match VENDORS.contains(&name) {
        true => format!("gateway.{name}"),
        false => format!("gateway.providers.{name}"),
    }
}

fn checked(name: &str, provider: &Provider) -> Result<()> {
    provider.check().map_err(|error| invalid(format!("in [{}]: {error}", table_name(name))))
}
