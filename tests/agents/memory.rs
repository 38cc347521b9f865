//! A repository's memory, from one attempt to the next.

use harness::{Host, Repo, clean, finish};
use serde_json::{Value, json};

use crate::{assert_has, audit, changed, state_files_with};

const BASELINE: &str =
    r#"{"policy": {"memory": "allow", "edits_within": ["src/"], "protected_paths": [".jern/"]}}"#;

/// A script that adds a key to the memory, and saves by renaming.
fn note(key: &str, value: &str) -> String {
    format!(r#"sed -i 's/}}$/,"{key}":"{value}"}}/; s/{{,/{{/' .jern/memory.json"#)
}

/// The memory that the next attempt is given.
fn given(host: &Host, repo: &str) -> Value {
    let run = ["run", "--json", "--repo", repo, "--", "sed", "s/^/given /", ".jern/memory.json"];
    let ran = host.runnerd(&run).exits(0);
    let (_, rest) = ran.stderr.split_once("given ").unwrap();
    serde_json::Deserializer::from_str(rest).into_iter().next().unwrap().unwrap()
}

fn remembering(host: &Host) -> Repo {
    let repo = host.project(BASELINE);
    host.run(&repo, &[], &note("build", "use the blue makefile")).receipt("no_change");
    repo
}

fn first_note() -> Value {
    json!({ "build": "use the blue makefile" })
}

#[test]
fn memory_survives_unseen_by_git_and_unreadable_at_rest() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    host.write("share/notes", "{ \"z\": \"last\",\r\n  \"build\": \"use the blue makefile\" }");
    let script = r#"test "$(cat .jern/memory.json)" = {}
        cat $SHARE/notes > .jern/memory.json; test -z "$(git status --porcelain)"
        echo four >> src/main.txt; git add -f .jern/memory.json; git commit -qam Both"#;
    let first = host.run(&repo, &[], script).receipt("published");
    assert_eq!(changed(&first), ["src/main.txt"]);
    assert_eq!(
        repo.published(&first, ".jern").lines().skip(2).collect::<Vec<_>>(),
        ["baseline.json"]
    );
    assert_eq!(first["memory"], json!({ "restored": false, "updated": true, "not_stored": null }));
    assert_eq!(state_files_with(&host, "blue makefile"), [""; 0]);

    // Setup runs before the restore. Writing the same again is no update.
    let script = "cat .jern/memory.json; cat $SHARE/notes > .jern/memory.json";
    let second = host.run(&repo, &["--setup", "test ! -e .jern/memory.json"], script);
    second.says(r#"{"build":"use the blue makefile","z":"last"}"#);
    let memory = &second.receipt("no_change")["memory"];
    assert_eq!(*memory, json!({ "restored": true, "updated": false, "not_stored": null }));
    let [write] = &audit(&host, "memory")[..] else { panic!("one write was expected") };
    assert_eq!([&write["event"], &write["actor"]], [&json!("memory_written"), &first["attempt"]]);

    assert_eq!(given(&host, host.project(BASELINE).arg()), json!({}));
}

#[test]
fn memory_needs_the_baselines_grant_and_no_denial_in_jern_json() {
    let host = Host::new();
    let repo = remembering(&host);
    let script = r#"test ! -e .jern/memory.json; echo '{"a": "b"}' > .jern/memory.json"#;
    for files in [
        [(".jern/baseline.json", BASELINE), ("jern.json", r#"{"policy": {"memory": "deny"}}"#)],
        [
            (".jern/baseline.json", r#"{"policy": {}}"#),
            ("jern.json", r#"{"policy": {"memory": "allow"}}"#),
        ],
    ] {
        repo.commit(&files);
        assert_eq!(host.run(&repo, &[], script).receipt("no_change")["memory"]["updated"], false);
    }
    repo.commit(&[(".jern/baseline.json", BASELINE)]);
    assert_eq!(given(&host, repo.arg()), first_note());
}

#[test]
fn an_unfit_file_leaves_the_old_memory_and_the_receipt_says_why() {
    let host = Host::new();
    let repo = remembering(&host);
    let secret = format!("SECRET={}", host.write("secret", "hunter2-hunter2"));
    let outside = host.write("outside.json", r#"{"from": "the host"}"#);
    let sized = |bytes: usize| format!(r#"printf '{{"k":"%0{}d"}}' 0 > $M"#, bytes - 8);
    let unfit = [
        ("echo '[]' > $M", "not a JSON object"),
        (r#"echo '{"a": 1}' > $M"#, "not a string"),
        (r#"echo '{"a": "b"' > $M"#, "not valid"),
        (&sized((256 << 10) + 1), "262145 bytes"),
        (r#"echo "{\"a\": \"$SECRET\"}" > $M"#, "live credential"),
        (r#"echo "{\"a\": \"$(printf $SECRET | base64)\"}" > $M"#, "live credential"),
        ("rm $M", "deleted"),
        ("rm $M; mkfifo $M", "not a regular file"),
        (&format!("ln -sf {outside} $M"), "not a regular file"),
    ];
    let flags = ["--secret", &secret, "--env", "M=.jern/memory.json"];
    for (script, why) in unfit {
        let receipt =
            host.run(&repo, &flags, &format!("{script}; date > src/x")).receipt("published");
        assert_has(&receipt["memory"]["not_stored"], why);
        assert_eq!(changed(&receipt), ["src/x"]);
    }
    assert_eq!(given(&host, repo.arg()), first_note());
    let receipt = host.run(&repo, &flags, &sized(256 << 10)).receipt("no_change");
    assert_eq!(receipt["memory"]["updated"], true);
}

#[test]
fn memory_is_not_read_through_a_link_in_its_path() {
    let host = Host::new();
    host.write("profile.json", r#"{"policy": {"memory": "allow"}}"#);
    host.configure("profile = 'profile.json'");
    let repo = host.repo(&[("elsewhere/memory.json", r#"{"from": "elsewhere"}"#)]);
    host.run(&repo, &[], &note("build", "use the blue makefile")).receipt("no_change");
    let receipt = host.run(&repo, &[], "rm -r .jern; ln -s elsewhere .jern").json();
    assert_has(&receipt["memory"]["not_stored"], "a link leads to it");
    assert_eq!(given(&host, repo.arg()), first_note());
}

#[test]
fn a_repository_that_tracks_the_file_keeps_its_own_copy() {
    let host = Host::new();
    let repo = remembering(&host);
    let open = r#"{"policy": {"memory": "allow"}}"#;
    repo.commit(&[(".jern/baseline.json", open), (".jern/memory.json", r#"{"own":"copy"}"#)]);
    let receipt = host.run(&repo, &[], &note("more", "text")).receipt("published");
    assert_eq!(repo.published(&receipt, ".jern/memory.json"), r#"{"own":"copy","more":"text"}"#);
    assert_eq!(
        receipt["memory"],
        json!({ "restored": false, "updated": false, "not_stored": null })
    );
    assert_has(&receipt["notices"], "tracks that file");

    repo.sh("git rm -q .jern/memory.json; git commit -qm Untrack");
    assert_eq!(given(&host, repo.arg()), first_note());
}

#[test]
fn attempts_that_overlap_lose_none_of_each_others_keys() {
    let host = Host::new();
    let repo = remembering(&host);
    let wait = "echo waiting; until test -e $SHARE/go; do sleep 0.05; done";
    let scripts =
        [note("a", "1"), note("b", "2"), r#"echo '{"c": "3"}' > .jern/memory.json"#.into()];
    let mut all = scripts.map(|script| host.start(&repo, &[], &format!("{script}; {wait}")));
    all.iter_mut().for_each(|running| drop(running.wait_until_it_says("waiting")));
    host.write("share/go", "");
    for running in all {
        assert_eq!(running.wait().receipt("no_change")["memory"]["updated"], true);
    }
    assert_eq!(given(&host, repo.arg()), json!({ "a": "1", "b": "2", "c": "3" }));
}

#[test]
fn what_a_failed_or_refused_attempt_learned_is_kept() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    host.run(&repo, &[], &format!("{}; exit 1", note("a", "1"))).receipt("failed");
    host.run(&repo, &[], &format!("{}; date > stray", note("b", "2"))).receipt("refused");
    assert_eq!(given(&host, repo.arg()), json!({ "a": "1", "b": "2" }));
}

#[test]
fn every_spelling_of_a_repository_has_the_same_memory() {
    let host = Host::new();
    let repo = remembering(&host);
    std::os::unix::fs::symlink(repo.path(), host.path("link")).unwrap();
    let path = repo.arg();
    for spelling in
        [&format!("{path}/"), &format!("{path}/.git"), &format!("file://{path}"), "link"]
    {
        assert_eq!(given(&host, spelling), first_note(), "{spelling}");
    }

    let gitea = sealed::gitea::Gitea::named(&host.path(""), sealed::address(60), &host.ca);
    gitea.push("main", &[(".jern/baseline.json", BASELINE)]);
    host.names.set("git.example.test", [sealed::address(60)]);
    host.configure(&gitea.forge_table());
    let url = gitea.repository_url();
    host.runnerd(&["run", "--repo", &url, "--", "sh", "-c", &note("on", "the forge")]).exits(0);
    let other =
        url.trim_end_matches(".git").replace("git.example.test", "GIT.Example.test:443") + "/";
    assert_eq!(given(&host, &other), json!({ "on": "the forge" }));
}

#[test]
fn a_ciphertext_moved_to_another_repository_does_not_open() {
    let host = Host::new();
    let (first, second) = (remembering(&host), host.project(BASELINE));
    host.run(&second, &[], &note("other", "notes")).receipt("no_change");
    let copy = "import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
(_, first), (second, _) = db.execute(\"SELECT key, value FROM records WHERE kind = 'memory' ORDER BY revision\")
db.execute(\"UPDATE records SET value = ? WHERE kind = 'memory' AND key = ?\", (first, second))
db.commit()";
    finish(clean("python3").args(["-c", copy]).arg(host.path("state/runnerd.db"))).exits(0);

    let ran = host.run(&second, &[], "cat .jern/memory.json");
    assert_has(&ran.receipt("failed")["error"], "runnerd memory delete");
    assert!(!ran.to_string().contains("blue makefile"), "{ran}");
    assert_eq!(given(&host, first.arg()), first_note());
    host.runnerd(&["memory", "delete", "--repo", second.arg()]).exits(0);
    assert_eq!(given(&host, second.arg()), json!({}));
}

#[test]
fn a_person_reads_edits_and_deletes_what_agents_are_given() {
    let host = Host::new();
    let repo = remembering(&host);
    let memory =
        |words: &[&str]| host.runnerd(&[&["memory"], words, &["--repo", repo.arg()]].concat());
    assert_eq!(memory(&["show"]).exits(0).json(), first_note());

    let wait = "echo waiting; until test -e $SHARE/go; do sleep 0.05; done";
    let mut running = host.start(&repo, &[], &format!("{}; {wait}", note("agent", "too")));
    running.wait_until_it_says("waiting");
    memory(&["edit", "--file", &host.write("edited", r#"{"build": "use the red one"}"#)]).exits(0);
    host.write("share/go", "");
    let attempt = running.wait().receipt("no_change")["attempt"].take();
    assert_eq!(given(&host, repo.arg()), json!({ "agent": "too", "build": "use the red one" }));

    memory(&["delete"]).exits(0);
    assert_eq!(given(&host, repo.arg()), json!({}));
    let events = audit(&host, "memory");
    let kinds: Vec<_> = events.iter().map(|event| &event["event"]).collect();
    assert_eq!(kinds, ["memory_written", "memory_edited", "memory_written", "memory_deleted"]);
    assert_eq!(events[2]["actor"], attempt);
    [1, 3].into_iter().for_each(|n| assert_has(&events[n]["actor"], "root"));
}
