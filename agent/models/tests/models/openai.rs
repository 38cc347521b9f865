//! Chat Completions, and the ways in which compatible providers differ.

use serde_json::{Value, json};

use crate::rig::*;

fn reply_to(deltas: &[Value], reason: &str) -> Value {
    Rig::new([stream(chunks(deltas, reason))]).call(CHAT, &hello()).reply().clone()
}

fn calling(index: Option<u64>, id: &str, name: &str, arguments: &str) -> Value {
    let function = json!({ "name": name, "arguments": arguments });
    json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] })
}

#[test]
fn a_conversation_with_tools_is_translated() {
    let image = json!({ "type": "base64", "media_type": "image/png", "data": "AAAA" });
    let request = json!({
        "system": [{ "type": "text", "text": "Rules", "cache_control": { "type": "ephemeral" } }],
        "cache_control": { "type": "ephemeral" },
        "thinking": { "type": "enabled", "budget_tokens": 2048 },
        "max_tokens": 100, "stop_sequences": ["END"], "tool_choice": { "type": "any" },
        "tools": [{ "name": "read", "description": "Reads", "input_schema": { "type": "object" } }],
        "messages": [
            { "role": "user", "content": "Go" },
            { "role": "assistant", "content": [
                { "type": "thinking", "thinking": "Hm", "signature": "c2ln" },
                { "type": "tool_use", "id": "a", "name": "read", "input": { "path": "x" } },
                { "type": "tool_use", "id": "b", "name": "read", "input": {} },
            ] },
            { "role": "user", "content": [
                { "type": "text", "text": "And hurry" },
                { "type": "tool_result", "tool_use_id": "a",
                  "content": [{ "type": "text", "text": "one" }, { "type": "image", "source": image }] },
                { "type": "tool_result", "tool_use_id": "b", "content": "no path", "is_error": true },
            ] },
        ],
    });
    let call = |id, arguments| json!({ "id": id, "type": "function", "function": { "name": "read", "arguments": arguments } });
    let expected = json!({
        "model": "chat", "stream": true, "stream_options": { "include_usage": true },
        "max_tokens": 100, "stop": ["END"], "tool_choice": "required",
        "tools": [{ "type": "function", "function": {
            "name": "read", "description": "Reads",
            "parameters": { "type": "object", "properties": {} },
        } }],
        "messages": [
            { "role": "system", "content": "Rules" },
            { "role": "user", "content": "Go" },
            { "role": "assistant", "content": "",
              "tool_calls": [call("a", r#"{"path":"x"}"#), call("b", "{}")] },
            { "role": "tool", "tool_call_id": "a", "content": "one" },
            { "role": "tool", "tool_call_id": "b", "content": "Error: no path" },
            { "role": "user", "content": [
                { "type": "text", "text": "And hurry" },
                { "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } },
            ] },
        ],
    });
    assert_eq!(Rig::new([chat_says("Hi")]).sent(CHAT, &request), expected);
}

#[test]
fn a_reasoning_model_gets_the_effort_and_the_cap_by_its_newer_name() {
    let rig = Rig::new([chat_says("Hi")]);
    for (model, effort, is_newer) in [
        (CHAT, Some("high"), true),
        ("openai/o3", None, true),
        ("openai/gpt-5.2", None, true),
        ("openai/gpt-4.1", None, false),
        ("openai/olmo", None, false),
        ("mistral/magistral", Some("low"), false),
    ] {
        let request = hello_with(json!({ "reasoning_effort": effort, "max_tokens": 9 }));
        let sent = rig.sent(model, &request);
        let caps = ["max_completion_tokens", "max_tokens"].map(|name| sent[name].as_u64());
        assert_eq!(caps, if is_newer { [Some(9), None] } else { [None, Some(9)] }, "{model}");
        assert_eq!(sent.get("reasoning_effort").map(|sent| sent.as_str().unwrap()), effort);
    }
}

#[test]
fn reasoning_becomes_a_thinking_block_and_returns_only_to_the_provider_that_wants_it() {
    let part = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "Hm" }] });
    for (reasoning, returned) in [
        (json!({ "reasoning_content": "Hm", "content": null }), json!("Hm")),
        (json!({ "reasoning": "Hm" }), Value::Null),
        (json!({ "content": [part] }), Value::Null),
    ] {
        let rig = Rig::new([stream(chunks(&[reasoning, json!({ "content": "Hi" })], "stop"))]);
        let called = rig.call(CHAT, &hello());
        let content = &called.reply()["content"];
        assert_eq!([&content[0]["type"], &content[0]["thinking"]], ["thinking", "Hm"]);
        assert_eq!(content[1], json!({ "type": "text", "text": "Hi" }));
        assert_eq!((&*called.thinking, called.text.concat()), ("Hm", "Hi".into()));
        let next = json!({ "messages": [called.reply()] });
        assert_eq!(rig.sent(CHAT, &next)["messages"][0]["reasoning_content"], returned);
        let elsewhere = rig.sent("mistral/m", &next);
        assert_eq!(elsewhere["messages"], json!([{ "role": "assistant", "content": "Hi" }]));
    }
}

