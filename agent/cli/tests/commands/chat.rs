//! The chat and the approvals, on a real pseudo-terminal.

use harness::wait_for;
use serde_json::json;

use crate::model::{Reply, calls, say};
use crate::rig::{Rig, fix, has, lacks, shell, text_of, write};

/// The editor turns bracketed paste on once it has the terminal.
const PROMPT: &str = "\u{1b}[?2004h";

fn texts(rig: &Rig) -> Vec<String> {
    let request = rig.last_request();
    request["messages"].as_array().unwrap().iter().map(|it| text_of(&it["content"])).collect()
}

#[test]
fn an_approval_shows_the_diff_and_takes_yes_no_or_always() {
    let rig = Rig::new(&[]);
    let made =
        [fix(), write("b", "\u{1b}[2Jb\n"), write("c", "c\n"), write("d", "d\n"), shell("touch e")];
    let mut terminal = rig.replies([calls(made)]).terminal(&["run", "A task"]);
    terminal.shows("edit_file: src/a.txt").shows("-two").shows("+three").shows("Allow?");
    terminal.types("what?\n").shows("Allow?").types("y\n");
    terminal.shows("+\\u{1b}[2Jb").shows("Allow?").types("n\n");
    terminal.shows("write_file: c").shows("[a]lways for write_file").types("a\n");
    terminal.shows("shell: touch e").shows("Allow?").types("\n");
    terminal.wait().exits(0).says("3 approved by you · 2 denied (the user declined this");
    assert_eq!(rig.repo.sh("ls"), "c\nd\nsrc");
    assert_eq!(rig.results()[1], "denied: the user declined this");
}

#[test]
fn a_line_can_be_edited_and_called_back() {
    let rig = Rig::new(&[]);
    let mut terminal = rig.replies([say("First."), say("Second.")]).terminal(&[]);
    terminal.shows(PROMPT).types("world\u{1}hello \r").shows("First.");
    terminal.shows(PROMPT).types("never sent\u{3}");
    terminal.shows(PROMPT).types("\u{1b}[A again\r").shows("Second.");
    terminal.shows(PROMPT).types("\u{4}").wait().exits(0);
    assert_eq!(texts(&rig)[1..], ["First.", "hello world again"]);
}

#[test]
fn ctrl_c_ends_a_reply_a_command_or_a_question_and_the_conversation_stays_whole() {
    let rig = Rig::new(&[]);
    rig.configure(json!({"policy": {"shell_allow": ["echo", "sh"]}}));
    let commands =
        [shell("echo finished"), shell("sh -c 'touch started; sleep 100'"), shell("echo later")];
    rig.replies([Reply::Stall("Let me"), calls(commands), calls([fix()]), say("Still here.")]);
    let mut terminal = rig.terminal(&[]);
    terminal.shows(PROMPT).types("one\r").shows("Let me").types("\u{3}").shows("interrupted");
    terminal.shows(PROMPT).types("two\r");
    wait_for("the command", || rig.path("started").exists().then_some(()));
    terminal.types("\u{3}").shows("interrupted");
    terminal.shows(PROMPT).types("three\r").shows("Allow?").types("\u{3}").shows("interrupted");
    terminal.shows(PROMPT).types("four\r").shows("Still here.");
    terminal.shows(PROMPT).types("/exit\r").wait().exits(0);
    let results = rig.results();
    has(&results[0], "finished");
    results[2..].iter().for_each(|result| has(result, "It may not have run"));
    assert_eq!(results.len(), 4);
    assert_eq!(texts(&rig)[1..3], ["[The user interrupted this turn.]", "two"]);
    assert_eq!(rig.read("src/a.txt"), "one\ntwo\n");
}

#[test]
fn undo_and_receipt_work_in_a_chat_and_the_model_is_told() {
    let rig = Rig::new(&[]);
    let mut terminal = rig.replies([calls([fix()]), say("Fixed.")]).terminal(&["--auto"]);
    terminal.shows(PROMPT).types("Fix it\r").shows("Fixed.");
    terminal.shows(PROMPT).types("/receipt\r").shows("so far").shows("files touched src/a.txt");
    terminal.shows(PROMPT).types("/undo\r").shows("src/a.txt");
    terminal.shows(PROMPT).types("/undue\r").shows("there is no /undue");
    terminal.shows(PROMPT).types("Why?\r").shows("Done.");
    terminal.shows(PROMPT).types("\u{4}").wait().exits(0);
    assert_eq!(rig.read("src/a.txt"), "one\ntwo\n");
    assert_eq!(
        texts(&rig).last().unwrap(),
        "[The user took back your latest edit of src/a.txt.]\nWhy?"
    );
}

