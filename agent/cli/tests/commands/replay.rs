//! `replay`: a trace runs again with no model, no tools and no workspace.

use harness::Ran;
use serde_json::{Value, json};

use crate::model::{Reply, call, calls, say};
use crate::rig::{Rig, fix, has, program, shell, write};

/// A run that uses each kind of effect. It gives a copy of its trace.
fn record(rig: &Rig) -> String {
    let memory = ("memory_write", json!({"key": "k", "value": "v"}));
    rig.replies([
        calls([fix(), shell("echo $$ > made"), write("docs/b", "b\n"), memory]),
        calls([("changed_set", json!({})), ("edit_file", json!({"path": "absent"}))]),
        calls([program(
            "(list (recall \"k\") (spawn-agent \"Look\") (read_file (list :path \"made\")))",
        )]),
        say("Looked."),
    ]);
    rig.agent(&["run", "--yes", "A task"]).exits(0);
    rig.put("trace.jsonl", rig.trace())
}

fn replay_under(rig: &Rig, trace: &str, name: &str, policy: impl ToString) -> Ran {
    rig.agent(&["replay", trace, "--policy", &rig.put(name, policy)])
}

#[test]
fn a_faithful_replay_is_silent_and_touches_nothing() {
    let mut rig = Rig::with(json!({"policy": {"deny": ["git_log"]}, "thinking_tokens": 2000}));
    let trace = record(&rig);
    // Neither the workspace, nor its configuration, nor a key is needed.
    rig.repo.sh("rm -r .jern made src jern.json");
    rig.variables.pop();
    let (before, requests) =
        (rig.repo.sh("find . ../home -ls 2>&1 || :"), rig.model().requests.len());
    let ran = rig.agent(&["replay", &trace]).exits(0);
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("", ""));
    assert_eq!(rig.repo.sh("find . ../home -ls 2>&1 || :"), before);
    assert_eq!(rig.model().requests.len(), requests);
}

#[test]
fn a_stricter_policy_shows_the_first_call_that_it_would_have_stopped() {
    let rig = Rig::new(&[]);
    let trace = record(&rig);
    let baseline = |rules: Value| replay_under(&rig, &trace, "b.json", json!({"policy": rules}));
    assert_eq!(
        baseline(json!({"edits_within": ["src/"]})).exits(1).stdout,
        "diverged at tool call 7\n  \
         recorded  write_file: docs/b needs approval, and was approved\n  \
         actual    write_file: docs/b is denied: docs/b: edits are limited to src/ (edits_within, from baseline)\n"
    );
    baseline(json!({"max_files_edited": 1})).exits(1).says("would make 2 files edited");
    baseline(json!({"memory": "deny"})).exits(1).says("the memory is off");
    baseline(json!({"max_lines_changed": 1})).exits(0).says("max_lines_changed was not checked");
    baseline(json!({"edits_within": ["src/", "docs/", "absent"], "allow": ["shell"]})).exits(0);
    baseline(json!({"edits_withn": []})).exits(2).says("b.json:1");

    let source = "\u{feff}(define (tool-policy call)\r\n (if (equal? (plist-get call :name) \"shell\") \"no shell\" :allow))";
    replay_under(&rig, &trace, "p.ikr", source)
        .exits(1)
        .says("shell: echo $$ > made is denied: no shell");
    let asking = rig.put("ask.ikr", "(define (tool-policy call) :ask)");
    rig.agent(&["replay", &trace, "--policy", &asking])
        .exits(1)
        .says("actual    read_file: CONVENTIONS.md needs approval");
    rig.agent(&["replay", &trace, "--policy", &asking, "--auto"]).exits(0);
    rig.agent(&["replay", &trace, "--budget", "2"]).exits(1).says("the budget is spent");
}

#[test]
fn denials_a_spent_budget_and_a_failing_provider_replay_as_they_were() {
    let rig = Rig::with(json!({"policy": {"max_lines_changed": 1, "memory": "ask"}}));
    let note = ("memory_write", json!({"key": "k", "value": "v"}));
    rig.replies([calls([fix(), shell("true"), note]), call("grep", json!({"pattern": "one"}))]);
    rig.agent(&["run", "--budget", "2", "A task"]).exits(1);
    let trace = rig.put("trace.jsonl", rig.trace());
    rig.agent(&["replay", &trace]).exits(0);
    replay_under(&rig, &trace, "b.json", json!({"policy": {"shell_allow": ["true"]}}))
        .exits(1)
        .says("recorded  shell: true needs approval, and was declined\n  actual    shell: true is allowed");

    rig.replies([Reply::Refusal(400, "no")]).agent(&["run", "A task"]).exits(1);
    rig.agent(&["replay", &rig.put("trace.jsonl", rig.trace())]).exits(0);
}

