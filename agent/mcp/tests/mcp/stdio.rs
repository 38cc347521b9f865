//! Shell scripts that play servers, most of them badly.

use std::fs;
use std::time::{Duration, Instant};

use runnerd_agent_mcp::{Client, Error, Limits, Server};
use serde_json::{Value, json};

use crate::rig::*;

/// `next` reads a request, `answer` answers it, and `hello` shakes hands.
const PRELUDE: &str = r#"
    next() { read -r line || exit 0; id=${line#*'"id":'}; id=${id%%,*}; }
    answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
    say() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
    hello() { next; answer '{"protocolVersion":"2024-11-05","capabilities":{"tools":{}}}'; next; }
"#;

fn start_with(name: &str, script: &str, limits: Limits) -> Result<Client, Error> {
    let args = vec!["-c".into(), format!("{PRELUDE}{script}")];
    let server = Server { command: "/bin/sh".into(), args, env: [].into() };
    Client::start(name, &server, |mut command| command.spawn(), limits, &GO)
}

fn start(script: &str) -> Client {
    start_with("sh", script, Limits::default()).unwrap()
}

fn call(client: &mut Client) -> Result<String, Error> {
    client.call("tool", &json!({}), &GO).map(|result| result.content)
}

fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let server = Server { command: "/no/such".into(), args: vec![], env: [].into() };
    let missing =
        Client::start("gone", &server, |mut command| command.spawn(), Limits::default(), &GO);
    assert_fails(missing, r#"the MCP server gone cannot be started with "/no/such": No such file"#);
    for (script, said) in [
        (r"printf 'set \033[1mTOKEN\n' >&2; exit 3", "status 3; it last printed: set  [1mTOKEN"),
        ("kill -9 $$", "was killed by signal 9"),
        (r#"next; answer '{"protocolVersion":"1999"}'; next"#, r#"speaks version "1999""#),
        ("next; answer 7; next", "answered with no result"),
    ] {
        assert_fails(start_with("sh", script, Limits::default()), said);
    }
    let limits = Limits { start: Duration::from_secs(1), ..Limits::default() };
    let prompt = start_with("sh", "echo 'Password:'; cat >/dev/null", limits);
    assert_fails(prompt, "gave no answer within 1s; it last printed: Password:");
}

#[test]
fn junk_notifications_strange_answers_and_a_long_log_are_passed_over() {
    let mut client = start(
        r#"echo 'Starting...'; printf '\377\n\n[1]\n{"level":"info"}\n'; hello; next
        head -c 1000000 /dev/zero >&2
        echo '{"jsonrpc":"2.0","method":"notifications/message"}'
        (id=999; say stray)
        printf '\357\273\277'; say right | sed 's/$/\r/'
        next; printf %s "$(answer '{"content":[],"structuredContent":{"n":1}}')""#,
    );
    assert_eq!(call(&mut client).unwrap(), "right");
    assert_eq!(call(&mut client).unwrap(), r#"{"n":1}"#);
}

#[test]
fn a_ping_between_calls_is_answered() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pong");
    let ping = json!({ "jsonrpc": "2.0", "id": "p", "method": "ping" });
    let _client = start(&format!("hello; echo '{ping}'; cat >'{}'", file.display()));
    let pong = || serde_json::from_slice::<Value>(&fs::read(&file).ok()?).ok();
    until(Some(json!({ "jsonrpc": "2.0", "id": "p", "result": {} })), pong);
}

#[test]
fn a_server_that_dies_fails_that_call_and_the_next_though_its_child_holds_the_pipes() {
    for script in ["hello; next; exit 4", "hello; next; sleep 100 & exit 4"] {
        let (mut client, start) = (start(script), Instant::now());
        assert_fails(call(&mut client), "exited with status 4");
        assert_fails(call(&mut client), "exited with status 4");
        assert!(start.elapsed().as_secs() < 20);
    }
}

#[test]
fn a_late_answer_is_not_taken_for_the_next_one() {
    let script = r#"hello; next; slow=$id; next; notice=$line; next
        (id=$slow; say late); case $notice in *cancelled*'"requestId":'$slow*) say told; esac; next"#;
    let mut client = start_with("sh", script, calls_within(1000)).unwrap();
    assert_fails(call(&mut client), "gave no answer within 1s");
    assert_eq!(call(&mut client).unwrap(), "told");
}

#[test]
fn a_server_that_does_not_read_or_never_stops_writing_meets_the_time_limit() {
    for script in ["hello; sleep 100", "hello; yes", "hello; id=0; yes \"$(say again)\""] {
        let mut client = start_with("sh", script, calls_within(200)).unwrap();
        let large = json!({ "text": "x".repeat(1 << 20) });
        assert_fails(client.call("tool", &large, &GO), "gave no answer within 200ms");
    }
}

#[test]
fn a_message_past_the_limit_fails_only_its_own_call() {
    let mut client = start("hello; next; head -c 9000000 /dev/zero; echo; next; say fine; next");
    assert_fails(call(&mut client), "sent a message of over 4 MiB");
    assert_eq!(call(&mut client).unwrap(), "fine");
}

#[test]
fn a_list_without_end_is_refused_and_a_server_without_tools_is_not_asked() {
    let mut client = start(r#"hello; while next; do answer '{"tools":[],"nextCursor":"x"}'; done"#);
    assert_fails(client.tools(&GO), "1000 pages");
    let mut client =
        start(r#"next; answer '{"protocolVersion":"2025-06-18"}'; next; next; exit 1"#);
    assert_eq!(client.tools(&GO).unwrap(), []);
}

#[test]
fn every_tool_gets_a_name_of_its_own_that_providers_accept() {
    let long = "x".repeat(100);
    let names = ["a_b", "a.b", "a b", "a_b", &format!("{long}1"), &format!("{long}2")];
    let listed = json!({ "tools": names.map(|name| json!({ "name": name })) });
    let tools = start(&format!("hello; next; answer '{listed}'; next")).tools(&GO).unwrap();
    assert_eq!((tools.len(), &*tools[0].qualified_name), (5, "mcp__sh__a_b"));
    for tool in &tools {
        let name = &tool.qualified_name;
        assert!(name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        assert_eq!(tools.iter().filter(|other| other.qualified_name == *name).count(), 1);
        assert_eq!(tool.input_schema, json!({ "type": "object" }));
    }
    for server in ["github__get", "github_", "a b", "", &long] {
        assert_fails(start_with(server, "hello", Limits::default()), "needs another name");
    }
}

#[test]
fn the_server_and_its_children_end_with_the_client() {
    let folder = tempfile::tempdir().unwrap();
    let note = folder.path().join("note");
    for (ending, noted) in [
        ("cat >/dev/null; echo closed >$note", "closed\n"),
        ("trap 'echo term >$note; exit' TERM; wait", "term\n"),
        ("trap '' TERM; echo deaf >$note; sleep 100", "deaf\n"),
    ] {
        let first = format!("note='{}'; hello; next; sleep 100 & say \"$$ $!\"", note.display());
        let mut client = start(&format!("{first}; {ending}"));
        let pids = call(&mut client).unwrap();
        assert!(pids.split(' ').all(is_running));
        drop(client);
        until(false, || pids.split(' ').any(is_running));
        assert_eq!(fs::read_to_string(&note).unwrap(), noted);
    }
}
