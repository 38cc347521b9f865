//! `export`, `key`, `verify` and `audit`.

use std::fs;
use std::os::unix::process::CommandExt;

use harness::{Ran, binary, clean, finish};

use crate::fixture::*;

const NOBODY: u32 = 65534;

fn exported(fixture: &Fixture, attempt: &str) {
    fixture.ok(&["export", attempt, "bundle"]);
    fixture.host.write("runner.pem", fixture.ok(&["key"]).stdout);
}

fn verify(fixture: &Fixture, flags: &[&str]) -> Ran {
    fixture.host.runnerd(&[&["verify", "bundle", "--key", "runner.pem"], flags].concat())
}

#[test]
fn a_bundle_and_its_commit_verify_without_root_state_or_configuration() {
    let fixture = Fixture::new();
    let attempt = fixture.published();
    exported(&fixture, &attempt);
    let mut names: Vec<_> = fs::read_dir(fixture.host.path("bundle"))
        .unwrap()
        .map(|file| file.unwrap().file_name())
        .collect();
    names.sort();
    assert_eq!(
        names,
        [
            "artifacts",
            "change.patch",
            "events.jsonl",
            "output.log",
            "receipt.dsse.json",
            "receipt.json"
        ]
    );
    assert_eq!(fs::read_to_string(fixture.host.path("bundle/output.log")).unwrap(), "All done.\n");
    fixture.host.runnerd(&["export", &attempt, "bundle"]).exits(1).says("it is not empty");

    // As a pull request's check has it: a clone, a bundle, a key and the binary.
    let branch = format!("runnerd/{attempt}");
    fixture
        .repo
        .sh(&format!("git clone -q -b {branch} . ../../clone; chown -R {NOBODY} ../../clone"));
    fs::remove_dir_all(fixture.host.path("state")).unwrap();
    // A copy made by this process could still be open in another thread's child, and then not run.
    finish(clean("cp").arg(binary()).arg(fixture.host.path("runnerd"))).exits(0);
    let check = |rev: &str| {
        let mut command = clean(fixture.host.path("runnerd"));
        command.uid(NOBODY).gid(NOBODY).current_dir(fixture.host.path(""));
        command.env("RUNNERD_CONFIG", "absent.toml").args(["verify", "bundle"]);
        finish(command.args(["--key", "runner.pem", "--repo", "clone", "--commit", rev]))
    };
    let commit = fixture.repo.sh(&format!("git rev-parse {branch}"));
    check("HEAD").exits(0).says(&format!("{commit} is the one that passed the gate"));
    check("HEAD~1")
        .exits(1)
        .says(&format!("is not the one that passed the gate, which is {commit}"));
    check("absent").exits(2).says("absent");

    // The same tree on the same parent is still another commit.
    let twin = fixture.repo.sh(&format!("git commit-tree -p main -m Other '{branch}^{{tree}}'"));
    verify(&fixture, &["--repo", fixture.repo.arg(), "--commit", &twin])
        .exits(1)
        .says("is not the one");
    let proved =
        verify(&fixture, &["--json", "--repo", fixture.repo.arg(), "--commit", &branch]).exits(0);
    assert_eq!(proved.json()["statement"]["predicate"]["published_commit"], *commit);
}

#[test]
fn any_change_to_a_bundle_fails_with_its_cause() {
    let fixture = Fixture::new();
    exported(&fixture, &fixture.refused());
    verify(&fixture, &[]).exits(0).says("refused");
    verify(&fixture, &["--repo", fixture.repo.arg(), "--commit", "main"])
        .exits(1)
        .says("no commit passed");

    let log = fs::read_to_string(fixture.host.path("bundle/events.jsonl")).unwrap();
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let denial =
        lines.iter().position(|line| line.contains(PASTE) && line.contains("deny")).unwrap();
    let (before, after) = (lines[..denial].concat(), lines[denial + 2..].concat());
    let (this, next, number) = (lines[denial], lines[denial + 1], denial + 1);
    for (changed, words) in [
        (
            [&before, &this.replace("paste", "taste"), next, &after].concat(),
            format!("event {number} was altered"),
        ),
        ([&before, next, &after].concat(), format!("event {number} is missing")),
        ([&before, next, this, &after].concat(), "out of order".into()),
        ([&log, this].concat(), "goes on after event".into()),
        (before.clone(), "was cut short".into()),
    ] {
        fixture.host.write("bundle/events.jsonl", changed);
        assert_eq!(verify(&fixture, &[]).exits(1).says(&words).stdout, "");
    }
    fixture.host.write("bundle/events.jsonl", log);
    for name in ["change.patch", "output.log", "receipt.json", "receipt.dsse.json"] {
        let file = format!("bundle/{name}");
        let original = fs::read(fixture.host.path(&file)).unwrap();
        fixture.host.write(&file, [&original, &b" "[..]].concat());
        assert_eq!(verify(&fixture, &["--json"]).exits(1).says(name).json()["verified"], false);
        fixture.host.write(&file, original);
    }
    verify(&fixture, &[]).exits(0);

    // Elsewhere a closed pipe is no failure. Here it must not turn one into a success.
    fixture.host.write("bundle/extra", "");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = fixture.host.command(&["verify", "bundle", "--key", "runner.pem", "--json"]);
    finish(command.stdout(writer)).exits(1).says("extra is in the bundle but was not signed");
}

#[test]
fn evidence_from_before_a_rotation_still_verifies_and_the_rotation_is_audited() {
    let fixture = Fixture::new();
    let old = fixture.run("no_change", &[], "true");
    let before = fixture.ok(&["key"]).stdout;
    let after = fixture.ok(&["key", "--rotate"]).stdout;
    assert!(after.ends_with(&before) && after != before);
    exported(&fixture, &old);
    verify(&fixture, &[]).exits(0);

    fs::remove_dir_all(fixture.host.path("bundle")).unwrap();
    exported(&fixture, &fixture.run("no_change", &[], "true"));
    fixture.host.write("runner.pem", &before);
    verify(&fixture, &[]).exits(1).says("is not among the given keys");
    fixture.host.write("saved.pem", format!("\u{feff}{}", after.replace('\n', "\r\n")));
    verify(&fixture, &["--key", "saved.pem"]).exits(0);
    verify(&fixture, &["--key", "config.toml"]).exits(2).says("save the output of `runnerd key`");
    verify(&fixture, &["--key", "absent.pem"]).exits(2).says("cannot read keys from absent.pem");

    fixture.ok(&["key", "--rotate"]);
    let rotations = column(&fixture.lines(&["audit", "--actor", "root"]), "event").join(" ");
    assert_eq!(rotations.matches("key_rotated").count(), 2);
    assert_eq!(fixture.lines(&["audit", "--actor", "other"]).len(), 0);
    fixture.ok(&["audit"]).says("rotated the signing key").says("The chain holds");
    fixture.alter("state/audit.jsonl", "\"root\"", "\"other\"");
    fixture.host.runnerd(&["audit"]).exits(1).says("event 1 was altered");
}

#[test]
fn an_attempt_whose_runner_was_killed_verifies_and_says_that_it_was_cut_short() {
    let fixture = Fixture::new();
    let mut running = fixture.host.start(&fixture.repo, &[], "echo started; sleep 100");
    running.wait_until_it_says("started");
    running.signal("KILL");
    running.wait();
    exported(&fixture, &id(&fixture.ok(&["list", "--json"]).json()[0]));
    verify(&fixture, &[]).exits(0).says("failed; the runner stopped before its end");
}
