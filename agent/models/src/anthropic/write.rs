//! The body of a request.

use serde_json::{Value, json};

use crate::request::{Block, Content, Image, Request, Role, Thinking, ToolChoice, without_nulls};

/// Anthropic refuses a request with more.
const MAX_CACHE_MARKS: usize = 4;

/// `is_adaptive` is for a model that thinks, but takes no budget for it.
pub(crate) fn write(request: &Request, model: &str, is_adaptive: bool) -> Value {
    let mut tools: Vec<_> = (request.tools().iter())
        .map(|tool| {
            without_nulls(json!({
                "name": tool.name,
                "description": tool.description,
                "input_schema": tool.input_schema,
                "cache_control": tool.cache_control,
            }))
        })
        .collect();
    let mut system = blocks(&request.system);
    let messages = request.messages.iter().map(|message| (message.role, blocks(&message.content)));
    let mut messages: Vec<_> = messages.filter(|(_, content)| !content.is_empty()).collect();
    if let Some(mark) = &request.cache_control {
        mark_for_cache(mark, &mut tools, &mut system, &mut messages);
    }
    let (thinking, budget) = match request.thinking {
        None | Some(Thinking::Disabled | Thinking::Enabled { budget_tokens: 0 }) => (None, 0),
        Some(Thinking::Adaptive) => (Some(json!({ "type": "adaptive" })), 0),
        Some(Thinking::Enabled { budget_tokens }) if is_adaptive => {
            (Some(json!({ "type": "adaptive" })), budget_tokens)
        }
        Some(Thinking::Enabled { budget_tokens }) => {
            (Some(json!({ "type": "enabled", "budget_tokens": budget_tokens })), budget_tokens)
        }
    };
    let choice = request.tool_choice.as_ref().filter(|_| !tools.is_empty());
    let mut body = without_nulls(json!({
        "model": model,
        "stream": true,
        "max_tokens": request.max_tokens().saturating_add(budget),
        "thinking": thinking,
        "tool_choice": choice.map(tool_choice),
        "temperature": request.temperature,
        "top_p": request.top_p,
        "stop_sequences": request.stop_sequences,
    }));
    for (name, list) in [("tools", tools), ("system", system)] {
        if !list.is_empty() {
            body[name] = list.into();
        }
    }
    body["messages"] = messages.into_iter().map(message).collect();
    body
}

fn message((role, content): (Role, Vec<Value>)) -> Value {
    let mut message = json!({ "role": if role == Role::User { "user" } else { "assistant" } });
    message["content"] = content.into();
    message
}

fn tool_choice(choice: &ToolChoice) -> Value {
    match choice {
        ToolChoice::Auto => json!({ "type": "auto" }),
        ToolChoice::Any => json!({ "type": "any" }),
        ToolChoice::None => json!({ "type": "none" }),
        ToolChoice::Tool { name } => json!({ "type": "tool", "name": name }),
    }
}

fn blocks(blocks: &[Block]) -> Vec<Value> {
    blocks.iter().filter_map(block).collect()
}

/// Leaves out what Anthropic refuses: blank text, and reasoning that it did not sign.
fn block(block: &Block) -> Option<Value> {
    let mut written = match &block.content {
        Content::Text { text } if text.trim().is_empty() => return None,
        Content::Text { text } => json!({ "type": "text", "text": text }),
        Content::Image { source: Image::Base64 { media_type, data } } => {
            let source = json!({ "type": "base64", "media_type": media_type, "data": data });
            json!({ "type": "image", "source": source })
        }
        Content::Thinking { thinking, signature } => {
            let signature = signature.as_ref().filter(|signature| !signature.is_empty())?;
            json!({ "type": "thinking", "thinking": thinking, "signature": signature })
        }
        Content::RedactedThinking { data } => json!({ "type": "redacted_thinking", "data": data }),
        Content::ToolUse { id, name, input, .. } => {
            json!({ "type": "tool_use", "id": plain_id(id), "name": name, "input": input })
        }
        Content::ToolResult { tool_use_id, content, is_error } => {
            let mut result = without_nulls(json!({
                "type": "tool_result",
                "tool_use_id": plain_id(tool_use_id),
                "is_error": is_error,
            }));
            result["content"] = match content.as_slice() {
                [] => "".into(),
                [Block { content: Content::Text { text }, cache_control: None, .. }] => {
                    text.as_str().into()
                }
                content => blocks(content).into(),
            };
            result
        }
    };
    if let Some(mark) = &block.cache_control {
        written["cache_control"] = mark.clone();
    }
    Some(written)
}

/// Another provider's ids may hold characters that Anthropic refuses.
fn plain_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// Marks the end of the conversation, the end of what never changes, and the end of the previous
/// request. Anthropic looks only 20 blocks back from a mark, and one step can add more than that.
fn mark_for_cache(
    mark: &Value,
    tools: &mut [Value],
    system: &mut [Value],
    messages: &mut [(Role, Vec<Value>)],
) {
    let is_marked = |block: &Value| block.get("cache_control").is_some();
    let content = messages.iter().flat_map(|(_, content)| content);
    let marked = tools.iter().chain(&*system).chain(content).filter(|one| is_marked(one)).count();
    let mut turns = messages.iter_mut().rev().filter(|(role, _)| *role == Role::User);
    let mut end_of_turn = || turns.next().and_then(|(_, content)| content.last_mut());
    let places = [end_of_turn(), system.last_mut().or(tools.last_mut()), end_of_turn()];
    let unmarked = places.into_iter().flatten().filter(|block| !is_marked(block));
    for block in unmarked.take(MAX_CACHE_MARKS.saturating_sub(marked)) {
        block["cache_control"] = mark.clone();
    }
}
