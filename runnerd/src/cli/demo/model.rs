//! A stand-in for a model, so that the demo needs no key. It asks for the same tools every time.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

pub(super) const NAME: &str = "scripted";
/// Its last words, if the tests failed before its edit and passed after it.
pub(super) const FIXED: &str = "The greeting had a typo. The test passes now.";

pub(super) struct ScriptedModel(TcpListener);

impl ScriptedModel {
    pub(super) fn bind() -> Result<Self> {
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map(Self).context("listen on 127.0.0.1")
    }

    pub(super) fn base_url(&self) -> Result<String> {
        Ok(format!("http://{}/v1", self.0.local_addr()?))
    }

    /// Answers in a thread of its own, until the process ends.
    pub(super) fn serve(self) -> Result<()> {
        self.0.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(self.0) })?;
        let server =
            axum::serve(listener, Router::new().route("/v1/chat/completions", post(reply)));
        std::thread::Builder::new().spawn(move || runtime.block_on(server.into_future()))?;
        Ok(())
    }
}

async fn reply(Json(request): Json<Value>) -> impl IntoResponse {
    let messages = request["messages"].as_array().into_iter().flatten();
    let results: Vec<_> = messages.filter(|message| message["role"] == "tool").collect();
    let passed = |result: &Value| result.to_string().contains("The test passes.");
    let calls = [
        ("run_tests", json!({})),
        ("read_file", json!({ "path": "src/greet.sh" })),
        (
            "edit_file",
            json!({ "path": "src/greet.sh", "old_string": "Helo", "new_string": "Hello" }),
        ),
        ("run_tests", json!({})),
    ];
    let (delta, reason) = match (calls.get(results.len()), &results[..]) {
        (Some((name, input)), _) => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            let id = format!("call_{}", results.len());
            let call = json!({ "index": 0, "id": id, "type": "function", "function": function });
            (json!({ "tool_calls": [call] }), "tool_calls")
        }
        (None, [first, .., last]) if !passed(first) && passed(last) => {
            (json!({ "content": FIXED }), "stop")
        }
        (None, _) => (json!({ "content": "The tests did not go as my script expects." }), "stop"),
    };
    // About four bytes make a token.
    let [input, output] = [&request, &delta].map(|json| json.to_string().len() / 4);
    let chunk = json!({
        "model": NAME,
        "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }],
        "usage": { "prompt_tokens": input, "completion_tokens": output },
    });
    ([(CONTENT_TYPE, "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}
