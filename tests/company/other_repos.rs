//! `--with`, and the API's `with`.

use harness::Host;
use harness::daemon::script;
use serde_json::json;

use crate::OPEN;

#[test]
fn they_are_read_only_clones_in_every_phase_and_their_commits_are_signed() {
    let host = Host::new();
    let look = "cat /repos/1/file";
    let baseline =
        json!({ "policy": {}, "test_command": look, "environment": { "require_tests": true } });
    let (repo, library) = (host.project(&baseline.to_string()), host.repo(&[("file", "first\n")]));
    let (inner, first) =
        (host.repo(&[("inner", "nested\n")]), library.sh("git tag v1; git rev-parse HEAD"));
    library.commit(&[("file", "second\n")]);
    library.sh(&format!(
        "git -c protocol.file.allow=always submodule -q add {} sub; git commit -qm Sub",
        inner.arg()
    ));
    library.sh("git clone -q --bare . ../bare.git");
    let agent = "test $(cat /repos/1/file) = first; test $(git -C /repos/1 describe --tags) = v1
        test -z \"$(git -C /repos/1 status --porcelain)\"; git -C /repos/1 fsck
        if touch /repos/1/new || touch /repos/1/file || touch /repos/1/.git/objects/info/new; then exit 1; fi
        git clone -q /repos/bare /tmp/copy; git -C /tmp/copy show v1:file >new; rm README.md";
    for setup in [&[][..], &["--setup", look]] {
        let flags = [&["--with", "repos/1@v1", "--with", "repos/bare.git"], setup].concat();
        let receipt = host.run(&repo, &flags, agent).receipt("published");
        assert_eq!(
            (&receipt["exit_code"], &receipt["change"]["files_edited"]),
            (&json!(0), &json!(2))
        );
        assert_eq!(repo.published(&receipt, "new"), "first");
        assert_eq!(
            receipt["with"][0],
            json!({ "name": "1", "repo": library.arg(), "commit": first })
        );
    }
    host.runnerd(&["export", "last", "bundle"]).exits(0);
    host.write("key.pem", host.runnerd(&["key"]).stdout);
    let verified = host.runnerd(&["verify", "bundle", "--key", "key.pem", "--json"]).json();
    assert_eq!(verified["statement"]["predicate"]["with"][0]["commit"], first);
    host.run(&repo, &["--with", "repos/1"], "cat /repos/1/sub/inner; git -C /repos/1/sub log")
        .says("nested")
        .says("Change");
    host.run(&repo, &[], "test ! -e /repos").receipt("no_change");
}

#[test]
fn a_snapshot_is_for_their_commits_only_and_a_replay_has_the_recorded_ones() {
    let host = Host::new();
    let (repo, library) = (host.project(OPEN), host.repo(&[("file", "first\n")]));
    host.configure("gateway.openai.base_url = 'http://127.0.0.1:9/v1'");
    let flags = [
        "--record",
        "--with",
        library.arg(),
        "--setup",
        "cp /repos/1/file ~/kept",
        "--cache-key",
        "README.md",
    ];
    let run = || host.run(&repo, &flags, "cp ~/kept new").receipt("published");
    let first = run();
    assert_eq!(run()["setup"]["restored"], true);
    library.commit(&[("file", "second\n")]);
    assert_eq!(repo.published(&run(), "new"), "second");
    host.runnerd(&["replay", first["attempt"].as_str().unwrap()]).exits(0);
    assert_eq!(host.runnerd(&["receipt", "last", "--json"]).json()["with"], first["with"]);
}

#[test]
fn a_mistake_rejects_the_attempt_and_a_baseline_cannot_name_one() {
    let host = Host::new();
    let (repo, library) = (host.project(OPEN), host.repo(&[]));
    let rejected =
        |flags: &[&str]| host.run(&repo, flags, "true").receipt("rejected")["error"].to_string();
    assert!(rejected(&["--with", "repos/1@absent"]).contains("names no commit"));
    assert!(rejected(&["--with", "repos/1@"]).contains("add a revision"));
    assert!(rejected(&["--with", "repos/absent"]).contains("repos/absent"));
    assert!(
        rejected(&["--with", "repos/1", "--with", "repos/1@main"]).contains("both be at /repos/1")
    );
    assert!(
        rejected(&["--with", "repos/1", "--workdir", "/repos"]).contains("both be at /repos/1")
    );
    assert!(rejected(&["--with", "repos/1"].repeat(17)).contains("limit of 16"));
    let baseline = json!({ "policy": {}, "environment": { "with": [library.arg()] } });
    repo.commit(&[(".jern/baseline.json", &baseline.to_string())]);
    let ran = host.run(&repo, &[], "cat /repos/1/.git/HEAD");
    assert!(ran.json()["with"].is_null() && !ran.stderr.contains("refs/heads"));
}

#[test]
fn the_api_takes_as_many_as_the_limit_from_under_api_repos() {
    let host = Host::new();
    let (repo, outside) = (host.project(OPEN), harness::Repo::new(host.path("outside"), &[]));
    let all: Vec<_> =
        (0..16).map(|_| format!("{}@main", host.repo(&[("file", "x\n")]).arg())).collect();
    host.configure("api.repos = ['repos']");
    let (_daemon, api) = (host.serve(), host.api());
    let mut body = script(&repo, "cat /repos/*/file >new");
    body["with"] = json!([format!("{}@main", outside.arg())]);
    api.post("/v1/attempts", &body).problem(403, "api.repos");
    body["with"] = json!(all);
    assert_eq!(api.receipt(&api.submit(&body), "published")["change"]["lines_changed"], 16);
}
