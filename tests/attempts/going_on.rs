//! `--from`.

use harness::Host;
use serde_json::json;

use crate::lfs::with_lfs;
use crate::{OPEN, SRC_ONLY, files, id, notices, secret, verify, violations};

/// Every kind of edit: content, mode, deletion, a link, a binary, odd names, and a change of type.
const EDITS: &str = r#"echo four >>src/main.txt; chmod +x src/main.txt; rm -r docs; echo file >docs
    rm README.md; mkdir README.md; ln -s ../docs README.md/link; printf 'a\0b' >src/binary
    printf 'no end' >"$(printf 'src/a "b"\té')"; : >src/empty; printf 'x\r\n' >src/crlf; echo '[masked]' >src/plain"#;

#[test]
fn the_whole_change_of_a_failed_attempt_is_in_place_on_its_own_commit() {
    let host = Host::new();
    let repo = host.project(OPEN);
    repo.commit(&[(".gitattributes", "*.txt eol=crlf\n")]);
    let direct = host.run(&repo, &[], EDITS).receipt("published");
    let failed =
        host.run(&repo, &["--task", "Edit it all"], &format!("{EDITS}; exit 1")).receipt("failed");
    repo.commit(&[("later", "")]);
    let receipt = host
        .run(&repo, &["--from", "last"], "test ! -e later; test -x src/main.txt")
        .receipt("published");
    assert_eq!(receipt["publishing"]["tree"], direct["publishing"]["tree"]);
    assert_eq!(
        receipt["starting_change"],
        json!({ "from": id(&failed), "files": 10, "incomplete": [] })
    );
    assert_eq!(
        json!([receipt["task"], receipt["base_commit"]]),
        json!(["Edit it all", failed["base_commit"]])
    );
    verify(&host, &receipt, &[]).exits(0);
}

#[test]
fn refused_work_is_judged_again_and_a_corrected_baseline_rescues_it() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    let refused = host
        .run(&repo, &["--lock", "none"], "echo more | tee -a src/main.txt README.md")
        .receipt("refused");
    repo.commit(&[(".jern/baseline.json", r#"{"policy": {"edits_within": ["src/", "*.md"]}}"#)]);
    let from = ["--from", &id(&refused)[4..]];
    assert_eq!(
        violations(&host.run(&repo, &from, "true").receipt("refused")),
        ["edits_within README.md baseline"]
    );
    // Under the lock too, the agent can undo what it may not keep.
    let undone = host.run(&repo, &from, "git show HEAD:README.md >README.md").receipt("published");
    assert_eq!(files(&undone), ["modified src/main.txt 1"]);
    let rescued = host
        .run(&repo, &[&from[..], &["--policy-ref", "main"]].concat(), "true")
        .receipt("published");
    assert_eq!(files(&rescued), ["modified README.md 1", "modified src/main.txt 1"]);
}

#[test]
fn the_earlier_attempts_policy_commit_still_holds() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    let strict = repo.sh("git rev-parse HEAD");
    repo.commit(&[(".jern/baseline.json", OPEN)]);
    host.run(&repo, &["--policy-ref", &strict], "touch stray").receipt("refused");
    host.run(&repo, &["--from", "last"], "true").receipt("refused");
}

#[test]
fn setup_and_its_snapshot_never_see_the_change() {
    let host = Host::new();
    let repo = host.project(OPEN);
    host.run(&repo, &[], "echo planted >new").receipt("published");
    let setup = ["--setup", "ls >~/seen", "--cache-key", "README.md"];
    let made = host
        .run(&repo, &[&setup[..], &["--from", "last"]].concat(), "! grep new ~/seen && test -e new")
        .receipt("published");
    let next = host.run(&repo, &setup, "test ! -e new").receipt("no_change");
    assert_eq!(
        json!([made["setup"]["snapshot_kept"], next["setup"]["restored"]]),
        json!([true, true])
    );
}

#[test]
fn files_that_lost_a_credential_or_were_never_stored_are_named() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let script = r"echo key=$TOKEN >src/config; printf '\0%s' $TOKEN >src/binary; mkfifo src/pipe; echo fine >src/fine";
    host.run(&repo, &["--secret", &secret(&host)], script).receipt("refused");
    let ran = host.run(&repo, &["--from", "last"], "cat src/config src/fine; rm src/config");
    let receipt = ran.says("key=[masked]\nfine\n").receipt("published");
    assert_eq!(
        receipt["starting_change"]["incomplete"],
        json!(["src/binary", "src/config", "src/pipe"])
    );
    assert!(notices(&receipt).contains("src/binary, src/config, src/pipe"));
    assert_eq!(files(&receipt), ["added src/fine 1"]);
}

#[test]
fn a_refused_lfs_file_comes_back_with_its_content() {
    let host = Host::new();
    let repo = with_lfs(&host, SRC_ONLY);
    host.run(&repo, &[], "echo large >src/new.bin; touch stray").receipt("refused");
    let receipt = host
        .run(&repo, &["--from", "last"], "rm stray; cat src/new.bin")
        .says("large")
        .receipt("published");
    assert!(repo.published(&receipt, "src/new.bin").starts_with("version https://git-lfs"));
}

#[test]
fn an_attempt_that_cannot_be_continued_is_rejected_with_the_reason() {
    let host = Host::new();
    let (repo, other) = (host.project(OPEN), host.project(OPEN));
    let rejects = |repo, flags: &[&str], why| {
        drop(host.run(repo, flags, "true").says(why).receipt("rejected"))
    };
    rejects(&repo, &["--from", "last"], "no attempt yet");
    rejects(&repo, &["--from", "att_ffff"], "no attempt att_ffff");
    host.run(&repo, &[], "touch new").receipt("published");
    rejects(&other, &["--from", "last"], "another repository");
    rejects(&repo, &["--from", "last", "--ref", "main"], "not both");
    rejects(&repo, &["--from", "last", "--uncommitted"], "not both");
    let mut running = host.start(&repo, &[], "echo waiting; sleep 100");
    running.wait_until_it_says("waiting");
    rejects(&repo, &["--from", "last"], "still running");
    rejects(&repo, &["--from", "att_0"], "give more of the id");
    running.signal("KILL");
    running.wait();
    let receipt = host.run(&repo, &["--from", "last"], "true").receipt("no_change");
    assert!(notices(&receipt).contains("none of it was stored"), "{receipt}");
}

#[test]
fn an_attempt_that_failed_in_setup_passes_on_the_change_and_the_ref_that_it_was_given() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let first = host.run(&repo, &["--ref", "main"], "touch src/new; exit 1").receipt("failed");
    host.run(&repo, &["--from", "last", "--setup", "false"], "true").receipt("failed");
    let receipt = host.run(&repo, &["--from", "last"], "true").receipt("published");
    assert_eq!(files(&receipt), ["added src/new 0"]);
    assert_eq!(receipt["starting_change"]["from"], id(&first));
    host.runnerd(&["log", "last", "--json"]).says(r#""ref":"main""#);
}

#[test]
fn attributes_cannot_make_a_stored_change_fill_the_disk() {
    let host = Host::new();
    let repo = host.project(OPEN);
    repo.commit(&[(".gitattributes", "*.id ident\n")]);
    let script =
        "yes '$Id$' | tr -d '\\n' | head -c 4M | tee $(seq -f %g.id 14) >/dev/null; exit 1";
    host.run(&repo, &[], script).receipt("failed");
    host.run(&repo, &["--from", "last"], "true").says("over 512 MiB").receipt("rejected");
}