#[test]
fn calls_are_told_apart_however_the_provider_numbers_them() {
    let (first, second) = (r#"{"n":1}"#, r#"{"n":2}"#);
    for deltas in [
        vec![
            calling(Some(0), "a", "f", ""),
            calling(Some(1), "b", "f", r#"{"n""#),
            calling(Some(0), "", "", first),
            calling(Some(1), "b", "f", ":2}"),
        ],
        vec![
            calling(None, "a", "f", first),
            calling(None, "b", "f", ""),
            calling(None, "", "", second),
        ],
        vec![calling(Some(0), "a", "f", first), calling(Some(0), "b", "f", second)],
        vec![calling(None, "", "f", first), calling(None, "", "f", second)],
        vec![calling(Some(0), "a", "f", first), calling(Some(1), "a", "f", second)],
    ] {
        let reply = reply_to(&deltas, "stop");
        let [a, b] = reply["content"].as_array().unwrap().as_slice() else { panic!("{reply}") };
        assert_eq!([&a["input"]["n"], &b["input"]["n"]], [1, 2], "{reply}");
        assert!(a["id"] != b["id"] && a["id"] != "" && b["name"] == "f", "{reply}");
        assert_eq!(reply["stop_reason"], "tool_use");
    }
}

#[test]
fn signatures_go_back_with_the_call_that_they_came_with() {
    let extra = json!({ "google": { "thought_signature": "c2ln" } });
    let details = json!([{ "type": "reasoning.encrypted", "data": "c2ln" }]);
    let mut delta = calling(None, "a", "f", "{}");
    delta["tool_calls"][0]["extra_content"] = extra.clone();
    delta["reasoning_details"] = details.clone();
    let rig = Rig::new([stream(chunks(&[delta], "stop"))]);
    let next = json!({ "messages": [rig.call("gemini/m", &hello()).reply()] });
    let message = &rig.sent("gemini/m", &next)["messages"][0];
    assert_eq!(message["tool_calls"][0]["extra_content"], extra);
    assert_eq!(message["reasoning_details"], details);
    assert!(!rig.sent("openai/m", &next).to_string().contains("c2ln"));
}

#[test]
fn arguments_that_are_no_object_reach_the_tool_as_a_mistake() {
    for arguments in ["{'path': 1}", "[1]"] {
        let reply = reply_to(&[calling(Some(0), "a", "f", arguments)], "tool_calls");
        assert_eq!(reply["content"][0]["input"], json!({ "invalid_json": arguments }));
    }
}

#[test]
fn each_finish_reason_has_its_canonical_name() {
    for (theirs, ours) in
        [("stop", "end_turn"), ("length", "max_tokens"), ("content_filter", "refusal")]
    {
        assert_eq!(reply_to(&[json!({ "content": "Hi" })], theirs)["stop_reason"], ours);
    }
}

#[test]
fn usage_counts_cached_input_once_and_is_estimated_when_it_is_missing() {
    let usage_of = |usage| {
        let choice = json!({ "message": { "content": "12345678" }, "finish_reason": "stop" });
        let rig = Rig::new([whole(200, json!({ "choices": [choice], "usage": usage }))]);
        (rig.call(CHAT, &hello()).reply()["usage"].clone(), rig.origin.requests()[0].body().len())
    };
    let cached = json!({ "input_tokens": 20, "output_tokens": 5, "cache_read_input_tokens": 80 });
    for usage in [
        json!({ "prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": { "cached_tokens": 80 } }),
        json!({ "prompt_tokens": 100, "completion_tokens": 1, "total_tokens": 105, "prompt_cache_hit_tokens": 80 }),
    ] {
        assert_eq!(usage_of(usage).0, cached);
    }
    let (usage, sent) = usage_of(Value::Null);
    assert_eq!(
        usage,
        json!({ "input_tokens": sent.div_ceil(4), "output_tokens": 2, "estimated": true })
    );
}
