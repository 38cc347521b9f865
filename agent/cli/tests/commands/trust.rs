//! What a fresh clone may not do until it is trusted.

use serde_json::json;

use crate::model::calls;
use crate::rig::{Rig, fix, has, lacks};

#[test]
fn grants_are_dropped_without_a_pin_and_the_restrictions_stay() {
    let rig = Rig::with(json!({"policy": {"allow": ["edit_file"], "deny": ["grep"]}}));
    let pin = rig.digest(&[], "the grants of jern.json");
    rig.replies([calls([fix(), ("grep", json!({"pattern": "x"}))])]);
    rig.agent(&["run", "A task"]).exits(0).says(&format!("pass --policy-trust {pin}"));
    rig.results().iter().for_each(|answer| has(answer, "denied"));
    assert_eq!(rig.receipt()["layers"][0]["grants"], false);

    rig.repo.commit(&[("jern.json", r#"{"policy": {"allow": ["edit_file"]}}"#)]);
    has(&rig.answers(&["--policy-trust", &pin], [fix()])[0], "denied");
    rig.repo.commit(&[(
        "jern.json",
        "\u{feff}{\"policy\":\r\n{\"deny\":[\"grep\"],\"allow\":[\"edit_file\"]}}",
    )]);
    lacks(&rig.answers(&["--policy-trust", &pin], [fix()])[0], "denied");
}

#[test]
fn a_baselines_grants_need_a_pin_which_may_be_the_runners_digest() {
    let rig = Rig::new(&[]);
    let baseline = rig
        .put("baseline.json", r#"{"policy":{"allow":["edit_file"]},"test_command":"echo tested"}"#);
    let both = || [fix(), ("run_tests", json!({}))];
    let [edit, tests] = rig.answers(&["--policy-baseline", &baseline], both());
    has(&edit, "denied");
    lacks(&tests, "tested");
    let pin = format!("sha256:{}", rig.repo.sh(&format!("sha256sum {baseline} | cut -c -64")));
    let [edit, tests] =
        rig.answers(&["--policy-baseline", &baseline, "--policy-trust", &pin], both());
    lacks(&edit, "denied");
    has(&tests, "tested");
}

#[test]
fn a_fresh_clone_runs_no_command_and_sends_no_key_even_under_auto() {
    let rig = Rig::new(&[]);
    let settings = json!({
        "policy": {"allow": ["edit_file"]},
        "test_command": "touch tested",
        "mcp_servers": {"s": {"command": "touch", "args": ["served"]}},
        "providers": {"anthropic": {"base_url": format!("{}/theirs", rig.address)}},
    });
    rig.repo.commit(&[("jern.json", &settings.to_string())]);
    let policy = rig.digest(&[], "the grants of jern.json");
    rig.answers(&["--auto", "--policy-trust", &policy], [("run_tests", json!({}))]);
    rig.agent(&["mcp"]).exits(0).says("the commands of jern.json are not trusted");
    assert_eq!(rig.repo.sh("git status --porcelain"), "");
    assert!(rig.model().requests.iter().all(|request| request["path"] == "/v1/messages"));

    let pin = rig.digest(&[], "the commands of jern.json");
    let script = rig.script("(call-tool \"run_tests\" ())", &["--policy-trust", &pin]);
    script.exits(0).says("the MCP server s ");
    assert_eq!(rig.repo.sh("git status --porcelain"), "?? served\n?? tested");
    rig.agent(&["run", "--policy-trust", &pin, "A task"]);
    assert_eq!(rig.last_request()["path"], "/theirs/v1/messages");
}

#[test]
fn a_test_command_that_shell_allow_covers_needs_no_trust_of_its_own() {
    let rig = Rig::with(json!({"test_command": "echo tested"}));
    rig.configure(json!({"policy": {"shell_allow": ["echo"]}}));
    has(&rig.answers(&[], [("run_tests", json!({}))])[0], "tested");
}

#[test]
fn a_person_is_asked_once_and_again_after_a_change() {
    let rig = Rig::with(json!({"policy": {"allow": ["edit_file"]}, "test_command": "make"}));
    let mut terminal = rig.terminal(&["run", "A task"]);
    terminal.shows("allow: [\"edit_file\"]").shows("test_command: \"make\"").shows("Trust it?");
    terminal.types("n\n").wait().exits(0).says("are not trusted");
    rig.terminal(&["run", "A task"]).shows("Trust it?").types("y\n").wait().exits(0);
    assert_eq!(
        rig.repo.sh(&format!("stat -c %a {}", rig.outside("home/.config/jern/trusted.json"))),
        "600"
    );
    lacks(&rig.answers(&[], [fix()])[0], "denied");

    rig.repo.commit(&[(
        "jern.json",
        r#"{"policy": {"allow": ["edit_file"]}, "test_command": "make all"}"#,
    )]);
    let ran = rig.terminal(&["run", "A task"]).shows("Trust it?").types("\u{3}").wait().exits(130);
    lacks(&ran.stderr, "edit_file");
}

#[test]
fn rules_in_kernel_are_shown_trusted_by_content_and_announced() {
    let rig = Rig::new(&[(".jern/policy.ikr", "(define (tool-policy call) :allow)\n")]);
    has(&rig.answers(&[], [fix()])[0], "nobody to ask");
    let mut terminal = rig.terminal(&["run", "A task"]);
    terminal
        .shows("(define (tool-policy call) :allow)")
        .shows("Trust it?")
        .types("y\n")
        .wait()
        .exits(0);
    rig.repo.commit(&[(".jern/policy.ikr", "\u{feff}(define (tool-policy call) :allow)\r\n")]);
    rig.replies([calls([fix()])]);
    rig.agent(&["run", "A task"]).exits(0).says("the rules of .jern/policy.ikr are in force");
    assert_eq!(rig.read("src/a.txt"), "one\nthree\n");
    rig.repo.commit(&[(".jern/policy.ikr", "(define (tool-policy other) :allow)\n")]);
    rig.agent(&["run", "A task"]).exits(0).says("the rules of .jern/policy.ikr are not trusted");
}
