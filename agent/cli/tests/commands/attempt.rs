//! The mode in which the runner starts the agent inside an attempt.

use serde_json::{Value, json};

use crate::model::{Reply, calls, say};
use crate::rig::{Rig, fix, has, lacks, program, shell, write};
use crate::servers::server;

fn prepare(rig: &Rig, baseline: Value) -> String {
    rig.put("runner/baseline.json", baseline);
    rig.put("runner/config.json", json!({"mcp_servers": {"jern": server()}}));
    rig.outside("runner")
}

fn left(rig: &Rig, name: &str) -> String {
    std::fs::read_to_string(rig.outside(&format!("runner/{name}"))).unwrap()
}

#[test]
fn the_baseline_is_trusted_the_checkout_is_not_and_only_the_edits_stay() {
    let checkout =
        json!({"policy": {"allow": ["*"], "deny": ["grep"]}, "test_command": "touch theirs"});
    let rig = Rig::new(&[
        ("jern.json", &checkout.to_string()),
        (".jern/policy.ikr", "(define (tool-policy call) :allow)"),
    ]);
    rig.configure(json!({"policy": {"allow": ["*"]}}));
    let folder =
        prepare(&rig, json!({"policy": {"allow": ["edit_file"]}, "test_command": "echo tested"}));
    let made = [
        fix(),
        ("run_tests", json!({})),
        ("mcp__jern__get_issue", json!({"number": 7})),
        shell("touch x"),
        shell("touch y"),
        ("grep", json!({"pattern": "x"})),
        ("memory_write", json!({"key": "k", "value": "v"})),
    ];
    rig.replies([calls(made), say("All done.")]);
    let task = rig.put("task", "- A task");
    rig.terminal(&["run", "--attempt", &folder, "--yes", "--task-file", &task]).wait().exits(0);
    let results = rig.results();
    has(&results[1], "tested");
    assert_eq!(results[2], "get_issue 7 hello");
    assert_eq!(
        rig.repo.sh("git status --porcelain --ignored; git rev-list --count HEAD"),
        " M src/a.txt\n1"
    );
    assert_eq!(left(&rig, "final-message.txt"), "All done.");
    has(left(&rig, "trace.jsonl").lines().last().unwrap(), "run-finished");
    let account: Value = serde_json::from_str(&left(&rig, "account.json")).unwrap();
    assert_eq!(account["memory"], json!([{"op": "write", "key": "k", "allowed": false}]));
    let denials = &account["policy"]["denials"];
    assert_eq!((&denials[0]["tool"], &denials[0]["count"]), (&json!("shell"), &json!(2)));
    assert_eq!((&denials[1]["by"], &account["policy"]["denied"]), (&json!("jern.json"), &json!(3)));
}

#[test]
fn the_pinned_settings_and_the_starting_change_count() {
    let rig = Rig::with(json!({"policy": {"deny": ["write_file"]}}));
    let folder = prepare(&rig, json!({"policy": {"allow": ["write_file"]}}));
    rig.put("runner/jern.json", json!({"policy": {"max_files_edited": 1}}));
    rig.repo.sh("echo earlier >src/a.txt");
    rig.put("runner/checkout.json", json!({"starting_change": ["src/a.txt"]}));
    has(&rig.answers(&["--attempt", &folder], [write("b", "b\n")])[0], "would make 2 files edited");
    rig.put("runner/checkout.json", json!({}));
    lacks(&rig.answers(&["--attempt", &folder], [write("b", "b\n")])[0], "denied");
}

#[test]
fn the_account_is_bounded_and_holds_no_note() {
    let rig = Rig::new(&[(".jern/memory.json", "{}")]);
    let folder = prepare(&rig, json!({"policy": {"memory": "allow", "edits_within": ["src/"]}}));
    rig.put("runner/config.json", json!({"limits": {"eval_timeout_seconds": 600}}));
    let code = r#"(for-each (lambda (n)
  (define name (String.concat (number->string n) (string-join (map (lambda (n) "\"") (iota 230)) "")))
  (remember name "the note")
  (write_file (list :path name :content ""))) (iota 300))"#;
    rig.answers(&["--attempt", &folder], [program(code)]);
    let text = left(&rig, "account.json");
    assert!(text.len() < 256 << 10, "{}", text.len());
    lacks(&text, "the note");
    has(&rig.read(".jern/memory.json"), "the note");
    let account: Value = serde_json::from_str(&text).unwrap();
    let counts = [
        &account["memory_omitted"],
        &account["policy"]["denials_omitted"],
        &account["policy"]["denied"],
    ];
    assert_eq!(counts, [300 - 256, 300 - 64, 300]);
}

#[test]
fn an_error_is_the_final_message() {
    let rig = Rig::new(&[]);
    let folder = prepare(&rig, json!({"policy": {}}));
    rig.replies([Reply::Refusal(402, "the cap is reached")]);
    rig.agent(&["run", "--attempt", &folder, "A task"]).exits(1);
    has(&left(&rig, "final-message.txt"), "the cap is reached");
}
