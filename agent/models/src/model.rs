//! From a model's name to its provider's address, key and format. No I/O.

use std::collections::BTreeSet;
use std::fmt;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::{Host, Url};

use crate::config::Config;
use crate::error::Error;

/// Those with an `https` address need a key.
const BUILT_IN: [(&str, &str); 10] = [
    ("anthropic", "https://api.anthropic.com"),
    ("deepseek", "https://api.deepseek.com/v1"),
    ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai"),
    ("groq", "https://api.groq.com/openai/v1"),
    ("lmstudio", "http://localhost:1234/v1"),
    ("mistral", "https://api.mistral.ai/v1"),
    ("ollama", "http://localhost:11434/v1"),
    ("openai", "https://api.openai.com/v1"),
    ("openrouter", "https://openrouter.ai/api/v1"),
    ("xai", "https://api.x.ai/v1"),
];

/// The first whose provider has a key is the default.
const DEFAULTS: [(&str, &str); 2] = [("anthropic", "claude-opus-5"), ("openai", "gpt-5.2")];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Anthropic,
    OpenAi,
}

/// A model with its provider's address and key. `Display` gives `provider/model`.
#[derive(Clone)]
pub struct Model {
    pub(crate) provider: String,
    /// The provider's own name for the model.
    pub(crate) id: String,
    pub(crate) format: Format,
    /// Where requests are posted.
    pub(crate) uri: Uri,
    pub(crate) proxy: Option<Intercept>,
    pub(crate) key: Option<String>,
    pub(crate) key_variable: Option<String>,
}

/// What the configuration says of one provider.
struct Source<'a> {
    base_url: &'a str,
    /// Where `base_url` was written.
    setting: String,
    key_variable: Option<String>,
    needs_key: bool,
}

impl Model {
    pub(crate) fn named(name: &str, config: &Config) -> Result<Self, Error> {
        let full = config.aliases.get(name).map_or(name, String::as_str);
        let usable = |part: &str| !part.is_empty() && !part.contains(char::is_control);
        let Some((provider, id)) = full.split_once('/').filter(|(a, b)| usable(a) && usable(b))
        else {
            return Err(Error::Config(format!(
                "{full:?} does not name a model; write provider/model, such as ollama/qwen3, or \
                 one of the names in \"aliases\""
            )));
        };
        let source = source(provider, config).ok_or_else(|| {
            let known = providers(config).into_iter().map(|name| name.escape_debug().to_string());
            Error::Config(format!(
                "there is no provider {provider:?}; add it to \"providers\" in the configuration, \
                 or use one of: {}",
                known.collect::<Vec<_>>().join(", ")
            ))
        })?;
        let format = if provider == "anthropic" { Format::Anthropic } else { Format::OpenAi };
        let (url, uri) = endpoint(source.base_url, format).map_err(|why| {
            // The value is not quoted, since a mistaken one may hold a password.
            let setting = &source.setting;
            Error::Config(format!("{setting} {why}; write it like https://models.example.com/v1"))
        })?;
        Ok(Self {
            provider: provider.into(),
            id: id.into(),
            format,
            proxy: proxy(&url, &uri, config)?,
            uri,
            key: key(provider, &source, config)?,
            key_variable: source.key_variable,
        })
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.id)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} at {}", self.uri)
    }
}

pub(crate) fn default_name(config: &Config) -> Result<String, Error> {
    let has_key = |provider| {
        let variable = source(provider, config).and_then(|source| source.key_variable);
        variable.is_some_and(|variable| config.key(&variable).is_some())
    };
    match DEFAULTS.iter().find(|(provider, _)| has_key(provider)) {
        Some((provider, id)) => Ok(format!("{provider}/{id}")),
        None => Err(Error::Config(
            "no model is chosen; set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a model with \
             --model provider/model or \"default_model\""
                .into(),
        )),
    }
}

pub(crate) fn key_variables(config: &Config) -> Vec<String> {
    let own = providers(config).into_iter().map(|name| variable(name, "API_KEY"));
    let named = config.providers.values().filter_map(|entry| entry.api_key_env.clone());
    own.chain(named).collect::<BTreeSet<_>>().into_iter().collect()
}

