//! Reading, listing and searching, and the checks of every call's input.

use std::sync::atomic::AtomicBool;

use runnerd_agent_tools::{Effect, Error, Outcome, TOOLS};
use serde_json::{Map, json};

use crate::fixture::{GO, Project, assert_has, numbered};

#[test]
fn every_tool_takes_the_input_that_its_schema_requires() {
    let project = Project::repository(&[("a.py", "def a(): pass\n")]);
    let options =
        runnerd_agent_tools::Options { test_command: Some("true".into()), ..project.options() };
    let agent = project.open_with(options);
    for tool in &TOOLS {
        let sample = |key: &str| match key {
            "path" => "a.py",
            "old_string" => "pass",
            "patch" => "@@ -1,0 +2 @@\n+b = 1\n",
            "new_source" => "def a(): return",
            _ => "a",
        };
        let schema = tool.input_schema();
        let keys = schema["required"].as_array().unwrap().iter().map(|key| key.as_str().unwrap());
        let input: Map<_, _> = keys.map(|key| (key.to_owned(), sample(key).into())).collect();
        let call = agent.0.prepare(tool.name, &input.clone().into(), &GO).unwrap();
        assert_eq!(call.diff().is_some(), tool.effect == Effect::Write, "{}", tool.name);
        assert_eq!(call.command().is_some(), tool.effect == Effect::Run, "{}", tool.name);
        for key in input.keys() {
            let mut less = input.clone();
            less.remove(key);
            agent.refuses(tool.name, less.into(), &format!("`{key}` is missing"));
        }
    }
    assert_eq!(project.status(), "", "preparing changes nothing");
}

#[test]
fn bad_input_is_named() {
    let project = Project::folder(&[("a", "x\n")]);
    let agent = project.open();
    agent.refuses("read", json!({}), "no tool named");
    agent.refuses("read_file", json!(["a"]), "must be a JSON object");
    agent.refuses("read_file", json!({"file": "a"}), "it takes [path, start, end]");
    agent.refuses("read_file", json!({"path": 1}), "`path` must be a string");
    agent.refuses("read_file", json!({"path": "a", "start": 0}), "1 or more");
    agent.refuses("read_file", json!({"path": "a", "start": 2, "end": 1}), "comes before");
    agent.refuses("read_file", json!({"path": "a", "start": u64::MAX}), "has only 1 line");
    agent.refuses("read_file", json!({"path": ""}), "must name a file");
    agent.refuses("read_file", json!({"path": "b"}), "b does not exist");
    agent.refuses("grep", json!({"pattern": "("}), "cannot use the pattern");
    agent.refuses("grep", json!({"pattern": "(\\w{1000}){1000}"}), "size limit");
    agent.refuses("list_dir", json!({"path": "a"}), "not a folder");
    assert_eq!(agent.ok("read_file", json!({"path": "a", "end": null})), "x\n");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let project =
        Project::folder(&[("plain", "a\nb\n"), ("windows", "\u{feff}a\r\nb\r\n"), ("empty", "")]);
    let agent = project.open();
    assert_eq!(agent.ok("read_file", json!({"path": "plain"})), "a\nb\n");
    assert_eq!(agent.ok("read_file", json!({"path": "windows"})), "a\nb\n");
    assert_eq!(agent.ok("read_file", json!({"path": "empty"})), "");
    assert_eq!(agent.ok("grep", json!({"pattern": "^a$"})), "plain:1:a\nwindows:1:a\n");
    project.write("latin", b"caf\xe9\n");
    assert_has(
        &agent.ok("read_file", json!({"path": "latin"})),
        "caf\u{fffd}\n[the file is not UTF-8",
    );
    project.write("binary", b"a\n\0");
    agent.refuses("read_file", json!({"path": "binary"}), "is binary");
}

