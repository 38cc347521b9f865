//! The command line around an attempt.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use harness::{Host, clean, finish};

use crate::{OPEN, SRC_ONLY, id};

#[test]
fn the_demo_shows_a_fix_the_lock_the_gate_and_a_denied_host() {
    let host = Host::new();
    let demo = host.runnerd(&["demo"]).exits(0);
    for text in ["Published", "Permission denied", "301 of at most 200 lines", "other.example.com"]
    {
        demo.says(text);
    }
    demo.says("run_tests").says("The test passes now.");
    assert_eq!(host.names.queries(), [""; 0]);
}

#[test]
fn output_goes_to_standard_error_and_the_receipt_can_be_read_again() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    let ran = host.run(
        &repo,
        &["--task", "Count on\n\nMore words."],
        "echo out; echo err >&2; echo four >>src/main.txt",
    );
    let receipt = ran.receipt("published");
    assert_eq!(ran.stderr, "out\nerr\n");
    assert_eq!(receipt["publication"]["branch"], format!("runnerd/{}", id(&receipt)));
    assert_eq!(repo.sh(&format!("git log -1 --format=%s runnerd/{}", id(&receipt))), "Count on");
    assert_eq!(host.runnerd(&["receipt", id(&receipt), "--json"]).exits(0).json(), receipt);
    host.runnerd(&["list"]).exits(0).says(id(&receipt));
    host.runnerd(&["diff", id(&receipt)]).exits(0).says("+four");
    host.runnerd(&["log", id(&receipt)]).exits(0).says("published");
}

#[test]
fn the_repository_defaults_to_the_one_around_the_current_folder() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let mut run = host.command(&["run", "--", "sh", "-c", "echo new >new.txt"]);
    finish(run.current_dir(repo.path().join("docs"))).exits(0).says("new.txt: added, 1 line");
    assert_eq!(repo.sh("git status --porcelain; git symbolic-ref HEAD"), "refs/heads/main");
}

#[test]
fn bad_input_gets_a_receipt_that_names_the_cause_and_leaves_nothing() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let (short, long) = (format!("KEY={}", host.write("short", "abc\n")), "x".repeat(70_000));
    let cases: [(&[&str], &str); 14] = [
        (&["--ref", "nowhere"], "nowhere"),
        (&["--ref=--upload-pack=x"], "upload-pack"),
        (&["--branch", "two words"], "two words"),
        (&["--branch", "main"], "main"),
        (&["--timeout", "soon"], "45m"),
        (&["--timeout", "0s"], "45m"),
        (&["--token-cap", "-1"], "whole number"),
        (&["--env", "NAME"], "NAME=VALUE"),
        (&["--secret", "KEY=typed-in-place"], "--secret KEY=FILE: No such file"),
        (&["--secret", &short], "at least 8"),
        (&["--read-only", "/"], "clashes"),
        (&["--lock", "off"], "\"none\""),
        (&["--model", "any"], "agent"),
        (&["--task", &long], "the limit is"),
    ];
    for (flags, cause) in cases {
        let receipt = host.run(&repo, flags, "touch ran").receipt("rejected");
        assert!(
            receipt["error"].as_str().unwrap().contains(cause),
            "{flags:?}: {}",
            receipt["error"]
        );
    }
    for place in ["/absent", "/usr"] {
        host.runnerd(&["run", "--json", "--repo", place, "--", "true"])
            .says(place)
            .receipt("rejected");
    }
    host.runnerd(&["run", "--json", "--repo", repo.arg()]).says("--agent").receipt("rejected");
    assert_eq!(repo.new_branches(), [""; 0]);
    assert_eq!(host.path("state/attempts").read_dir().unwrap().count(), 0);
    host.runnerd(&["receipt", "../keys"]).exits(2).says("not an attempt's id");
    host.configure("limits.memroy = '1GiB'");
    host.run(&repo, &[], "true").says("memroy").receipt("rejected");
}

#[test]
fn a_missing_command_suggests_read_only_and_that_mends_it() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let tool = host.write("toolchain/tool", "#!/bin/sh\necho found\n");
    repo.sh(&format!("chmod +x {tool}"));
    let run = |flags: &[&str]| {
        host.runnerd(&[&["run", "--json", "--repo", repo.arg()], flags, &["--", &tool]].concat())
    };
    run(&[]).says("--read-only").receipt("rejected");
    host.run(&repo, &[], &tool).says("--read-only").receipt("failed");
    run(&["--read-only", "toolchain"]).says("found\n").receipt("no_change");
}

