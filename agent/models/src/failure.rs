//! What went wrong with one request, and whether another could do better. No I/O.

use std::error::Error as _;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use serde_json::Value;

/// How each provider says that the conversation is too long. There is no common code for it.
const CONTEXT_FULL: &str = "context_length_exceeded|exceed_context_size|prompt is too long|\
    input is too long|exceed context limit|context window|maximum context length|\
    maximum prompt length|available context size|than the context length|\
    reduce the length of the messages|exceeds the maximum number of tokens";

/// The types of Anthropic's and OpenAI's errors that the same request would meet again.
const LASTING: &str = "invalid_request authentication_error permission_error not_found billing_error insufficient_quota";

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub(crate) kind: Kind,
    /// It may hold the key and control characters, until the client cleans it.
    pub(crate) message: String,
    pub(crate) status: Option<u16>,
    pub(crate) retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Lasting,
    Transient,
    /// No connection was made. More often than not the address is wrong, or the server is off.
    Unreachable,
    ContextFull,
}

impl Failure {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, retry_after: None }
    }

    pub(crate) fn lasting(message: impl Into<String>) -> Self {
        Self::new(Kind::Lasting, message)
    }

    pub(crate) fn transient(message: impl Into<String>) -> Self {
        Self::new(Kind::Transient, message)
    }

    pub(crate) fn caused(kind: Kind, what: &str, cause: &dyn std::error::Error) -> Self {
        let causes = std::iter::successors(Some(cause), |&cause| cause.source());
        Self::new(kind, causes.fold(what.to_owned(), |text, cause| format!("{text}: {cause}")))
    }

    pub(crate) fn broken(cause: hyper::Error) -> Self {
        let cause = cause.source().unwrap_or(&cause);
        Self::caused(Kind::Transient, "the connection broke", cause)
    }

    /// A response with a status other than success.
    pub(crate) fn refused(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let whole = String::from_utf8_lossy(body);
        let kind = match (status.as_u16(), header("x-should-retry")) {
            (413, _) => Kind::ContextFull,
            (400 | 422 | 500, _) if says_context_is_full(&whole) => Kind::ContextFull,
            (300..400, _) | (_, Some("false")) => Kind::Lasting,
            (429, _) if whole.contains("insufficient_quota") => Kind::Lasting,
            (408 | 409 | 429 | 500.., _) | (_, Some("true")) => Kind::Transient,
            _ => Kind::Lasting,
        };
        let said = match serde_json::from_slice(body) {
            _ if status.is_redirection() => {
                "a redirect is not followed; correct the base URL".into()
            }
            Ok(json) => message_of(&json),
            Err(_) => whole.trim().to_owned(),
        };
        let message =
            format!("HTTP {}: {said}", status.as_u16()).trim_end_matches([':', ' ']).into();
        let seconds = |text: &str, unit: f64| {
            let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0)? * unit;
            Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        };
        let until = |text| {
            let date = httpdate::parse_http_date(text).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        };
        let retry_after = header("retry-after-ms")
            .and_then(|text| seconds(text, 0.001))
            .or_else(|| header("retry-after").and_then(|text| seconds(text, 1.0).or(until(text))));
        Self { kind, message, status: Some(status.as_u16()), retry_after }
    }

    /// An error inside a response that began as a success.
    pub(crate) fn reported(event: &Value) -> Self {
        let (whole, code) = (event.to_string(), event["error"]["code"].as_u64());
        let kind = match code {
            _ if says_context_is_full(&whole) => Kind::ContextFull,
            Some(408 | 409 | 429) => Kind::Transient,
            Some(400..500) => Kind::Lasting,
            _ if LASTING.split(' ').any(|kind| whole.contains(kind)) => Kind::Lasting,
            _ => Kind::Transient,
        };
        Self::new(kind, message_of(event))
    }
}

fn says_context_is_full(body: &str) -> bool {
    let body = body.to_lowercase();
    CONTEXT_FULL.split('|').any(|phrase| body.contains(phrase))
}

/// Most providers explain in `error.message`. Gemini puts that in a list.
fn message_of(body: &Value) -> String {
    let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail"];
    let said = places.iter().find_map(|place| body.pointer(place)?.as_str());
    said.map_or_else(|| body.to_string(), Into::into)
}
