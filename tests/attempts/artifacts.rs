//! Files that are kept beside the change.

use std::fs;

use harness::{Host, clean, finish};
use serde_json::{Value, json};

use crate::{OPEN, SECRET, all_evidence, files, id, rows, secret, verify};

const BASELINE: &str = r#"{"policy": {"edits_within": ["src/"]}, "environment": {"artifacts": ["reports/", "*.txt"]}}"#;

fn kept(receipt: &Value) -> Vec<String> {
    rows(&receipt["artifacts"]["files"], &["path", "bytes"])
}

fn withheld(receipt: &Value) -> Vec<String> {
    rows(&receipt["artifacts"]["withheld"], &["path", "why"])
}

#[test]
fn untracked_matches_are_no_part_of_the_change_and_are_signed_and_encrypted() {
    let host = Host::new();
    let repo = host.project(BASELINE);
    repo.commit(&[(".gitignore", "out/\n")]);
    let script = "mkdir -p reports/deep out $RUNNERD_ARTIFACTS/reports; echo confidential >'reports/deep/a é.xml'
        echo 1 | tee out/shot.png out/other src/new.txt $RUNNERD_ARTIFACTS/note src/main.txt; attempt check";
    let receipt = host.run(&repo, &["--artifact", "*.png"], script).receipt("published");
    assert_eq!(files(&receipt), ["modified src/main.txt 4"]);
    assert_eq!(
        kept(&receipt),
        ["note 2", "out/shot.png 2", "reports/deep/a é.xml 13", "src/new.txt 2"]
    );
    host.runnerd(&["receipt", "last"]).says("4 of at most 1000 files, 19 B of at most 100.0 MiB");
    finish(
        clean("grep")
            .args(["-rq", "confidential", "--include=*.enc"])
            .arg(host.path("state/attempts")),
    )
    .exits(1);

    host.runnerd(&["artifacts", "last"]).exits(0).says("13 B  reports/deep/a é.xml");
    host.runnerd(&["artifacts", "last", "out"]).exits(0).says("Wrote 4 files");
    assert_eq!(
        fs::read_to_string(host.path("out/reports/deep/a é.xml")).unwrap(),
        "confidential\n"
    );
    host.runnerd(&["artifacts", "last", "out"]).exits(1).says("not empty");

    verify(&host, &receipt, &[]).exits(0);
    let bundle = |path: &str| format!("{}/artifacts/{path}", id(&receipt));
    host.write(&bundle("out/extra"), "");
    verify(&host, &receipt, &[])
        .exits(1)
        .says("artifacts/out/extra is in the bundle but was not signed");
    fs::remove_file(host.path(&bundle("out/extra"))).unwrap();
    host.write(&bundle("note"), "2\n");
    verify(&host, &receipt, &[]).exits(1).says("artifacts/note was altered");
    fs::remove_dir_all(host.path(&bundle("out"))).unwrap();
    std::os::unix::fs::symlink(host.path("out/out"), host.path(&bundle("out"))).unwrap();
    verify(&host, &receipt, &[]).exits(1).says("artifacts/out is not a regular file");
}

#[test]
fn they_are_kept_whatever_the_outcome() {
    let host = Host::new();
    let (repo, write) =
        (host.project(BASELINE), "echo 1 >$RUNNERD_ARTIFACTS/a.txt; echo 22 >a.txt");
    for (rest, outcome) in [("true", "no_change"), ("exit 1", "failed"), ("touch stray", "refused")]
    {
        assert_eq!(
            kept(&host.run(&repo, &[], &format!("{write}; {rest}")).receipt(outcome)),
            ["a.txt 2", "_a.txt 3"]
        );
    }
    let mut running = host.start(&repo, &[], &format!("{write}; echo waiting; sleep 100"));
    running.wait_until_it_says("waiting");
    running.signal("TERM");
    assert_eq!(kept(&running.wait().receipt("failed")).len(), 2);
    let setup =
        host.run(&repo, &["--setup", &format!("{write}; exit 1")], "true").receipt("failed");
    assert_eq!(kept(&setup), ["setup/a.txt 2", "setup/_a.txt 3"]);
    let forged = "cd $RUNNERD_ARTIFACTS; mkdir test_command; touch setup test_command/passed";
    assert_eq!(
        kept(&host.run(&repo, &[], forged).receipt("no_change")),
        ["_setup 0", "_test_command/passed 0"]
    );
    assert_eq!(host.run(&repo, &[], "true").receipt("no_change")["artifacts"], json!(null));
    host.run(&repo, &["--artifact", "../x"], "true").says("artifact pattern").receipt("rejected");
}

#[test]
fn links_credentials_and_unsafe_names_are_withheld_by_name() {
    let host = Host::new();
    let script = r#"cd $RUNNERD_ARTIFACTS; ln -s /etc/passwd file-link; ln -s /etc folder-link; mkfifo pipe
        echo $TOKEN | base64 >encoded; touch "name-$TOKEN" "$(printf 'esc\033[2J')" closed; chmod 0 closed
        mkdir .GIT; touch .GIT/config"#;
    let receipt =
        host.run(&host.project(OPEN), &["--secret", &secret(&host)], script).receipt("no_change");
    let expected = [
        ".GIT/config its name is not safe to write",
        "encoded it holds a live credential",
        r"esc\u{1b}[2J its name is not safe to write",
        "file-link it is a link",
        "folder-link it is a link",
        "name-[masked] its name holds a live credential",
        "pipe it is not a regular file",
    ];
    assert_eq!(
        (withheld(&receipt), kept(&receipt)),
        (expected.map(String::from).into(), vec!["closed 0".into()])
    );
    assert!(!all_evidence(&host, &receipt).contains(SECRET));
    host.runnerd(&["artifacts", "last"])
        .exits(0)
        .says("Withheld encoded: it holds a live credential.");
}

#[test]
fn the_limits_on_number_and_size_are_on_the_receipt() {
    let host = Host::new();
    host.configure("limits = { artifact_files = 3, artifact_size = '1KiB' }");
    let script = "cd $RUNNERD_ARTIFACTS; truncate -s 1T a-huge; truncate -s 600 b c; touch $(seq -f d%03g 300)";
    let receipt = host.run(&host.project(OPEN), &[], script).receipt("no_change");
    assert_eq!(kept(&receipt), ["b 600", "d001 0", "d002 0"]);
    assert_eq!(
        withheld(&receipt)[..3],
        [
            "a-huge it is over limits.artifact_size",
            "c it is over limits.artifact_size",
            "d003 it is over limits.artifact_files"
        ]
    );
    host.runnerd(&["receipt", "last"])
        .says("3 of at most 3 files, 600 B of at most 1.0 KiB, 300 withheld");
}
