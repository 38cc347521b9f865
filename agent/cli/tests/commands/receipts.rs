//! Receipts, from our traces and from jern's.

use agent_runtime::TraceReader;
use serde_json::{Value, json};

use crate::rig::{Rig, fix, has, lacks};

/// In jern's form: whole requests, and no event for an approval.
fn jern_events() -> Vec<Value> {
    let request =
        json!({"event": "llm-call", "request": {"messages": [{"role": "user", "content": "Fix"}]}});
    let usage = json!({"input_tokens": 9100, "output_tokens": 1050});
    let response = json!({"event": "llm-response", "response": {"usage": usage}});
    let decision = |call, decision| json!({"event": "policy-decision", "call": call, "decision": decision, "by": "x"});
    let call =
        |name, path| json!({"event": "tool-call", "call": {"name": name, "input": {"path": path}}});
    let result =
        |is_error| json!({"event": "tool-result", "result": {"content": "", "is_error": is_error}});
    vec![
        json!({"event": "run-started", "schema_version": 1, "run_id": "r1", "model": "p/m", "budget": {"llm_calls": 20, "tokens": null}}),
        request.clone(),
        response.clone(),
        decision("read_file", "allow"),
        call("read_file", "a"),
        result(false),
        decision("edit_file: a|b", "ask"),
        call("edit_file", "a|b"),
        result(false),
        json!({"event": "git-commit", "hash": "1", "path": "a|b"}),
        decision("edit_file: c", "ask"),
        call("edit_file", "c"),
        result(true),
        decision("write_file: d", "edits are limited to src/"),
        json!({"event": "from-the-future"}),
        request,
        response,
        json!({"event": "run-finished", "status": "ok", "duration_ms": 134_000}),
    ]
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

#[test]
fn a_trace_of_jerns_gives_its_receipt_as_text_markdown_and_json() {
    let rig = Rig::new(&[(
        "t.jsonl",
        &format!("\u{feff}{}", lines(&jern_events()).replace('\n', "\r\n")),
    )]);
    let expected = "\
receipt · run r1 · 2m 14s · ok
  model calls   2 (p/m) · 18.2k in / 2.1k out · budget 2/20
  tools         edit_file ×2 · read_file ×1
  files touched a|b   (1 commit, undo with `runnerd agent undo`)
  policy        1 allowed · 2 approved by you · 1 denied (edits are limited to src/)
  trace         t.jsonl
";
    assert_eq!(rig.agent(&["receipt", "t.jsonl"]).exits(0).stdout, expected);
    rig.agent(&["receipt", "t.jsonl", "--md"])
        .exits(0)
        .says("| files touched | `a\\|b`   (1 commit");
    let receipt = rig.agent(&["receipt", "t.jsonl", "--json"]).exits(0).json();
    assert_eq!((&receipt["schema"], &receipt["input_tokens"]), (&json!(1), &json!(18_200)));
    let trace = rig.read("t.jsonl");
    let events: Vec<_> = TraceReader::new(trace.as_bytes(), "t").map(Result::unwrap).collect();
    assert_eq!(events, jern_events());
}

#[test]
fn a_trace_that_lacks_its_start_or_end_is_partial_and_nothing_is_guessed() {
    let events = jern_events();
    let rig = Rig::new(&[
        ("old", &lines(&events[1..])),
        ("cut", &(lines(&events[..7]) + "{\"event\":\"to")),
    ]);
    rig.agent(&["receipt", "old"])
        .exits(0)
        .says("partial: the trace has no start")
        .says("unknown model");
    rig.agent(&["receipt", "cut"])
        .exits(0)
        .says("partial: the trace has no end, the trace has unreadable lines");
    let cut = rig.agent(&["receipt", "cut", "--json"]).exits(0).json();
    assert_eq!((&cut["partial"], &cut["policy"]["approved"]), (&json!(true), &json!(0)));
    assert!(cut["status"].is_null() && cut["duration_ms"].is_null());
}

#[test]
fn a_newer_trace_or_another_file_is_refused() {
    let rig = Rig::new(&[("new", r#"{"event": "run-started", "schema_version": 2}"#)]);
    rig.agent(&["receipt", "new"]).exits(2).says("schema version 2").says("upgrade runnerd");
    rig.agent(&["receipt", "src/a.txt"]).exits(2).says("is not a trace");
}

#[test]
fn a_trace_opens_with_what_the_run_was_given_and_the_newest_is_the_default() {
    let rig = Rig::with(json!({"policy": {"edits_within": ["src/"]}}));
    rig.agent(&["run", "An earlier task"]).exits(0);
    rig.answers(&["--yes", "--model", "anthropic/m", "--budget", "5"], [fix()]);
    let started = &rig.events("run-started")[0];
    for (key, value) in [
        ("schema_version", json!(1)),
        ("command", json!("run")),
        ("task", json!("A task")),
        ("model", json!("anthropic/m")),
        ("agent", json!("default")),
        ("budget", json!({"llm_calls": 5, "tokens": null})),
    ] {
        assert_eq!(started[key], value);
    }
    assert_eq!(started["policy"][0]["source"], "jern.json");
    assert_eq!(started["policy"][0]["digest"], rig.events("policy-layer")[0]["digest"]);
    assert!(rig.trace().lines().all(|line| line.starts_with("{\"ts\":\"20")));
    let text = rig.agent(&["receipt"]).exits(0).stdout;
    has(&text, "1 auto-approved");
    lacks(&text, "by you");
}
