//! The body of a request.

use serde_json::{Value, json};

use crate::request::{Block, Content, Image, Request, Role, ToolChoice, without_nulls};

pub(crate) fn write(request: &Request, provider: &str, model: &str) -> Value {
    let mut messages = Vec::new();
    let system = joined_text(&request.system);
    if !system.is_empty() {
        messages.push(json!({ "role": "system", "content": system }));
    }
    for message in &request.messages {
        match message.role {
            Role::User => push_user(&mut messages, &message.content),
            Role::Assistant => messages.extend(assistant(&message.content, provider)),
        }
    }
    let tools = request.tools().iter().map(|tool| {
        let mut parameters = tool.input_schema.clone();
        // OpenAI refuses the schema of an object that lacks this.
        parameters.entry("properties").or_insert_with(|| json!({}));
        let function =
            json!({ "name": tool.name, "description": tool.description, "parameters": parameters });
        json!({ "type": "function", "function": without_nulls(function) })
    });
    let tools = Some(tools.collect::<Vec<_>>()).filter(|tools| !tools.is_empty());
    let mut body = without_nulls(json!({
        "model": model,
        "stream": true,
        "stream_options": { "include_usage": true },
        "tool_choice": tools.as_ref().and(request.tool_choice.as_ref()).map(tool_choice),
        "tools": tools,
        "reasoning_effort": request.reasoning_effort,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "stop": request.stop_sequences,
    }));
    // Mistral refuses the newer name.
    let reasons = request.reasoning_effort.is_some() && provider != "mistral";
    let cap = if reasons || always_reasons(model) { "max_completion_tokens" } else { "max_tokens" };
    body[cap] = request.max_tokens().into();
    body["messages"] = messages.into();
    body
}

/// OpenAI's o-series, and GPT from 5 on, which refuse `max_tokens`.
fn always_reasons(model: &str) -> bool {
    matches!(model.as_bytes(), [b'o', b'1'..=b'9', ..] | [b'g', b'p', b't', b'-', b'5'..=b'9', ..])
}

fn tool_choice(choice: &ToolChoice) -> Value {
    match choice {
        ToolChoice::Auto => "auto".into(),
        ToolChoice::Any => "required".into(),
        ToolChoice::None => "none".into(),
        ToolChoice::Tool { name } => json!({ "type": "function", "function": { "name": name } }),
    }
}

/// Each result is a message of its own, and must come straight after the calls. It cannot hold an
/// image, so those follow with the user's text.
fn push_user(messages: &mut Vec<Value>, blocks: &[Block]) {
    let mut images = Vec::new();
    for block in blocks {
        images.extend(image(block));
        if let Content::ToolResult { tool_use_id, content, is_error } = &block.content {
            // The format has no flag for a failure.
            let flag = if *is_error == Some(true) { "Error: " } else { "" };
            let text = format!("{flag}{}", joined_text(content));
            messages.push(json!({ "role": "tool", "tool_call_id": tool_use_id, "content": text }));
            images.extend(content.iter().filter_map(image));
        }
    }
    let text = Some(joined_text(blocks)).filter(|text| !text.is_empty());
    let content: Value = match (text, images.is_empty()) {
        (None, true) => return,
        (Some(text), true) => text.into(),
        (text, false) => {
            let text = text.map(|text| json!({ "type": "text", "text": text }));
            text.into_iter().chain(images).collect()
        }
    };
    messages.push(json!({ "role": "user", "content": content }));
}

/// Reasoning and signatures go back only to the provider that gave them. DeepSeek and Gemini refuse
/// a request without their own, and Mistral and Groq refuse one that has any.
fn assistant(blocks: &[Block], provider: &str) -> Option<Value> {
    let (mut calls, mut reasoning, mut details) = (Vec::new(), None::<String>, None);
    for block in blocks {
        let is_own = block.provider.as_deref() == Some(provider);
        match &block.content {
            Content::Thinking { thinking, .. } if is_own => {
                reasoning.get_or_insert_default().push_str(thinking);
            }
            Content::ToolUse { id, name, input, provider_fields } => {
                let own = |name| provider_fields.as_ref().filter(|_| is_own)?.get(name);
                details = details.or(own("reasoning_details"));
                calls.push(without_nulls(json!({
                    "id": id,
                    "type": "function",
                    "function": { "name": name, "arguments": json!(input).to_string() },
                    "extra_content": own("extra_content"),
                })));
            }
            _ => {}
        }
    }
    let text = joined_text(blocks);
    (!text.is_empty() || !calls.is_empty()).then(|| {
        without_nulls(json!({
            "role": "assistant",
            "content": text,
            "tool_calls": Some(calls).filter(|calls| !calls.is_empty()),
            "reasoning_content": reasoning,
            "reasoning_details": details,
        }))
    })
}

fn joined_text(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter_map(|block| match &block.content {
        Content::Text { text } if !text.is_empty() => Some(text.as_str()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}

fn image(block: &Block) -> Option<Value> {
    let Content::Image { source: Image::Base64 { media_type, data } } = &block.content else {
        return None;
    };
    let url = format!("data:{media_type};base64,{data}");
    Some(json!({ "type": "image_url", "image_url": { "url": url } }))
}
