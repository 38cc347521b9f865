//! The tools that ask git.

use std::fs;

use serde_json::json;

use crate::fixture::{Project, assert_has, is_in_process_with, numbered};

#[test]
fn status_diff_log_and_blame_answer_and_write_nothing() {
    let project =
        Project::repository(&[("a", "1\n2\n"), ("é*", "1\n"), ("éb", "1\n"), ("touched", "1\n")]);
    let agent = project.open();
    agent.edit("a", "2", "two");
    project.write("é*", "staged\n");
    project.git(&["add", "é\\*"]);
    project.write("éb", "unstaged\n");
    project.write("new", "");
    fs::File::open(project.root.join("touched"))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    let index = fs::read(project.root.join(".git/index")).unwrap();
    assert_eq!(agent.ok("git_status", json!({})), "## main\nM  é*\n M éb\n?? new\n");
    assert_has(&agent.ok("git_diff", json!({})), "-1\n+unstaged\n");
    assert_has(&agent.ok("git_diff", json!({"staged": true})), "+staged\n");
    assert_has(&agent.ok("git_diff", json!({"stat": true})), "1 file changed");
    assert_eq!(agent.ok("git_diff", json!({"path": "é*"})), "No differences.\n");
    for range in ["HEAD~1", "main~1..", "HEAD^...main"] {
        assert_has(&agent.ok("git_diff", json!({"ref": range, "path": "a"})), "-2\n+two\n");
    }
    let log = agent.ok("git_log", json!({}));
    assert!(log.contains(" runnerd agent: Edit a\n") && log.ends_with(" Ada: Start\n"), "{log}");
    assert_eq!(agent.ok("git_log", json!({"count": 1})).lines().count(), 1);
    assert_eq!(agent.ok("git_log", json!({"path": "éb"})).lines().count(), 1);
    let blame = agent.ok("git_blame", json!({"path": "a", "start": 2}));
    assert!(
        blame.lines().count() == 1 && blame.contains("runnerd agent") && blame.ends_with("two\n"),
        "{blame}"
    );
    agent.refuses("git_blame", json!({"path": "new"}), "git blame failed");
    assert_eq!(fs::read(project.root.join(".git/index")).unwrap(), index);
}

#[test]
fn a_ref_or_a_path_is_never_an_option() {
    let project = Project::repository(&[("--output=made", "a\n")]);
    project.write("--output=made", "b\n");
    let agent = project.open();
    agent.refuses("git_diff", json!({"ref": "--output=made"}), "must name a commit");
    for name in ["HEAD..--output=made", "HEAD --output=made", "^HEAD", "absent"] {
        agent.refuses("git_diff", json!({"ref": name}), "names no commit");
    }
    for tool in ["git_diff", "git_log", "git_blame"] {
        assert!(!agent.ok(tool, json!({"path": "--output=made"})).starts_with("No "));
    }
    assert!(!project.has("made"));
}

#[test]
fn a_workspace_within_a_repository_sees_only_its_own_files() {
    let mut project = Project::repository(&[("app/a", "1\n"), ("secret", "1\n")]);
    project.write("secret", "2\n");
    project.write("app/a", "2\n");
    project.root.push("app");
    let agent = project.open();
    assert_eq!(agent.ok("git_status", json!({})), "## main\n M a\n");
    let diff = agent.ok("git_diff", json!({"ref": "HEAD"}));
    assert!(diff.contains("+++ b/a\n") && !diff.contains("secret"), "{diff}");
    agent.refuses("git_diff", json!({"ref": "HEAD:secret"}), "names no commit");
    assert_eq!(agent.ok("git_diff", json!({"path": ":/secret"})), "No differences.\n");
}

#[test]
fn no_helper_program_of_the_repository_runs() {
    let project =
        Project::repository(&[("a", "1\n"), ("b", "1\n"), (".gitattributes", "* diff=mine\n")]);
    project.script(".git/helper", &format!("echo \"$0\" >>{}/ran", project.temporary.display()));
    for hook in
        ["pre-commit", "post-commit", "commit-msg", "reference-transaction", "post-index-change"]
    {
        project.link(&format!(".git/hooks/{hook}"), "../helper");
    }
    let helper = project.root.join(".git/helper");
    let keys = [
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.mine.textconv",
        "diff.mine.command",
        "gpg.program",
    ];
    for key in keys {
        project.git(&["config", key, helper.to_str().unwrap()]);
    }
    project.git(&["config", "commit.gpgSign", "true"]);
    project.write("b", "2\n");
    let agent = project.open();
    assert!(agent.edit("a", "1", "2").commit.is_some());
    agent.shell("echo 3 >b");
    assert_eq!(agent.totals(), (2, 4));
    assert_has(&agent.ok("git_diff", json!({})), "+3\n");
    for (tool, input) in
        [("git_status", json!({})), ("git_log", json!({})), ("git_blame", json!({"path": "b"}))]
    {
        agent.ok(tool, input);
    }
    agent.0.undo().unwrap();
    assert!(!project.has("../temporary/ran"), "{}", project.read("../temporary/ran"));
    project.status();
    assert!(project.has("../temporary/ran"), "the helper shows when it runs");
}

#[test]
fn git_is_confined_like_any_program() {
    let project = Project::repository(&[("a", "1\n"), (".gitattributes", "a filter=mine\n")]);
    project.git(&["config", "filter.mine.clean", "touch ../outside/x ../temporary/x; cat"]);
    assert!(project.open().edit("a", "1", "2").commit.is_some());
    assert!(project.has("../temporary/x") && !project.has("../outside/x"));
}

#[test]
fn the_callers_git_variables_do_not_redirect_git() {
    if is_in_process_with(&[("GIT_DIR", "/nonexistent"), ("GIT_INDEX_FILE", "/nonexistent/index")])
    {
        let project = Project::repository(&[("a", "1\n")]);
        assert!(project.open().edit("a", "1", "2").commit.is_some());
        assert_eq!(project.status(), "");
    }
}

#[test]
fn a_long_diff_is_cut_at_a_line_and_says_so() {
    let project = Project::repository(&[("a", "")]);
    project.write("a", numbered(200_000));
    let diff = project.open().ok("git_diff", json!({}));
    assert!(
        diff.len() < 50_000
            && diff.ends_with("\n[the rest is left out; give a `path`, or `stat`]\n")
    );
}

#[test]
fn a_missing_repository_is_named_until_there_is_one() {
    let project = Project::folder(&[]);
    let agent = project.open();
    agent.refuses("git_status", json!({}), "not in a git repository");
    agent.shell("git init -q");
    assert_eq!(agent.ok("git_log", json!({})), "No commits.\n");
}

#[test]
fn a_relative_folder_in_the_path_does_not_run_the_repositorys_own_git() {
    if is_in_process_with(&[("PATH", ":bin:/usr/local/bin:/usr/bin:/bin")]) {
        let project = Project::repository(&[("a", "1\n")]);
        project.script("git", "echo >ran");
        project.script("bin/git", "echo >ran");
        assert_has(&project.open().ok("git_status", json!({})), "## main");
        assert!(!project.has("ran"));
    }
}

#[test]
fn a_diff_in_another_encoding_stays_within_the_limit() {
    let project = Project::repository(&[("a", "")]);
    project.write("a", b"\xe9\xe9\xe9\xe9\xe9\xe9\xe9\xe9\n".repeat(9000));
    assert!(project.open().ok("git_diff", json!({})).len() < 49 << 10);
}
