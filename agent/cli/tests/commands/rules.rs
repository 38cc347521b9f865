//! What the layers of a policy decide.

use serde_json::{Value, json};

use crate::rig::{Rig, fix, has, lacks, shell, write};

fn check(name: &str, input: Value) -> (&'static str, Value) {
    ("policy_check", json!({"name": name, "input": input}))
}

#[test]
fn restrictions_load_on_sight_and_hold_under_auto() {
    let policy =
        json!({"edits_within": ["src/"], "protected_paths": ["src/gen/"], "deny": ["git_*"]});
    let rig = Rig::with(json!({"policy": policy}));
    rig.repo.sh("ln -s ../jern.json src/link");
    let answers = rig.answers(
        &["--auto"],
        [
            write("docs/x", ""),
            write("src/../x", ""),
            write("src/link", "{}"),
            write("src/gen/x", ""),
            ("git_log", json!({})),
            fix(),
        ],
    );
    assert_eq!(
        answers[0],
        "denied: docs/x: edits are limited to src/ (edits_within, from jern.json)"
    );
    has(&answers[1], "denied: x: edits are limited");
    has(&answers[2], "denied: jern.json: edits are limited");
    assert_eq!(
        answers[3],
        "denied: src/gen/x: src/gen/ is protected (protected_paths, from jern.json)"
    );
    assert_eq!(answers[4], "denied: git_log is denied by \"git_*\" (deny, from jern.json)");
    assert_eq!(rig.receipt()["files_touched"], json!(["src/a.txt"]));
    let denial =
        &rig.events("policy-decision").into_iter().find(|it| it["path"] == "docs/x").unwrap();
    assert_eq!(
        (&denial["call"], &denial["by"]),
        (&json!("write_file: docs/x"), &json!("jern.json"))
    );
}

#[test]
fn a_denial_of_size_names_its_source_and_the_total_that_it_would_have_reached() {
    let rig = Rig::with(json!({"policy": {"max_files_edited": 2}}));
    let baseline = rig.put("baseline.json", json!({"policy": {"max_lines_changed": 5}}));
    let [_, _, files, lines, _, shrunk] = rig.answers(
        &["--auto", "--policy-baseline", &baseline],
        [
            fix(),
            shell("echo x >b"),
            write("c", "x\n"),
            write("b", "1\n2\n3\n4\n"),
            shell("seq 20 >b"),
            write("b", "1\n2\n3\n4\n5\n6\n"),
        ],
    );
    let would = "denied: this edit would make";
    assert_eq!(
        files,
        format!("{would} 3 files edited, at most 2 allowed (max_files_edited, from jern.json)")
    );
    assert_eq!(
        lines,
        format!("{would} 6 lines changed, at most 5 allowed (max_lines_changed, from baseline)")
    );
    lacks(&shrunk, "denied");
    assert!(!rig.path("c").exists());
}

#[test]
fn shell_allow_grants_one_command_with_its_arguments_and_no_more() {
    let rig = Rig::new(&[]);
    rig.configure(json!({"policy": {"shell_allow": ["echo"]}}));
    let lines = ["echo 'a; b'", "echo a; touch x", "echo $(touch x)", "echo a >x", "echoes"];
    let [granted, others @ ..] = rig.answers(&[], lines.map(shell));
    has(&granted, "a; b");
    others.iter().for_each(|answer| has(answer, "denied"));
    assert!(!rig.path("x").exists());
}

