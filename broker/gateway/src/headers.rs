//! Which headers cross the gateway. A trailing `-` names a family.

use http::HeaderMap;
use http::header::AUTHORIZATION;
use subtle::ConstantTimeEq;

use crate::settings::Secret;

/// Nothing here picks an organisation, a project or an upstream: those are the operator's choice.
const TO_PROVIDER: &[&str] = &[
    "accept",
    "user-agent",
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "originator",
    "session-id",
    "session_id",
    "x-app",
    "x-client-request-id",
    "x-goog-api-client",
    // Not the family: `x-codex-exclude` names fields, usage among them, to leave out of the reply.
    "x-codex-beta-features",
    "x-codex-turn-",
    "x-codex-window-id",
    "x-openai-internal-codex-",
    "x-stainless-",
];

/// No `location`: the gateway follows no redirect, and invites the agent to follow none.
const TO_AGENT: &[&str] = &[
    "content-type",
    "cache-control",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "request-id",
    "x-request-id",
    "anthropic-ratelimit-",
    "x-ratelimit-",
    "openai-model",
    "x-codex-",
    "x-reasoning-included",
];

pub(crate) fn for_provider(headers: &HeaderMap) -> HeaderMap {
    keep(headers, TO_PROVIDER, None)
}

pub(crate) fn for_agent(headers: &HeaderMap, key: Option<&Secret>) -> HeaderMap {
    keep(headers, TO_AGENT, key)
}

/// Whether the request carries `token` in any provider's way.
pub(crate) fn present(headers: &HeaderMap, token: &Secret) -> bool {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let bearer = text(AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .and_then(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer").then_some(token));
    let matches = |given: &str| bool::from(given.as_bytes().ct_eq(token.0.as_bytes()));
    [text("x-api-key"), text("x-goog-api-key"), bearer].into_iter().flatten().any(matches)
}

fn keep(headers: &HeaderMap, allowed: &[&str], key: Option<&Secret>) -> HeaderMap {
    let listed = |name: &str| {
        allowed.iter().any(|rule| *rule == name || (rule.ends_with('-') && name.starts_with(rule)))
    };
    let leaks = |value: &[u8]| {
        key.is_some_and(|key| memchr::memmem::find(value, key.0.as_bytes()).is_some())
    };
    headers
        .iter()
        .filter(|(name, value)| listed(name.as_str()) && !leaks(value.as_bytes()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
