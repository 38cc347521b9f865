//! Each edit's commit, and `undo`.

use std::fs;

use runnerd_agent_tools::Outcome;

use crate::fixture::{Project, assert_has, git_in, numbered};

#[track_caller]
fn assert_not_committed(outcome: Outcome, cause: &str) {
    assert_eq!(outcome.commit, None);
    assert_has(&outcome.notice.unwrap(), cause);
}

/// The file `a` in the last commit, the index and the work tree.
fn versions(project: &Project) -> [String; 3] {
    [project.git(&["show", "HEAD:./a"]), project.git(&["show", ":./a"]), project.read("a")]
}

#[test]
fn each_edit_is_one_commit_and_a_later_run_can_undo_them_in_turn() {
    let project = Project::repository(&[("a", "1\n")]);
    project.chmod("a", 0o755);
    project.commit_all();
    let (start, agent) = (project.head(), project.open());
    let first = agent.edit("a", "1", "2");
    assert_eq!((first.commit.as_ref(), first.notice), (Some(&project.head()), None));
    agent.write(":new/deep/\"b\"\n*", "b\n");
    let log = project.git(&["log", "-2", "--format=%an, %cn: %s"]);
    assert_eq!(log, "runnerd agent, Ada: Create :new/deep/\"b\"\\n*\nrunnerd agent, Ada: Edit a\n");
    assert_eq!(project.status(), "");
    assert_eq!(project.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main\n");
    project.git(&["fsck", "--strict"]);

    project.open().0.undo().unwrap();
    assert!(!project.has(":new"));
    let undone = project.open().0.undo().unwrap();
    assert_has(&undone.to_string(), "Took back the agent's edit of a. Its commit ");
    assert_eq!(undone.removed_commit, first.commit);
    assert_eq!(
        (project.head(), project.status(), project.read("a")),
        (start, String::new(), "1\n".into())
    );
    assert_has(&project.open().0.undo().unwrap_err().to_string(), "no edit of the agent's");
}

/// Lines 5, 10 and 15 are changed by the person's staging, the person's editor and the agent.
#[test]
fn a_persons_edits_are_neither_committed_nor_lost_whenever_they_are_made() {
    let text = |changed: &[usize]| {
        changed
            .iter()
            .fold(numbered(20), |text, line| text.replace(&format!("line {line}\n"), "new\n"))
    };
    for person_is_first in [true, false] {
        let project =
            Project::repository(&[("a", &text(&[])), ("staged", "1\n"), ("unstaged", "1\n")]);
        let (start, agent) = (project.head(), project.open());
        let person = || {
            project.write("a", project.read("a").replace("line 5\n", "new\n"));
            project.write("staged", "2\n");
            project.git(&["add", "a", "staged"]);
            project.write("a", project.read("a").replace("line 10\n", "new\n"));
            project.write("unstaged", "2\n");
            project.write("untracked", "");
        };
        person_is_first.then(person);
        assert!(agent.edit("a", "line 15\n", "new\n").commit.is_some());
        (!person_is_first).then(person);
        let status = "MM a\nM  staged\n M unstaged\n?? untracked\n";
        assert_eq!(versions(&project), [text(&[15]), text(&[5, 15]), text(&[5, 10, 15])]);
        assert_eq!(
            (project.git(&["diff", "--name-only", &start, "HEAD"]), project.status()),
            ("a\n".into(), status.into())
        );
        agent.0.undo().unwrap();
        assert_eq!(versions(&project), [text(&[]), text(&[5]), text(&[5, 10])]);
        assert_eq!((project.head(), project.status()), (start, status.into()));
    }
}

#[test]
fn an_edit_that_cannot_be_told_from_the_persons_is_left_uncommitted_and_can_be_undone() {
    let project = Project::repository(&[
        ("a", "1\n"),
        ("staged", "1\n"),
        ("gone", "1\n"),
        ("file", ""),
        (".gitignore", "*.log\n"),
    ]);
    project.write("a", "mine\n");
    project.write("untracked", "mine\n");
    project.write("staged", "mine\n");
    project.git(&["add", "staged"]);
    project.write("staged", "1\n");
    project.git(&["rm", "-q", "file"]);
    fs::remove_file(project.root.join("gone")).unwrap();
    let (start, status, agent) = (project.head(), project.status(), project.open());
    let cases = [
        ("a", "other uncommitted changes"),
        ("staged", "staged changes"),
        ("untracked", "never been committed"),
        ("gone", "uncommitted deletion"),
        ("file/b", "deletion is not committed"),
        ("new.log", "git ignores it"),
    ];
    for (path, cause) in cases {
        assert_not_committed(agent.write(path, "agent\n"), cause);
        assert_eq!((project.read(path), project.head()), ("agent\n".into(), start.clone()));
    }
    for _ in cases {
        assert_eq!(project.open().0.undo().unwrap().removed_commit, None);
    }
    assert_eq!(project.status(), status);
    assert_eq!(
        [project.read("a"), project.read("untracked"), project.git(&["show", ":staged"])],
        ["mine\n"; 3]
    );
}

#[test]
fn undo_refuses_rather_than_lose_a_later_change() {
    let project = Project::repository(&[("a", "1\n")]);
    let agent = project.open();
    let assert_refused = |cause: &str| {
        let before = (project.head(), versions(&project), project.status());
        assert_has(&agent.0.undo().unwrap_err().to_string(), cause);
        assert_eq!((project.head(), versions(&project), project.status()), before);
    };
    agent.edit("a", "1", "2");
    project.write("a", "mine\n");
    assert_refused("those lines have changed since");
    project.git(&["add", "a"]);
    project.write("a", "2\n");
    assert_refused("those lines have staged changes");
    project.git(&["add", "a"]);
    project.write(".git/index.lock", "");
    assert_refused("index.lock");
    fs::remove_file(project.root.join(".git/index.lock")).unwrap();
    agent.write("b", "1\n");
    project.write("b", "1\nmine\n");
    assert_refused("it has changed since");
    fs::remove_file(project.root.join("b")).unwrap();
    agent.0.undo().unwrap();
    agent.0.undo().unwrap();
    assert_eq!((project.read("a"), project.status()), ("1\n".into(), String::new()));
}

#[test]
fn undo_never_rewrites_a_commit_that_is_built_on_or_pushed() {
    for step in [
        &["commit", "--allow-empty", "-m", "Mine"][..],
        &["update-ref", "refs/remotes/origin/main", "HEAD"],
    ] {
        let project = Project::repository(&[("a", "1\n")]);
        project.open().edit("a", "1", "2");
        project.git(step);
        let head = project.head();
        assert_has(&project.open().0.undo().unwrap().to_string(), "is left as it is");
        assert_eq!(
            (project.head(), project.read("a"), project.status()),
            (head, "1\n".into(), " M a\n".into())
        );
    }
}

#[test]
fn edits_work_without_a_repository_a_commit_or_an_identity() {
    let project = Project::folder(&[("a", "1\n")]);
    let agent = project.open();
    assert_not_committed(agent.edit("a", "1", "2"), "not in a git repository");
    assert_has(&project.open().0.undo().unwrap_err().to_string(), "earlier ones are not kept");
    agent.0.undo().unwrap();
    assert_eq!(project.read("a"), "1\n");

    project.git(&["init", "-q"]);
    assert_not_committed(agent.edit("a", "1", "2"), "no commit yet");
    project.git(&["add", "a"]);
    project.git(&[
        "-c",
        "user.name=Ada",
        "-c",
        "user.email=ada@example.com",
        "commit",
        "-m",
        "Start",
    ]);
    project.git(&["config", "user.name", ""]);
    assert_eq!(agent.edit("a", "2", "3").notice, None);
    assert_eq!(project.git(&["log", "-1", "--format=%cn"]), "runnerd agent\n");
}

#[test]
fn a_merge_a_lock_or_a_nested_repository_stops_only_the_commit() {
    let project = Project::repository(&[("a", "1\n"), ("b", "1\n")]);
    let (start, agent) = (project.head(), project.open());
    for (file, cause) in [
        ("MERGE_HEAD", "in progress"),
        ("index.lock", "index.lock"),
        ("refs/heads/main.lock", "main.lock"),
    ] {
        project.write(&format!(".git/{file}"), &start);
        assert_not_committed(agent.edit("a", "1", "2"), cause);
        fs::remove_file(project.root.join(".git").join(file)).unwrap();
        assert_eq!(versions(&project), ["1\n", "1\n", "2\n"]);
        agent.0.undo().unwrap();
    }
    project.git(&["update-index", "--assume-unchanged", "b"]);
    assert_not_committed(agent.edit("b", "1", "2"), "marked to be skipped");
    project.git(&["init", "-q", "nested"]);
    assert_not_committed(agent.write("nested/c", ""), "another repository");
    assert_eq!(project.head(), start);
}

#[test]
fn commits_work_in_a_linked_work_tree_and_in_a_folder_of_a_repository() {
    for folder in ["../linked/app", "app"] {
        let mut project = Project::repository(&[("app/a", "1\n")]);
        project.git(&["worktree", "add", "-q", "--detach", "../linked"]);
        project.root.push(folder);
        let agent = project.open();
        assert_eq!(agent.edit("a", "1", "2").notice, None);
        assert_eq!(agent.write("b", "").notice, None);
        assert_eq!(
            (versions(&project), project.status()),
            (["2\n"; 3].map(String::from), String::new())
        );
        agent.0.undo().unwrap();
        agent.0.undo().unwrap();
        assert_eq!(versions(&project), ["1\n"; 3]);
    }
}

#[test]
fn a_commit_holds_what_git_add_would_have_stored() {
    let project = Project::folder(&[("legacy", "a\r\nb\r\n")]);
    crate::fixture::run(git_in(&project.root).args(["init", "-q", "--object-format=sha256"]));
    project.git(&["config", "user.name", "Ada"]);
    project.git(&["config", "user.email", "ada@example.com"]);
    project.git(&["config", "filter.cipher.clean", "tr a-z A-Z"]);
    project.commit_all();
    project.write(".gitattributes", "* text=auto\nprivate filter=cipher\n");
    project.write("windows", "a\r\nb\r\n");
    project.write("private", "a\nb\n");
    project.commit_all();
    for (path, stored) in [("legacy", "a\r\nc\r\n"), ("windows", "a\nc\n"), ("private", "A\nC\n")] {
        assert_eq!(project.open().edit(path, "b", "c").notice, None);
        assert_eq!(project.git(&["show", &format!("HEAD:{path}")]), stored);
    }
    assert_eq!(project.status(), "");
}

/// The filter runs while the commit is being made, and stands in for a person who stages just then.
#[test]
fn what_is_staged_during_the_commit_stays_staged() {
    let project = Project::repository(&[("a", "1\n"), (".gitattributes", "a filter=stage\n")]);
    project.write("../temporary/mine", "mine\n");
    let id = project.git(&["hash-object", "-w", "../temporary/mine"]);
    let stage = format!("git update-index --cacheinfo 100644,{},a 2>/dev/null; cat", id.trim());
    project.git(&["config", "filter.stage.clean", &stage]);
    assert_not_committed(project.open().edit("a", "1", "2"), "staged in the meantime");
    assert_eq!(versions(&project), ["1\n", "mine\n", "2\n"]);
}

#[test]
fn with_commits_off_git_is_left_alone() {
    let project = Project::repository(&[("a", "1\n")]);
    let outcome = project.open_pinned(None).edit("a", "1", "2");
    assert_eq!((outcome.commit, outcome.notice, project.status()), (None, None, " M a\n".into()));
    assert!(!project.has(".git/runnerd-undo"));
}

#[test]
fn undo_keeps_a_bounded_number_of_records_and_checks_what_it_reads() {
    let project = Project::folder(&[]);
    project.git(&["init", "-q"]);
    let agent = project.open();
    (0..203).for_each(|index| drop(agent.write("a", &index.to_string())));
    let folder =
        project.root.join(".git/runnerd-undo").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(folder.read_dir().unwrap().count(), 200);
    let leaving = serde_json::json!({"version": 1, "edit": {"path": b"../outside/x", "before": "", "after": "", "new_folders": 0}});
    for (text, cause) in [
        ("{".into(), "delete it"),
        (r#"{"version":2,"edit":0}"#.into(), "has version 2"),
        (leaving.to_string(), "cannot"),
    ] {
        fs::write(folder.join("0000000203.json"), text).unwrap();
        assert_has(&agent.0.undo().unwrap_err().to_string(), cause);
    }
}
