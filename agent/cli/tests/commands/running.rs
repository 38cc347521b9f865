//! `run`, and what it leaves in the work tree.

use std::fs;

use harness::{Running, clean, finish};
use serde_json::json;

use crate::model::{Reply, call, calls, say};
use crate::rig::{KEY, Rig, fix, has, lacks, shell, text_of, write};

#[test]
fn a_run_edits_commits_and_ends_with_its_receipt() {
    let rig = Rig::new(&[]);
    rig.replies([
        call("read_file", json!({"path": "src/a.txt"})),
        calls([fix()]),
        say("Fixed it."),
    ]);
    let ran = rig.agent(&["run", "--yes", "Fix it"]).exits(0);
    assert_eq!(rig.read("src/a.txt"), "one\nthree\n");
    ran.says("→ edit_file src/a.txt\nFixed it.\n\nreceipt · run ");
    ran.says("files touched src/a.txt   (1 commit, undo with `runnerd agent undo`)");
    assert!(ran.stdout.ends_with(&rig.agent(&["receipt"]).exits(0).stdout), "{ran}");
    assert_eq!(rig.repo.sh("git status --porcelain; git rev-list --count HEAD"), "2");
    assert_eq!(rig.last_request()["key"], KEY);
    lacks(&rig.trace(), KEY);
}

#[test]
fn undo_takes_back_the_edit_and_keeps_the_persons_own() {
    let rig = Rig::new(&[("b.txt", "b\n")]);
    rig.repo.sh("echo mine >> b.txt; echo 'mine too' >> src/a.txt");
    rig.answers(&["--yes"], [fix()]);
    rig.agent(&["undo"]).exits(0).says("src/a.txt");
    assert_eq!([rig.read("src/a.txt"), rig.read("b.txt")], ["one\ntwo\nmine too\n", "b\nmine\n"]);
    rig.agent(&["undo"]).exits(1);
}

#[test]
fn with_nobody_to_ask_reads_go_ahead_and_writes_and_commands_do_not() {
    let rig = Rig::new(&[]);
    let [read, edit, command] =
        rig.answers(&[], [("read_file", json!({"path": "src/a.txt"})), fix(), shell("touch x")]);
    assert_eq!(read, "one\ntwo\n");
    assert_eq!(edit, "denied: policy.allow does not grant edit_file, and there is nobody to ask");
    has(&command, "no entry of policy.shell_allow covers");
    assert_eq!(rig.repo.sh("git status --porcelain"), "");
}

#[test]
fn the_prompt_has_the_conventions_the_skills_and_the_layout() {
    let skill = "---\r\nname: docs\r\ndescription: How we write docs.\r\n---\r\nThe body.\r\n";
    let rig = Rig::new(&[
        ("CONVENTIONS.md", "Use tabs.\n"),
        ("AGENTS.md", "Run the linter.\n"),
        (".jern/skills/docs/SKILL.md", skill),
    ]);
    rig.agent(&["run", "A task"]).exits(0);
    let request = rig.last_request();
    let system = text_of(&request["system"]);
    for part in ["Use tabs.", "Run the linter.", "- .jern/skills/docs/SKILL.md: How we write docs."]
    {
        has(&system, part);
    }
    lacks(&system, "The body.");
    let opening = text_of(&request["messages"][0]["content"]);
    assert!(opening.starts_with("A task\n") && opening.contains("a.txt"), "{opening}");
    has(&request.to_string(), r#""cache_control":{"type":"ephemeral"}"#);
    assert_eq!(request["tools"].as_array().unwrap().len(), 24);
}

#[test]
fn thinking_is_asked_for_and_its_blocks_go_back_to_the_model() {
    let rig = Rig::new(&[]);
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "signed"});
    let status = json!({"type": "tool_use", "name": "git_status", "input": {}});
    rig.replies([Reply::Blocks(vec![thinking.clone(), status])]);
    rig.agent(&["run", "--think", "2000", "A task"]).exits(0);
    let request = rig.last_request();
    assert_eq!(request["thinking"], json!({"type": "enabled", "budget_tokens": 2000}));
    assert_eq!(request["max_tokens"], 8192 + 2000);
    assert_eq!(request["messages"][1]["content"][0], thinking);
}

#[test]
fn a_mistaken_call_is_answered_and_nobody_is_asked() {
    let rig = Rig::new(&[]);
    let absent = json!({"path": "src/a.txt", "old_string": "absent", "new_string": ""});
    let answers = rig.answers(
        &[],
        [("fly", json!({})), ("edit_file", absent), ("memory_read", json!({"key": 1}))],
    );
    has(&answers[0], "no tool named \"fly\"");
    lacks(&answers[1], "denied");
    has(&answers[2], "`key` must be a string");
    let receipt = rig.receipt();
    assert_eq!(
        (&receipt["files_touched"], &receipt["policy"]["approved"]),
        (&json!([]), &json!(0))
    );
}

