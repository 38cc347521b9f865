//! A reply, streamed or whole.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use crate::failure::Failure;
use crate::reply::{Kind, OnEvent, Reply, Usage, count, items, text};

/// The places of the blocks: the reasoning, the text, and then the calls.
const THINKING: u64 = 0;
const TEXT: u64 = 1;
const FIRST_CALL: u64 = 2;
const MAX_DETAILS: usize = 64;

/// A whole reply reads like one chunk, with `message` in place of `delta`.
pub(crate) fn read_chunk(
    reply: &mut Reply,
    chunk: &Value,
    on_event: OnEvent<'_>,
) -> Result<(), Failure> {
    if reply.model.is_none() {
        reply.model = chunk["model"].as_str().filter(|model| !model.is_empty()).map(Into::into);
    }
    if chunk["usage"].is_object() {
        reply.usage = usage(&chunk["usage"]);
    }
    let choice = &chunk["choices"][0];
    let delta = choice.get("delta").unwrap_or(&choice["message"]);
    read_text(reply, delta, on_event)?;
    let is_whole = choice.get("delta").is_none();
    for call in items(&delta["tool_calls"]) {
        read_call(reply, call, is_whole)?;
    }
    // OpenRouter's form of a signature, which goes back with the calls.
    for detail in items(&delta["reasoning_details"]) {
        if detail["type"] == "reasoning.encrypted" {
            let fields = &mut reply.block(THINKING, Kind::Thinking)?.provider_fields;
            match fields.as_array_mut() {
                Some(details) if details.len() >= MAX_DETAILS => {}
                Some(details) => details.push(detail.clone()),
                None => *fields = vec![detail.clone()].into(),
            }
        }
    }
    let stop_reason = match text(&choice["finish_reason"]) {
        "" => return Ok(()),
        "length" | "model_length" => "max_tokens",
        "content_filter" => "refusal",
        "error" | "insufficient_system_resource" => {
            return Err(Failure::transient("the provider gave up on the reply"));
        }
        _ => "end_turn",
    };
    reply.stop_reason = Some(stop_reason.into());
    Ok(())
}

/// Gives each call an id of its own, which some local servers do not, and the reply's signatures.
pub(crate) fn name_calls(reply: &mut Reply) {
    let thinking = reply.blocks.get_mut(&THINKING);
    let mut details = thinking.map(|block| block.provider_fields.take()).filter(Value::is_array);
    let mut seen = BTreeSet::new();
    for (place, call) in reply.blocks.range_mut(FIRST_CALL..) {
        if call.id.is_empty() || !seen.insert(call.id.clone()) {
            call.id = format!("call_{:016x}", RandomState::new().hash_one(place));
        }
        if let Some(details) = details.take() {
            call.provider_fields["reasoning_details"] = details;
        }
    }
}

fn read_text(reply: &mut Reply, delta: &Value, on_event: OnEvent<'_>) -> Result<(), Failure> {
    let thinking = reply.block(THINKING, Kind::Thinking)?;
    match delta["reasoning_content"].as_str().filter(|piece| !piece.is_empty()) {
        Some(piece) => {
            thinking.goes_back = true;
            thinking.append(piece, on_event);
        }
        None => thinking.append(text(&delta["reasoning"]), on_event),
    }
    // Mistral's reasoning models send a list of parts.
    let parts = items(&delta["content"]);
    for part in parts.iter().flat_map(|part| items(&part["thinking"])) {
        thinking.append(text(&part["text"]), on_event);
    }
    let said = reply.block(TEXT, Kind::Text)?;
    let parts = parts.iter().map(|part| &part["text"]);
    for piece in parts.chain([&delta["content"], &delta["refusal"]]) {
        said.append(text(piece), on_event);
    }
    Ok(())
}

/// OpenAI numbers its calls. Gemini gives no number, or the same to all, so that only a new name
/// with a new id shows where a call starts.
fn read_call(reply: &mut Reply, call: &Value, is_whole: bool) -> Result<(), Failure> {
    let (id, function) = (text(&call["id"]), &call["function"]);
    let name = text(&function["name"]);
    let last = reply.blocks.range(FIRST_CALL..).next_back().map(|(place, _)| *place);
    let numbered = call["index"].as_u64().map(|index| FIRST_CALL + index.min(u32::MAX.into()));
    let mut place = numbered.or(last).unwrap_or(FIRST_CALL);
    if let Some(earlier) = reply.blocks.get(&place) {
        let is_other = is_whole
            || (id != earlier.id && !id.is_empty())
            || (id.is_empty() && numbered.is_none());
        if is_other && !name.is_empty() && !earlier.name.is_empty() {
            place = last.unwrap_or(place) + 1;
        }
    }
    let block = reply.block(place, Kind::ToolUse)?;
    for (field, value) in [(&mut block.id, id), (&mut block.name, name)] {
        if field.is_empty() {
            value.clone_into(field);
        }
    }
    match &function["arguments"] {
        Value::Null => {}
        Value::String(piece) => block.text.push_str(piece),
        parsed => block.text = parsed.to_string(),
    }
    if call["extra_content"].is_object() {
        block.provider_fields["extra_content"] = call["extra_content"].clone();
    }
    Ok(())
}

fn usage(usage: &Value) -> Usage {
    let prompt = count(&usage["prompt_tokens"]);
    let cached =
        [&usage["prompt_tokens_details"]["cached_tokens"], &usage["prompt_cache_hit_tokens"]];
    let cache_read = cached.map(count).into_iter().max().unwrap_or(0).min(prompt);
    // Gemini and xAI count reasoning only in the total.
    let rest = count(&usage["total_tokens"]).saturating_sub(prompt);
    let output = count(&usage["completion_tokens"]).max(rest);
    Usage { input: prompt - cache_read, output, cache_read, cache_creation: 0 }
}
