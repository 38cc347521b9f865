use runnerd_gateway::Feature::*;
use runnerd_gateway::{Caps, Report};
use serde_json::{Value, json};

use crate::rig::*;

const URL: &str = "https://out.example.test/x";

fn with(field: &str, value: Value) -> Value {
    json!({ "model": "m", field: value })
}

fn saying(field: &str, part: Value) -> Value {
    with(field, json!([{ "role": "user", "content": [part] }]))
}

#[tokio::test]
async fn ordinary_requests_arrive_as_they_were_sent() {
    let mut rig = Rig::new().await;
    let schema =
        json!({ "properties": { "image_url": { "type": "string" }, "Type": {}, "tools": 1 } });
    let arguments =
        json!({ "image_url": URL, "tools": "x", "source": { "type": "url", "url": URL } });
    let function = json!({ "type": "function", "name": "web_search", "parameters": schema });
    for (path, request) in [
        (
            MESSAGES,
            with(
                "tools",
                json!([{ "name": "a", "input_schema": schema }, { "type": "bash_20250124" }]),
            ),
        ),
        (MESSAGES, saying("messages", json!({ "type": "tool_use", "input": arguments }))),
        (MESSAGES, saying("messages", json!({ "type": "text", "text": URL }))),
        (
            RESPONSES,
            with(
                "tools",
                json!([{ "type": "namespace", "tools": [function] }, { "type": "shell", "environment": { "type": "local" } }]),
            ),
        ),
        (
            RESPONSES,
            saying(
                "input",
                json!({ "type": "output_text", "annotations": [{ "type": "url_citation", "url": URL }] }),
            ),
        ),
        (
            RESPONSES,
            saying(
                "input",
                json!({ "type": "input_image", "image_url": "data:image/png;base64,AA" }),
            ),
        ),
        (
            CHAT,
            saying(
                "messages",
                json!({ "type": "image_url", "image_url": { "url": "data:image/png;base64,AA" } }),
            ),
        ),
        (CHAT, with("tools", json!([]))),
    ] {
        assert_eq!(rig.forwarded(path, &request).await, request.to_string());
    }
    let ordered = r#"{"text":{"z":0.7,"a":-1,"m":18446744073709551615,"é":"\n"},"model":"m"}"#;
    assert_eq!(rig.forwarded(RESPONSES, ordered).await, ordered);
    assert!(rig.reported().iter().all(|report| matches!(report, Report::Call(_))));
}

#[tokio::test]
async fn what_would_reach_the_network_is_refused_until_the_operator_allows_it() {
    let image = json!({ "type": "image", "source": { "type": "url", "url": URL } });
    let added =
        json!({ "type": "tool_definition", "definition": { "type": "web_fetch_20250910" } });
    for (feature, path, request) in [
        (
            RemoteUrls,
            MESSAGES,
            saying("messages", json!({ "type": "tool_result", "content": [image] })),
        ),
        (RemoteUrls, "/v1/messages/count_tokens", saying("messages", image.clone())),
        (RemoteUrls, RESPONSES, saying("input", json!({ "type": "input_file", "file_url": URL }))),
        (RemoteUrls, CHAT, saying("messages", json!({ "image_url": { "url": URL } }))),
        (RemoteUrls, CHAT, saying("messages", json!({ "file": { "file_data": URL } }))),
        (RemoteMcp, MESSAGES, with("mcp_servers", json!([{ "type": "url", "url": URL }]))),
        (WebFetch, MESSAGES, saying("messages", json!({ "type": "tool_addition", "tool": added }))),
        (WebSearch, MESSAGES, with("tools", json!([{ "type": "web_search_20250305" }]))),
        (WebSearch, CHAT, with("web_search_options", json!({}))),
        (WebSearch, CHAT, json!({ "model": "gpt-4o-search-preview" })),
        (HostedTools, MESSAGES, with("container", json!("c"))),
        (StoredPrompts, RESPONSES, with("prompt", json!({ "id": "p" }))),
        (Background, RESPONSES, with("background", json!("true"))),
    ] {
        let (status, message) = Rig::new().await.refused(path, &request).await;
        assert!(status == 403 && message.contains(&feature.to_string()), "{request}: {message}");
        let rig = Rig::with(|provider| provider.allow = vec![feature], Caps::default()).await;
        assert_eq!(rig.forwarded(path, &request).await, request.to_string());
    }
}

