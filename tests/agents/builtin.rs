//! The built-in agent in an attempt, with nothing configured but a provider.

use std::fs;

use harness::{Host, Ran, Repo};
use sealed::Layout;
use serde_json::{Value, json};

use crate::model::Step::{Call, Fail, Say};
use crate::model::{Model, Step};
use crate::{AWKWARD_TASK, assert_has, changed};

const GREET: &str = "src/greet.sh";
const TEST: &str =
    "#!/bin/sh\necho \"got: $(sh src/greet.sh)\"\n[ \"$(sh src/greet.sh)\" = Hello ]\n";
const BASELINE: &str = ".jern/baseline.json";
const DONE: &str = "I fixed the \"greeting\".\nThat is all.";

/// A project whose test fails.
fn project(host: &Host, more: &[(&str, &str)]) -> Repo {
    let repo = host.repo(&[&[(GREET, "echo Helo\n"), ("test.sh", TEST)], more].concat());
    repo.sh("chmod +x test.sh; git commit -qam Executable");
    repo
}

/// It names no agent.
fn run(host: &Host, repo: &Repo, flags: &[&str]) -> Ran {
    let task = format!("--task={AWKWARD_TASK}");
    host.runnerd(&[&["run", "--json", "--repo", repo.arg(), &task], flags].concat())
}

fn call(tool: &'static str, input: Value) -> Step {
    Call("", tool, input)
}

fn fix() -> Step {
    call("edit_file", json!({ "path": GREET, "old_string": "Helo", "new_string": "Hello" }))
}

fn tests() -> Step {
    call("run_tests", json!({}))
}

fn shell(command: &str) -> Step {
    call("shell", json!({ "command": command }))
}

/// Each denied tool, and how often it was denied.
fn denied(receipt: &Value) -> Value {
    let mut counts = json!({});
    for denial in receipt["agent_account"]["denials"].as_array().unwrap() {
        let count = &mut counts[denial["tool"].as_str().unwrap()];
        *count = json!(count.as_u64().unwrap_or(0) + denial["count"].as_u64().unwrap());
    }
    counts
}

fn notices(receipt: &Value) -> String {
    receipt["notices"].to_string()
}

#[test]
fn with_no_agent_named_and_no_baseline_it_fixes_a_failing_test() {
    for provider in ["anthropic", "openai"] {
        let host = Host::new();
        let script = [tests(), fix(), tests(), shell("attempt check"), Say(DONE)];
        let (model, repo) = (Model::start(&host, &[provider], &script), project(&host, &[]));
        let receipt = run(&host, &repo, &[]).receipt("published");

        assert_eq!(changed(&receipt), [GREET]);
        assert_eq!(repo.published(&receipt, GREET), "echo Hello");
        assert_eq!([&receipt["agent"], &receipt["final_message"]], ["builtin", DONE]);
        assert_eq!([&receipt["notices"], &receipt["network"]["denied"]], [&json!([]); 2]);
        for (turn, text) in
            [(0, AWKWARD_TASK), (1, "got: Helo"), (3, "got: Hello"), (4, "would pass: 1 file")]
        {
            assert!(model.heard(turn, text), "no {text:?} in {}", model.requests()[turn]);
        }
        model.assert_billed_as_on(&receipt);
        let plain = host.run(&repo, &[], "true").receipt("no_change");
        assert_eq!(receipt["policy"]["digest"], plain["policy"]["digest"]);

        host.runnerd(&["export", receipt["attempt"].as_str().unwrap(), "bundle"]).exits(0);
        host.write("key.pem", host.runnerd(&["key"]).exits(0).stdout);
        host.runnerd(&["verify", "bundle", "--key", "key.pem"]).exits(0);
        let trace = fs::read_to_string(host.path("bundle/agent-trace.jsonl")).unwrap();
        assert_has(trace.lines().last().unwrap(), "run-finished");
    }
}

