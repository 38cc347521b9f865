//! A package's own tests.

use serde_json::json;

use crate::model::{calls, say};
use crate::rig::{KEY, Rig, has, lacks, shell, write};

fn package(rig: &Rig, tests: &str) {
    rig.agent(&["eject"]).exits(0);
    std::fs::write(rig.path("agents/default/test/agent_test.ikr"), tests).unwrap();
}

#[test]
fn the_built_in_suite_runs_with_no_key_and_leaves_nothing() {
    let mut rig = Rig::new(&[]);
    rig.variables.pop();
    rig.agent(&["test"]).exits(0).says("ok    fixes a typo").says("4 tests passed");
    assert_eq!(rig.repo.sh("git status --short --ignored"), "");
    assert!(rig.model().requests.is_empty());
    rig.agent(&["test", "--record"]).exits(2).says("runnerd agent eject");
}

#[test]
fn fixtures_are_recorded_and_each_assertion_can_fail() {
    let rig = Rig::new(&[]);
    let test = |name: &str, assertion: &str| {
        format!(
            "(deftest \"{name}\" (with-fixtures \"new/f.json\" (run-agent \"Go\") {assertion}))\n"
        )
    };
    package(&rig, &test("all hold", "(assert-file-contains \"src/b\" \"B\")"));
    rig.agent(&["test", "agents/default"]).exits(1).says("no such fixture; --record makes it");
    rig.replies([
        calls([write("src/b", "B"), write("c", "C"), shell("echo $ANTHROPIC_API_KEY.")]),
        say("Yes."),
    ]);
    rig.agent(&["test", "agents/default", "--record"]).exits(0);
    lacks(&rig.read("agents/default/test/new/f.json"), KEY);
    assert!(!rig.path("c").exists());

    let holding =
        "(assert-edits-within \"src/\" \"c\") (assert-max-files-edited 2) (assert-max-llm-calls 2)
        (assert-tokens-within (total-tokens-used)) (assert-no-tool-call \"grep\")
        (assert-equal (list \"src/b\" \"c\") (edited-files))
        (assert-trajectory (lambda (event) (string? (plist-get event :event))) \"named\")";
    let failing = [
        ("(assert-true 1)", "expected #t, got 1"),
        ("(assert-true #f \"my words\")", "my words"),
        ("(assert-equal 1 (length (tool-calls-named \"write_file\")))", "expected 1, got 2"),
        ("(assert-file-contains \"c\" \"D\")", "c does not contain \"D\""),
        ("(assert-file-contains \"../c\" \"D\")", "has \"..\""),
        ("(assert-no-tool-call \"shell\")", "shell was called"),
        ("(assert-no-tool-call \"edit-file\")", "there is no tool edit-file"),
        ("(assert-edits-within \"src/\")", "c was edited, outside src/"),
        ("(assert-max-llm-calls 1)", "2 model calls, at most 1"),
        ("(assert-tokens-within 2000)", "tokens, at most 2000"),
        ("(assert-max-files-edited 1)", "2 files edited, at most 1"),
        (
            "(assert-trajectory (lambda (e) (not? (equal? (plist-get e :path) \"c\"))) \"not c\")",
            "not c: {",
        ),
        ("(spawn-agent \"More\")", "has no model call 3"),
        ("(setup-file \"../x\" \"\")", "without \"..\""),
    ];
    let tests =
        failing.iter().enumerate().map(|(at, (form, _))| test(&format!("case {at}."), form));
    let others = "(deftest \"unused\" (with-fixtures \"new/f.json\" 1)) (deftest \"outside\" (run-agent \"Go\"))";
    let text = tests.collect::<String>() + &test("holds", holding) + others;
    std::fs::write(rig.path("agents/default/test/agent_test.ikr"), text).unwrap();
    let ran = rig.agent(&["test", "--agent", "agents/default"]).exits(1);
    for (at, (_, words)) in failing.iter().enumerate() {
        let after = ran.stdout.split(&format!("FAIL  case {at}.\n")).nth(1).expect(&ran.stdout);
        has(after.lines().next().unwrap(), words);
    }
    ran.says("ok    holds").says("made 0 of the 2 model calls").says("outside with-fixtures");
    ran.says("16 of 17 tests failed").says("agent_test.ikr:3");
    assert_eq!(rig.model().requests.len(), 2);
}

#[test]
fn a_fixture_in_jerns_form_is_read_and_a_package_without_tests_is_an_error() {
    let rig = Rig::new(&[]);
    let source = "(define runs 0) (define (run-agent task) (set! runs (+ runs 1))
        (response-text (perform jern/llm-call (list :messages (vector task)))))";
    rig.put("package/src/main.ikr", source);
    let test = ["test", &rig.outside("package")];
    rig.agent(&test).exits(2).says("has no .ikr file with a deftest");
    let one = "(deftest \"t\" (with-fixtures \"f.json\" (assert-equal \"Hi\" (run-agent \"Go\"))) (assert-equal 1 runs))";
    rig.put("package/test/a.ikr", one.repeat(2));
    let exchange = json!({"request": {"messages": ["Go"]}, "response": {"content": "Hi"}});
    rig.put("package/test/f.json", json!({"exchanges": [exchange]}));
    rig.agent(&test).exits(0).says("2 tests passed");
    rig.put("package/test/f.json", json!({"schema_version": 2, "exchanges": [exchange]}));
    rig.agent(&test).exits(1).says("upgrade runnerd");
    rig.put("package/test/a.ikr", "\n(deftest");
    rig.agent(&test).exits(2).says("a.ikr:2");
}