#[test]
fn nothing_in_the_checkout_weakens_a_baseline() {
    let rig = Rig::new(&[
        ("jern.json", r#"{"policy": {"edits_within": ["."], "allow": ["*"], "deny": ["grep"]}}"#),
        (".jern/policy.ikr", "(define (tool-policy call) :allow)"),
    ]);
    let baseline =
        rig.put("baseline.json", json!({"policy": {"edits_within": ["src/"], "deny": ["shell"]}}));
    let pins = ["the grants of jern.json", "the rules of"].map(|part| rig.digest(&[], part));
    let flags =
        ["--policy-baseline", &baseline, "--policy-trust", &pins[0], "--policy-trust", &pins[1]];
    let [outside, command, tightened, inside] = rig
        .answers(&flags, [write("x", ""), shell("true"), ("grep", json!({"pattern": "x"})), fix()]);
    has(&outside, "(edits_within, from baseline)");
    has(&command, "(deny, from baseline)");
    has(&tightened, "(deny, from jern.json)");
    lacks(&inside, "denied");
}

#[test]
fn a_baselines_environment_is_checked_and_not_applied() {
    let rig = Rig::new(&[]);
    let environment =
        json!({"services": ["postgres:16"], "network_allow": ["example.com"], "gpu": 1});
    let baseline = rig.put("baseline.json", json!({"policy": {}, "environment": environment}));
    let args = ["run", "--policy-baseline", &baseline, "A task"];
    rig.agent(&args).exits(0).says("unknown key \"environment.gpu\" has no effect");
    rig.put("baseline.json", "{\"policy\": {},\n\"environment\": {\n\"services\": 1}}");
    rig.agent(&args).exits(2).says("baseline.json:3: environment.services must be a list");
}

#[test]
fn the_agent_cannot_edit_its_baseline_or_its_records() {
    let rig = Rig::new(&[("ci/rules.json", r#"{"policy": {}}"#)]);
    let paths =
        [".jern/baseline.json", ".jern/memory.json", ".jern/trace-1.jsonl", "ci/rules.json"];
    let flags = ["--auto", "--policy-baseline", "ci/rules.json"];
    for answer in rig.answers(&flags, paths.map(|path| write(path, "{}"))) {
        has(&answer, "(protected_paths, from runner)");
    }
}

#[test]
fn rules_in_kernel_replace_the_built_in_ones_and_a_grant_lifts_only_their_questions() {
    let source = r#"(define tool-policy
  (lambda (call)
    (cond ((path-within? call "secrets/") "not for you")
          ((path-within? call "src/") :allow)
          ((command-is? call "true") :allow)
          ((equal? (call-command call) "boom") (car 1))
          ((equal? (call-path call) "odd") 7)
          (#t :ask))))"#;
    let rig = Rig::new(&[(".jern/policy.ikr", source), ("secrets/key", "x")]);
    rig.repo.sh("ln -s ../secrets/key src/link");
    rig.configure(json!({"policy": {"allow": ["read_file"]}}));
    let pin = rig.digest(&[], "the rules of .jern/policy.ikr");
    let read = |path| ("read_file", json!({"path": path}));
    let [edit, command, granted, linked, escape, asked, failed, odd] = rig.answers(
        &["--policy-trust", &pin],
        [
            fix(),
            shell("true"),
            read(".jern/policy.ikr"),
            read("src/link"),
            write("src/../x", ""),
            ("git_status", json!({})),
            shell("boom"),
            write("odd", ""),
        ],
    );
    [edit, command, granted].iter().for_each(|answer| lacks(answer, "denied"));
    assert_eq!(linked, "denied: not for you (tool-policy, from .jern/policy.ikr)");
    [escape, asked].iter().for_each(|answer| has(answer, "nobody to ask"));
    has(&failed, "denied: tool-policy failed: .jern/policy.ikr:6: ");
    has(&odd, "denied: tool-policy of .jern/policy.ikr answered 7");
}

#[test]
fn malformed_rules_in_kernel_are_a_startup_error() {
    let rig = Rig::new(&[]);
    for (source, error) in [
        ("\n(define (tool-policy call)", ".jern/policy.ikr:2: "),
        ("\n\n(call-tool \"shell\" ())", ".jern/policy.ikr:3: "),
        ("(define (tool-polcy call) \"no\")", ".jern/policy.ikr:1: define tool-policy"),
    ] {
        rig.repo.commit(&[(".jern/policy.ikr", source)]);
        let pin = rig.repo.sh("sha256sum .jern/policy.ikr | cut -c -64");
        rig.agent(&["run", "--policy-trust", &pin, "A task"]).exits(2).says(error);
    }
}

#[test]
fn policy_init_writes_rules_that_change_nothing_and_never_overwrites() {
    let rig = Rig::new(&[]);
    rig.agent(&["policy", "init"]).exits(0).says(".jern/policy.ikr");
    let pin = rig.digest(&[], "the rules of");
    let checks =
        [check("grep", json!({"pattern": "x"})), check("shell", json!({"command": "true"}))];
    let [read, command] = rig.answers(&["--policy-trust", &pin], checks);
    assert_eq!(read, "allow (by .jern/policy.ikr)");
    has(&command, "ask (by .jern/policy.ikr)");
    rig.agent(&["policy", "init"]).exits(2).says("exists");
}

#[test]
fn policy_shows_each_rule_with_its_layer_digest_and_trust() {
    let rig = Rig::with(
        json!({"policy": {"//": "A comment.", "shell_allow": ["make"], "deny": ["mcp__*"], "allow": []}}),
    );
    let digest = rig
        .repo
        .sh(r#"printf %s '{"deny":["mcp__*"],"shell_allow":["make"]}' | sha256sum | cut -c -64"#);
    let ran = rig.agent(&["policy"]).exits(0);
    ran.says(&format!("jern.json  sha256 {digest}\n  deny              mcp__*\n"));
    ran.says("  shell_allow       make  (not trusted: left out)\n");
    ran.says(&format!("  not trusted  {digest}  the grants of jern.json\n"));
    rig.agent(&["policy", "--policy-trust", &digest]).exits(0).says("  shell_allow       make\n");
}

#[test]
fn policy_says_when_the_checkouts_baseline_is_not_in_force() {
    let rig = Rig::new(&[(".jern/baseline.json", r#"{"policy": {"deny": ["shell"]}}"#)]);
    rig.agent(&["policy"]).exits(0).says(".jern/baseline.json is not in force");
    let named = rig.agent(&["policy", "--policy-baseline", ".jern/baseline.json"]).exits(0);
    assert_eq!(named.stderr, "");
}

#[test]
fn the_compiled_source_decides_as_the_json_does() {
    let rig = Rig::new(&[]);
    rig.configure(json!({"policy": {
        "edits_within": ["src/", "*.md"], "protected_paths": ["src/gen/"], "deny": ["git_*"],
        "allow": ["write_file", "git_log"], "shell_allow": ["echo \"a\""], "memory": "ask", "max_files_edited": 9,
    }}));
    let calls = [
        write("src/x", ""),
        write("docs/a.md", ""),
        write("docs/a.txt", ""),
        write("SRC/gen/x", ""),
        write("src/gen/x", ""),
        fix(),
        shell("echo a b"),
        shell("echo b"),
        ("git_log", json!({})),
        ("memory_read", json!({"key": "k"})),
    ];
    let verdicts = |flags: &[&str]| {
        let answers = rig.answers(flags, calls.clone().map(|(name, input)| check(name, input)));
        answers.map(|answer| answer.split([' ', ':']).next().unwrap().to_owned()).join(" ")
    };
    let expected = "allow allow deny deny deny ask allow ask deny ask";
    assert_eq!(verdicts(&[]), expected);
    assert_eq!(rig.repo.sh("git status --porcelain"), "");
    rig.repo.commit(&[(
        ".jern/policy.ikr",
        &rig.agent(&["policy", "--show-compiled"]).exits(0).stdout,
    )]);
    rig.configure(json!({}));
    assert_eq!(verdicts(&["--policy-trust", &rig.digest(&[], "the rules of")]), expected);
}

#[test]
fn policy_check_needs_only_the_path() {
    let rig = Rig::with(json!({"policy": {"edits_within": ["src/"]}}));
    let checks = ["./docs/x", "src/a.txt"].map(|path| check("edit_file", json!({"path": path})));
    let [outside, inside] = rig.answers(&[], checks);
    assert_eq!(outside, "deny: docs/x: edits are limited to src/ (edits_within, from jern.json)");
    has(&inside, "ask (by built-in)");
}
