//! The closed list of routes.

use http::request::Parts;
use url::form_urlencoded;

use crate::refusal::{Refusal, quote};

/// Claude Code sends `beta`; the others page the list of models.
const QUERY_KEYS: &[&str] = &["beta", "limit", "after_id", "before_id", "client_version"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vendor {
    Anthropic,
    OpenAi,
}

/// The format of a request's body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Messages,
    Responses,
    Chat,
}

pub(crate) struct Route {
    pub(crate) vendor: Vendor,
    /// The further provider that the path names. It is the agent's text until it is looked up.
    pub(crate) named: Option<String>,
    /// Absent for the list of models, which takes no body.
    pub(crate) api: Option<Api>,
    /// Whether a model runs. Counting tokens and listing models are free.
    pub(crate) metered: bool,
    /// The path and query to append to the provider's base URL.
    pub(crate) target: String,
}

impl Vendor {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
        }
    }
}

impl Api {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Messages => "messages",
            Self::Responses => "responses",
            Self::Chat => "chat_completions",
        }
    }
}

impl Route {
    pub(crate) fn of(request: &Parts) -> Result<Self, Refusal> {
        let (method, path) = (request.method.as_str(), request.uri.path());
        let (named, rest) = match path.strip_prefix("/providers/") {
            Some(rest) => {
                let (name, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (Some(name.to_owned()), rest)
            }
            None => (None, path),
        };
        let rest = rest.strip_prefix("/v1").unwrap_or_default();
        let (api, metered) = match (method, rest) {
            ("POST", "/messages") if named.is_none() => (Some(Api::Messages), true),
            ("POST", "/messages/count_tokens") if named.is_none() => (Some(Api::Messages), false),
            ("POST", "/responses" | "/responses/compact") => (Some(Api::Responses), true),
            ("POST", "/responses/input_tokens") => (Some(Api::Responses), false),
            ("POST", "/chat/completions") => (Some(Api::Chat), true),
            ("GET", rest) if names_models(rest) => (None, false),
            _ => {
                let route = quote(&format!("{method} {path}"));
                let why = "only inference, token counts and the list of models are";
                let message = format!("{route} is not forwarded; {why}");
                return Err(Refusal::new(http::StatusCode::NOT_FOUND, message));
            }
        };
        // Both providers list models at one path; only Anthropic's clients send this header.
        let anthropic = named.is_none() && request.headers.contains_key("anthropic-version");
        let (vendor, path) = match api {
            Some(Api::Messages) => (Vendor::Anthropic, path),
            None if anthropic => (Vendor::Anthropic, path),
            _ => (Vendor::OpenAi, rest),
        };
        Ok(Self { vendor, named, api, metered, target: with_query(path, request.uri.query()) })
    }

    pub(crate) fn provider(&self) -> &str {
        self.named.as_deref().unwrap_or(self.vendor.name())
    }
}

/// The list, or one model by a name that no server could take for a step up the path.
fn names_models(path: &str) -> bool {
    let plain = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
    };
    path == "/models" || path.strip_prefix("/models/").is_some_and(plain)
}

fn with_query(path: &str, query: Option<&str>) -> String {
    let pairs = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let kept = pairs.filter(|(key, _)| QUERY_KEYS.contains(&key.as_ref()));
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).finish().as_str() {
        "" => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}
