//! What opening, reading and editing cost.

use std::time::{Duration, Instant};

use runnerd_agent_tools::Options;
use serde_json::json;

use crate::fixture::{Agent, Project, is_in_process_with, numbered};

/// The `git` that is found first is one in the workspace, which only leaves a mark.
#[test]
fn opening_reading_and_a_first_edit_start_no_git() {
    if is_in_process_with(&[("PATH", "/proc/self/cwd/bin:/usr/bin:/bin")]) {
        let project = Project::repository(&[("a", &numbered(100))]);
        project.script("bin/git", "touch ran; exit 1");
        let agent = project.open_with(Options { commit_edits: false, ..project.options() });
        agent.ok("read_file", json!({"path": "a"}));
        agent.ok("grep", json!({"pattern": "line"}));
        assert_eq!(agent.totals_with("a", &numbered(101)), (1, 1));
        agent.edit("a", "line 50", "x");
        assert_eq!(agent.totals(), (1, 2));
        assert!(!project.has("ran"));
        agent.call("git_status", json!({}));
        assert!(project.has("ran"));
    }
}

fn median(name: &str, count: usize, mut work: impl FnMut(usize)) -> Duration {
    let time = |index| {
        let started = Instant::now();
        work(index);
        started.elapsed()
    };
    let mut times: Vec<_> = (0..count).map(time).collect();
    times.sort();
    println!("{name}: {:.2?}", times[count / 2]);
    times[count / 2]
}

/// `COST_FILES` sets the size of the repository, and `--nocapture` shows the times.
#[test]
fn reads_and_edits_are_quick_in_a_large_repository() {
    let files = std::env::var("COST_FILES").map_or(2000, |count| count.parse().unwrap());
    let (project, text) = (Project::repository(&[]), numbered(200));
    let path = |index: usize| format!("src/{}/{index}.txt", index / 100);
    (0..files).for_each(|index| project.write(&path(index), &text));
    // Git reads again every file that is as new as its index.
    std::thread::sleep(Duration::from_millis(1100));
    project.commit_all();
    let edit = |agent: &Agent, index, line: &str, counted: bool| {
        let input = json!({"path": path(index), "old_string": line, "new_string": "x\n"});
        let call = agent.0.prepare("edit_file", &input, &crate::fixture::GO).unwrap();
        assert!(!counted || agent.0.totals_with(&call, &crate::fixture::GO).unwrap().files > 0);
        assert!(!agent.0.execute(call, &crate::fixture::GO).is_error);
    };
    let agent = project.open_with(Options { commit_edits: false, ..project.options() });
    let quick = [
        median("open", 21, |_| drop(project.open())),
        median("read", 21, |index| drop(agent.ok("read_file", json!({"path": path(index)})))),
        median("edit", 21, |index| edit(&agent, 100 + index, "line 9\n", false)),
    ];
    let agent = project.open_with(Options { commit_edits: false, ..project.options() });
    median("edit with totals", 21, |index| edit(&agent, index, "line 9\n", true));
    median("second edit with totals", 21, |index| edit(&agent, index, "line 99\n", true));
    let pinned = project.open_pinned(Some(&[]));
    median("edit with totals, pinned", 21, |index| edit(&pinned, 200 + index, "line 9\n", true));
    let committing = project.open();
    median("edit with its commit", 21, |index| edit(&committing, 300 + index, "line 9\n", false));
    median("first command", 3, |_| drop(project.open().shell("true")));
    median("later command", 21, |_| drop(agent.shell("true")));
    median("command, then totals", 3, |_| drop((agent.shell("true"), agent.totals())));
    // Ten times the target, since this is a debug build on a busy machine.
    assert!(quick.iter().all(|time| *time < Duration::from_millis(50)), "{quick:?}");
}