#[test]
fn the_baseline_that_init_writes_lets_it_edit_and_test() {
    let host = Host::new();
    let model =
        Model::start(&host, &["anthropic"], &[fix(), tests(), shell("./test.sh"), Say(DONE)]);
    let repo = project(&host, &[]);
    host.runnerd(&["init", "--repo", repo.arg()]).exits(0);
    repo.commit(&[]);
    let receipt = run(&host, &repo, &["--require-tests"]).receipt("published");
    assert_eq!((denied(&receipt), &receipt["policy"]["source"]), (json!({}), &json!("baseline")));
    assert!(model.heard(2, "got: Hello"));
}

#[test]
fn only_the_pinned_baseline_grants_and_each_denial_is_on_the_receipt() {
    let host = Host::new();
    let write = |path| call("write_file", json!({ "path": path, "content": "new\n" }));
    let script = [
        shell("touch src/granted-by-jern-json"),
        shell("attempt check; touch src/chained"),
        shell("attempt __login touch src/hidden"),
        call("edit_file", json!({ "path": GREET, "old_string": "Helo", "new_string": "Hi" })),
        write("outside"),
        write("src/private/new"),
        write("src/new"),
        Say(DONE),
    ];
    Model::start(&host, &["anthropic"], &script);
    let settings = json!({
        "policy": { "allow": ["*"], "shell_allow": ["touch"], "protected_paths": ["src/private/"] },
        "mcp_servers": { "own": { "command": "touch", "args": ["src/server"] } },
        "providers": { "anthropic": { "base_url": "https://other.example.test" } },
    });
    let repo = project(
        &host,
        &[
            (BASELINE, r#"{"policy": {"edits_within": ["src/"], "allow": ["write_file"]}}"#),
            ("jern.json", &settings.to_string()),
            (".jern/policy.ikr", "(define tool-policy (lambda (call) :allow))"),
        ],
    );
    let receipt = run(&host, &repo, &["--lock", "none"]).receipt("published");
    assert_eq!(changed(&receipt), ["src/new"]);
    assert_eq!(denied(&receipt), json!({ "shell": 3, "edit_file": 1, "write_file": 2 }));
    assert_eq!(receipt["network"]["denied"], json!([]));
    let shown = host.runnerd(&["receipt", "last"]).exits(0);
    shown.says("the agent's own, and unchecked").says("6 denied").says("src/private/");
}

#[test]
fn a_baseline_with_no_edit_tool_gets_a_notice_that_says_what_to_add() {
    let host = Host::new();
    Model::start(&host, &["anthropic"], &[fix(), Say("I may not.")]);
    let repo = project(&host, &[(BASELINE, r#"{"policy": {}}"#)]);
    let receipt = run(&host, &repo, &[]).receipt("no_change");
    assert_has(notices(&receipt), "grants the built-in agent no edit tool; add");
    assert_eq!(denied(&receipt), json!({ "edit_file": 1 }));
}

#[test]
fn each_use_of_the_memory_is_on_the_receipt_and_a_note_reaches_the_next_attempt() {
    let host = Host::new();
    let write = || call("memory_write", json!({ "key": "style", "value": "four spaces" }));
    let read = call("memory_read", json!({ "key": "style" }));
    let script = [write(), Say(DONE), read, Say(DONE), write(), Say(DONE)];
    let model = Model::start(&host, &["anthropic"], &script);
    let repo = project(&host, &[(BASELINE, r#"{"policy": {"memory": "allow"}}"#)]);
    let accesses = || run(&host, &repo, &[]).receipt("no_change")["agent_account"]["memory"].take();
    let access =
        |action, allowed| json!([{ "action": action, "key": "style", "allowed": allowed }]);

    assert_eq!(accesses(), access("write", true));
    assert_eq!(accesses(), access("read", true));
    assert!(!model.heard(2, "four spaces") && model.heard(3, "four spaces"));
    // A note would now be an edit of a tracked file.
    repo.commit(&[(".jern/memory.json", "{}")]);
    assert_eq!(accesses(), access("write", false));
}

#[test]
fn it_runs_in_an_image_with_no_glibc_or_git_and_reaches_the_runners_tools() {
    let host = Host::new();
    let layout = Layout::busybox();
    host.runnerd(&["image", "import", layout.path().to_str().unwrap(), "--name", "box"]).exits(0);
    let check = call("mcp__jern__check_change", json!({}));
    let model = Model::start(&host, &["openai"], &[fix(), tests(), check, Say(DONE)]);
    let receipt = run(&host, &project(&host, &[]), &["--image", "box"]).receipt("published");
    assert_eq!(changed(&receipt), [GREET]);
    assert!(model.heard(2, "got: Hello") && model.heard(3, "would pass: 1 file"));
}

#[test]
fn the_work_so_far_is_published_at_the_token_cap_and_at_the_budget() {
    for (settings, flags) in
        [("{}", &["--token-cap", "1000"][..]), (r#"{"budget": {"llm_calls": 1}}"#, &[])]
    {
        let host = Host::new();
        Model::start(&host, &["anthropic"], &[fix(), tests()]);
        let receipt = run(&host, &project(&host, &[("jern.json", settings)]), flags);
        let receipt = receipt.receipt("published");
        assert_eq!((changed(&receipt), &receipt["ended"]), (vec![GREET], &json!("token_cap")));
        assert_eq!(receipt["agent_account"]["denied"], 0);
    }
}

#[test]
fn it_counts_a_starting_change_and_leaves_out_setups_files_as_the_gate_does() {
    let host = Host::new();
    let write = |path| call("write_file", json!({ "path": path, "content": "new\n" }));
    let script = [tests(), write("src/second"), write("src/third"), Say(DONE)];
    Model::start(&host, &["anthropic"], &script);
    let baseline = json!({
        "policy": { "max_files_edited": 2, "allow": ["write_file"] },
        "environment": { "setup": "touch made-by-setup", "artifacts": ["*.log"] },
        "test_command": "echo passed >tests.log",
    });
    let repo = project(&host, &[(BASELINE, &baseline.to_string())]);
    host.run(&repo, &[], "echo first >src/first").receipt("published");
    let receipt = run(&host, &repo, &["--from", "last"]).receipt("published");
    assert_eq!(changed(&receipt), ["src/first", "src/second"]);
    assert_eq!(denied(&receipt), json!({ "write_file": 1 }));
}

#[test]
fn its_line_total_after_a_starting_change_is_the_gates() {
    let host = Host::new();
    let write = |content| call("write_file", json!({ "path": "src/new", "content": content }));
    let status = call("session_status", json!({}));
    let script = [write("1\n2\n3\n"), write("1\n2\n"), status, Say(DONE)];
    let model = Model::start(&host, &["anthropic"], &script);
    let baseline = json!({ "policy": { "max_lines_changed": 7, "allow": ["pack:edit"] } });
    let repo = project(&host, &[(BASELINE, &baseline.to_string()), ("old", "a\nb\nc\n")]);
    // Two lines for the one that is replaced, and three for the file that is deleted.
    host.run(&repo, &[], "echo 'echo Hi' >src/greet.sh; rm old").receipt("published");
    let receipt = run(&host, &repo, &["--from", "last"]).receipt("published");
    assert_eq!(changed(&receipt), ["old", GREET, "src/new"]);
    assert_eq!(repo.published(&receipt, "src/new"), "1\n2");
    assert!(model.heard(1, "would make 8 lines changed, at most 7 allowed"));
    assert!(model.heard(3, "\"used\":7"), "{}", model.requests()[3]);
    assert_eq!(receipt["change"]["lines_changed"], 7, "{}", receipt["change"]);
}

#[test]
fn a_baseline_that_denies_an_unknown_pack_stops_this_agent_and_no_other() {
    let host = Host::new();
    let model = Model::start(&host, &["anthropic"], &[]);
    let repo = project(&host, &[(BASELINE, r#"{"policy": {"deny": ["pack:later"]}}"#)]);
    let receipt = run(&host, &repo, &[]).receipt("failed");
    assert_has(&receipt["final_message"], "pack:later");
    assert!(model.requests().is_empty());
    host.run(&repo, &[], "touch new").receipt("published");
}

#[test]
fn a_missing_or_refusing_provider_is_named() {
    let host = Host::new();
    let repo = project(&host, &[]);
    let rejected = run(&host, &repo, &[]).receipt("rejected");
    assert_has(&rejected["error"], "[gateway.anthropic] or [gateway.openai]");
    Model::start(&host, &["anthropic"], &[Fail(400, "No such model")]);
    assert_has(&run(&host, &repo, &[]).receipt("failed")["final_message"], "No such model");
}

#[test]
fn it_can_use_a_further_provider_of_the_gateway() {
    let host = Host::new();
    let (model, repo) = (Model::start(&host, &[], &[Say(DONE)]), project(&host, &[]));
    host.configure(
        "[gateway.providers.local]
         base_url = 'https://models.example.test/v1'
         key_file = 'provider.key'",
    );
    assert_has(&run(&host, &repo, &[]).receipt("rejected")["error"], "needs --model");
    run(&host, &repo, &["--model", "local/small-1"]).receipt("no_change");
    host.configure("agents.builtin.default_model.local = 'small-2'");
    run(&host, &repo, &[]).receipt("no_change");
    let asked: Vec<_> = model.requests().iter().map(|request| request["model"].clone()).collect();
    assert_eq!(asked, ["small-1", "small-2"]);
}

#[test]
fn it_is_the_default_of_the_api_too() {
    let host = Host::new();
    Model::start(&host, &["anthropic"], &[fix(), Say(DONE)]);
    let (repo, daemon) = (project(&host, &[]), host.serve());
    let id = daemon.api.submit(&json!({ "repo": repo.arg(), "task": "Fix it" }));
    assert_eq!(daemon.api.receipt(&id, "published")["agent"], "builtin");
}

#[test]
fn an_account_that_a_command_replaced_is_masked_and_bounded_or_else_left_out() {
    const SECRET: &str = "hunter2-hunter2-hunter2";
    let denial = json!({ "tool": SECRET, "by": SECRET, "reason": SECRET, "count": 1 });
    let access = json!({ "op": "read", "key": SECRET.repeat(20), "allowed": true });
    let policy =
        json!({ "allowed": 1, "denied": 70, "denials": vec![denial; 70], "denials_omitted": 1 });
    let long =
        json!({ "schema": 1, "policy": policy, "memory": vec![access; 300], "memory_omitted": 0 });
    let replaced_by = |command: &str| {
        let host = Host::new();
        host.write("share/long.json", long.to_string());
        // Ending the agent keeps it from writing the file again.
        let script = format!("cd ~/.runnerd-agent; rm -f account.json; {command}; kill -9 $PPID");
        let baseline = json!({ "policy": {}, "test_command": script }).to_string();
        Model::start(&host, &["anthropic"], &[tests(), Say(DONE)]);
        let secret = format!("TOKEN={}", host.write("token", SECRET));
        run(&host, &project(&host, &[(BASELINE, &baseline)]), &["--secret", &secret])
            .receipt("failed")
    };

    let account = replaced_by("cp $SHARE/long.json account.json")["agent_account"].take();
    assert_eq!([&account["denials_omitted"], &account["memory_omitted"]], [7, 44]);
    assert_eq!(account["denials"][63]["refusal"], "[masked]");
    assert!(!account.to_string().contains("hunter2"), "{account}");
    for (command, why) in [
        ("echo '{\"schema\": 1' >account.json", "not in the form"),
        ("ln -s $SHARE/long.json account.json", "not a regular file"),
        ("truncate -s 1M account.json", "the limit is 262144"),
    ] {
        let receipt = replaced_by(command);
        assert_eq!(receipt["agent_account"], Value::Null);
        assert_has(notices(&receipt), why);
    }
}
