//! What the user configured.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

/// Everything that decides where a call goes. It is not `Debug`, since it holds keys.
#[derive(Clone, Default)]
pub struct Config {
    /// `aliases` of the configuration: a short name, and the `provider/model` that it stands for.
    pub aliases: BTreeMap<String, String>,
    /// `providers` of the configuration. An entry with a built-in name moves that provider.
    pub providers: BTreeMap<String, Provider>,
    /// The process's environment: keys, base URLs and proxies.
    pub environment: BTreeMap<String, String>,
    /// Keys by the name of their variable, as in `credentials.json`. The environment wins.
    pub credentials: BTreeMap<String, String>,
    pub limits: Limits,
}

/// One entry of `providers`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub base_url: String,
    /// The variable that holds the key. Without it, only a built-in provider is sent one.
    pub api_key_env: Option<String>,
}

/// The bounds on one call.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The wait for the start of a reply, and for each event of it.
    pub silence: Duration,
    /// The whole call, with its retries.
    pub total: Duration,
    pub retries: u32,
    /// The wait before the first retry, unless the provider names one. Each later wait doubles.
    pub backoff: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            silence: Duration::from_secs(600),
            total: Duration::from_secs(3600),
            retries: 8,
            backoff: Duration::from_millis(500),
        }
    }
}

impl Config {
    /// An empty variable counts as unset.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        filled(&self.environment, name)
    }

    pub(crate) fn key(&self, variable: &str) -> Option<&str> {
        self.variable(variable).or_else(|| filled(&self.credentials, variable))
    }

    /// The further providers of the runner's gateway, inside an attempt.
    pub(crate) fn gateway_providers(&self) -> impl Iterator<Item = &str> {
        self.variable("RUNNERD_PROVIDERS").into_iter().flat_map(|names| names.split(','))
    }
}

fn filled<'a>(map: &'a BTreeMap<String, String>, name: &str) -> Option<&'a str> {
    map.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}
