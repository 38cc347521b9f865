//! `scripts/compare`, which runs a command outside and inside.

use harness::{Host, Ran, Repo, binary, checkout, clean, finish};

fn compare(host: &Host, repo: &Repo, script: &str, flags: &[&str]) -> Ran {
    let mut command = clean(checkout().join("scripts/compare"));
    command.arg("--runnerd").arg(binary()).arg("--config").arg(host.path("config.toml"));
    let ran = finish(command.args([repo.arg(), script]).args(flags));
    assert_eq!(repo.new_branches(), [""; 0], "{ran}");
    ran
}

#[test]
fn times_paths_and_the_order_of_lines_are_no_difference() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {}}"#);
    let script = r"set -e; printf '\033[1m'; pwd; echo $HOME; mktemp; date +'took 0.%Ns'; seq 20 | shuf
                  test $(id -u) != 0; grep -c : /proc/net/dev; echo more >>README.md";
    compare(&host, &repo, script, &[])
        .exits(0)
        .says("outside  exit 0, published, 25 lines")
        .says("inside   exit 0, published, 25 lines");
}

#[test]
fn both_sides_have_the_submodules_the_setup_and_the_variables() {
    let host = Host::new();
    let library = host.repo(&[("word.txt", "held\n")]);
    let repo = host.project(
        r#"{"policy": {}, "environment": {
            "setup": "echo preparing; touch made; echo LATER=exported >>$RUNNERD_ENV",
            "env": {"FIRST": "declared", "LANG": null}, "workdir": "/code/shop"}}"#,
    );
    repo.sh(&format!("git -c protocol.file.allow=always submodule add -q {} lib", library.arg()));
    repo.commit(&[]);
    let script = r#"test "$(cat lib/word.txt) $FIRST $LATER ${LANG-unset} ${PWD##*/} $(ls made)" \
                       = "held declared exported unset shop made" && pwd"#;
    compare(&host, &repo, script, &[]).exits(0).says("outside  exit 0, no_change, 1 lines");
}

#[test]
fn the_output_the_status_and_the_outcome_each_make_a_difference() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {"protected_paths": ["docs/"]}}"#);
    let differs = |script| compare(&host, &repo, script, &["--env", "MORE=1"]).exits(1);
    differs("echo $((7 + MORE)) passed").says("- 7 passed\n+ 8 passed\nThey differ in: output.");
    differs("exit $((3 + MORE))").says("exit 4, failed").says("They differ in: exit status.");
    differs("touch docs/new").says("protected_paths docs/new").says("They differ in: outcome.");
}

#[test]
fn a_command_that_cannot_start_is_no_agreement() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {}}"#);
    compare(&host, &repo, "true", &["--no-such-flag"]).exits(2).says("--no-such-flag");
    compare(&host, &repo, "true", &["--ref", "absent"]).exits(2).says("did not start");
}
