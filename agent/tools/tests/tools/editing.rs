//! `edit_file` and `write_file`, and what every edit keeps.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::fixture::{GO, Project};

#[test]
fn an_edit_keeps_the_way_that_its_file_was_saved() {
    let cases = [
        ("a\nb\nc\n", "a\nx\ny\nc\n"),
        ("a\nb\nc", "a\nx\ny\nc"),
        ("\u{feff}a\r\nb\r\nc\r\n", "\u{feff}a\r\nx\r\ny\r\nc\r\n"),
        ("a\r\nb\r\nc\n", "a\r\nx\r\ny\r\nc\n"),
        ("a\r\nb\nc\n", "a\r\nx\ny\nc\n"),
    ];
    for (saved, expected) in cases {
        let end = if saved.ends_with('\n') { "\n" } else { "" };
        let calls = [
            ("edit_file", json!({"path": "f", "old_string": "a\nb\n", "new_string": "a\nx\ny\n"})),
            (
                "edit_file",
                json!({"path": "f", "old_string": "a\r\nb", "new_string": "a\r\nx\r\ny"}),
            ),
            ("apply_patch", json!({"path": "f", "patch": "@@ -1,3 +1,4 @@\n a\n-b\n+x\n+y\n c\n"})),
            (
                "apply_patch",
                json!({"path": "f", "patch": "@@ -1,2 +1,3 @@\r\n a\r\n-b\r\n+x\r\n+y\r\n"}),
            ),
            ("write_file", json!({"path": "f", "content": format!("a\nx\ny\nc{end}")})),
        ];
        for (tool, input) in calls {
            let project = Project::folder(&[("f", saved)]);
            assert_eq!(project.open().ok(tool, input), "Edited f at line 2.");
            assert_eq!(project.read("f"), expected, "{tool}");
        }
    }
}

#[test]
fn an_edit_keeps_mode_and_owner_and_leaves_a_hard_link_alone() {
    let project = Project::folder(&[("run", "old\n"), ("locked", "old\n")]);
    let (path, other) = (project.root.join("run"), project.outside.join("run"));
    std::os::unix::fs::chown(&path, Some(1234), Some(5678)).unwrap();
    project.chmod("run", 0o750);
    fs::hard_link(&path, &other).unwrap();
    let agent = project.open();
    agent.edit("run", "old", "new");
    let now = path.metadata().unwrap();
    assert_eq!((now.mode() & 0o7777, now.uid(), now.gid()), (0o750, 1234, 5678));
    assert_eq!(fs::read_to_string(other).unwrap(), "old\n");
    project.chmod("locked", 0o444);
    agent.refuses("write_file", json!({"path": "locked", "content": ""}), "read-only");
    assert_eq!(agent.ok("list_dir", json!({})), "locked\nrun\n");
}

#[test]
fn a_file_that_is_not_utf_8_is_left_as_it_is() {
    for bytes in [&b"a = 'caf\xe9'\n"[..], b"\xff\xfea\0\n\0", b"a\0"] {
        let project = Project::folder(&[]);
        project.write("f.py", bytes);
        let calls = [
            ("edit_file", json!({"path": "f.py", "old_string": "a", "new_string": "b"})),
            ("edit_symbol", json!({"path": "f.py", "name": "a", "new_source": "a = 1"})),
            ("apply_patch", json!({"path": "f.py", "patch": "@@ -0,0 +1 @@\n+b\n"})),
            ("write_file", json!({"path": "f.py", "content": "b"})),
        ];
        calls
            .into_iter()
            .for_each(|(tool, input)| project.open().refuses(tool, input, "not UTF-8"));
        assert_eq!(fs::read(project.root.join("f.py")).unwrap(), bytes);
    }
}

#[test]
fn the_old_text_must_occur_once() {
    let project = Project::folder(&[("f", "ééé\n\tif x:\ntwice\ntwice\n")]);
    let cases = [
        ("twice", "at lines 3, 4;"),
        ("éé", "more than once"),
        ("    if x:", "line 2 differs from it only in spacing"),
        ("never", "does not occur"),
        ("", "is empty"),
    ];
    for (old, cause) in cases {
        project.open().refuses(
            "edit_file",
            json!({"path": "f", "old_string": old, "new_string": "y"}),
            cause,
        );
    }
    project.open().refuses(
        "edit_file",
        json!({"path": "g", "old_string": "a", "new_string": "b"}),
        "does not exist",
    );
}

#[test]
fn preparing_shows_the_diff_and_changes_nothing() {
    let project = Project::folder(&[("f", "a\nb")]);
    let agent = project.open();
    let prepare = |path| {
        agent.0.prepare("write_file", &json!({"path": path, "content": "a\nc\n"}), &GO).unwrap()
    };
    let (old, new) = (prepare("f"), prepare("new/deep/g"));
    let expected = "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n\\ No newline at end of file\n+c\n";
    assert_eq!(old.diff().unwrap(), expected);
    assert_eq!(new.diff().unwrap(), "--- /dev/null\n+++ b/new/deep/g\n@@ -0,0 +1,2 @@\n+a\n+c\n");
    assert!(!project.has("new") && project.read("f") == "a\nb");
    assert_eq!(agent.0.execute(new, &GO).content, "Created new/deep/g with 2 lines.");
    assert_eq!(project.read("new/deep/g"), "a\nc\n");
}

#[test]
fn an_edit_is_refused_if_its_file_changed_since_it_was_prepared() {
    let project = Project::folder(&[("changed", "a"), ("deleted", "a")]);
    let agent = project.open();
    let prepare = |path| {
        agent.0.prepare("write_file", &json!({"path": path, "content": "agent"}), &GO).unwrap()
    };
    let calls = ["changed", "deleted", "created"].map(prepare);
    project.write("changed", "b");
    project.write("created", "b");
    fs::remove_file(project.root.join("deleted")).unwrap();
    for outcome in calls.map(|call| agent.0.execute(call, &GO)) {
        assert!(
            outcome.is_error && outcome.content.contains("changed in the meantime"),
            "{outcome:?}"
        );
    }
    assert_eq!((project.read("changed"), project.read("created")), ("b".into(), "b".into()));
    assert!(!project.has("deleted"));
}

#[test]
fn an_edit_that_changes_nothing_is_no_edit() {
    let project = Project::repository(&[("f", "a\n")]);
    let outcome = project.open().write("f", "a\n");
    assert_eq!(
        (outcome.content.as_str(), outcome.edited, outcome.commit),
        ("f already has this text.", None, None)
    );
}

#[test]
fn a_last_line_without_its_line_end_is_matched_like_any_other() {
    let project = Project::folder(&[("a", "1\r\n2"), ("b", "1\n1")]);
    project.open().edit("a", "2\n", "3\n4\n");
    assert_eq!(project.read("a"), "1\r\n3\r\n4");
    let input = json!({"path": "b", "old_string": "1\n", "new_string": "2\n"});
    project.open().refuses("edit_file", input, "at lines 1, 2");
}
