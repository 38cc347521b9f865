//! Packages, programs, skills, subagents and the memory.

use serde_json::json;

use crate::model::{calls, say};
use crate::rig::{Rig, fix, has, lacks, program, text_of, write};

#[test]
fn the_ejected_agent_can_be_edited_and_run() {
    let rig = Rig::new(&[]);
    rig.agent(&["eject"]).exits(0).says("agents/default/src/main.ikr");
    rig.repo.sh(
        "sed -i 's/You are a coding agent/You are a careful agent/' agents/default/src/main.ikr",
    );
    rig.agent(&["run", "--agent", "agents/default", "A task"]).exits(0);
    has(&text_of(&rig.last_request()["system"]), "You are a careful agent");
    assert_eq!(rig.receipt()["agent"], "agents/default");
    rig.agent(&["eject"]).exits(2).says("exists");
    has(&rig.read("agents/default/src/main.ikr"), "careful");
}

#[test]
fn a_package_chooses_the_tools_that_the_model_sees() {
    let source = r#"
(vector-set! *tools-box* 0
  (filter (lambda (tool) (member? (plist-get tool :name) (list "grep"))) (vector-ref *tools-box* 0)))
(define-tool "list_dir" "Lists." (list :type "object" :properties ()))
(define (run-agent task)
  (define reply
    (perform jern/llm-call
      (list :tools (tools-for-llm) :messages (vector (list :role "user" :content task)))))
  (String.concat (response-text reply) " I see " (plist-get (list_dir (list :path "src")) :content)))"#;
    let rig = Rig::new(&[("mine/src/main.ikr", source)]);
    rig.agent(&["run", "--agent", "mine", "A task"]).exits(0).says("Done. I see a.txt");
    let tools = &rig.last_request()["tools"];
    assert_eq!((&tools[0]["name"], &tools[1]["description"]), (&json!("grep"), &json!("Lists.")));
    rig.piped(&["--agent", "mine"], "Hello\n")
        .exits(2)
        .says("mine/src/main.ikr does not define chat-turn");
}

#[test]
fn a_mistake_in_source_has_its_file_and_line() {
    let rig = Rig::new(&[("mine/src/main.ikr", "\n(define (run-agent task)\n  (absent task))")]);
    rig.agent(&["run", "--agent", "mine", "A task"]).exits(1).says("mine/src/main.ikr:3: ");
    rig.script("1\n(perform jern/remember 2)", &[])
        .exits(1)
        .says("script.ikr:2: jern/remember takes");
    rig.repo.commit(&[(".jern/skills.ikr", "\n\n\n(define")]);
    rig.agent(&["run", "A task"]).exits(2).says(".jern/skills.ikr:4: ");
}

#[test]
fn no_source_can_rebind_the_policy() {
    let rebinding = "(define (tool-policy call) :allow) (define (memory-policy op key) :allow)";
    let rig = Rig::new(&[
        (".jern/skills.ikr", rebinding),
        ("jern.json", r#"{"policy": {"memory": "deny"}}"#),
    ]);
    let source = r#"(Console.write-line (shell (list :command "touch x")) (remember "k" "v"))"#;
    rig.script(source, &[]).exits(0).says("nobody to ask\" :is_error #t) #f");
    assert!(!rig.path("x").exists());
}

#[test]
fn a_program_makes_several_calls_and_each_is_judged_and_traced() {
    let rig = Rig::with(json!({"policy": {"edits_within": ["src/"]}}));
    let code = r#"
(define (put path) (plist-get (call-tool "write_file" (list :path path :content "x")) :is_error))
(map put (list "src/b" "c"))"#;
    let [first, again, broken, nested] = rig.answers(
        &["--yes"],
        [
            program(code),
            program("(put \"src/d\")"),
            program("1\n(car 1)"),
            program("(plist-get (kernel_eval (list :code \"1\")) :content)"),
        ],
    );
    assert_eq!([first, again], ["(#f #t)", "#f"]);
    has(&broken, "program:2: ");
    has(&nested, "cannot call kernel_eval");
    let receipt = rig.receipt();
    assert_eq!(receipt["files_touched"], json!(["src/b", "src/d"]));
    assert_eq!(
        (&receipt["policy"]["denied"], &receipt["tools"]["write_file"]),
        (&json!(1), &json!(2))
    );
}

#[test]
fn a_policy_can_deny_programs() {
    let rig = Rig::with(json!({"policy": {"deny": ["kernel_eval"]}}));
    has(&rig.answers(&[], [program("1")])[0], "(deny, from jern.json)");
}

#[test]
fn a_program_cannot_change_the_agent() {
    let rig = Rig::new(&[]);
    rig.replies([
        calls([program("(define (run-tool block) 0) (set! max-steps 1)")]),
        calls([fix()]),
    ]);
    rig.agent(&["run", "--yes", "A task"]).exits(0);
    assert_eq!(rig.read("src/a.txt"), "one\nthree\n");
}

#[test]
fn a_runaway_program_is_cut_off_and_loses_its_effects() {
    let rig = Rig::with(json!({"limits": {"eval_timeout_seconds": 1}}));
    let slow = r#"(shell (list :command "sleep 1.1"))
(try (shell (list :command "touch late")) (lambda (problem) (shell (list :command "touch late"))))"#;
    let [spinning, slow, deep, after] = rig.answers(
        &["--yes"],
        [
            program("(define (spin) (spin)) (spin)"),
            program(slow),
            program("(define (deep) (+ 1 (deep))) (deep)"),
            program("(+ 1 2)"),
        ],
    );
    has(&spinning, "program:1: ");
    has(&slow, "ran for more than 1 s");
    has(&deep, "program:1: ");
    assert_eq!(after, "3");
    assert!(!rig.path("late").exists());
}

#[test]
fn skills_need_no_trust_and_serve_programs_and_scripts() {
    let skills = "(define (first-line path) (car (string-lines (plist-get (read_file (list :path path)) :content))))";
    let rig = Rig::new(&[(".jern/skills.ikr", skills)]);
    assert_eq!(rig.answers(&[], [program("(first-line \"src/a.txt\")")]), ["one"]);
    let ran = rig.piped(&["repl"], "(first-line\n\"src/a.txt\")").exits(0);
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("\"one\"\n", ""));
}

