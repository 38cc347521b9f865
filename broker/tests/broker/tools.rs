//! The tool server through its three faces.

use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;

use runnerd_broker::protocol::{Answer, Call, Text, Tool};
use runnerd_broker::{MCP_ADDRESS, MCP_PATH};
use serde_json::{Value, json};

use crate::client::{attempt, attempt_program, run};
use crate::world::{Outside, until};

/// Sends `lines` to `attempt mcp`, closes its input, and returns the replies in order of id.
fn over_stdio(lines: &[Value]) -> Vec<Value> {
    let mut bridge = Command::new(attempt_program());
    let bridge =
        bridge.arg("mcp").env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    for line in lines {
        writeln!(bridge.stdin.as_ref().unwrap(), "{line}").unwrap();
    }
    let output = bridge.wait_with_output().unwrap().stdout;
    let replies = serde_json::Deserializer::from_slice(&output).into_iter::<Value>();
    let mut replies: Vec<Value> = replies.map(Result::unwrap).collect();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    replies
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

#[test]
fn the_official_sdk_drives_both_transports() {
    let mut outside = Outside::new();
    outside.config.tools = vec!["start_service".into()];
    let _root = outside.start();
    let mut python =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.tools/python/bin/python"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/broker/sdk_client.py"));
    let (code, output, error) =
        run(python.arg(attempt_program()).arg(format!("http://{MCP_ADDRESS}{MCP_PATH}")));
    assert_eq!(code, 0, "{error}");
    let line = "jern check_change,start_service; False redis:7 is ready; True list_issues is not granted\n";
    assert_eq!(output, line.repeat(4));
}

#[test]
fn the_built_in_agents_client_drives_the_server() {
    let mut outside = Outside::new();
    outside.config.tools = vec!["start_service".into()];
    let _root = outside.start();
    let (limits, cancel) = (agent_mcp::Limits::default(), &false.into());
    let command = attempt_program().to_str().unwrap().into();
    let bridge = agent_mcp::Server { command, args: vec!["mcp".into()], env: [].into() };
    let client =
        agent_mcp::Client::start("jern", &bridge, |mut command| command.spawn(), limits, cancel);
    let mut client = client.unwrap();
    let names: Vec<_> = client.tools(cancel).unwrap().into_iter().map(|tool| tool.name).collect();
    assert_eq!(names, ["check_change", "start_service"]);
    let started = client.call("start_service", &json!({ "service": "redis:7" }), cancel);
    assert_eq!(started.unwrap().content, "redis:7 is ready");
    assert!(client.call("list_issues", &json!({}), cancel).unwrap().is_error);
}

#[test]
fn unknown_methods_before_initialize_do_not_close_the_server() {
    let _root = Outside::new().start();
    let client = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
    let replies = over_stdio(&[
        request(1, "server/discover", json!({})),
        request(2, "no/such", json!({})),
        request(3, "initialize", client),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        request(4, "tools/call", json!({ "name": "check_change" })),
    ]);
    assert_eq!(replies[0]["id"], 1);
    assert_eq!(replies[1]["error"]["code"], -32601);
    assert_eq!(replies[2]["result"]["serverInfo"]["name"], "jern");
    assert_eq!(replies[2]["result"]["protocolVersion"], "2025-06-18");
    assert_eq!(replies[3]["result"]["isError"], false);
}

#[test]
fn every_tool_is_listed_when_granted_and_reaches_the_supervisor_typed() {
    let calls = [
        ("check_change", json!({})),
        ("start_service", json!({ "service": "redis:7" })),
        ("ask_human", json!({ "question": "Which?" })),
        ("fetch_page", json!({ "url": "ungranted" })),
        ("read_issue", json!({ "number": 7 })),
        ("list_issues", json!({})),
        ("read_pull_request", json!({ "number": 8 })),
        ("read_check_log", json!({})),
        ("recall_claims", json!({ "query": "parser", "paths": ["src/"] })),
        (
            "record_claim",
            json!({ "kind": "fact", "statement": "s", "scope": "", "anchors": ["a"], "quote": "q" }),
        ),
    ];
    let mut outside = Outside::new();
    outside.config.tools = calls.iter().map(|(name, _)| name.to_string()).collect();
    let supervisor = outside.start();
    let listed = &over_stdio(&[request(1, "tools/list", json!({}))])[0]["result"]["tools"];
    assert!(
        listed.as_array().unwrap().len() == calls.len() && !listed.to_string().contains("$ref")
    );
    for (index, (name, arguments)) in calls.iter().enumerate() {
        assert_eq!(
            (&listed[index]["name"], &listed[index]["inputSchema"]["type"]),
            (&json!(name), &json!("object"))
        );
        attempt(&["call", name, &arguments.to_string()]);
        assert!(
            matches!(&supervisor.calls()[index].1, Call::Tool(tool) if tool.name() == *name),
            "{name}"
        );
    }
}

