//! What the operator and the attempt decide.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

/// Everything that one attempt's gateway needs to know.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// What the agent presents in place of a provider's key.
    pub token: Secret,
    pub anthropic: Option<Provider>,
    pub openai: Option<Provider>,
    /// Further providers that speak OpenAI's formats, each served under `/providers/NAME/v1`.
    pub providers: BTreeMap<String, Provider>,
    pub caps: Caps,
}

/// One upstream, and what the agent may ask of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Provider {
    /// As the provider's own SDK takes it: OpenAI's ends in `/v1`, Anthropic's does not.
    pub base_url: String,
    /// Absent for a local upstream that needs none.
    pub key: Option<Secret>,
    /// Exact names, or prefixes with a trailing `*`. Empty allows every model.
    pub models: Vec<String>,
    pub allow: Vec<Feature>,
    /// Request fields and tool types that the gateway does not know, and should forward anyway.
    pub pass: Vec<String>,
    /// With one, `key` is the whole text of the key file.
    pub cloud: Option<Cloud>,
    /// What the cloud calls the models that an agent names.
    pub model_ids: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Cloud {
    Bedrock {
        region: String,
    },
    Vertex {
        region: String,
        project: String,
    },
    /// With no version, it is Azure's `v1` API.
    Azure {
        api_version: Option<String>,
    },
}

/// Work at the provider that would get around `network_allow` or the meter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    WebSearch,
    WebFetch,
    RemoteMcp,
    /// Images, documents and recordings given by address.
    RemoteUrls,
    /// Code execution, hosted shells, file search and image generation.
    HostedTools,
    /// Prompts and conversations kept at the provider, whose tools the gateway cannot see.
    StoredPrompts,
    Background,
}

/// The limits on spending. Tokens are input, cached input included, plus output.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Caps {
    pub token_cap: Option<u64>,
    /// What the session's earlier attempts used of `token_cap`.
    pub spent: u64,
    /// `budget.llm_calls` of `jern.json`, for this attempt alone.
    pub llm_calls: Option<u64>,
    /// `budget.tokens` of `jern.json`, for this attempt alone.
    pub tokens: Option<u64>,
}

/// A key or token, which debug output leaves out.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub(crate) String);

/// Settings that no call could work with.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    // The value is not quoted, since a mistaken one may hold a password.
    #[error("base_url {0}; write it like https://models.example.com")]
    BaseUrl(String),
    #[error("a key or token must be one line of printable ASCII with no spaces; check key_file")]
    Secret,
    #[error("key_file {0}")]
    KeyFile(&'static str),
}

impl Provider {
    pub(crate) fn url(&self) -> Result<Url, SettingsError> {
        let wrong = |why: &str| Err(SettingsError::BaseUrl(why.to_owned()));
        match Url::parse(&self.base_url) {
            Err(cause) => wrong(&format!("is not a URL ({cause})")),
            Ok(url) if !matches!(url.scheme(), "http" | "https") => wrong("is not http or https"),
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                wrong("holds a user name or password, which belongs in key_file")
            }
            Ok(url) if url.query().or(url.fragment()).is_some() => wrong("has a query or fragment"),
            Ok(url) => Ok(url),
        }
    }

    pub(crate) fn allows_model(&self, model: &str) -> bool {
        let matches = |rule: &String| match rule.strip_suffix('*') {
            Some(prefix) => model.starts_with(prefix),
            None => rule == model,
        };
        self.models.is_empty() || self.models.iter().any(matches)
    }
}

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// As against a cloud's file of credentials.
    pub(crate) fn is_token(&self) -> bool {
        self.check().is_ok()
            && !self.0.starts_with('{')
            && !self.0.to_lowercase().starts_with("aws_")
    }

    pub(crate) fn check(&self) -> Result<(), SettingsError> {
        let usable = !self.0.is_empty() && self.0.bytes().all(|byte| byte.is_ascii_graphic());
        usable.then_some(()).ok_or(SettingsError::Secret)
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(value: T) -> Self {
        Self(value.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// The name that the configuration uses, in quotes.
impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_json::json!(self).fmt(f)
    }
}