#[test]
fn a_subagent_works_under_the_same_policy_and_in_the_same_trace() {
    let rig = Rig::with(json!({"policy": {"edits_within": ["src/"]}}));
    rig.replies([calls([fix(), write("x", "")]), say("The child is done.")]);
    let ran = rig.script("(Console.write-line (spawn-agent \"A part\"))", &["--auto"]).exits(0);
    ran.says("(:content \"The child is done.\" :is_error #f)");
    assert!(text_of(&rig.last_request()["messages"][0]["content"]).starts_with("A part"));
    has(&rig.results()[1], "edits are limited");
    assert!(rig.events("llm-call").iter().all(|event| event["spawn"] == 1));
    assert!(rig.events("spawn-result")[0]["spawn"].is_null());
    let receipt = rig.receipt();
    assert_eq!(
        (&receipt["subagents"], &receipt["files_touched"]),
        (&json!(1), &json!(["src/a.txt"]))
    );
}

#[test]
fn a_named_subagent_comes_from_the_workspace_and_depth_is_capped() {
    let deeper =
        "(define (run-agent task) (String.concat \"in \" (plist-get (spawn-agent task) :content)))";
    let rig = Rig::new(&[
        ("agents/deep/src/main.ikr", deeper),
        ("mine/src/main.ikr", "(define (run-agent task) task)"),
    ]);
    rig.put("theirs/src/main.ikr", "(define (run-agent task) \"escaped\")");
    let source = r#"(for-each (lambda (name) (Console.write-line (plist-get (spawn-agent-named name "echoed") :content)))
  (list "deep" "mine" "default" "absent" "../theirs"))"#;
    let ran = rig.script(source, &[]).exits(0);
    ran.says("in in the subagent failed: subagents nest at most 2 deep\nechoed\nDone.\n");
    lacks(&ran.says("there is no agent \"absent\"").stdout, "escaped");
}

#[test]
fn the_memory_outlasts_a_session_and_is_one_for_source_and_model() {
    let rig = Rig::new(&[]);
    let source = r#"(Console.write-line (recall "build") (remember "build" "make"))"#;
    assert_eq!(rig.script(source, &[]).exits(0).stdout, ":null #t\n");
    let [found, stored, absent] = rig.answers(
        &[],
        [
            ("memory_read", json!({"key": "build"})),
            ("memory_write", json!({"key": "tests", "value": "make check"})),
            ("memory_read", json!({"key": "other"})),
        ],
    );
    assert_eq!([found, stored, absent], ["make", "Stored.", "Nothing is stored under that key."]);
    assert_eq!(
        rig.read(".jern/memory.json"),
        "{\n  \"build\": \"make\",\n  \"tests\": \"make check\"\n}\n"
    );
    assert_eq!([rig.events("memory-recall").len(), rig.events("memory-remember").len()], [2, 1]);
    rig.agent(&["receipt"]).says("memory        2 read · 1 written");
}

#[test]
fn a_memory_that_is_broken_or_full_is_left_as_it_is() {
    let rig = Rig::new(&[(".jern/memory.json", "{\n\"a\": 1}")]);
    let store = |value: String| ("memory_write", json!({"key": "k", "value": value}));
    has(&rig.answers(&[], [store("v".into())])[0], ".jern/memory.json:2: ");
    assert_eq!(rig.read(".jern/memory.json"), "{\n\"a\": 1}");
    rig.repo.commit(&[(".jern/memory.json", "{}")]);
    has(&rig.answers(&[], [store("v".repeat(256 << 10))])[0], "over 256 KiB");
    assert_eq!(rig.read(".jern/memory.json"), "{}");
}

#[test]
fn the_memory_is_decided_by_json_and_by_its_hook() {
    let hook =
        r#"(define memory-policy (lambda (op key) (if (equal? op "remember") :ask :allow)))"#;
    let rig = Rig::new(&[(".jern/policy.ikr", hook), (".jern/memory.json", r#"{"k": "old"}"#)]);
    let pin = rig.digest(&[], "the rules of");
    let answers = |memory: Option<&str>, flags: &[&str]| {
        rig.configure(memory.map_or(json!({}), |memory| json!({"policy": {"memory": memory}})));
        let calls = [
            ("memory_read", json!({"key": "k"})),
            ("memory_write", json!({"key": "k", "value": "old"})),
        ];
        rig.answers(&[&["--policy-trust", &pin], flags].concat(), calls)
    };
    let unasked = "policy.memory does not allow this, and there is nobody to ask";
    assert_eq!(answers(None, &[]), ["old", unasked]);
    assert_eq!(answers(Some("allow"), &[]), ["old", "Stored."]);
    assert_eq!(answers(Some("ask"), &[]), [unasked; 2]);
    assert_eq!(answers(Some("ask"), &["--auto"]), ["old", "Stored."]);
    assert_eq!(
        answers(Some("deny"), &["--auto"]),
        ["the memory is off (memory, from config.json)"; 2]
    );
}
