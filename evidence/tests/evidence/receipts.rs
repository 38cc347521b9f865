//! What a receipt says, as JSON and in words.

use runnerd_evidence::*;
use serde_json::{Value, json};

use crate::fixture::*;

fn refused() -> Receipt {
    let ending =
        [verdict(vec![violation("notes.txt", "outside src/")]), finished(Outcome::Refused)];
    receipt_of(opening().into_iter().chain(work()).chain(ending))
}

/// `found` with only the keys that `shape` has.
fn narrowed(found: &Value, shape: &Value) -> Value {
    match (found, shape) {
        (Value::Object(found), Value::Object(shape)) => {
            shape.iter().map(|(key, shape)| (key.clone(), narrowed(&found[key], shape))).collect()
        }
        (Value::Array(found), Value::Array(shape)) => {
            found.iter().map(|item| narrowed(item, &shape[0])).collect()
        }
        _ => found.clone(),
    }
}

#[test]
fn the_json_has_the_documented_keys() {
    let expected = json!({
        "schema": 1, "attempt": "att_1", "outcome": "refused", "ended": "exit", "exit_code": 0, "error": null,
        "base_commit": BASE, "policy": { "source": "baseline", "digest": format!("sha256:{}", "a".repeat(64)) },
        "change": {
            "files": [
                { "path": "notes.txt", "status": "added", "lines": 1 },
                { "path": "src/parser.rs", "status": "modified", "lines": 15 },
            ],
            "files_edited": 2, "lines_changed": 16, "max_files_edited": 5, "max_lines_changed": 200,
        },
        "violations": [{ "rule": "edits_within", "path": "notes.txt", "source": "baseline", "detail": "outside src/" }],
        "network": {
            "allowed": [{ "host": "docs.example.test", "connections": 2, "bytes_up": 20, "bytes_down": 2048 }],
            "denied": [{ "host": "other.example.test", "reason": "not_allowed", "count": 1 }],
        },
        "services": { "declared": ["postgres:16"], "started": [] },
        "model": { "calls": 0, "input_tokens": 0, "output_tokens": 0, "token_cap": null },
        "question": null, "publication": null,
    });
    assert_eq!(narrowed(&json!(refused()), &expected), expected);
}

#[test]
fn the_terminal_receipt_is_short_and_plain() {
    let expected = "\
Refused  att_1
  Task      Fix the parser
  Change    2 of at most 5 files, 16 of at most 200 lines
            notes.txt: added, 1 line
            src/parser.rs: modified, 15 lines
  Refused   notes.txt: outside src/ (edits_within, from baseline)
  Network   docs.example.test: 2 connections, 20 B up, 2.0 KiB down
  Denied    other.example.test: not in network_allow, 1 time
  Services  postgres:16: declared, not started
  Base      111111111111
  Policy    baseline sha256:aaaaaaaaaaaa
  Next      runnerd diff att_1
            runnerd policy suggest att_1
";
    assert_eq!(refused().to_terminal(false), expected);
    assert!(refused().to_terminal(true).starts_with("\x1b[1;31mRefused\x1b[0m"));
}

#[test]
fn a_log_that_does_not_end_in_finished_is_partial() {
    let mut receipt = refused();
    assert!(!receipt.partial);
    receipt.apply(&intent());
    assert_eq!((receipt.partial, receipt.outcome), (true, None));
    assert_says(
        receipt.to_terminal(false),
        "Partial  att_1\n  State     The attempt is still running",
    );
    assert_says(receipt.to_markdown(), "### Passed the gate");
}

#[test]
fn fetches_and_dead_ends_are_counted_beside_connections() {
    let receipt = receipt_of([
        allowed(Via::FetchPage, Some(1)),
        allowed(Via::Connect, Some(2)),
        ended(2, Ending::DialFailed),
    ]);
    assert_says(
        receipt.to_terminal(false),
        "1 connection, 1 fetch, at least 10 B up, 1.0 KiB down, 1 failed to resolve or connect",
    );
    assert_eq!(receipt_of([allowed(Via::Dns, None)]).network.allowed, []);
}