#[test]
fn the_command_prints_answers_and_exits_by_their_kind() {
    let supervisor = Outside::new().start();
    assert_eq!(attempt(&["start-service", "redis:7"]), (0, "redis:7 is ready\n".into(), "".into()));
    assert_eq!(attempt(&["check"]), (3, "notes.txt is outside\n".into(), "".into()));
    assert_eq!(
        attempt(&["ask", "Which", "one?"]),
        (1, "".into(), "attempt: ask_human is not granted\n".into())
    );
    assert_eq!(
        supervisor.calls()[2].1,
        Call::Tool(Tool::AskHuman { question: Text::cut("Which one?") })
    );
    let tools = attempt(&["tools"]).1;
    assert!(tools.starts_with("check_change {}\n") && tools.lines().count() == 2, "{tools}");

    assert!(attempt(&["ask", "--help"]).1.contains("Usage:"));
    for usage in
        [&["ask", " "][..], &["call", "read_issue", "{"], &["start-service"], &["nope"], &[]]
    {
        assert_eq!(attempt(usage).0, 2, "{usage:?}");
    }
    assert_eq!(supervisor.calls().len(), 3);
}

#[test]
fn outside_an_attempt_the_command_says_so() {
    sealed::enter();
    let (code, _, error) = attempt(&["check"]);
    assert!(code == 1 && error.contains("only inside an attempt"), "{error}");
}

#[test]
fn a_bad_call_goes_to_the_supervisor_too() {
    let supervisor = Outside::new().start();
    let claim = |length| json!({ "kind": "fact", "statement": "é".repeat(length) }).to_string();
    for (tool, arguments, problem) in [
        ("nope", "{}".into(), "no tool named \"nope\""),
        ("read_issue", "{}".into(), "missing field `number`"),
        ("read_issue", r#"{"number": 1, "repo": "a"}"#.into(), "unknown field `repo`"),
        ("record_claim", claim(2001), "over the limit of 2000"),
    ] {
        let (code, _, error) = attempt(&["call", tool, &arguments]);
        assert!(code == 1 && error.contains(problem), "{error}");
        assert!(
            matches!(supervisor.calls().pop(), Some((_, call @ Call::Invalid { .. })) if call.name() == tool)
        );
    }
    attempt(&["call", "record_claim", &claim(2000)]);
    assert!(matches!(supervisor.calls().pop(), Some((_, Call::Tool(_)))));
}

#[test]
fn a_message_over_the_limit_is_refused_and_the_next_one_served() {
    let _root = Outside::new().start();
    let huge = json!({ "name": "ask_human", "arguments": { "question": "a".repeat(300_000) } });
    let replies =
        over_stdio(&[request(1, "tools/call", huge), request(2, "tools/list", json!({}))]);
    assert!(replies[0]["error"].is_object() && replies[1]["result"].is_object(), "{replies:?}");
}

#[test]
fn answers_may_come_out_of_order_and_a_huge_one_is_cut() {
    let supervisor = Outside::new().start();
    supervisor.hold(true);
    let slow = thread::spawn(|| attempt(&["start-service", "postgres:16"]));
    until(|| supervisor.calls().len() == 1);
    let quick = thread::spawn(|| attempt(&["check"]));
    until(|| supervisor.calls().len() == 2);
    supervisor
        .writer()
        .answer(supervisor.calls()[1].0, Answer::Text("\u{1}".repeat(2 << 20)))
        .unwrap();
    assert!(quick.join().unwrap().1.ends_with("is cut here.]\n"));
    supervisor.writer().answer(supervisor.calls()[0].0, Answer::Text("ready".into())).unwrap();
    assert_eq!(slow.join().unwrap().1, "ready\n");
}
