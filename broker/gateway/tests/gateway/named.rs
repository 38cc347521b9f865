//! Further providers, under `/providers/NAME/v1`.

use runnerd_gateway::Caps;
use serde_json::json;

use crate::rig::*;

const NEAR: &str = "/providers/near/v1/chat/completions";

#[tokio::test]
async fn a_named_provider_gets_its_own_key_and_is_reported_by_its_name() {
    let mut rig = Rig::new().await;
    let reply = rig.post(NEAR, simple());
    let asked = rig.asked().await;
    assert!(asked.head.starts_with("POST /openai/v1/chat/completions "), "{}", asked.head);
    assert!(asked.head.contains("host: n.example.test\r\n"), "{}", asked.head);
    assert!(asked.head.contains(&format!("authorization: Bearer {NAMED_KEY}\r\n")));
    assert!(!asked.head.contains(KEY) && !asked.head.contains(TOKEN));
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 5 });
    asked.reply(200, JSON, json!({ "echo": NAMED_KEY, "usage": usage }).to_string()).await;
    assert!(text(reply.await.unwrap()).await.contains(r#""echo":"[masked]""#));
    let call = rig.next_call().await;
    assert_eq!((&*call.provider, call.input_tokens, call.output_tokens), ("near", 10, 5));
}

#[tokio::test]
async fn reasoning_that_is_only_in_the_total_counts_as_output() {
    let mut rig = Rig::new().await;
    let reply = rig.post(NEAR, simple());
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 315 });
    rig.asked().await.reply(200, JSON, json!({ "usage": usage }).to_string()).await;
    text(reply.await.unwrap()).await;
    assert_eq!(rig.next_call().await.output_tokens, 305);
}

#[tokio::test]
async fn a_named_provider_is_screened_and_shares_the_caps() {
    let caps = Caps { llm_calls: Some(2), ..Caps::default() };
    let rig = Rig::with(|provider| provider.models = vec!["m".into()], caps).await;
    assert_eq!(rig.refused(NEAR, json!({ "model": "other" })).await.0, 403);
    let searching = json!({ "model": "m", "plugins": [{ "id": "web" }] });
    assert_eq!(rig.forwarded(NEAR, searching).await, simple().to_string());
    rig.forwarded(MESSAGES, simple()).await;
    assert_eq!(rig.refused(NEAR, simple()).await.0, 402);
}

#[tokio::test]
async fn only_configured_names_and_openai_routes_are_served() {
    let rig = Rig::new().await;
    for name in ["far", "anthropic", "openai", ".."] {
        let path = format!("/providers/{name}/v1/chat/completions");
        let (status, message) = rig.refused(&path, simple()).await;
        assert_eq!(status, 403);
        assert!(message.ends_with(&format!("has no [gateway.providers.{name:?}]")), "{message}");
    }
    for path in ["near/v1/messages", "near/v1/files", "near/chat/completions", "near", ""] {
        assert_eq!(rig.refused(&format!("/providers/{path}"), simple()).await.0, 404, "{path}");
    }
    let unsigned = http::Request::post(NEAR).body(simple().to_string().into()).unwrap();
    assert_eq!(rig.refusal_of(rig.send(unsigned)).await.0, 401);
}
