//! `shell`, `run_tests`, and how programs are started.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use runnerd_agent_tools::Options;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::json;

use crate::fixture::{GO, Project, assert_has, is_in_process_with};

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(30), "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The process whose id is in the file `pid`.
fn assert_ends(project: &Project) {
    let stat = format!("/proc/{}/stat", project.read("pid").trim());
    eventually("the process ends", || {
        fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "))
    });
}

#[test]
fn the_answer_has_both_streams_in_order_and_the_exit_code() {
    let project = Project::folder(&[]);
    let agent = project.open();
    assert_eq!(
        agent.shell("echo a; echo b >&2; cat; pwd"),
        format!("a\nb\n{}\n", project.root.display())
    );
    assert_eq!(agent.shell("true"), "[no output]\n");
    agent.refuses(
        "shell",
        json!({"command": "printf 'a\\377'; exit 3"}),
        "a\u{fffd}\n[exit code 3]\n",
    );
    agent.refuses("shell", json!({"command": "kill -9 $$"}), "[killed by signal 9]");
    agent.refuses("shell", json!({"command": "--version"}), "[exit code 127]");
    agent.refuses("shell", json!({"command": "a\0"}), "no NUL");
}

#[test]
fn a_long_output_keeps_its_start_and_its_end() {
    let output = Project::folder(&[])
        .open()
        .shell("echo first; head -c 5000000 /dev/zero | tr '\\0' x; echo last");
    assert!(output.starts_with("first\n") && output.ends_with("xlast\n"));
    let (head, rest) = output.split_once("\n[").unwrap();
    let (left_out, tail) = rest.split_once(" bytes left out]\n").unwrap();
    assert_eq!(head.len() + left_out.parse::<usize>().unwrap() + tail.len(), 5_000_011);
    assert!(output.len() < 50_000);
}

#[test]
fn programs_write_only_in_the_workspace_and_the_temporary_folders() {
    let project = Project::folder(&[("../outside/kept", "kept")]);
    project.link("out", "../outside");
    let agent = project.open();
    assert!(!agent.0.launcher().landlock_is_missing(), "this test needs Landlock");
    agent.shell("mkdir a && echo x >a/f && mv a/f ../temporary/f && cat out/kept >/dev/null && echo y >/dev/stderr");
    let writes = [
        "echo x >out/new",
        "echo x >>out/kept",
        "truncate -s 0 out/kept",
        "rm out/kept",
        "mv out/kept .",
        "mkdir out/d",
        "mknod null c 1 3",
    ];
    for command in writes {
        agent.refuses(
            "shell",
            json!({"command": format!("LC_ALL=C; export LC_ALL; {command}")}),
            "Permission denied",
        );
    }
    let mut server = Command::new("touch");
    let child = agent.0.launcher().spawn(server.arg("out/new").stderr(Stdio::null()));
    assert!(!child.unwrap().wait().unwrap().success());
    assert_eq!(
        (project.read("out/kept"), project.outside.read_dir().unwrap().count()),
        ("kept".into(), 1)
    );
    // The caller itself is as free as before.
    project.write("out/mine", "");
    project.open_pinned(None).shell("echo x >out/new");
}

#[test]
fn without_landlock_the_caller_is_told_and_programs_still_run() {
    if is_in_process_with(&[]) {
        const CREATE_RULESET: i64 = 444;
        let missing = SeccompAction::Errno(rustix::io::Errno::NOSYS.raw_os_error().cast_unsigned());
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(
            [(CREATE_RULESET, vec![])].into(),
            SeccompAction::Allow,
            missing,
            architecture,
        );
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        let project = Project::folder(&[]);
        assert!(project.open().0.launcher().landlock_is_missing());
        assert_eq!(project.open().shell("echo ran"), "ran\n");
        assert!(!project.open_pinned(None).0.launcher().landlock_is_missing());
    }
}

#[test]
fn hidden_variables_reach_only_a_program_that_is_given_them() {
    if is_in_process_with(&[("MODEL_KEY", "dummy"), ("OTHER", "seen")]) {
        let project = Project::repository(&[("a", "a\n"), (".gitattributes", "a filter=show\n")]);
        project.git(&["config", "filter.show.clean", "echo \"$MODEL_KEY/$OTHER\""]);
        let mut options = project.options();
        options.programs.hidden_variables = vec!["MODEL_KEY".into()];
        let agent = project.open_with(options);
        assert_eq!(agent.shell("echo $MODEL_KEY/$OTHER; echo b >a"), "/seen\n");
        assert_has(&agent.ok("git_diff", json!({})), "+/seen\n");
        let mut server = Command::new("printenv");
        server.arg("MODEL_KEY").env("MODEL_KEY", "its own").stdout(Stdio::piped());
        assert_eq!(
            agent.0.launcher().spawn(&mut server).unwrap().wait_with_output().unwrap().stdout,
            b"its own\n"
        );
    }
}

