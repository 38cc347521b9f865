//! Ways around a rule that a model or a repository might try.

use harness::finish;
use serde_json::json;

use crate::model::calls;
use crate::rig::{Rig, has, lacks, program, write};
use crate::servers::server;

#[test]
fn a_path_that_a_tool_does_not_use_gains_no_permission() {
    let rules = r#"(define (tool-policy call) (if (path-within? call "src/") :allow :ask))"#;
    let rig = Rig::new(&[(".jern/policy.ikr", rules)]);
    rig.configure(json!({"mcp_servers": {"s": server()}}));
    let pin = rig.digest(&[], "the rules of");
    let made = [
        ("shell", json!({"command": "touch x", "path": "src/a.txt"})),
        ("kernel_eval", json!({"code": "1", "path": "src/a.txt"})),
        ("mcp__s__get_issue", json!({"number": 7, "path": "src/a.txt"})),
    ];
    let [_, others @ ..] = rig.answers(&["--policy-trust", &pin], made);
    assert!(!rig.path("x").exists());
    others.iter().for_each(|answer| has(answer, "nobody to ask"));
}

#[test]
fn a_program_cannot_reach_the_memory_whose_tool_is_denied() {
    let rig = Rig::new(&[
        ("jern.json", r#"{"policy": {"deny": ["memory_write"]}}"#),
        (".jern/memory.json", r#"{"k": "old"}"#),
    ]);
    let [note] = rig.answers(&["--auto"], [program(r#"(remember "k" "new") (recall "k")"#)]);
    assert_eq!(note, "old");
}

#[test]
fn a_command_that_is_denied_does_not_run_as_an_untrusted_test_command() {
    let rig = Rig::with(json!({"test_command": "touch tested"}));
    rig.configure(json!({"policy": {"shell_allow": ["touch"]}}));
    let baseline = rig.put("baseline.json", json!({"policy": {"deny": ["shell"]}}));
    let [answer] = rig.answers(&["--policy-baseline", &baseline], [("run_tests", json!({}))]);
    has(&answer, "no trusted `test_command`");
    assert!(!rig.path("tested").exists());
}

#[test]
fn an_alias_cannot_replace_a_model_that_is_named_in_full() {
    let rig = Rig::with(json!({"aliases": {"ollama/private": "anthropic/public"}}));
    let ran = rig.agent(&["run", "--model", "ollama/private", "A task"]).exits(2);
    ran.says("jern.json:3: the alias \"ollama/private\"");
    assert!(rig.model().requests.is_empty());
}

#[test]
fn settings_in_a_subfolder_do_not_move_a_baselines_paths() {
    let rig = Rig::new(&[("src/jern.json", "{}")]);
    let baseline = rig.put("baseline.json", json!({"policy": {"protected_paths": ["src/a.txt"]}}));
    rig.replies([calls([write(rig.path("src/a.txt").to_str().unwrap(), "")])]);
    let mut command = rig.command(&["run", "--yes", "--policy-baseline", &baseline, "A task"]);
    finish(command.current_dir(rig.path("src"))).exits(0).says("(protected_paths, from baseline)");
    assert_eq!(rig.read("src/a.txt"), "one\ntwo\n");
}

#[test]
fn the_users_configuration_cannot_be_edited_where_a_link_keeps_it_in_the_workspace() {
    let rig = Rig::new(&[("dotfiles/jern.json", "{}")]);
    let folder = rig.outside("home/.config/jern");
    rig.repo.sh(&format!("mkdir -p {folder}; ln -s $PWD/dotfiles/jern.json {folder}/config.json"));
    let [answer] = rig.answers(&["--auto"], [write("dotfiles/jern.json", "{ }")]);
    has(&answer, "(protected_paths, from runner)");
}

#[test]
fn only_the_users_own_file_opens_a_folder_to_programs() {
    let mut rig = Rig::with(json!({"writable_paths": ["/mnt"]}));
    let cache = rig.put("home/.cache/tool/file", "old");
    // The temporary folders are writable, so the home is shown at another path.
    sealed::cover("/mnt", rig.outside("home").as_ref());
    rig.variables.push("HOME=/mnt".into());
    let source = r#"(shell (list :command "echo new >~/.cache/tool/file; touch ~/other"))"#;
    let cached = || std::fs::read_to_string(&cache).unwrap();
    rig.script(source, &["--auto"]).exits(0).says("writable_paths has no effect in a repository");
    assert_eq!(cached(), "old");

    rig.repo.commit(&[("jern.json", "{}")]);
    rig.configure(json!({"writable_paths": ["~/.cache/tool", "/missing"]}));
    lacks(&rig.script(source, &["--auto"]).exits(0).stderr, "writable_paths");
    assert_eq!(cached(), "new\n");
    assert_eq!(rig.repo.sh(&format!("ls {}", rig.outside("home"))), "");

    for (entry, why) in [("~", "change this configuration"), ("cache", "must start with / or ~/")] {
        rig.configure(json!({"writable_paths": [entry]}));
        rig.script(source, &[]).exits(2).says("config.json:1: ").says(why);
    }
}
