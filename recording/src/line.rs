//! The lines of a recording. `docs/formats.md` describes them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::changes::Changes;

/// A new key or kind of line does not change it.
const SCHEMA: u64 = 1;
/// Twice the largest request that the gateway takes.
pub const MAX_LINE_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the recording has schema {0}, and this runnerd reads {SCHEMA}; upgrade runnerd")]
    NewerSchema(u64),
    #[error("line {0} of the recording is not in the form that runnerd writes")]
    Malformed(usize),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Line {
    Started(Box<Started>),
    Request {
        call: u64,
        /// Absent if no model ran, as when tokens were counted.
        step: Option<u64>,
        provider: String,
        path: String,
        model: String,
        /// How many entries its conversation has.
        depth: usize,
        #[serde(flatten)]
        changes: Changes,
    },
    Reply(Reply),
    #[serde(other)]
    Unknown,
}

/// How the agent was started. The supervisor writes it, as the first line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Started {
    pub schema: u64,
    pub task: Option<String>,
    /// The task with the claims and rules that the agent was told.
    pub prompt: String,
    pub history: String,
    pub memory: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub command: Vec<String>,
    pub providers: BTreeMap<String, Screening>,
    pub env: BTreeMap<String, String>,
    /// Those that came from a bundle, which setup must never get.
    pub agent_env: BTreeMap<String, String>,
    /// Only their names.
    pub secrets: Vec<String>,
    pub setup: Option<String>,
    pub cache_keys: Vec<String>,
    pub image: Option<String>,
    pub read_only: Vec<String>,
    pub lock: Option<String>,
    pub workdir: Option<String>,
    pub fetch_allow: Vec<String>,
    /// Each as `REPO@COMMIT`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<String>,
    pub start_services: Vec<String>,
    pub artifacts: Vec<String>,
    pub require_tests: bool,
    pub timeout_seconds: Option<u64>,
    /// What was left of it.
    pub token_cap: Option<u64>,
}

/// What a provider's table let through.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Screening {
    pub models: Vec<String>,
    pub allow: Vec<String>,
    pub pass: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    pub call: u64,
    pub status: u16,
    pub body: Body,
    /// It broke off, or was too large to keep.
    #[serde(default)]
    pub incomplete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Json(Value),
    /// The data of each server-sent event. What is not JSON is a string.
    Events(Vec<Value>),
    Text(String),
}

impl Started {
    pub fn to_line(self) -> String {
        format!("{}\n", serde_json::json!(Line::Started(Box::new(Self { schema: SCHEMA, ..self }))))
    }

    /// Reads the first line of a recording.
    pub fn read(recording: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Version {
            schema: u64,
        }
        let line = recording.split(|&byte| byte == b'\n').next().unwrap_or_default();
        match serde_json::from_slice(line) {
            Ok(Version { schema }) if schema > SCHEMA => Err(Error::NewerSchema(schema)),
            version => version.and(serde_json::from_slice(line)).map_err(|_| Error::Malformed(1)),
        }
    }
}

impl Body {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let text = |_| Self::Text(String::from_utf8_lossy(bytes).into());
        serde_json::from_slice(bytes).map_or_else(text, Self::Json)
    }

    /// `data` is that of each event.
    pub fn of_events(data: &[Vec<u8>]) -> Self {
        let event = |data: &Vec<u8>| {
            let text = |_| String::from_utf8_lossy(data.trim_ascii()).into();
            serde_json::from_slice(data).unwrap_or_else(text)
        };
        Self::Events(data.iter().map(event).collect())
    }

    /// The content type, and the bytes to send.
    pub fn to_wire(&self) -> (&'static str, String) {
        let event = |data: &Value| match (data, data["type"].as_str()) {
            (Value::String(text), _) => format!("data: {text}\n\n"),
            (_, Some(name)) => format!("event: {name}\ndata: {data}\n\n"),
            _ => format!("data: {data}\n\n"),
        };
        match self {
            Self::Json(json) => ("application/json", json.to_string()),
            Self::Events(events) => ("text/event-stream", events.iter().map(event).collect()),
            Self::Text(text) => ("text/plain", text.clone()),
        }
    }
}
