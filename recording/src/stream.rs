//! Joins the pieces of a streamed reply. That makes it small, and lets masking find a credential
//! that came in two pieces.

use std::collections::HashMap;

use serde_json::Value;

use crate::conversation::{Api, each};

/// A piece of text in an event: the name of the text that it goes on with, and its JSON pointer.
type Piece = (String, String);

/// Moves each piece into the first event of its text, and drops the events that are then empty.
pub(crate) fn join(api: Api, events: Vec<Value>) -> Vec<Value> {
    let (mut joined, mut firsts) = (Vec::<Value>::new(), HashMap::<String, (usize, String)>::new());
    for mut event in events {
        // These repeat the request.
        if let Some(response) = event.get_mut("response").and_then(Value::as_object_mut) {
            response.retain(|key, _| key != "instructions" && key != "tools");
        }
        for call in calls(&mut event).flatten() {
            // The first piece of a call may have only its name.
            let function = call.get_mut("function").and_then(Value::as_object_mut);
            function.map(|function| function.entry("arguments").or_insert("".into()));
        }
        let pieces = pieces(api, &event);
        let (index, mut all_moved) = (joined.len(), !pieces.is_empty());
        joined.push(event);
        for (name, pointer) in pieces {
            let Some((first, to)) = firsts.get(&name) else {
                firsts.insert(name, (index, pointer));
                all_moved = false;
                continue;
            };
            let piece = text_at(&mut joined[index], &pointer).map(std::mem::take);
            text_at(&mut joined[*first], to)
                .into_iter()
                .for_each(|text| text.extend(piece.clone()));
        }
        if all_moved && !says_more(api, &joined[index]) {
            joined.pop();
            continue;
        }
        // A later piece has no name, and would read as a call of its own.
        let is_moved = |call: &Value| !is_named(call) && call["function"]["arguments"] == "";
        calls(&mut joined[index]).for_each(|calls| calls.retain(|call| !is_moved(call)));
    }
    joined
}

fn text_at<'a>(event: &'a mut Value, pointer: &str) -> Option<&'a mut String> {
    if let Value::String(text) = event.pointer_mut(pointer)? { Some(text) } else { None }
}

fn pieces(api: Api, event: &Value) -> Vec<Piece> {
    let mut pieces = Vec::new();
    match api {
        Api::Messages => {
            let of = |key| (format!("{} {key}", event["index"]), format!("/delta/{key}"));
            pieces.extend(["text", "thinking", "partial_json"].map(of));
        }
        Api::Responses => {
            let keys = ["type", "item_id", "output_index", "content_index", "summary_index"];
            pieces.push((keys.map(|key| event[key].to_string()).join(" "), "/delta".into()));
        }
        Api::Chat => {
            for (at, choice) in each(&event["choices"]).iter().enumerate() {
                let (index, delta) = (&choice["index"], format!("/choices/{at}/delta"));
                let of = |key| (format!("{index} {key}"), format!("{delta}/{key}"));
                pieces.extend(["content", "reasoning_content", "reasoning", "refusal"].map(of));
                for (at, call) in each(&choice["delta"]["tool_calls"]).iter().enumerate() {
                    // A provider that gives no index sends each call whole.
                    let name = if call["index"].is_null() { &call["id"] } else { &call["index"] };
                    let pointer = format!("{delta}/tool_calls/{at}/function/arguments");
                    pieces.push((format!("{index} {name}"), pointer));
                }
            }
        }
        Api::Gemini => {
            for (at, candidate) in each(&event["candidates"]).iter().enumerate() {
                for (place, part) in each(&candidate["content"]["parts"]).iter().enumerate() {
                    let name = format!("{} {}", candidate["index"], part["thought"]);
                    pieces.push((name, format!("/candidates/{at}/content/parts/{place}/text")));
                }
            }
        }
    }
    pieces.retain(|(_, pointer)| event.pointer(pointer).is_some_and(Value::is_string));
    pieces
}

/// Whether an event has more to say than its pieces.
fn says_more(api: Api, event: &Value) -> bool {
    match api {
        Api::Messages | Api::Responses => false,
        Api::Chat => {
            let ends = |choice: &Value| !choice["finish_reason"].is_null();
            let choices = each(&event["choices"]);
            let calls = choices.iter().flat_map(|choice| each(&choice["delta"]["tool_calls"]));
            choices.iter().any(ends) || !event["usage"].is_null() || calls.into_iter().any(is_named)
        }
        Api::Gemini => each(&event["candidates"]).iter().any(|candidate| {
            let is_text =
                |part: &Value| part["text"].is_string() && part["thoughtSignature"].is_null();
            !candidate["finishReason"].is_null()
                || !each(&candidate["content"]["parts"]).iter().all(is_text)
        }),
    }
}

fn is_named(call: &Value) -> bool {
    call["function"]["name"].as_str().is_some_and(|name| !name.is_empty())
}

/// The lists of tool calls in a chunk of Chat Completions.
fn calls(event: &mut Value) -> impl Iterator<Item = &mut Vec<Value>> {
    let choices = event.get_mut("choices").and_then(Value::as_array_mut).into_iter().flatten();
    choices.filter_map(|choice| choice.pointer_mut("/delta/tool_calls")?.as_array_mut())
}
