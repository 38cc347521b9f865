//! The closed list of routes.

use http::request::Parts;
pub(crate) use recording::Api;
use url::form_urlencoded;

use crate::refusal::{Refusal, quote};

/// The named provider that also has Google's own routes.
pub const GEMINI: &str = "gemini";
const GEMINI_MODELS: &str = "/v1beta/models/";
/// Claude Code sends `beta`; the others page the list of models.
const QUERY_KEYS: &[&str] = &["beta", "limit", "after_id", "before_id", "client_version"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vendor {
    Anthropic,
    OpenAi,
    Google,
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
    /// The model and whether the reply streams, where the path says so and not the body.
    pub(crate) in_path: Option<(String, bool)>,
}

impl Vendor {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
            Self::Google => GEMINI,
        }
    }
}

impl Route {
    pub(crate) fn of(request: &Parts) -> Result<Self, Refusal> {
        let (method, path) = (request.method.as_str(), request.uri.path());
        if let Some(route) = Self::of_gemini(request) {
            return route;
        }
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
        // Google serves OpenAI's routes in a folder of its own.
        let folder = if named.as_deref() == Some(GEMINI) { "/v1beta/openai" } else { "" };
        let target = with_query(&format!("{folder}{path}"), request.uri.query());
        Ok(Self { vendor, named, api, metered, target, in_path: None })
    }

    fn of_gemini(request: &Parts) -> Option<Result<Self, Refusal>> {
        let path = request.uri.path();
        let (model, action) = path.strip_prefix(GEMINI_MODELS)?.split_once(':')?;
        let (metered, stream) = match action {
            _ if request.method != "POST" || !is_plain(model) => return None,
            "generateContent" => (true, false),
            "streamGenerateContent" => (true, true),
            "countTokens" => (false, false),
            _ => return None,
        };
        if stream && !request.uri.query().unwrap_or_default().split('&').any(|it| it == "alt=sse") {
            return Some(Err(Refusal::malformed("a stream is metered as events; add ?alt=sse")));
        }
        Some(Ok(Self {
            vendor: Vendor::Google,
            named: Some(GEMINI.into()),
            api: Some(Api::Gemini),
            metered,
            target: format!("{path}{}", if stream { "?alt=sse" } else { "" }),
            in_path: Some((model.into(), stream)),
        }))
    }

    pub(crate) fn provider(&self) -> &str {
        self.named.as_deref().unwrap_or(self.vendor.name())
    }
}

/// The list, or one model.
fn names_models(path: &str) -> bool {
    path == "/models" || path.strip_prefix("/models/").is_some_and(is_plain)
}

/// Whether no server could take a model's name for a step up the path.
fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

fn with_query(path: &str, query: Option<&str>) -> String {
    let pairs = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let kept = pairs.filter(|(key, _)| QUERY_KEYS.contains(&key.as_ref()));
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).finish().as_str() {
        "" => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}
