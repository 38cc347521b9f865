//! From each API's requests and replies to entries.

use serde_json::{Value, json};

use crate::entry::{Entry, Kind};
use crate::line::Body;

/// The format of a request's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Messages,
    Responses,
    Chat,
    Gemini,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::Messages => "messages",
            Self::Responses => "responses",
            Self::Chat => "chat_completions",
            Self::Gemini => "generate_content",
        }
    }

    /// The whole conversation, the model's earlier turns included.
    pub(crate) fn entries_of_request(self, request: &Value) -> Vec<Entry> {
        let (system, messages) = match self {
            Self::Messages => (&request["system"], &request["messages"]),
            Self::Responses => (&request["instructions"], &request["input"]),
            Self::Chat => (&Value::Null, &request["messages"]),
            Self::Gemini => (&request["systemInstruction"]["parts"], &request["contents"]),
        };
        let mut entries = Vec::new();
        add_parts(&mut entries, Kind::System, system);
        each(messages).iter().for_each(|message| add_message(&mut entries, message));
        entries
    }

    /// The pieces of a stream must have been joined.
    pub(crate) fn entries_of_reply(self, body: &Body) -> Vec<Entry> {
        let events = match body {
            Body::Json(json) => std::slice::from_ref(json),
            Body::Events(events) => events,
            Body::Text(_) => &[],
        };
        let mut entries = Vec::new();
        match (self, body) {
            (Self::Messages, Body::Events(_)) => {
                add_parts(&mut entries, Kind::Reply, &blocks(events))
            }
            (Self::Responses, Body::Events(_)) => {
                let done = events.iter().filter(|it| it["type"] == "response.output_item.done");
                let mut items: Vec<_> = done.map(|event| &event["item"]).collect();
                if items.is_empty() {
                    items
                        .extend(events.iter().flat_map(|event| each(&event["response"]["output"])));
                }
                items.into_iter().for_each(|item| add_message(&mut entries, item));
            }
            _ => {
                for event in events {
                    add_parts(&mut entries, Kind::Reply, &event["content"]);
                    each(&event["output"]).iter().for_each(|item| add_message(&mut entries, item));
                    add_parts(
                        &mut entries,
                        Kind::Reply,
                        &event["candidates"][0]["content"]["parts"],
                    );
                    for key in ["message", "delta"] {
                        add_turn(&mut entries, Kind::Reply, &event["choices"][0][key]);
                    }
                }
            }
        }
        let errors = events.iter().flat_map(|event| [&event["error"], &event["response"]["error"]]);
        let errors = errors.filter_map(|error| error["message"].as_str());
        entries.extend(errors.map(|message| Entry::new(Kind::Error, message)));
        entries
    }
}

