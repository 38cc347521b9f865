//! The canonical request, checked once for both formats.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::Error;

const DEFAULT_MAX_TOKENS: u64 = 8192;

/// A model's own program can write a request, so there is no field here by which a provider would
/// search, fetch or run something for it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Request {
    pub(crate) messages: Vec<Message>,
    #[serde(default, deserialize_with = "blocks")]
    pub(crate) system: Vec<Block>,
    tools: Option<Vec<Tool>>,
    pub(crate) tool_choice: Option<ToolChoice>,
    max_tokens: Option<u64>,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) stop_sequences: Option<Vec<String>>,
    pub(crate) thinking: Option<Thinking>,
    pub(crate) reasoning_effort: Option<String>,
    pub(crate) cache_control: Option<Value>,
    /// The caller's [`Model`](crate::Model) decides, whatever a recorded request says.
    #[serde(default, rename = "model")]
    _model: serde::de::IgnoredAny,
}

#[derive(Deserialize)]
pub(crate) struct Message {
    pub(crate) role: Role,
    #[serde(deserialize_with = "blocks")]
    pub(crate) content: Vec<Block>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    User,
    Assistant,
}

#[derive(Deserialize)]
pub(crate) struct Block {
    #[serde(flatten)]
    pub(crate) content: Content,
    pub(crate) cache_control: Option<Value>,
    /// The provider that wants this block's reasoning, or its `provider_fields`, sent back to it.
    pub(crate) provider: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Content {
    Text {
        text: String,
    },
    Image {
        source: Image,
    },
    Thinking {
        thinking: String,
        signature: Option<String>,
    },
    RedactedThinking {
        data: String,
    },
    ToolUse {
        id: String,
        name: String,
        #[serde(deserialize_with = "object")]
        input: Map<String, Value>,
        provider_fields: Option<Value>,
    },
    ToolResult {
        tool_use_id: String,
        #[serde(default, deserialize_with = "blocks")]
        content: Vec<Block>,
        is_error: Option<bool>,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Image {
    Base64 { media_type: String, data: String },
}

#[derive(Deserialize)]
pub(crate) struct Tool {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) input_schema: Map<String, Value>,
    pub(crate) cache_control: Option<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum ToolChoice {
    Auto,
    Any,
    None,
    Tool { name: String },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Thinking {
    Enabled { budget_tokens: u64 },
    Adaptive,
    Disabled,
}

impl Request {
    pub(crate) fn parse(request: &Value) -> Result<Self, Error> {
        Self::deserialize(request)
            .map_err(|cause| Error::Request(cause.to_string().replace(char::is_control, " ")))
    }

    pub(crate) fn tools(&self) -> &[Tool] {
        self.tools.as_deref().unwrap_or_default()
    }

    pub(crate) fn max_tokens(&self) -> u64 {
        self.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS)
    }
}

/// A string stands for one block of text.
fn blocks<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Block>, D::Error> {
    match Value::deserialize(from)? {
        Value::Null => Ok(Vec::new()),
        Value::String(text) => {
            Ok(vec![Block { content: Content::Text { text }, cache_control: None, provider: None }])
        }
        other => Vec::deserialize(other).map_err(serde::de::Error::custom),
    }
}

/// A tool that takes nothing may have been called with null.
fn object<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Map<String, Value>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// An object without the members that are null.
pub(crate) fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
