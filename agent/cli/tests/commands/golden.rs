//! Golden sessions.

use harness::checkout;
use serde_json::json;

use crate::model::{call, calls, say};
use crate::rig::{Rig, fix, has, lacks, shell, write};

const SIDECAR: &str = ".jern/golden/fix-the-count.json";

fn record(rig: &Rig) -> harness::Ran {
    rig.replies([calls([fix(), shell("true"), write("b", "1\n2\n3\n")])]);
    rig.repo.sh("git checkout -q $(git rev-list --max-parents=0 HEAD) -- src; rm -f b");
    rig.agent(&["golden", "record", "--yes", "Fix the count!"])
}

/// `RECORD=1` writes the default agent's golden session and fixture anew.
#[test]
fn the_default_agent_passes_its_golden_session_and_its_tests() {
    let rig = Rig::new(&[("greeting.txt", "helo world\n")]);
    let package = checkout().join("agent/runtime/default");
    if std::env::var_os("RECORD").is_some() {
        let edit = json!({"path": "greeting.txt", "old_string": "helo", "new_string": "hello"});
        for _ in 0..2 {
            let read = call("read_file", json!({"path": "greeting.txt"}));
            rig.replies([read, call("edit_file", edit.clone()), say("Fixed the typo.")]);
        }
        rig.agent(&["test", package.to_str().unwrap(), "--record"]).exits(0);
        let task = "Fix the typo in greeting.txt";
        rig.agent(&["golden", "record", "--yes", "--slug", "fix-typo", task]).exits(0);
        rig.repo.sh(&format!("cp .jern/golden/fix-typo.jsonl {}/golden", package.display()));
        // The program still has the old fixture in it.
        return;
    }
    rig.repo.sh(&format!("mkdir -p .jern; cp -r {}/golden .jern", package.display()));
    let passed = rig.agent(&["golden", "check"]).exits(0);
    assert_eq!(passed.stdout, "ok    fix-typo · 9 effects · 4 assertions\n");
    rig.agent(&["test", package.to_str().unwrap()]).exits(0).says("4 tests passed");

    rig.agent(&["eject"]).exits(0);
    let check = ["golden", "check", "--agent", "agents/default"];
    rig.agent(&check).exits(0);
    rig.repo.sh("sed -i 's/the smallest change/the boldest change/' agents/default/src/main.ikr");
    rig.agent(&["golden", "check"]).exits(0).says("add --agent agents/default");
    let failed = rig.agent(&check).exits(1);
    let lines: Vec<_> = failed.stdout.lines().collect();
    assert_eq!(lines[..2], ["FAIL  fix-typo", "      diverged at model call 1, at system"]);
    has(lines[2], "Make the smallest change");
    has(lines[3], "Make the boldest change");
    rig.agent(&["test", "agents/default"]).exits(1).says("Make the boldest change");
}

#[test]
fn a_check_is_under_the_rules_in_force_and_the_same_on_every_machine() {
    let rig = Rig::new(&[]);
    rig.configure(json!({"thinking_tokens": 2000, "policy": {"allow": ["shell"]}}));
    record(&rig).exits(0).says("ok    fix-the-count");
    rig.configure(json!({}));
    assert_eq!(rig.repo.sh("git status --short -uall .jern/golden | wc -l"), "2");
    let requests = rig.model().requests.len();
    rig.agent(&["golden", "check"]).exits(0);
    rig.agent(&["golden", "list"])
        .exits(0)
        .says("fix-the-count  2 model calls · 0 assertions · Fix the count!");

    let baseline = rig.put("baseline.json", json!({"policy": {"max_lines_changed": 4}}));
    let flags = ["golden", "check", "--md", "--policy-baseline", &baseline];
    rig.agent(&flags).exits(1).says("**Failed** `fix-the-count`").says("5 lines changed");
    rig.repo.commit(&[("jern.json", r#"{"test_command": "make"}"#)]);
    rig.agent(&["golden", "check"]).exits(1).says("The command behind run_tests");
    assert_eq!(rig.model().requests.len(), requests);
    rig.agent(&["golden", "check", "--filter", "other"]).exits(2).says("no session named like");
}

#[test]
fn assertions_outlast_recording_again_and_a_wrong_one_is_an_error() {
    let rig = Rig::new(&[]);
    record(&rig).exits(0);
    let with = |assert| {
        let sidecar = json!({"task": "Fix the count!", "assert": assert});
        std::fs::write(rig.path(SIDECAR), format!("\u{feff}{sidecar:#}\r\n")).unwrap();
        rig.agent(&["golden", "check"])
    };
    with(json!({"edits_within": ["src/", "b"], "no_tools": ["grep"], "max_files_edited": 2, "max_llm_calls": 2})).exits(0);
    with(json!({"max_llm_call": 9})).exits(1).says("fix-the-count.json:3").says("max_llm_call");
    with(json!({"no_tools": ["bash"]})).exits(1).says("\"bash\" matches no tool");
    rig.agent(&["golden", "record", "Fix the count"]).exits(2);
    let strict = json!({"edits_within": ["src/"], "no_tools": ["shell"], "max_files_edited": 1, "max_llm_calls": 1});
    for ran in [with(strict), record(&rig)] {
        let ran = ran.exits(1);
        ran.says("edits_within: b: ").says("no_tools: shell was called");
        ran.says("max_files_edited: 2, at most 1").says("max_llm_calls: 2, at most 1");
        lacks(&ran.stdout, "diverged");
    }
    std::fs::write(rig.path(SIDECAR), r#"{"max_llm_calls": 1}"#).unwrap();
    rig.agent(&["golden", "check"]).exits(1).says("assertions go inside");
    rig.repo.sh("cd .jern/golden; echo {} > fix-the-count.json; sed -i '$d' *.jsonl");
    rig.agent(&["golden", "check"]).exits(1).says("partial");
    rig.repo.sh("rm .jern/golden/*.jsonl");
    rig.agent(&["golden", "check"]).exits(1).says("fix-the-count.jsonl is missing");
    rig.agent(&["golden", "record", "--slug", "../x", "A task"]).exits(2);
}
