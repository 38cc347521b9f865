//! The totals of a run's change, case by case.

use runnerd_agent_tools::{Baseline, Options};

use crate::fixture::{GO, Project, assert_has, is_in_process_with, numbered};

#[test]
fn totals_are_the_difference_from_the_start_not_the_sum_of_edits() {
    let project = Project::repository(&[("a", &numbered(9))]);
    let agent = project.open();
    assert_eq!(agent.totals_with("b", "1\n2\n3"), (1, 3));
    assert_eq!(agent.totals(), (0, 0));
    agent.edit("a", "line 1", "x");
    agent.edit("a", "x", "y");
    agent.edit("a", "line 9", "z");
    assert_eq!(agent.totals_with("b", "1\n"), (2, 5));
    assert_eq!(
        agent.0.changed_set(&GO).unwrap().to_string(),
        "1 file and 4 lines changed\nmodified a (4 lines)\n"
    );
    agent.0.undo().unwrap();
    assert_eq!(agent.totals(), (1, 2));
    assert_eq!(agent.totals_with("a", &numbered(9)), (0, 0));
}

#[test]
fn what_a_person_had_not_committed_is_not_the_runs() {
    for project in
        [Project::repository, Project::folder].map(|make| make(&[("a", "1\n"), ("b", "1\n")]))
    {
        project.write("a", numbered(50));
        project.write("untracked", numbered(50));
        let agent = project.open();
        agent.shell("touch a b untracked");
        assert_eq!(agent.totals(), (0, 0));
        agent.shell("echo x >>a; echo x >>untracked; mv b c");
        assert_eq!(agent.totals(), (4, 4));
    }
}

#[test]
fn changes_count_whatever_a_program_does_with_git() {
    let project = Project::repository(&[("a", "1\n"), ("b", "1\n"), ("c", "1\n"), ("d", "2\n")]);
    project.git(&["config", "core.checkStat", "minimal"]);
    project.git(&["config", "core.trustCtime", "false"]);
    crate::fixture::run(
        std::process::Command::new("touch")
            .args(["-d", "2020-01-01", "c", "d"])
            .current_dir(&project.root),
    );
    project.status();
    let agent = project.open_pinned(Some(&[]));
    agent.shell(
        "echo 2 >a; git commit -qam Mine; git update-index --assume-unchanged b; echo 2 >b; mv d c",
    );
    assert_eq!(agent.totals(), (4, 7));
}

#[test]
fn a_starting_change_counts_from_the_pinned_commit_and_setups_files_do_not() {
    let project = Project::repository(&[("a", "1\n"), ("lock", "1\n"), ("gone", "1\n")]);
    project.write("a", "2\n");
    std::fs::remove_file(project.root.join("gone")).unwrap();
    project.write("lock", "1\nsetup\n");
    project.write("generated", numbered(10));
    assert_eq!(project.open_pinned(None).totals(), (4, 14));
    let agent = project.open_pinned(Some(&["a", "gone"]));
    assert_eq!(agent.totals(), (2, 3));
    assert_eq!(agent.totals_with("a", "1\n"), (1, 1));
    agent.shell("touch lock generated");
    assert_eq!(agent.totals(), (2, 3));
    agent.edit("generated", "line 2", "x");
    agent.shell("echo agent >>lock");
    assert_eq!(agent.totals(), (4, 15), "a file of setup's counts whole once it changes");
}

#[test]
fn ignored_files_count_only_if_they_are_tracked() {
    for pinned in [false, true] {
        let project = Project::repository(&[("kept.log", "1\n")]);
        project.write(".gitignore", "*.log\ndeps/\n");
        project.commit_all();
        project.write("deps/old", numbered(100));
        project.write(".git/info/exclude", "excluded\n");
        let agent = if pinned { project.open_pinned(Some(&[])) } else { project.open() };
        agent.write("new.log", "1\n");
        agent.edit("kept.log", "1", "2");
        agent.shell(
            "mkdir .jern; echo 1 | tee .jern/memory.json .jern/trace-1.jsonl made.log excluded",
        );
        assert_eq!(agent.totals(), (2, 3));
        assert_eq!(
            agent.totals_with(".gitignore", ""),
            (5, 7),
            "the two logs would count, and the old deps not"
        );
        assert_eq!(agent.totals(), (2, 3));
        agent.shell("echo 1 >more");
        assert_eq!(agent.totals_with(".gitignore", "*.log\ndeps/\nmore\n"), (3, 4));
        assert_eq!(agent.totals(), (3, 4));
    }
}

#[test]
fn an_lfs_file_counts_by_its_contents_size() {
    let project = Project::repository(&[(".gitattributes", "*.dat filter=lfs -text\n")]);
    project.git(&["lfs", "install", "--local"]);
    project.write("a.dat", "x".repeat(801));
    project.write("same.dat", "y".repeat(801));
    project.commit_all();
    let agent = project.open_pinned(Some(&[]));
    agent.shell("touch same.dat");
    assert_eq!(agent.totals_with("a.dat", &"z".repeat(80)), (1, 11 + 1));
}

#[test]
fn text_that_becomes_binary_counts_its_size_in_the_checkout() {
    let project =
        Project::repository(&[(".gitattributes", "a eol=crlf\n"), ("a", &"\r\n".repeat(400))]);
    assert_eq!(project.open_pinned(Some(&[])).totals_with("a", "\0"), (1, 800 / 80 + 1));
}

#[test]
fn a_persons_autocrlf_does_not_make_every_line_differ() {
    let project = Project::repository(&[("a", &numbered(20))]);
    project.git(&["config", "core.autocrlf", "true"]);
    std::fs::remove_file(project.root.join("a")).unwrap();
    project.git(&["checkout", "a"]);
    let agent = project.open();
    agent.shell("sed -i 's/line 7/x/' a");
    assert_eq!((project.read("a").matches('\r').count(), agent.totals()), (20, (1, 2)));
}

#[test]
fn a_folder_within_a_repository_counts_only_its_own_files() {
    let mut project = Project::repository(&[("app/a", "1\n"), ("app/b", "1\n"), ("other", "1\n")]);
    project.root.push("app");
    project.write("b", "mine\n1\n");
    let agent = project.open();
    agent.0.expect_changes(&GO).unwrap();
    for path in ["a", "b", "../other"] {
        project.write(path, "2\n");
    }
    assert_eq!(agent.totals(), (2, 5));
}

#[test]
fn what_cannot_be_counted_is_an_error_and_stops_no_program() {
    let project = Project::repository(&[]);
    let baseline = Baseline::Pinned { commit: "0".repeat(40), starting_change: Some(vec![]) };
    let agent = project.open_with(Options { baseline, ..project.options() });
    agent.shell("true");
    assert_has(&agent.0.changed_set(&GO).unwrap_err().to_string(), "lacks the commit");
    let project = Project::folder(&[]);
    let agent = project.open();
    agent.shell("seq 10001 | xargs touch");
    assert_has(&agent.0.changed_set(&GO).unwrap_err().to_string(), "more than 10000 files");
}

#[test]
fn without_git_edits_and_totals_still_work() {
    if is_in_process_with(&[("PATH", "/nonexistent")]) {
        let project = Project::repository(&[
            ("a", &numbered(9)),
            ("b", "1\n"),
            (".gitattributes", "* text\n"),
        ]);
        let agent = project.open_pinned(Some(&[]));
        agent.edit("a", "line 1", "x");
        agent.edit("a", "line 9", "y");
        agent.shell("echo 2 >>b");
        assert_eq!(agent.totals(), (2, 5));
    }
}