#[test]
fn the_time_limit_ends_the_whole_group_even_if_it_ignores_sigterm() {
    let project = Project::folder(&[]);
    let agent =
        project.open_with(Options { command_timeout: Duration::from_secs(2), ..project.options() });
    let command = "trap '' TERM; sleep 100 & echo $! >pid; echo partial; wait";
    agent.refuses(
        "shell",
        json!({"command": command}),
        "partial\n[stopped at the time limit of 2s]",
    );
    assert_ends(&project);
}

#[test]
fn cancelling_ends_the_whole_group() {
    let project = Project::folder(&[]);
    let (agent, cancel) = (project.open(), AtomicBool::new(false));
    let call = agent
        .0
        .prepare("shell", &json!({"command": "sleep 100 & echo $! >p; mv p pid; wait"}), &GO)
        .unwrap();
    let outcome = std::thread::scope(|scope| {
        let running = scope.spawn(|| agent.0.execute(call, &cancel));
        eventually("the command starts", || project.has("pid"));
        cancel.store(true, Ordering::Relaxed);
        running.join().unwrap()
    });
    assert!(outcome.is_error && outcome.content == "[cancelled]\n", "{outcome:?}");
    assert_ends(&project);
}

#[test]
fn a_background_process_neither_delays_the_answer_nor_outlives_it() {
    let (project, started) = (Project::folder(&[]), Instant::now());
    project.open().shell("sleep 100 & echo $! >pid");
    assert!(started.elapsed() < Duration::from_secs(50));
    assert_ends(&project);
}

#[test]
fn a_filter_and_a_path_stay_arguments() {
    let project = Project::folder(&[("-x; touch y/t.py", "")]);
    project.script("pytest", "printf '<%s>' \"$@\"");
    let agent = project.open_with(Options {
        test_command: Some("true && ./pytest -q 2>&1\n".into()),
        ..project.options()
    });
    let filter = "a'; touch x; '$(touch x) *";
    let answer = agent.ok("run_tests", json!({"filter": filter, "path": "-x; touch y/t.py"}));
    assert_eq!(answer, format!("The tests passed.\n\n<-q><-k><{filter}><./-x; touch y/t.py>"));
    for filter in ["--basetemp=x", "@options", "a\nb"] {
        agent.refuses(
            "run_tests",
            json!({"filter": filter}),
            "`filter` must be part of a test's name",
        );
    }
    project.open().refuses("run_tests", json!({}), "no trusted `test_command`");
}

#[test]
fn each_runner_gets_the_filter_in_its_own_way() {
    let project = Project::folder(&[("pkg/a", "")]);
    let cases = [
        ("python3 -m unittest", None, Ok("python3 -m unittest -k f")),
        ("go test", Some("pkg"), Ok("go test -run f ./pkg/...")),
        ("go test", Some("pkg/a"), Ok("go test -run f ./pkg")),
        ("cargo test", None, Ok("cargo test f")),
        ("dotnet test", None, Ok("dotnet test --filter f")),
        ("./gradlew --no-daemon test", None, Ok("./gradlew --no-daemon test --tests f")),
        ("mvn -q test", None, Ok("mvn -q test '-Dtest=f'")),
        ("npx vitest run", Some("pkg/a"), Ok("npx vitest run -t f ./pkg/a")),
        ("npm test", None, Ok("npm test -- f")),
        ("make test", None, Err("takes no filter")),
        ("cargo test", Some("pkg"), Err("takes no path")),
    ];
    for (command, path, expected) in cases {
        let agent =
            project.open_with(Options { test_command: Some(command.into()), ..project.options() });
        let input = json!({"filter": "f", "path": path});
        match expected {
            Ok(line) => {
                assert_eq!(agent.0.prepare("run_tests", &input, &GO).unwrap().command(), Some(line))
            }
            Err(cause) => agent.refuses("run_tests", input, cause),
        }
    }
}

#[test]
fn failures_come_first_even_from_the_middle_of_a_long_output() {
    let tests = "\
import unittest
class Cart(unittest.TestCase):
    def test_good(self): pass
    def test_bad(self): self.assertEqual(1, 2)
";
    let project = Project::folder(&[("test_cart.py", tests)]);
    let command = "seq 30000; trap 'seq 30000' EXIT; python3 -B -m unittest";
    let agent =
        project.open_with(Options { test_command: Some(command.into()), ..project.options() });
    let outcome = agent.call("run_tests", json!({}));
    assert!(outcome.is_error && outcome.content.len() < 50_000);
    assert!(
        outcome.content.starts_with("The tests failed: exit code 1.\nFAIL: test_bad"),
        "{}",
        &outcome.content[..300]
    );
    assert_has(&outcome.content[..300], "AssertionError: 1 != 2");
    assert!(agent.ok("run_tests", json!({"filter": "good"})).starts_with("The tests passed."));
}
