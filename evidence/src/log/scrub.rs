//! Masks and bounds every string of an entry, whatever its kind.

use std::borrow::Cow;

use serde_json::Value;

use super::Entry;
use crate::Credentials;

/// Keys whose values the runner spells from a closed set. A secret that happens to read `baseline`
/// must not make a line unreadable.
const CLOSED_KEYS: [&str; 14] = [
    "action", "address", "decision", "ended", "ending", "event", "outcome", "phase", "reason",
    "refused", "rule", "source", "status", "via",
];
const MAX_NAME_BYTES: usize = 255;
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_REFUSAL_BYTES: usize = 2 << 10;

pub(super) fn scrub<E: Entry>(entry: E, credentials: &Credentials) -> serde_json::Result<E> {
    let mut value = serde_json::to_value(&entry)?;
    if scrub_value("", &mut value, credentials) { serde_json::from_value(value) } else { Ok(entry) }
}

/// Returns whether anything changed.
fn scrub_value(key: &str, value: &mut Value, credentials: &Credentials) -> bool {
    let mut changed = false;
    match value {
        Value::String(text) if !CLOSED_KEYS.contains(&key) => {
            changed = scrub_text(key, text, credentials)
        }
        Value::Array(items) => {
            for item in items {
                changed |= scrub_value(key, item, credentials);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                changed |= scrub_value(key, field, credentials);
            }
        }
        _ => {}
    }
    changed
}

/// Masks first: a cut through a secret would leave its beginning behind.
fn scrub_text(key: &str, text: &mut String, credentials: &Credentials) -> bool {
    let mut changed = false;
    if let Cow::Owned(masked) = credentials.mask_text(text) {
        *text = masked;
        changed = true;
    }
    let limit = match key {
        "by" | "host" | "key" | "model" | "tool" => MAX_NAME_BYTES,
        "refusal" => MAX_REFUSAL_BYTES,
        _ => MAX_TEXT_BYTES,
    };
    if text.len() > limit {
        let kept = text.floor_char_boundary(limit);
        *text = format!("{}… ({} more bytes)", &text[..kept], text.len() - kept);
        changed = true;
    }
    changed
}
