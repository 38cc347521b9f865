//! How far a turn of a chat got, so that one that is cut short leaves a whole conversation.

use agent_kernel::Value as Kernel;
use serde_json::{Value, json};

use crate::world::Call;

const UNFINISHED: &str = "The turn ended before this call did. It may not have run.";

#[derive(Default)]
pub(super) struct Progress {
    /// The `messages` of the latest request.
    sent: Option<Kernel>,
    /// The `content` of the reply to it.
    reply: Option<Value>,
    /// The calls since then, each with its result.
    results: Vec<(Call, Value)>,
}

impl Progress {
    pub(super) fn sent(&mut self, request: &Kernel) {
        *self = Self { sent: request.get("messages").cloned(), ..Self::default() };
    }

    pub(super) fn replied(&mut self, response: &Value) {
        self.reply = Some(response["content"].clone());
    }

    pub(super) fn called(&mut self, call: Call, result: Value) {
        self.results.push((call, result));
    }

    /// The conversation up to here, with an answer to every call, and `ending` as the last reply.
    ///
    /// `None` if the latest request did not continue `before`: an agent may ask a question aside.
    pub(super) fn conversation(mut self, before: &[Value], ending: &str) -> Option<Vec<Value>> {
        let Value::Array(mut messages) = self.sent.take()?.to_json().ok()? else { return None };
        if before.first().is_some_and(|first| messages.first() != Some(first)) {
            return None;
        }
        if let Some(Value::Array(blocks)) = self.reply.take() {
            let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
            let results: Vec<_> = calls.map(|block| self.result_of(block)).collect();
            if !results.is_empty() {
                messages.push(json!({"role": "assistant", "content": blocks}));
                messages.push(json!({"role": "user", "content": results}));
            }
        }
        messages.push(json!({"role": "assistant", "content": ending}));
        Some(messages)
    }

    fn result_of(&mut self, block: &Value) -> Value {
        let is_it =
            |(call, _): &(Call, _)| call.name == block["name"] && call.input == block["input"];
        let mut result = match self.results.iter().position(is_it) {
            Some(index) => self.results.remove(index).1,
            None => json!({"content": UNFINISHED, "is_error": true}),
        };
        (result["type"], result["tool_use_id"]) = ("tool_result".into(), block["id"].clone());
        result
    }
}