#[test]
fn everything_that_the_agent_used_is_said() {
    let call = ModelCall {
        status: 200,
        input_tokens: 100,
        cached_tokens: 40,
        output_tokens: 5,
        ..ModelCall::default()
    };
    let read = ForgeRead { tool: "read_issue".into(), number: Some(12) };
    let setup = Setup {
        exit_code: Some(0),
        not_kept_because: Some("it holds a secret".into()),
        ..Setup::default()
    };
    let events = [
        Started { try_number: 2, ..Started::default() }.into(),
        setup.into(),
        Image { name: "debian".into(), digest: Some(format!("sha256:{BASE}")) }.into(),
        Event::Memory { action: MemoryAction::Restored, detail: None },
        Event::ServiceStarted { service: "postgres:16".into() },
        call.clone().into(),
        ModelCall { estimated: true, error: Some("overloaded".into()), ..call }.into(),
        read.clone().into(),
        read.into(),
        Event::Question { text: "Which one?\nA or B".into() },
        Event::AgentEnded { ended: Ended::Asked, exit_code: None },
        Event::Memory { action: MemoryAction::NotStored, detail: Some("over 256 KiB".into()) },
        Output { bytes_kept: 10, bytes_dropped: 7 }.into(),
        Verdict { hidden: vec!["build/x".into()], ..Verdict::default() }.into(),
        SessionTotals {
            attempts: 2,
            files_edited: 3,
            lines_changed: 9,
            input_tokens: 7,
            output_tokens: 1,
        }
        .into(),
    ];
    let text = receipt_of(opening().into_iter().chain(events)).to_terminal(false);
    for words in [
        "Try 2",
        "Stopped to ask\n            │ Which one?\n            │ A or B\n",
        "ran; no snapshot was kept: it holds a secret",
        "debian sha256:111111111111",
        "restored\n            not stored: over 256 KiB",
        "postgres:16: started",
        "2 calls, 1 failed, 1 charged an estimate, 210 tokens (200 in, 80 of them cached, 10 out)",
        "last error: overloaded",
        "read_issue 12: 2 times",
        "10 B kept, 7 bytes dropped",
        "build/x: hidden by a new ignore rule",
        "2 attempts, 3 files, 9 lines, 8 tokens in all",
    ] {
        assert_says(&text, words);
    }
}

#[test]
fn absurd_counts_do_not_overflow() {
    let call = Event::from(ModelCall {
        input_tokens: u64::MAX,
        output_tokens: u64::MAX,
        ..ModelCall::default()
    });
    assert_says(
        receipt_of([call.clone(), call]).to_terminal(false),
        &format!("{} tokens", u64::MAX),
    );
}

#[test]
fn the_logged_rules_give_back_a_policy_that_decides_alike() {
    use policy::{Inputs, Policy, Source};
    let load = |baseline: &[u8], jern_json: &[u8]| {
        let (baseline, jern_json) = (Some(baseline), Some(jern_json));
        Policy::load(Inputs { baseline, jern_json, ..Inputs::default() }).unwrap()
    };
    let policy = load(
        br#"{"policy": {"edits_within": [".", "./src/", "README.md"], "protected_paths": [".env"],
             "max_files_edited": 4, "allow": ["mcp__jern__*"], "memory": "allow"},
             "environment": {"network_allow": ["docs.example.test"]}}"#,
        br#"{"policy": {"edits_within": ["src"], "max_lines_changed": 9, "memory": "ask",
             "deny": ["mcp__jern__ask_human"]}}"#,
    );
    let rules = Rules::of(&policy);
    let again = load(&rules.document(Source::Baseline), &rules.document(Source::JernJson));
    assert_eq!(again.rules(), policy.rules());
    assert_eq!(again.edit_rules().key(), policy.edit_rules().key());
}
