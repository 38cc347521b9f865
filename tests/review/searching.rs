//! `list` and `log`.

use std::process::Stdio;

use harness::{Running, wait_for};
use serde_json::json;

use crate::fixture::*;

#[test]
fn a_reviewer_finds_what_was_reached_and_tried_across_attempts() {
    let fixture = Fixture::new();
    let published = fixture.published();
    let between = jiff::Timestamp::now().to_string();
    let refused = fixture.refused();
    let other = fixture.host.project(BASELINE);
    let elsewhere = id(&fixture.host.run(&other, &[], "true").receipt("no_change"));

    let attempts = |flags: &[&str]| {
        column(&fixture.lines(&[&["log", "--denied"], flags].concat()), "attempt").join(" ")
    };
    assert_eq!(attempts(&[]), [&*published, &refused, &refused].join(" "));
    assert_eq!(attempts(&[&published]), published);
    assert_eq!(attempts(&["--until", &between]), published);
    assert_eq!(attempts(&["--since", &between]), [&*refused, &refused].join(" "));
    assert_eq!(attempts(&["--since", "1h", "--repo", "repos/2"]), attempts(&[]));
    assert_eq!(attempts(&["--repo", other.arg()]), "");
    assert_eq!(attempts(&["--host", DOCS]), "");
    assert_eq!(column(&fixture.lines(&["log", "--allowed"]), "host"), [PACKAGES, DOCS, DOCS]);
    let setup = fixture.lines(&["log", "--phase", "setup"]);
    assert_eq!(column(&setup, "event"), ["egress", "connection_ended"]);
    assert_eq!(fixture.lines(&["log", "--host", "PACKAGES.example.test"]), setup);

    let stored = fixture.host.path(&format!("state/attempts/{refused}/events.jsonl"));
    assert_eq!(
        fixture.ok(&["log", &refused, "--json"]).stdout,
        std::fs::read_to_string(stored).unwrap()
    );
    fixture
        .ok(&["log", "--denied"])
        .says("deny paste.example.test:443 (agent, connect): not_allowed");
    let table = fixture.ok(&["log", "--denied", "--csv"]).stdout;
    let rows = csv::Reader::from_reader(table.as_bytes()).into_records();
    assert_eq!(rows.map(|row| row.unwrap()[6].to_owned()).collect::<Vec<_>>(), [PASTE; 3]);

    let hosts = fixture.lines(&["log", "--summary"]);
    assert_eq!(column(&hosts, "host"), [PASTE, DOCS, PACKAGES]);
    assert_eq!([&hosts[0]["denials"], &hosts[1]["connections"]], [3, 2]);
    let sent = |attempt: &str| {
        let receipt = fixture.ok(&["receipt", attempt, "--json"]).json();
        receipt["network"]["allowed"][0]["bytes_up"].as_u64().unwrap()
    };
    assert_eq!(hosts[1]["bytes_up"], sent(&published) + sent(&refused));
    assert_eq!(hosts[1]["first_ever_attempt"], json!(published));
    fixture.ok(&["log", "--summary"]).says(&format!("large upload by {refused}"));

    let listed = |flags: &[&str]| {
        let receipts = fixture.ok(&[&["list", "--json"], flags].concat()).json();
        column(receipts.as_array().unwrap(), "attempt").join(" ")
    };
    assert_eq!(listed(&[]), [&*elsewhere, &refused, &published].join(" "));
    assert_eq!(listed(&["--outcome", "refused"]), refused);
    assert_eq!(listed(&["--host", PACKAGES]), published);
    assert_eq!(listed(&["--denied", "-n", "1"]), refused);
    std::fs::remove_dir_all(other.path()).unwrap();
    assert_eq!(listed(&["--repo", "repos/3/"]), elsewhere);
    fixture.ok(&["list"]).says("Count to four").says("no_change");
}

#[test]
fn a_mistake_in_a_search_is_named_and_never_reads_as_no_traffic() {
    let fixture = Fixture::new();
    let refuse = |arguments: &[&str], words| {
        assert_eq!(fixture.host.runnerd(arguments).exits(2).says(words).stdout, "");
    };
    refuse(&["log", "att_0"], "there is no attempt att_0");
    refuse(&["log", "../keys"], "is not an attempt's id");
    refuse(&["log", "--since", "lately"], "such as 90m");
    refuse(&["log", "--repo", "nowhere"], "no attempt ran on nowhere");
    refuse(&["log", "--json", "--csv"], "cannot be used with");
    assert_eq!(fixture.ok(&["log", "--host", DOCS, "--repo", fixture.repo.arg()]).stdout, "");
    assert_eq!(fixture.ok(&["list", "--json"]).json(), json!([]));
}

#[test]
fn following_shows_events_as_they_come_and_ends_with_the_attempt() {
    let fixture = Fixture::new();
    let follow = |flags: &[&str]| {
        Running::start(&mut fixture.host.command(&[&["log", "--follow", "--json"], flags].concat()))
    };
    let mut denials = follow(&["--denied"]);
    let script = format!("curl -s https://{PASTE}/ || until [ -e $SHARE/go ]; do sleep 0.05; done");
    let attempt = fixture.host.start(&fixture.repo, &[], &script);
    let running = id(&denials.wait_until_it_says("}\n").json());
    fixture.ok(&["list"]).says("running");
    fixture.host.runnerd(&["export", &running, "bundle"]).exits(2).says("still running");
    let mut all = follow(&[&running]);
    all.wait_until_it_says(PASTE);
    fixture.host.write("share/go", "");
    attempt.wait().receipt("no_change");
    assert_eq!(all.wait().exits(0).stdout, fixture.ok(&["log", &running, "--json"]).stdout);
    assert_eq!(denials.so_far().stdout.lines().count(), 1);
}

#[test]
fn a_closed_pipe_ends_a_listing_quietly_even_with_nothing_to_print() {
    let fixture = Fixture::new();
    fixture.run("no_change", &[], "true");
    for arguments in
        [&["log"][..], &["list"], &["audit", "--csv"], &["log", "--follow", "--denied"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = fixture.host.command(arguments);
        let mut child = command.stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
        wait_for("the listing to end", || child.try_wait().unwrap());
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{arguments:?}");
    }
}

#[test]
fn a_search_that_lacks_events_says_so_and_fails() {
    let fixture = Fixture::new();
    let [first, second] = [(); 2].map(|()| fixture.run("no_change", &[], &format!("get {PASTE}")));
    assert_eq!(fixture.lines(&["log", "--denied"]).len(), 2);
    fixture.alter(&format!("state/attempts/{first}/events.jsonl"), "\"paste.", "\"taste.");
    for _ in ["as indexed", "rebuilt"] {
        let ran = fixture.host.runnerd(&["log", "--denied"]).exits(1);
        ran.says(&format!("the log of {first} is not whole")).says(&second);
        fixture.ok(&["log", &second]);
        std::fs::remove_file(fixture.host.path("state/index.db")).unwrap();
    }
    fixture.host.runnerd(&["export", &first, "bundle"]).exits(1).says("was altered");
    assert!(!fixture.host.path("bundle").exists());
}