#[test]
fn a_long_file_comes_in_parts_that_add_up() {
    let wide = format!("{}\n", "é".repeat(100)).repeat(1000);
    let project = Project::folder(&[
        ("long", &numbered(4500)),
        ("wide", &wide),
        ("one", &"é".repeat(50_000)),
    ]);
    let agent = project.open();
    for path in ["long", "wide"] {
        let (mut whole, mut start) = (String::new(), Some(1));
        while let Some(line) = start {
            let part = agent.ok("read_file", json!({"path": path, "start": line}));
            assert!(part.len() < 50_000);
            let (text, note) = part.rsplit_once("[lines ").unwrap();
            whole += text;
            start = note
                .split_once("start=")
                .map(|(_, next)| next.trim_end_matches("]\n").parse().unwrap());
        }
        assert_eq!(whole, project.read(path));
    }
    let range = agent.ok("read_file", json!({"path": "long", "start": 2, "end": 3}));
    assert_eq!(range, "line 2\nline 3\n[lines 2-3 of 4500]\n");
    assert_has(&agent.ok("read_file", json!({"path": "one"})), "[50848 more bytes left out]");
}

#[test]
fn searches_skip_what_is_ignored_unless_it_is_named() {
    let files = [
        ".env",
        "src/a",
        "src/gen/b",
        "src/keep.log",
        "src/x.log",
        "build/c",
        ".jern/trace-1.jsonl",
    ];
    let project = Project::repository(&files.map(|path| (path, "needle\n")));
    project.write(".gitignore", "\u{feff}*.log\r\n/build/\r\n");
    project.write("src/.gitignore", "gen\n!keep.log");
    project.write("binary", "needle\0");
    project.write(".git/note", "needle\n");
    let agent = project.open();
    let found = agent.ok("grep", json!({"pattern": "(?i)NEEDLE"}));
    assert_eq!(found, ".env:1:needle\nsrc/a:1:needle\nsrc/keep.log:1:needle\n");
    assert_eq!(
        agent.ok("grep", json!({"pattern": "needle", "path": "build"})),
        "build/c:1:needle\n"
    );
    assert_eq!(agent.ok("grep", json!({"pattern": "absent"})), "No matches.\n");
    assert_eq!(agent.ok("file_tree", json!({"path": "src"})), ".gitignore\na\nkeep.log\n");
    assert_eq!(
        agent.ok("list_dir", json!({"path": "src"})),
        ".gitignore\na\ngen/\nkeep.log\nx.log\n"
    );
}

#[test]
fn a_folder_within_a_repository_obeys_the_rules_above_it_unless_they_ignore_all_of_it() {
    let files = [("app/a", "x\n"), ("app/deps/b", "x\n"), ("app/c", "x\n"), ("home/d", "x\n")];
    let mut project = Project::repository(&files);
    project.write(".gitignore", "deps/\n/app/c\nhome\nd\n");
    let top = project.root.clone();
    for (folder, found) in [("app", "a:1:x\n"), ("home", "d:1:x\n")] {
        project.root = top.join(folder);
        assert_eq!(project.open().ok("grep", json!({"pattern": "x"})), found);
    }
}

#[test]
fn long_listings_say_what_they_left_out() {
    let project = Project::folder(&[("many", &numbered(600)), ("small/a/b/c", "")]);
    (0..600).for_each(|index| project.write(&format!("big/{index:03}"), ""));
    project.write("minified", format!("needle{}", "x".repeat(10_000)));
    let agent = project.open();
    assert!(agent.ok("list_dir", json!({"path": "big"})).ends_with("499\n[100 more left out]\n"));
    assert_has(
        &agent.ok("grep", json!({"pattern": "line"})),
        "line 500\n[more results are left out",
    );
    assert_has(&agent.ok("grep", json!({"pattern": "needle"})), "[9706 more bytes left out]");
    let tree = agent.ok("file_tree", json!({}));
    assert!(
        tree.ends_with("  049\n  [550 more]\nmany\nminified\nsmall/\n  a/\n    b/\n      c\n"),
        "{tree}"
    );
    (0..600).for_each(|index| project.write(&format!("even/{}/{index}", index % 20), ""));
    assert_has(&agent.ok("file_tree", json!({})), "[only 2 levels shown");
}

#[test]
fn a_name_cannot_forge_a_row() {
    let project = Project::folder(&[("a\nb\u{1b}[2J", "x\n")]);
    assert_eq!(project.open().ok("list_dir", json!({})), "a\\nb\\u{1b}[2J\n");
}

#[test]
fn a_cancelled_call_does_nothing() {
    let project = Project::folder(&[]);
    let agent = project.open();
    let call = agent.0.prepare("write_file", &json!({"path": "a", "content": ""}), &GO).unwrap();
    assert_eq!(agent.0.execute(call, &AtomicBool::new(true)), Outcome::from(Error::Cancelled));
    assert!(!project.has("a"));
}