#[tokio::test]
async fn a_providers_tool_is_left_out_wherever_it_is_offered() {
    let places: [fn(Value) -> Value; 4] = [
        |tools| with("tools", tools),
        |tools| with("tools", json!([{ "type": "namespace", "tools": tools }])),
        |tools| with("input", json!([{ "type": "additional_tools", "tools": tools }])),
        |tools| {
            with("input", json!([{ "type": "configuration_update", "tools": { "add": tools } }]))
        },
    ];
    let function = json!({ "type": "function", "name": "f" });
    let mut strict = Rig::new().await;
    let permit = |provider: &mut runnerd_gateway::Provider| {
        provider.allow = vec![WebSearch, RemoteMcp, HostedTools];
        provider.pass = vec!["teleport".into()];
    };
    let tools = [
        json!({ "type": "web_search_preview_2025_03_11" }),
        json!({ "type": "mcp", "server_url": URL }),
        json!({ "type": "shell", "environment": { "type": "container_auto" } }),
        json!({ "type": "teleport" }),
    ];
    let cases = || {
        tools.iter().flat_map(|tool| places.map(|place| (place(json!([tool, function])), place)))
    };
    for (request, place) in cases() {
        assert_eq!(
            strict.forwarded(RESPONSES, request).await,
            place(json!([function])).to_string()
        );
    }
    let notices =
        strict.reported().into_iter().filter(|report| matches!(report, Report::Notice(_)));
    assert_eq!(notices.count(), tools.len(), "each is named once");
    let lenient = Rig::with(permit, Caps::default()).await;
    for (request, _) in cases() {
        assert_eq!(lenient.forwarded(RESPONSES, &request).await, request.to_string());
    }
}

#[tokio::test]
async fn an_unknown_field_is_left_out_unless_passed_and_notices_are_bounded() {
    let mut rig = Rig::with(|provider| provider.pass = vec!["route".into()], Caps::default()).await;
    let request =
        json!({ "model": "m", "Model": "x", "plugins": [1], "route": 1, "background": false });
    assert_eq!(rig.forwarded(CHAT, request).await, r#"{"model":"m","route":1}"#);
    let mut notices = 0;
    for n in 0..40 {
        rig.forwarded(CHAT, with(&format!("field{n}"), json!(1))).await;
        notices +=
            rig.reported().iter().filter(|report| matches!(report, Report::Notice(_))).count();
    }
    assert_eq!(notices, 32);
}

#[tokio::test]
async fn the_operator_may_restrict_models() {
    let rig = Rig::with(|p| p.models = vec!["big".into(), "small-*".into()], Caps::default()).await;
    for model in ["big", "small-2"] {
        rig.forwarded(MESSAGES, json!({ "model": model })).await;
    }
    let (status, message) = rig.refused(MESSAGES, json!({ "model": "bigger" })).await;
    assert!(status == 403 && message.contains("big, small-*"), "{message}");
    let request = json!({ "model": "big", "fallbacks": [{ "model": "bigger" }] });
    assert_eq!(rig.forwarded(MESSAGES, request).await, r#"{"model":"big"}"#);
}

#[tokio::test]
async fn only_a_streamed_chat_is_made_to_ask_for_usage() {
    let rig = Rig::new().await;
    let expected = r#"{"model":"m","stream":true,"stream_options":{"include_usage":true}}"#;
    assert_eq!(rig.forwarded(CHAT, streamed()).await, expected);
    assert_eq!(rig.forwarded(CHAT, expected.replace(":true}", ":false}")).await, expected);
    assert_eq!(rig.forwarded(CHAT, simple()).await, simple().to_string());
    assert_eq!(rig.forwarded(RESPONSES, streamed()).await, streamed().to_string());
}

#[tokio::test]
async fn a_request_that_could_be_read_two_ways_or_not_at_all_is_refused() {
    let rig = Rig::new().await;
    for (request, cause) in [
        (r#"{"model":"m","mod\u0065l":"x"}"#, "duplicate key \"model\""),
        (r#"{"model":"m","tools":[{"type":"mcp","type":"function"}]}"#, "duplicate key \"type\""),
        (r#"{"model":"m","tools":[{"type":"function","Type":"mcp"}]}"#, "lower case"),
        (r#"{"model":"m","input":[{"IMAGE_URL":"x"}]}"#, "lower case"),
        (r#"{"model":"m","tools":[{"name":"x"}]}"#, "must have a \"type\""),
        (r#"{"model":"m","stream":"true"}"#, "true or false"),
        (r#"{"model":"m"}{"model":"x"}"#, "trailing"),
        (r#"{"model":["m"]}"#, "name of a model"),
        ("[]", "not a JSON object"),
        (&"[".repeat(100_000), "recursion limit"),
        (&format!("[{}0]", "0,".repeat(1_000_000)), "more than 1000000 values"),
    ] {
        let (status, message) = rig.refused(RESPONSES, request).await;
        assert!(status == 400 && message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn the_variables_of_an_earlier_shell_call_are_data() {
    let action =
        json!({ "type": "exec", "command": ["env"], "env": { "DATABASE_URL": "postgres://db" } });
    let request =
        json!({ "model": "m", "input": [{ "type": "local_shell_call", "action": action }] });
    assert!(Rig::new().await.forwarded(RESPONSES, request).await.contains("DATABASE_URL"));
}