#[test]
fn output_cannot_steer_the_terminal() {
    let host = Host::new();
    let ran = host.run(&host.project(OPEN), &[], r"printf 'a\033]0;title\007b\033[2Jc\n'");
    assert_eq!(ran.stderr, "a\\u{1b}]0;title\\u{7}bc\n");
}

#[test]
fn a_reader_who_stalls_and_a_hang_up_under_nohup_change_nothing() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let run = host.attempt(
        &repo,
        &[],
        "head -c 1M /dev/zero; until [ -e $SHARE/hung-up ]; do sleep 0.02; done; touch new",
    );
    let mut nohup = clean("nohup");
    nohup.arg(run.get_program()).args(run.get_args()).stdout(Stdio::null()).stderr(Stdio::piped());
    let child = nohup.spawn().unwrap();
    harness::wait_for("the agent", || harness::playing(child.id(), "__init").pop());
    repo.sh(&format!("kill -HUP {}; touch ../../share/hung-up", child.id()));
    harness::wait_for("the branch", || repo.new_branches().pop());
    assert!(child.wait_with_output().unwrap().status.success());
}

#[test]
fn init_writes_a_baseline_that_fits_and_never_replaces_one() {
    let host = Host::new();
    let repo = host.repo(&[
        ("src/a.rs", ""),
        ("tests/b.rs", ""),
        (".github/ci.yml", ""),
        ("Makefile", ""),
    ]);
    repo.sh("chown -R 4242:4242 .");
    host.runnerd(&["init", "--repo", repo.arg()]).exits(0).says("src/");
    assert_eq!(repo.path().join(".jern/baseline.json").metadata().unwrap().uid(), 4242);
    host.runnerd(&["init", "--repo", repo.arg()]).exits(2).says("exists");
    repo.commit(&[]);
    repo.sh("chown -R 4242:4242 .");
    let check = host.runnerd(&["policy", "check", "--json", "--repo", repo.arg()]).exits(0).json();
    assert_eq!(check["source"], "baseline");
    assert_eq!(host.run(&repo, &[], "echo x >src/a.rs").receipt("published")["lock"], "none");
    host.run(&repo, &[], "echo x >Makefile").receipt("refused");
}

#[test]
fn without_root_a_policy_can_be_checked_and_an_attempt_says_what_it_needs() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    repo.sh("chown -R 4242:4242 .");
    // The build folder may be closed to other users.
    let copy = host.path("runnerd");
    std::fs::copy(harness::binary(), &copy).unwrap();
    let as_user = |arguments: &[&str]| {
        let mut command = clean(&copy);
        command
            .env("RUNNERD_CONFIG", host.path("config.toml"))
            .args(arguments)
            .current_dir(repo.path())
            .uid(4242)
            .gid(4242);
        // Another test's child may hold the copy open for a moment.
        harness::wait_for("the copy to be closed", || clean(&copy).arg("--version").output().ok());
        finish(&mut command)
    };
    as_user(&["policy", "check"]).exits(0).says("edits_within");
    as_user(&["run", "--", "true"]).exits(2).says("as root");
}

#[test]
fn a_program_of_the_repository_that_cannot_start_is_told_by_what_it_lacks() {
    let host = Host::new();
    let repo = host.repo(&[
        ("plain", "#!/bin/sh\n"),
        ("windows", "#!/bin/sh\r\ntrue\r\n"),
        ("other", "#!/opt/absent/python -u\n"),
    ]);
    repo.sh("chmod +x windows other; git commit -qam Modes; echo true >tool; chmod +x tool");
    let cases = [
        ("./tool", "the repository has no \"tool\""),
        ("/repo/bin/tool", "the repository has no \"bin/tool\""),
        ("./plain", "chmod +x"),
        ("./windows", "Unix line ends"),
        ("./other", "interpreter \"/opt/absent/python\""),
        ("other", "write ./other"),
    ];
    for (program, words) in cases {
        let ran = host.runnerd(&["run", "--json", "--repo", repo.arg(), "--", program]);
        let error = ran.receipt("rejected")["error"].as_str().unwrap().to_owned();
        assert!(error.contains(words), "{error}");
        assert_eq!(error.contains("--read-only"), program == "./other", "{error}");
    }
}
