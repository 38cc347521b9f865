//! The canonical reply, as either format's stream builds it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::failure::Failure;

const MAX_BLOCKS: usize = 1024;

/// What happens during a call. The text is the model's own: escape it for a terminal.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The next piece of the reply's text.
    Text(&'a str),
    /// The next piece of the model's reasoning.
    Thinking(&'a str),
    /// The call failed and starts again after `wait`. The pieces given so far are void.
    Retry { wait: Duration, cause: &'a str },
}

pub(crate) type OnEvent<'a> = &'a mut dyn FnMut(Event<'_>);

#[derive(Default)]
pub(crate) struct Reply {
    pub(crate) model: Option<String>,
    /// By their places in the content.
    pub(crate) blocks: BTreeMap<u64, Block>,
    pub(crate) stop_reason: Option<String>,
    pub(crate) usage: Usage,
    /// Whether the stream's last event has come.
    pub(crate) is_over: bool,
}

#[derive(Default)]
pub(crate) struct Block {
    pub(crate) kind: Kind,
    /// The text, the reasoning, its encrypted form, or a tool's arguments in JSON.
    pub(crate) text: String,
    pub(crate) signature: String,
    pub(crate) id: String,
    pub(crate) name: String,
    /// Whether the provider wants the reasoning back in later requests.
    pub(crate) goes_back: bool,
    pub(crate) provider_fields: Value,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Text,
    Thinking,
    RedactedThinking,
    ToolUse,
}

#[derive(Default)]
pub(crate) struct Usage {
    /// Without the cached input.
    pub(crate) input: u64,
    pub(crate) output: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_creation: u64,
}

impl Block {
    pub(crate) fn append(&mut self, piece: &str, on_event: OnEvent<'_>) {
        self.text.push_str(piece);
        match self.kind {
            _ if piece.is_empty() => {}
            Kind::Text => on_event(Event::Text(piece)),
            Kind::Thinking => on_event(Event::Thinking(piece)),
            Kind::RedactedThinking | Kind::ToolUse => {}
        }
    }

    /// `is_cut` is for the block that was being written when the reply ran out of tokens.
    fn canonical(self, provider: &str, is_cut: bool) -> Option<Value> {
        let mut block = match self.kind {
            _ if self.text.is_empty()
                && self.signature.is_empty()
                && self.kind != Kind::ToolUse =>
            {
                return None;
            }
            Kind::Text => json!({ "type": "text", "text": self.text }),
            Kind::Thinking => json!({ "type": "thinking", "thinking": self.text }),
            Kind::RedactedThinking => json!({ "type": "redacted_thinking", "data": self.text }),
            Kind::ToolUse => {
                let input = match serde_json::from_str(&self.text) {
                    Ok(Value::Object(input)) => input.into(),
                    _ if is_cut => return None,
                    _ if matches!(self.text.trim(), "" | "null") => json!({}),
                    // The tool refuses this, and so the model learns of its mistake.
                    _ => json!({ "invalid_json": self.text }),
                };
                json!({ "type": "tool_use", "id": self.id, "name": self.name, "input": input })
            }
        };
        if !self.signature.is_empty() {
            block["signature"] = self.signature.into();
        }
        if self.goes_back || !self.provider_fields.is_null() {
            block["provider"] = provider.into();
        }
        if !self.provider_fields.is_null() {
            block["provider_fields"] = self.provider_fields;
        }
        Some(block)
    }
}

impl Reply {
    /// The block at `place`, which is made if it is new.
    pub(crate) fn block(&mut self, place: u64, kind: Kind) -> Result<&mut Block, Failure> {
        if self.blocks.len() >= MAX_BLOCKS && !self.blocks.contains_key(&place) {
            return Err(Failure::lasting(format!("the reply has over {MAX_BLOCKS} blocks")));
        }
        Ok(self.blocks.entry(place).or_insert_with(|| Block { kind, ..Block::default() }))
    }

    pub(crate) fn canonical(self, provider: &str, model: &str, request_bytes: usize) -> Value {
        let written = self.blocks.values().map(|block| block.text.len()).sum();
        let usage = self.usage.canonical(request_bytes, written);
        let mut stop_reason = self.stop_reason.as_deref().unwrap_or("end_turn");
        let ran_out = matches!(stop_reason, "max_tokens" | "model_context_window_exceeded");
        let cut = self.blocks.keys().next_back().copied().filter(|_| ran_out);
        let blocks = self.blocks.into_iter();
        let content: Vec<_> =
            blocks.filter_map(|(at, block)| block.canonical(provider, Some(at) == cut)).collect();
        // Gemini and Ollama say that the turn is over even when it ends in calls.
        if matches!(stop_reason, "end_turn" | "tool_use") {
            let calls = content.iter().any(|block| block["type"] == "tool_use");
            stop_reason = if calls { "tool_use" } else { "end_turn" };
        }
        json!({
            "role": "assistant",
            "model": self.model.as_deref().unwrap_or(model),
            "content": content,
            "stop_reason": stop_reason,
            "usage": usage,
        })
    }
}

impl Usage {
    /// A provider that reports nothing must still use up a budget: a token for every four bytes.
    fn canonical(&self, request_bytes: usize, written_bytes: usize) -> Value {
        if [self.input, self.output, self.cache_read, self.cache_creation] == [0; 4] {
            let [input, output] = [request_bytes, written_bytes].map(|bytes| bytes.div_ceil(4));
            return json!({ "input_tokens": input, "output_tokens": output, "estimated": true });
        }
        let mut usage = json!({ "input_tokens": self.input, "output_tokens": self.output });
        for (name, count) in [
            ("cache_read_input_tokens", self.cache_read),
            ("cache_creation_input_tokens", self.cache_creation),
        ] {
            if count > 0 {
                usage[name] = count.into();
            }
        }
        usage
    }
}

/// A count of tokens, kept small enough that no sum of them overflows.
pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