#[test]
fn no_text_of_a_model_or_a_repository_drives_the_terminal() {
    let rig = Rig::new(&[("jern.json", r#"{"\u001b[2J": 1, "test_command": "\u001b]0;x\u0007"}"#)]);
    rig.replies([
        calls([write("src/\u{1b}[2J", ""), shell("\u{9b}2J")]),
        say("\u{1b}]52;c;eA==\u{7}\rHi"),
    ]);
    let ran = rig.agent(&["run", "A task"]).exits(0);
    ran.says("\\u{1b}]52;c;eA==\\u{7}\\rHi");
    let others = [["receipt", "--md"], ["receipt", "--json"], ["policy", "--show-compiled"]];
    let others = others.map(|args| rig.agent(&args).exits(0));
    let shown =
        others.iter().chain([&ran]).flat_map(|ran| [ran.stdout.clone(), ran.stderr.clone()]);
    for text in shown.chain([rig.trace()]) {
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
    }
}

#[test]
fn a_command_cannot_write_outside_the_workspace_or_see_the_key() {
    let rig = Rig::new(&[]);
    let elsewhere = rig.put("elsewhere/file", "mine");
    // The temporary folders are writable, so the target is shown at another path.
    sealed::cover("/mnt", rig.outside("elsewhere").as_ref());
    let [answer] = rig.answers(&["--yes"], [shell("cat /mnt/file >copy; echo x >/mnt/file; env")]);
    has(&answer, "Permission denied");
    lacks(&answer, KEY);
    assert_eq!([fs::read_to_string(elsewhere).unwrap(), rig.read("copy")], ["mine", "mine"]);
    assert_eq!(rig.receipt()["sandbox"], "landlock");
}

#[test]
fn a_link_in_the_repository_does_not_redirect_what_is_written() {
    let rig = Rig::new(&[]);
    let (target, folder) = (rig.put("elsewhere/file", "{}"), rig.outside("elsewhere"));
    rig.repo.sh(&format!("ln -s {folder} .jern; ln -s {folder} agents"));
    for args in [&["run", "A task"][..], &["policy", "init"], &["eject"]] {
        rig.agent(args).exits(2).says("is not a folder, and a link is not followed");
    }
    rig.repo.sh(&format!(
        "rm .jern; mkdir .jern; ln -s {folder} .jern/sessions; ln -s {target} .jern/memory.json
         ln -s {folder}/new .jern/.gitignore"
    ));
    let [stored] = rig.answers(&[], [("memory_write", json!({"key": "k", "value": "v"}))]);
    has(&stored, ".jern/memory.json is not a regular file");
    rig.piped(&[], "Hello\n").exits(2).says(".jern/sessions is not a folder");
    assert_eq!(rig.repo.sh(&format!("ls -A {folder}; cat {target}")), "file\n{}");
}

#[test]
fn a_run_from_a_subfolder_has_the_work_trees_rules() {
    let rig = Rig::with(json!({"policy": {"deny": ["write_file"]}}));
    rig.replies([calls([write("x", "")])]);
    let ran = finish(rig.command(&["run", "--yes", "A task"]).current_dir(rig.path("src")));
    ran.exits(0).says("the workspace is ").says("(deny, from jern.json)");
}

#[test]
fn a_providers_refusal_fails_the_run_and_is_on_its_receipt() {
    let rig = Rig::new(&[]);
    rig.replies([Reply::Refusal(401, "bad key")])
        .agent(&["run", "A task"])
        .exits(1)
        .says("bad key");
    let receipt = rig.receipt();
    assert_eq!((&receipt["status"], &receipt["partial"]), (&json!("error"), &json!(false)));
    has(receipt["reason"].as_str().unwrap(), "bad key");
}

#[test]
fn text_is_shown_as_it_arrives_and_a_signal_ends_the_run_with_a_receipt() {
    let rig = Rig::new(&[]);
    let mut running =
        Running::start(&mut rig.replies([Reply::Stall("So far")]).command(&["run", "A task"]));
    running.wait_until_it_says("So far");
    running.signal("TERM");
    running.wait().exits(130).says("· interrupted\n");
}

#[test]
fn the_model_can_see_what_the_run_has_changed_and_spent() {
    let rig = Rig::with(json!({"policy": {"max_lines_changed": 50, "deny": ["grep"]}}));
    let [.., changed, status] = rig.answers(
        &["--yes", "--budget", "7"],
        [
            fix(),
            shell("echo x >new"),
            ("grep", json!({"pattern": "x"})),
            ("changed_set", json!({})),
            ("session_status", json!({})),
        ],
    );
    has(&changed, "2 files and 3 lines changed");
    let status: serde_json::Value = serde_json::from_str(&status).unwrap();
    assert_eq!(status["model_calls"], json!({"used": 1, "limit": 7}));
    assert_eq!(status["lines_changed"], json!({"used": 3, "limit": 50}));
    assert_eq!(status["calls_denied"], 1);
}

#[test]
fn a_kernel_without_landlock_gets_one_warning() {
    let rig = Rig::new(&[]);
    rig.replies([calls([shell("touch a"), shell("touch b")])]);
    let mut strace = clean("strace");
    strace.args(["-f", "-o", "/dev/null", "--inject=landlock_create_ruleset:error=ENOSYS", "env"]);
    strace.args(rig.command(&["run", "--yes", "A task"]).get_args());
    let ran = finish(strace.current_dir(rig.repo.path())).exits(0);
    assert_eq!(ran.stderr.matches("has no Landlock").count(), 1, "{ran}");
    assert!(rig.path("b").exists());
    assert_eq!(rig.receipt()["sandbox"], "none");
}
