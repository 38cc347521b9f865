//! The `[gateway.*]` tables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gateway::{Cloud, Feature, GEMINI, Provider};
use policy::Hostname;
use serde::Deserialize;

use super::secret::read_secret;
use crate::error::{Result, invalid};

const VENDORS: [&str; 3] = ["anthropic", "openai", GEMINI];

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
    cloud: Option<CloudName>,
    region: Option<String>,
    project: Option<String>,
    api_version: Option<String>,
    #[serde(default)]
    model_ids: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CloudName {
    Bedrock,
    Vertex,
    Azure,
}

impl Table {
    fn cloud(&self, name: &str) -> Result<Option<Cloud>, &'static str> {
        let words = [&self.region, &self.project, &self.api_version].map(Clone::clone);
        let is_plain = |word: &String| {
            word.starts_with(char::is_alphanumeric)
                && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.:".contains(&it))
        };
        if !words.iter().flatten().all(is_plain) {
            return Err("region, project and api_version are each one word, such as \"us-east-1\"");
        }
        Ok(Some(match (self.cloud, words) {
            (None, [None, None, None]) if self.model_ids.is_empty() => return Ok(None),
            (None, _) => return Err("region, project, api_version and model_ids need `cloud`"),
            (Some(_), _) if self.key_file.is_none() => return Err("`cloud` needs key_file"),
            (Some(CloudName::Azure), _) if ["anthropic", GEMINI].contains(&name) => {
                return Err("azure serves OpenAI's models; write [gateway.openai]");
            }
            (Some(CloudName::Azure), [None, None, api_version]) if self.base_url.is_some() => {
                Cloud::Azure { api_version }
            }
            (Some(CloudName::Azure), _) => {
                return Err("azure needs base_url, and takes no region or project");
            }
            _ if name != "anthropic" => {
                return Err("that cloud serves Anthropic's models; write [gateway.anthropic]");
            }
            (Some(CloudName::Bedrock), [Some(region), None, None]) => Cloud::Bedrock { region },
            (Some(CloudName::Bedrock), _) => {
                return Err("bedrock needs region, and takes no project or api_version");
            }
            (Some(CloudName::Vertex), [Some(region), Some(project), None]) => {
                Cloud::Vertex { region, project }
            }
            (Some(CloudName::Vertex), _) => {
                return Err("vertex needs region and project, and takes no api_version");
            }
        }))
    }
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
            let cloud = table.cloud(name).unwrap_or_default();
            let mut base_url = table
                .base_url
                .clone()
                .or_else(|| cloud.as_ref()?.default_url())
                .unwrap_or(default.into());
            if let Some(Cloud::Azure { .. }) = cloud {
                // Azure's pages give the endpoint in all three forms.
                let endpoint = base_url.trim_end_matches('/').trim_end_matches("/v1");
                base_url = endpoint.trim_end_matches("/openai").into();
            }
            let provider = Provider {
                base_url,
                cloud,
                model_ids: table.model_ids.clone(),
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
        self.tables().try_for_each(|(name, table, provider)| {
            table
                .cloud(name)
                .map_err(|why| invalid(format!("in [{}]: {why}", table_name(name))))?;
            checked(name, &provider)
        })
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
    pub(crate) fn provider(&self, wanted: &str) -> Result<Option<Provider>> {
        let Some((name, table, mut provider)) = self.tables().find(|(name, ..)| *name == wanted)
        else {
            return Ok(None);
        };
        let read = |path: &PathBuf| read_secret(&format!("{}.key_file", table_name(name)), path);
        provider.key = table.key_file.as_ref().map(read).transpose()?.map(Into::into);
        checked(name, &provider).map(|()| Some(provider))
    }
}

fn check_further(name: &str, table: &Table) -> Result<()> {
    let mistake = if VENDORS.contains(&name) {
        format!("that provider has a table of its own; write [gateway.{name}]")
    } else if let Err(why) = policy::check_name(name) {
        why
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
