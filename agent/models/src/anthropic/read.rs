//! A reply, streamed or whole. Events and blocks of an unknown type are passed over.

use serde_json::Value;

use crate::failure::Failure;
use crate::reply::{Kind, OnEvent, Reply, count, items, text};

pub(crate) fn read_event(
    reply: &mut Reply,
    event: &Value,
    on_event: OnEvent<'_>,
) -> Result<(), Failure> {
    let place = event["index"].as_u64().unwrap_or(0);
    match text(&event["type"]) {
        "message_start" => read_whole(reply, &event["message"], on_event)?,
        "content_block_start" => start_block(reply, place, &event["content_block"], on_event)?,
        "content_block_delta" => {
            let (Some(block), delta) = (reply.blocks.get_mut(&place), &event["delta"]) else {
                return Ok(());
            };
            match text(&delta["type"]) {
                "text_delta" => block.append(text(&delta["text"]), on_event),
                "thinking_delta" => block.append(text(&delta["thinking"]), on_event),
                "input_json_delta" => block.append(text(&delta["partial_json"]), on_event),
                "signature_delta" => block.signature.push_str(text(&delta["signature"])),
                _ => {}
            }
        }
        "message_delta" => read_totals(reply, &event["delta"], &event["usage"]),
        "message_stop" => reply.is_over = true,
        _ => {}
    }
    Ok(())
}

pub(crate) fn read_whole(
    reply: &mut Reply,
    message: &Value,
    on_event: OnEvent<'_>,
) -> Result<(), Failure> {
    reply.model = message["model"].as_str().map(Into::into);
    read_totals(reply, message, &message["usage"]);
    let mut blocks = (0..).zip(items(&message["content"]));
    blocks.try_for_each(|(place, block)| start_block(reply, place, block, on_event))
}

fn start_block(
    reply: &mut Reply,
    place: u64,
    start: &Value,
    on_event: OnEvent<'_>,
) -> Result<(), Failure> {
    // In a stream, the input starts as an empty object and then comes as text.
    let input = start["input"].as_object().filter(|input| !input.is_empty());
    let input = input.map(|_| start["input"].to_string()).unwrap_or_default();
    let (kind, first) = match text(&start["type"]) {
        "text" => (Kind::Text, text(&start["text"])),
        "thinking" => (Kind::Thinking, text(&start["thinking"])),
        "redacted_thinking" => (Kind::RedactedThinking, text(&start["data"])),
        "tool_use" => (Kind::ToolUse, input.as_str()),
        _ => return Ok(()),
    };
    let block = reply.block(place, kind)?;
    block.id = text(&start["id"]).into();
    block.name = text(&start["name"]).into();
    block.signature = text(&start["signature"]).into();
    block.append(first, on_event);
    Ok(())
}

/// The counts are running totals, and a later event may omit some.
fn read_totals(reply: &mut Reply, message: &Value, usage: &Value) {
    if let Some(reason) = message["stop_reason"].as_str() {
        reply.stop_reason = Some(reason.into());
    }
    for (total, name) in [
        (&mut reply.usage.input, "input_tokens"),
        (&mut reply.usage.output, "output_tokens"),
        (&mut reply.usage.cache_read, "cache_read_input_tokens"),
        (&mut reply.usage.cache_creation, "cache_creation_input_tokens"),
    ] {
        *total = Some(count(&usage[name])).filter(|later| *later > 0).unwrap_or(*total);
    }
}
