//! A server made with the official Python SDK.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use runnerd_agent_mcp::{Client, Error, Limits, Server, ToolResult};
use serde_json::{Value, json};

use crate::rig::*;

const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/python/bin/python");
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/sdk_server.py");

fn text(client: &mut Client, tool: &str) -> String {
    client.call(tool, &Value::Null, &GO).unwrap().content
}

fn lists_and_calls(client: &mut Client) {
    let tools = client.tools(&GO).unwrap();
    let names: Vec<_> = tools.iter().map(|tool| &tool.name).collect();
    assert_eq!(names, ["echo", "fail", "mixed", "ping", "sleep", "cancelled", "environment"]);
    assert_eq!(
        [&tools[0].qualified_name, &tools[0].description],
        ["mcp__sample__echo", "The tool echo"]
    );
    assert_eq!(tools[0].input_schema, json!({ "type": "object" }));
    for (tool, is_error) in [("echo", false), ("fail", true)] {
        let result = client.call(tool, &json!({ "text": "two\nlinés" }), &GO).unwrap();
        assert_eq!(result, ToolResult { content: r#"{"text": "two\nlinés"}"#.into(), is_error });
    }
    let mixed = "Look:\n[image content is left out]\nA note\n[resource_link: file:///more]";
    assert_eq!(text(client, "mixed"), mixed);
    assert_fails(
        client.call("other", &json!({}), &GO),
        "sample refused the request: No tool other",
    );
    let long = client.call("echo", &json!({ "text": "é".repeat(200_000) }), &GO).unwrap().content;
    assert!(long.len() <= 100_000 && long.ends_with("more bytes are left out]"), "{}", long.len());
}

fn answers_requests_and_cancels(client: &mut Client) {
    assert_eq!(text(client, "ping"), "pong, then -32601");
    let (cancel, start) = (AtomicBool::new(false), Instant::now());
    let result = thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_secs(1));
            cancel.store(true, Ordering::Relaxed);
        });
        client.call("sleep", &json!({}), &cancel)
    });
    assert!(matches!(result, Err(Error::Cancelled { .. })) && start.elapsed().as_secs() < 20);
    until("1".to_owned(), || text(client, "cancelled"));
}

#[test]
fn it_runs_where_the_caller_says_with_few_of_our_variables() {
    sealed::enter();
    let server = Server {
        command: PYTHON.into(),
        args: vec![SCRIPT.into()],
        env: [("SAMPLE_TOKEN".into(), "dummy".into())].into(),
    };
    let spawn = |mut command: Command| command.current_dir("/usr").spawn();
    let mut client = Client::start("sample", &server, spawn, Limits::default(), &GO).unwrap();
    lists_and_calls(&mut client);
    answers_requests_and_cancels(&mut client);
    let seen: Value = serde_json::from_str(&text(&mut client, "environment")).unwrap();
    assert_eq!([&seen["SAMPLE_TOKEN"], &seen["folder"]], ["dummy", "/usr"]);
    assert_eq!(seen["PATH"], std::env::var("PATH").unwrap());
    assert!(std::env::var("CARGO_MANIFEST_DIR").is_ok() && seen["CARGO_MANIFEST_DIR"].is_null());
}