#[test]
fn an_edited_agent_shows_where_it_differs() {
    let rig = Rig::new(&[]);
    let trace = record(&rig);
    rig.agent(&["eject"]).exits(0);
    let edited = |edit: &str| {
        rig.repo.sh(&format!(
            "rm -rf mine; cp -r agents/default mine; sed -i '{edit}' mine/src/main.ikr"
        ));
        rig.agent(&["replay", &trace, "--agent", "mine"])
    };
    edited("s/^; .*//").exits(0);
    edited("s/8192/4096/")
        .exits(1)
        .says("model call 1, at max_tokens\n  recorded  8192\n  actual    4096");
    edited("s/AGENTS.md/RULES.md/").exits(1).says("tool call 2, at input.path");
    edited("s/max-steps 1000/max-steps 1/").exits(1).says("actual    the run fails: ");
    edited("$a(define (run-agent task) \"\")").exits(1).says("actual    the run ends");
    edited("$a(").exits(2).says("mine/src/main.ikr:");
}

#[test]
fn a_resumed_chat_with_an_interrupted_turn_replays() {
    let rig = Rig::new(&[]);
    rig.replies([say("One.")]).piped(&[], "first\n").exits(0);
    rig.replies([Reply::Stall("Let me"), calls([fix()]), calls([fix()]), say("Four.")]);
    let mut terminal = rig.terminal(&["--resume"]);
    let prompt = "\u{1b}[?2004h";
    terminal.shows(prompt).types("second\r").shows("Let me").types("\u{3}");
    terminal.shows(prompt).types("third\r").shows("Allow?").types("\u{3}");
    terminal.shows(prompt).types("fourth\r").shows("Allow?").types("a\n").shows("Four.");
    terminal.shows(prompt).types("/undo\r").shows(prompt).types("fifth\r").shows("Done.");
    terminal.shows(prompt).types("\u{4}").wait().exits(0);
    let trace = rig.trace();
    rig.agent(&["replay", &rig.put("trace.jsonl", &trace)]).exits(0);
    let other = trace.replacen("\"text\":\"fourth\"", "\"text\":\"other\"", 1);
    rig.agent(&["replay", &rig.put("trace.jsonl", other)]).exits(1).says("model call 3");
}

#[test]
fn a_trace_that_is_cut_short_is_partial_and_a_newer_one_is_refused() {
    let rig = Rig::new(&[]);
    let whole = std::fs::read_to_string(record(&rig)).unwrap();
    let replay = |text: &str| rig.agent(&["replay", &rig.put("other.jsonl", text)]);
    let ends = whole.match_indices('\n').map(|(at, _)| at + 1).filter(|&end| end < whole.len());
    for end in ends.step_by(3).chain([whole.len() - 9]) {
        let ran = replay(&whole[..end]).exits(1);
        has(&ran.stderr, "partial: the trace has no end");
        assert_eq!(ran.stdout, "", "cut at {end}");
    }
    replay(&format!("\u{feff}{}", whole.replace('\n', "\r\n"))).exits(0);
    replay(&whole.replacen("\"schema_version\":1", "\"schema_version\":2", 1))
        .exits(2)
        .says("upgrade runnerd");
    replay("").exits(2).says("is partial");
    replay("text").exits(2).says("is not a trace");
    rig.script("1", &[]).exits(0);
    replay(&rig.trace()).exits(2).says("`script` session");
}

#[test]
fn a_trace_in_jerns_form_replays_with_its_own_tools() {
    let rig = Rig::new(&[]);
    let source = "(define (run-agent task)
        (perform jern/llm-call (list :tools (tools-for-llm) :messages (vector task)))
        (call-tool \"shell\" (list :command \"make\")) \"\")";
    rig.put("package/src/main.ikr", source);
    let events = [
        json!({"event": "run-started", "schema_version": 1, "command": "run", "task": "Fix"}),
        json!({"event": "llm-call", "request": {"tools": [{"name": "shell"}], "messages": ["Fix"]}}),
        json!({"event": "llm-response", "response": {}}),
        json!({"event": "policy-decision", "call": "shell", "decision": "ask", "by": "base"}),
        json!({"event": "tool-call", "call": {"name": "shell", "input": {"command": "make"}}}),
        json!({"event": "tool-result", "result": {"content": "", "is_error": false}}),
        json!({"event": "run-finished", "status": "ok"}),
    ];
    let trace = rig.put("jern.jsonl", events.map(|event| format!("{event}\n")).concat());
    let replay = ["replay", &trace, "--agent", &rig.outside("package")];
    rig.agent(&replay).exits(0);
    rig.repo.commit(&[("jern.json", r#"{"policy": {"deny": ["shell"]}}"#)]);
    rig.agent(&replay).exits(1).says("shell: make is denied");
}