fn providers(config: &Config) -> BTreeSet<&str> {
    let built_in = BUILT_IN.iter().map(|(name, _)| *name);
    built_in
        .chain(config.providers.keys().map(|name| &**name))
        .chain(config.gateway_providers())
        .collect()
}

fn variable(provider: &str, suffix: &str) -> String {
    format!("{}_{suffix}", provider.to_uppercase().replace('-', "_"))
}

fn source<'a>(provider: &str, config: &'a Config) -> Option<Source<'a>> {
    let built_in = BUILT_IN.iter().find(|(name, _)| *name == provider).map(|(_, url)| *url);
    // Any other name must not find variables: `github/x` would send GITHUB_API_KEY somewhere.
    let is_known = built_in.is_some() || config.gateway_providers().any(|name| name == provider);
    let key_variable = is_known.then(|| variable(provider, "API_KEY"));
    if let Some(entry) = config.providers.get(provider) {
        return Some(Source {
            base_url: &entry.base_url,
            setting: format!("base_url of the provider {provider:?}"),
            key_variable: entry.api_key_env.clone().or(key_variable),
            needs_key: entry.api_key_env.is_some(),
        });
    }
    let setting = variable(provider, "BASE_URL");
    let moved = config.variable(&setting).filter(|_| is_known);
    let base_url = moved.or(built_in)?;
    let needs_key = moved.is_none() && base_url.starts_with("https:");
    Some(Source { base_url, setting, key_variable, needs_key })
}

fn key(provider: &str, source: &Source<'_>, config: &Config) -> Result<Option<String>, Error> {
    let Some(variable) = &source.key_variable else { return Ok(None) };
    let is_name = variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let problem = match config.key(variable) {
        // It is not quoted, since the usual mistake is to write the key itself there.
        _ if !is_name => "has an api_key_env that is not the name of a variable".into(),
        Some(key) if key.bytes().all(|byte| byte.is_ascii_graphic()) => {
            return Ok(Some(key.into()));
        }
        Some(_) => format!("has a key with spaces or unusual characters; check {variable}"),
        None if source.needs_key => format!("needs a key; set {variable}"),
        None => return Ok(None),
    };
    Err(Error::Config(format!("the provider {provider:?} {problem}")))
}

fn endpoint(base_url: &str, format: Format) -> Result<(Url, Uri), String> {
    let mut url = Url::parse(base_url).map_err(|cause| format!("is not a URL ({cause})"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("is not http or https".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("holds a user name or password".into());
    }
    if url.query().or(url.fragment()).is_some() {
        return Err("has a query or fragment".into());
    }
    let base = url.path().trim_end_matches('/');
    url.set_path(&match format {
        Format::Anthropic => format!("{}/v1/messages", base.trim_end_matches("/v1")),
        Format::OpenAi => format!("{base}/chat/completions"),
    });
    let uri = url.as_str().parse().map_err(|cause| format!("is not a URL ({cause})"))?;
    Ok((url, uri))
}

/// Plain HTTP is never sent to a proxy, which would read the key.
fn proxy(url: &Url, uri: &Uri, config: &Config) -> Result<Option<Intercept>, Error> {
    let either = |name: &str| config.variable(&name.to_lowercase()).or(config.variable(name));
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let Some(proxy) = either("HTTPS_PROXY").filter(|_| url.scheme() == "https" && !is_loopback)
    else {
        return Ok(None);
    };
    // The matcher ignores a value that it cannot parse, so it is first asked about a sound one.
    let exempt = Matcher::builder().https("proxy").no(either("NO_PROXY").unwrap_or_default());
    if exempt.build().intercept(uri).is_none() {
        return Ok(None);
    }
    let found = Matcher::builder().https(proxy).build().intercept(uri);
    found.filter(|found| found.uri().scheme_str() == Some("http")).map(Some).ok_or_else(|| {
        Error::Config("cannot use HTTPS_PROXY; write it like http://proxy.example.com:3128".into())
    })
}
