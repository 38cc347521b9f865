//! What reviewers' own tools are fed: OCSF, a cursor, and a signed audit log.

use harness::{Running, checkout, clean, finish, tool};
use serde_json::Value;

use crate::fixture::*;
use crate::hostile;

#[test]
fn every_event_is_valid_by_the_ocsf_schemas_own_definitions() {
    let fixture = Fixture::new();
    fixture.published();
    fixture.refused();
    fixture.run(
        "no_change",
        &[],
        "for n in $(seq 300); do getent hosts a.example.test || true; done",
    );
    hostile::plant(&fixture.host);
    let ocsf = fixture.ok(&["log", "--ocsf"]).stdout;
    assert_eq!(ocsf.lines().count(), fixture.lines(&["log"]).len());
    let mut python = clean(tool("python").join("bin/python"));
    python.arg(checkout().join("tests/review/ocsf.py")).arg(fixture.host.write("ocsf.jsonl", ocsf));
    finish(&mut python).exits(0).says("api_activity application_lifecycle base_event detection_finding dns_activity network_activity");
}

#[test]
fn a_follower_that_is_killed_again_and_again_gets_every_event_once() {
    let fixture = Fixture::new();
    let script = format!("for n in $(seq 30); do curl -s https://n$n.{PASTE}/ || sleep 0.05; done");
    let attempts = [(); 2].map(|()| fixture.host.start(&fixture.repo, &[], &script));
    let (mut cursor, mut seen) = ("start".to_owned(), Vec::<Value>::new());
    let mut take = |text: &str, most: usize, cursor: &mut String| {
        for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')).take(most) {
            let mut event: Value = serde_json::from_str(line).unwrap();
            *cursor =
                event.as_object_mut().unwrap().remove("cursor").unwrap().as_str().unwrap().into();
            seen.push(event);
        }
    };
    for _ in 0..8 {
        let mut follower = Running::start(
            &mut fixture.host.command(&["log", "--follow", "--json", "--cursor", &cursor]),
        );
        take(&follower.wait_until_it_says("}\n").stdout, 7, &mut cursor);
    }
    attempts.into_iter().for_each(|attempt| drop(attempt.wait().exits(0)));
    take(&fixture.ok(&["log", "--json", "--cursor", &cursor]).stdout, usize::MAX, &mut cursor);
    let mut all = fixture.lines(&["log"]);
    for events in [&mut all, &mut seen] {
        events.sort_by_key(|event| (event["attempt"].to_string(), event["seq"].as_u64()));
    }
    assert!(all.len() > 60 && seen == all, "{} of {}", seen.len(), all.len());

    std::fs::remove_file(fixture.host.path("state/index.db")).unwrap();
    fixture.host.runnerd(&["log", "--cursor", &cursor]).exits(2).says("start");
}

#[test]
fn a_cut_end_of_the_audit_log_is_noticed_and_no_later_entry_covers_it_up() {
    let fixture = Fixture::new();
    let read = |name| std::fs::read(fixture.host.path(&format!("state/{name}"))).unwrap();
    let attempt = fixture.refused();
    fixture.ok(&["audit", &attempt]).says(&format!("{DOCS} × 1")).says(&format!("{PASTE} × 2"));
    let (log, checkpoint) = (read("audit.jsonl"), read("audit.checkpoint"));
    fixture.ok(&["token", "create", "plane", "--role", "admin"]);
    fixture.ok(&["key", "--rotate"]);
    let saved = fixture.host.write("saved.json", fixture.ok(&["audit", "--checkpoint"]).stdout);
    fixture.ok(&["audit", "--against", &saved]).says("signed its first 3 events");

    let (get, newest) = (crate::bulk::console(&fixture.host), read("audit.checkpoint"));
    get("/console/audit").says("The chain holds");
    // With an old checkpoint put back, only a copy that was kept elsewhere shows the cut.
    fixture.host.write("state/audit.jsonl", log);
    fixture.host.write("state/audit.checkpoint", checkpoint);
    fixture.ok(&["audit"]);
    fixture.host.runnerd(&["audit", "--against", &saved]).exits(1).says("it had 3 events");
    fixture.host.write("state/audit.checkpoint", newest);
    fixture.host.runnerd(&["audit"]).exits(1).says("it had 3 events");
    assert!(!get("/console/audit").says("not as it was signed").stdout.contains("chain holds"));
    fixture.ok(&["token", "revoke", "plane"]);
    fixture.host.runnerd(&["audit"]).exits(1).says("may be lost");
    get("/console/audit").says("may be lost");
    assert_eq!(fixture.host.runnerd(&["audit", "--checkpoint"]).exits(1).stdout, "");
}