/// Every API takes one thing in place of a list of them.
pub(crate) fn each(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// The content of a streamed reply of the Messages API.
fn blocks(events: &[Value]) -> Value {
    let mut blocks = std::collections::BTreeMap::new();
    for event in events {
        let index = event["index"].as_u64();
        if event["content_block"].is_object() {
            blocks.insert(index, event["content_block"].clone());
        }
        for (piece, key) in [("text", "text"), ("thinking", "thinking"), ("partial_json", "input")]
        {
            let text = event["delta"][piece].as_str().filter(|text| !text.is_empty());
            if let Some((block, text)) = blocks.get_mut(&index).zip(text) {
                block[key] = format!("{}{text}", block[key].as_str().unwrap_or_default()).into();
            }
        }
    }
    blocks.into_values().collect()
}

/// A message of any API, or another item of the Responses API.
fn add_message(entries: &mut Vec<Entry>, message: &Value) {
    let kind = message["type"].as_str().unwrap_or("message");
    match message["role"].as_str() {
        _ if message.is_string() => add_parts(entries, Kind::Prompt, message),
        Some("tool" | "function") => {
            entries.push(result(&message["tool_call_id"], &message["content"], false));
        }
        _ if kind == "reasoning" => {
            add_parts(entries, Kind::Thinking, &message["summary"]);
            add_parts(entries, Kind::Thinking, &message["content"]);
        }
        _ if kind.ends_with("_output") => {
            entries.push(result(&message["call_id"], &message["output"], false));
        }
        _ if kind.ends_with("_call") => {
            let inputs = ["arguments", "input", "action", "operation"].map(|key| &message[key]);
            let input = inputs.into_iter().find(|input| !input.is_null()).unwrap_or(&Value::Null);
            entries.push(call(
                &message["call_id"],
                message["name"].as_str().unwrap_or(kind),
                input,
            ));
        }
        Some("system" | "developer") => add_turn(entries, Kind::System, message),
        Some("assistant" | "model") => add_turn(entries, Kind::Reply, message),
        _ => add_turn(entries, Kind::Prompt, message),
    }
}

fn add_turn(entries: &mut Vec<Entry>, kind: Kind, message: &Value) {
    let thinking = message["reasoning_content"].as_str().or(message["reasoning"].as_str());
    add_parts(entries, Kind::Thinking, &json!(thinking));
    for key in ["content", "refusal", "parts"] {
        add_parts(entries, kind, &message[key]);
    }
    for made in each(&message["tool_calls"]) {
        let (function, custom) = (&made["function"], &made["custom"]);
        let input = if custom.is_object() { &custom["input"] } else { &function["arguments"] };
        let name = function["name"].as_str().or(custom["name"].as_str());
        entries.push(call(&made["id"], name.unwrap_or_default(), input));
    }
}

fn add_parts(entries: &mut Vec<Entry>, kind: Kind, parts: &Value) {
    for part in each(parts) {
        let (called, answered) = (&part["functionCall"], &part["functionResponse"]);
        let name = |of: &Value| of["name"].as_str().unwrap_or_default().to_owned();
        let entry = match part["type"].as_str().unwrap_or_default() {
            tag if tag.ends_with("tool_use") => call(&part["id"], &name(part), &part["input"]),
            tag if tag.ends_with("tool_result") => {
                result(&part["tool_use_id"], &part["content"], part["is_error"] == true)
            }
            "thinking" => Entry::new(Kind::Thinking, part["thinking"].as_str().unwrap_or_default()),
            _ if called.is_object() => call(&called["id"], &name(called), &called["args"]),
            _ if answered.is_object() => {
                let response = &answered["response"];
                let text = ["error", "output"].into_iter().find_map(|key| response[key].as_str());
                let text = text.map_or_else(|| response.to_string(), Into::into);
                let entry = result(&answered["id"], &text.into(), !response["error"].is_null());
                Entry { tool: Some(name(answered)), ..entry }
            }
            _ if part["thought"] == true => Entry::new(Kind::Thinking, text_of(part)),
            _ => Entry::new(kind, text_of(part)),
        };
        if matches!(entry.kind, Kind::ToolCall | Kind::ToolResult) || !entry.text.trim().is_empty()
        {
            entries.push(entry);
        }
    }
}

/// What is not text, such as an image, is only named.
fn text_of(part: &Value) -> String {
    let text = part.as_str().or(part["text"].as_str()).or(part["refusal"].as_str());
    let name = || part["type"].as_str().or(part.as_object()?.keys().next().map(String::as_str));
    text.map_or_else(|| name().map_or(part.to_string(), |name| format!("[{name}]")), Into::into)
}

fn call(id: &Value, tool: &str, input: &Value) -> Entry {
    // Some APIs give the input as a string of JSON.
    let parsed = input.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let text = match parsed.as_ref().filter(|parsed| parsed.is_object()).unwrap_or(input) {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    let id = id.as_str().map(Into::into);
    Entry { id, tool: Some(tool.into()), ..Entry::new(Kind::ToolCall, text) }
}

fn result(id: &Value, content: &Value, is_error: bool) -> Entry {
    let text = each(content).iter().map(text_of).collect::<Vec<_>>().join("\n");
    Entry { id: id.as_str().map(Into::into), is_error, ..Entry::new(Kind::ToolResult, text) }
}