#[test]
fn a_chat_goes_on_after_a_providers_error() {
    let rig = Rig::new(&[]);
    let mut terminal = rig.replies([Reply::Refusal(403, "not today")]).terminal(&[]);
    terminal.shows(PROMPT).types("one\r").shows("not today");
    terminal
        .shows(PROMPT)
        .types("two\r")
        .shows("Done.")
        .shows(PROMPT)
        .types("\u{4}")
        .wait()
        .exits(0);
    assert_eq!(texts(&rig)[1..], ["[An error ended this turn.]", "two"]);
}

#[test]
fn a_session_is_resumed_by_its_id_or_as_the_latest() {
    let rig = Rig::new(&[]);
    rig.replies([say("Hello, Ann.")]).piped(&[], "I am Ann\r\n").exits(0).says("--resume ");
    let id = rig.repo.sh("basename .jern/sessions/* .json");
    rig.replies([say("Hello, Bo.")]).piped(&[], "I am Bo").exits(0);
    rig.piped(&["--resume"], "Who am I?\n").exits(0).says("resumed with 2 messages");
    assert_eq!(texts(&rig)[1..], ["Hello, Bo.", "Who am I?"]);
    rig.piped(&["--resume", &id], "Who am I?\n").exits(0);
    assert_eq!(texts(&rig)[1..], ["Hello, Ann.", "Who am I?"]);
    assert_eq!(rig.repo.sh("git status --porcelain; ls .jern/sessions | wc -l"), "2");
    rig.piped(&["--resume", "../../jern"], "").exits(2).says("has no session");
    rig.repo.sh(r#"echo '{"schema_version": 2}' >.jern/sessions/new.json"#);
    rig.piped(&["--resume", "new"], "").exits(2).says("upgrade");
}

#[test]
fn a_session_survives_being_terminated_in_a_turn() {
    let rig = Rig::new(&[]);
    rig.replies([calls([shell("echo $PPID >pid; sleep 100")])]);
    let mut terminal = rig.terminal(&["--auto"]);
    terminal.shows(PROMPT).types("one\r");
    let pid = wait_for("the command", || {
        std::fs::read_to_string(rig.path("pid")).ok().filter(|it| it.ends_with('\n'))
    });
    rig.repo.sh(&format!("kill -TERM {pid}"));
    terminal.wait().exits(130);
    rig.piped(&["--resume"], "two\n").exits(0).says("resumed with 4 messages");
}

#[test]
fn being_terminated_at_the_prompt_leaves_the_terminal_as_it_was() {
    let rig = Rig::new(&[]);
    let mut terminal = rig.replies([calls([shell("echo $PPID >pid")])]).terminal(&["--auto"]);
    terminal.shows(PROMPT).types("one\r").shows("Done.").shows(PROMPT);
    rig.repo.sh("kill -TERM $(cat pid)");
    terminal.wait().exits(130);
    assert_eq!(rig.receipt()["status"], "interrupted");
}

#[test]
fn the_repl_takes_forms_of_several_lines_and_outlives_errors_and_ctrl_c() {
    let rig = Rig::new(&[]);
    let mut terminal = rig.terminal(&["repl"]);
    terminal.shows(PROMPT).types("(define x\r").shows(PROMPT).shows("...>").types("20)\r");
    terminal.shows(PROMPT).types("(car x)\r").shows("input:1: ");
    terminal
        .shows(PROMPT)
        .types("(let again ((n 0)) (when (= n 0) (Console.write-line (* 11 11))) (again 1))\r");
    terminal.shows("121").types("\u{3}").shows("interrupted");
    terminal.shows(PROMPT).types("(call-tool \"shell\" (list :command \"true\"))\r");
    terminal.shows("Allow?").types("n\n").shows(":is_error #t");
    let ran =
        terminal.shows(PROMPT).types("(+ x 22)\r").shows("42").shows(PROMPT).types("\u{4}").wait();
    lacks(&ran.exits(0).stderr, "#inert");
}
