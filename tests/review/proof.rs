//! `export`, `key`, `verify` and `audit`.

use std::fs;
use std::os::unix::process::CommandExt;

use harness::{Ran, binary, clean, finish};

use crate::scene::*;

const NOBODY: u32 = 65534;

fn exported(scene: &Scene, attempt: &str) {
    scene.ok(&["export", attempt, "bundle"]);
    scene.host.write("runner.pem", scene.ok(&["key"]).stdout);
}

fn verify(scene: &Scene, flags: &[&str]) -> Ran {
    scene.host.runnerd(&[&["verify", "bundle", "--key", "runner.pem"], flags].concat())
}

#[test]
fn a_bundle_and_its_commit_verify_without_root_state_or_configuration() {
    let scene = Scene::new();
    let attempt = scene.published();
    exported(&scene, &attempt);
    let mut names: Vec<_> = fs::read_dir(scene.host.path("bundle"))
        .unwrap()
        .map(|file| file.unwrap().file_name())
        .collect();
    names.sort();
    assert_eq!(
        names,
        ["change.patch", "events.jsonl", "output.log", "receipt.dsse.json", "receipt.json"]
    );
    assert_eq!(fs::read_to_string(scene.host.path("bundle/output.log")).unwrap(), "All done.\n");
    scene.host.runnerd(&["export", &attempt, "bundle"]).exits(1).says("it is not empty");

    // As a pull request's check has it: a clone, a bundle, a key and the binary.
    let branch = format!("runnerd/{attempt}");
    scene
        .repo
        .sh(&format!("git clone -q -b {branch} . ../../clone; chown -R {NOBODY} ../../clone"));
    fs::remove_dir_all(scene.host.path("state")).unwrap();
    // A copy made by this process could still be open in another thread's child, and then not run.
    finish(clean("cp").arg(binary()).arg(scene.host.path("runnerd"))).exits(0);
    let check = |rev: &str| {
        let mut command = clean(scene.host.path("runnerd"));
        command.uid(NOBODY).gid(NOBODY).current_dir(scene.host.path(""));
        command.env("RUNNERD_CONFIG", "absent.toml").args(["verify", "bundle"]);
        finish(command.args(["--key", "runner.pem", "--repo", "clone", "--commit", rev]))
    };
    let commit = scene.repo.sh(&format!("git rev-parse {branch}"));
    check("HEAD").exits(0).says(&format!("{commit} is the one that passed the gate"));
    check("HEAD~1")
        .exits(1)
        .says(&format!("is not the one that passed the gate, which is {commit}"));
    check("absent").exits(2).says("absent");

    // The same tree on the same parent is still another commit.
    let twin = scene.repo.sh(&format!("git commit-tree -p main -m Other '{branch}^{{tree}}'"));
    verify(&scene, &["--repo", scene.repo.arg(), "--commit", &twin])
        .exits(1)
        .says("is not the one");
    let proved =
        verify(&scene, &["--json", "--repo", scene.repo.arg(), "--commit", &branch]).exits(0);
    assert_eq!(proved.json()["statement"]["predicate"]["published_commit"], *commit);
}

#[test]
fn any_change_to_a_bundle_fails_with_its_cause() {
    let scene = Scene::new();
    exported(&scene, &scene.refused());
    verify(&scene, &[]).exits(0).says("refused");
    verify(&scene, &["--repo", scene.repo.arg(), "--commit", "main"])
        .exits(1)
        .says("no commit passed");

    let log = fs::read_to_string(scene.host.path("bundle/events.jsonl")).unwrap();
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
        scene.host.write("bundle/events.jsonl", changed);
        assert_eq!(verify(&scene, &[]).exits(1).says(&words).stdout, "");
    }
    scene.host.write("bundle/events.jsonl", log);
    for name in ["change.patch", "output.log", "receipt.json", "receipt.dsse.json"] {
        let file = format!("bundle/{name}");
        let original = fs::read(scene.host.path(&file)).unwrap();
        scene.host.write(&file, [&original, &b" "[..]].concat());
        assert_eq!(verify(&scene, &["--json"]).exits(1).says(name).json()["verified"], false);
        scene.host.write(&file, original);
    }
    verify(&scene, &[]).exits(0);

    // Elsewhere a closed pipe is no failure. Here it must not turn one into a success.
    scene.host.write("bundle/extra", "");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = scene.host.command(&["verify", "bundle", "--key", "runner.pem", "--json"]);
    finish(command.stdout(writer)).exits(1).says("extra is in the bundle but was not signed");
}

#[test]
fn evidence_from_before_a_rotation_still_verifies_and_the_rotation_is_audited() {
    let scene = Scene::new();
    let old = scene.run("no_change", &[], "true");
    let before = scene.ok(&["key"]).stdout;
    let after = scene.ok(&["key", "--rotate"]).stdout;
    assert!(after.ends_with(&before) && after != before);
    exported(&scene, &old);
    verify(&scene, &[]).exits(0);

    fs::remove_dir_all(scene.host.path("bundle")).unwrap();
    exported(&scene, &scene.run("no_change", &[], "true"));
    scene.host.write("runner.pem", &before);
    verify(&scene, &[]).exits(1).says("is not among the given keys");
    scene.host.write("saved.pem", format!("\u{feff}{}", after.replace('\n', "\r\n")));
    verify(&scene, &["--key", "saved.pem"]).exits(0);
    verify(&scene, &["--key", "config.toml"]).exits(2).says("save the output of `runnerd key`");
    verify(&scene, &["--key", "absent.pem"]).exits(2).says("cannot read keys from absent.pem");

    scene.ok(&["key", "--rotate"]);
    let rotations = column(&scene.lines(&["audit", "--actor", "root"]), "event").join(" ");
    assert_eq!(rotations.matches("key_rotated").count(), 2);
    assert_eq!(scene.lines(&["audit", "--actor", "other"]).len(), 0);
    scene.ok(&["audit"]).says("rotated the signing key").says("The chain holds");
    scene.alter("state/audit.jsonl", "\"root\"", "\"other\"");
    scene.host.runnerd(&["audit"]).exits(1).says("event 1 was altered");
}

#[test]
fn an_attempt_whose_runner_was_killed_verifies_and_says_that_it_was_cut_short() {
    let scene = Scene::new();
    let mut running = scene.host.start(&scene.repo, &[], "echo started; sleep 100");
    running.wait_until_it_says("started");
    running.signal("KILL");
    running.wait();
    exported(&scene, &id(&scene.ok(&["list", "--json"]).json()[0]));
    verify(&scene, &[]).exits(0).says("failed; the runner stopped before its end");
}
