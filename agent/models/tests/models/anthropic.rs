//! Anthropic's format.

use runnerd_agent_models::Error;
use sealed::Response;
use serde_json::{Value, json};

use crate::rig::*;

/// A stream of blocks, each given as its start and its deltas.
fn message(blocks: &[(Value, Vec<Value>)], stop_reason: &str) -> Response {
    let usage = json!({
        "input_tokens": 5, "output_tokens": 1,
        "cache_read_input_tokens": 900, "cache_creation_input_tokens": 30,
    });
    let start = json!({ "model": "served", "content": [], "usage": usage });
    let mut all =
        vec![json!({ "type": "message_start", "message": start }), json!({ "type": "ping" })];
    for (index, (start, deltas)) in blocks.iter().enumerate() {
        all.push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        let delta =
            |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
        all.extend(deltas.iter().map(delta));
        all.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let (delta, usage) = (json!({ "stop_reason": stop_reason }), json!({ "output_tokens": 40 }));
    all.push(json!({ "type": "message_delta", "delta": delta, "usage": usage }));
    all.push(json!({ "type": "message_stop" }));
    stream(events(&all))
}

fn text(pieces: &[&str]) -> (Value, Vec<Value>) {
    let deltas = pieces.iter().map(|piece| json!({ "type": "text_delta", "text": piece }));
    (json!({ "type": "text", "text": "" }), deltas.collect())
}

fn tool_use(id: &str, pieces: &[&str]) -> (Value, Vec<Value>) {
    let deltas =
        pieces.iter().map(|json| json!({ "type": "input_json_delta", "partial_json": json }));
    (json!({ "type": "tool_use", "id": id, "name": "read", "input": {} }), deltas.collect())
}

fn says_hi() -> Response {
    message(&[text(&["Hi"])], "end_turn")
}

#[test]
fn a_stream_becomes_the_canonical_reply_whose_blocks_go_back_unchanged() {
    let thinking = vec![
        json!({ "type": "thinking_delta", "thinking": "Hm" }),
        json!({ "type": "signature_delta", "signature": "c2ln" }),
    ];
    let blocks = [
        (json!({ "type": "thinking", "thinking": "" }), thinking),
        (json!({ "type": "redacted_thinking", "data": "b3BhcXVl" }), vec![]),
        (json!({ "type": "from_the_future" }), vec![json!({ "type": "text_delta", "text": "x" })]),
        text(&["Let me ", "look."]),
        tool_use("a", &["", "{\"path\":", " \"é\"}"]),
        tool_use("b", &[""]),
    ];
    let rig = Rig::new([message(&blocks, "tool_use")]);
    let called = rig.call(CLAUDE, &hello());
    let content = json!([
        { "type": "thinking", "thinking": "Hm", "signature": "c2ln" },
        { "type": "redacted_thinking", "data": "b3BhcXVl" },
        { "type": "text", "text": "Let me look." },
        { "type": "tool_use", "id": "a", "name": "read", "input": { "path": "é" } },
        { "type": "tool_use", "id": "b", "name": "read", "input": {} },
    ]);
    let expected = json!({
        "role": "assistant", "model": "served", "content": content, "stop_reason": "tool_use",
        "usage": {
            "input_tokens": 5, "output_tokens": 40,
            "cache_read_input_tokens": 900, "cache_creation_input_tokens": 30,
        },
    });
    assert_eq!(called.reply(), &expected);
    assert_eq!((called.text.join("|"), &*called.thinking), ("Let me |look.".into(), "Hm"));
    let request = &rig.origin.requests()[0];
    assert_eq!(request.uri(), "/v1/messages");
    assert_eq!(request.headers()["x-api-key"], KEY);
    assert_eq!(request.headers()["anthropic-version"], "2023-06-01");
    let sent = rig.sent(CLAUDE, &json!({ "messages": [expected] }));
    assert_eq!(sent["messages"], json!([{ "role": "assistant", "content": content }]));
}

#[test]
fn thinking_grows_the_cap_and_effort_is_left_to_other_providers() {
    let thinking = json!({ "type": "enabled", "budget_tokens": 2048 });
    let fields = json!({
        "max_tokens": 100, "thinking": thinking, "reasoning_effort": "high",
        "model": "recorded", "system": null, "tools": [], "temperature": null,
    });
    let expected = json!({
        "model": "claude", "stream": true, "max_tokens": 2148, "thinking": thinking,
        "messages": [{ "role": "user", "content": [{ "type": "text", "text": "Hello" }] }],
    });
    assert_eq!(Rig::new([says_hi()]).sent(CLAUDE, &hello_with(fields)), expected);
}

#[test]
fn a_model_that_refuses_a_budget_thinks_adaptively_from_then_on() {
    let why = r#""thinking.type.enabled" is not supported. Use "thinking.type.adaptive"."#;
    let refusal = whole(400, json!({ "error": { "message": why } }));
    let request = hello_with(json!({ "thinking": { "type": "enabled", "budget_tokens": 2048 } }));
    let rig = Rig::new([refusal.clone(), says_hi(), says_hi(), refusal]);
    rig.call(CLAUDE, &request).reply();
    rig.call(CLAUDE, &request).reply();
    rig.call(CLAUDE, &request).says("HTTP 400");
    let kinds: Vec<_> = rig.bodies().iter().map(|body| body["thinking"]["type"].clone()).collect();
    assert_eq!(kinds, ["enabled", "adaptive", "adaptive", "adaptive"]);
}

#[test]
fn caching_marks_the_prompt_and_the_last_two_turns_and_never_more_than_four_places() {
    fn marked(value: &Value) -> Vec<&str> {
        match value {
            Value::Array(items) => items.iter().flat_map(marked).collect(),
            Value::Object(members) if members.contains_key("cache_control") => {
                vec![members.get("text").unwrap_or(&value["name"]).as_str().unwrap()]
            }
            Value::Object(members) => members.values().flat_map(marked).collect(),
            _ => Vec::new(),
        }
    }
    let (rig, mark) = (Rig::new([says_hi()]), json!({ "type": "ephemeral" }));
    let roles = ["user", "assistant"].into_iter().cycle();
    let messages =
        roles.zip(1..=5).map(|(role, n)| json!({ "role": role, "content": n.to_string() }));
    let tools = ["a", "b", "c"].map(|name| json!({ "name": name, "input_schema": {} }));
    let mut request =
        json!({ "system": "rules", "tools": tools, "messages": messages.collect::<Value>() });
    assert_eq!(marked(&rig.sent(CLAUDE, &request)), [""; 0]);
    request["cache_control"] = mark.clone();
    assert_eq!(marked(&rig.sent(CLAUDE, &request)), ["3", "5", "rules"]);
    for tool in request["tools"].as_array_mut().unwrap() {
        tool["cache_control"] = mark.clone();
    }
    assert_eq!(marked(&rig.sent(CLAUDE, &request)), ["5", "a", "b", "c"]);
}

#[test]
fn a_conversation_from_another_provider_loses_only_what_anthropic_refuses() {
    let messages = json!([
        { "role": "assistant", "content": [{ "type": "text", "text": "\n" }] },
        { "role": "assistant", "content": [
            { "type": "thinking", "thinking": "unsigned", "provider": "deepseek" },
            { "type": "tool_use", "id": "f.read:0", "name": "read", "input": {},
              "provider": "gemini", "provider_fields": { "extra_content": {} } },
        ] },
        { "role": "user", "content": [
            { "type": "tool_result", "tool_use_id": "f.read:0", "content": "no", "is_error": true },
        ] },
    ]);
    let expected = json!([
        { "role": "assistant", "content": [
            { "type": "tool_use", "id": "f_read_0", "name": "read", "input": {} },
        ] },
        { "role": "user", "content": [
            { "type": "tool_result", "tool_use_id": "f_read_0", "content": "no", "is_error": true },
        ] },
    ]);
    let sent = Rig::new([says_hi()]).sent(CLAUDE, &json!({ "messages": messages }));
    assert_eq!(sent["messages"], expected);
}

#[test]
fn a_call_that_the_token_cap_cut_short_is_dropped() {
    for cut in ["", "{\"path\": \"ha"] {
        let blocks = [tool_use("a", &["{}"]), tool_use("b", &[cut])];
        let called = Rig::new([message(&blocks, "max_tokens")]).call(CLAUDE, &hello());
        let whole_call = json!([{ "type": "tool_use", "id": "a", "name": "read", "input": {} }]);
        assert_eq!(called.reply()["content"], whole_call);
        assert_eq!(called.reply()["stop_reason"], "max_tokens");
    }
}

#[test]
fn a_reply_that_is_not_streamed_is_read_too() {
    let reply = json!({
        "role": "assistant", "model": "served", "stop_reason": "tool_use",
        "usage": { "input_tokens": 3, "output_tokens": 4 },
        "content": [
            { "type": "text", "text": "Hi" },
            { "type": "tool_use", "id": "a", "name": "read", "input": { "path": "x" } },
        ],
    });
    let called = Rig::new([whole(200, reply.clone())]).call(CLAUDE, &hello());
    assert_eq!((called.reply(), called.text.concat()), (&reply, "Hi".into()));
}

#[test]
fn a_request_cannot_make_the_provider_fetch_or_run_anything() {
    let rig = Rig::new([says_hi()]);
    let image =
        json!({ "type": "image", "source": { "type": "url", "url": "https://example.com" } });
    for (fields, why) in [
        (json!({ "mcp_servers": [] }), "unknown field `mcp_servers`"),
        (
            json!({ "tools": [{ "type": "web_fetch_20250910", "name": "web_fetch" }] }),
            "input_schema",
        ),
        (json!({ "messages": [{ "role": "user", "content": [image] }] }), "unknown variant `url`"),
        (json!({ "messages": "Hello" }), "expected a sequence"),
    ] {
        let called = rig.call(CLAUDE, &hello_with(fields));
        assert!(matches!(called.says(why).result, Err(Error::Request(_))));
    }
    assert_eq!(rig.origin.connections(), 0);
    let tool = json!({ "type": "web_fetch_20250910", "name": "web_fetch", "input_schema": {} });
    let sent = rig.sent(CLAUDE, &hello_with(json!({ "tools": [tool] })));
    assert_eq!(sent["tools"], json!([{ "name": "web_fetch", "input_schema": {} }]));
}
