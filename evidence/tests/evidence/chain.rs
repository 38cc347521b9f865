//! The chained log, and the audit log that is built on it.

use std::fs;
use std::path::{Path, PathBuf};

use runnerd_evidence::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::fixture::*;

fn log_of(events: Vec<Event>) -> (TempDir, PathBuf, Log) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("log");
    let mut log = Log::create(&path).unwrap();
    log.append(ATTEMPT, events, &Credentials::default()).unwrap();
    (dir, path, log)
}

fn events(path: &Path) -> Result<Vec<Event>> {
    Reader::open(path)?.map(|record| Ok(record?.event)).collect()
}

/// Appends a line as another version would write it.
fn append_foreign(path: &Path, end: &Position, mut fields: Value) {
    fields["seq"] = json!(end.events + 1);
    fields["time"] = json!("2026-01-01T00:00:00Z");
    fields["prev"] = json!(end.last_hash);
    edit(path, |bytes| bytes.extend(format!("{fields}\n").bytes()));
}

#[test]
fn a_line_is_flat_and_names_the_hash_of_the_one_before() {
    let (_dir, path, _) =
        log_of(vec![allowed(Via::Connect, Some(1)), denied("x.example.test", Reason::Port)]);
    let text = fs::read_to_string(path).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let time = lines[0]["time"].as_str().unwrap();
    assert_eq!(time.len(), "2026-01-01T00:00:00.000000Z".len());
    let first = json!({
        "seq": 1, "time": time, "attempt": ATTEMPT, "event": "egress", "prev": format!("sha256:{}", "0".repeat(64)),
        "connection": 1, "phase": "agent", "via": "connect", "host": "docs.example.test", "port": 443,
        "decision": "allow", "address": "203.0.113.7",
    });
    let second = json!({
        "seq": 2, "time": time, "attempt": ATTEMPT, "event": "egress",
        "prev": format!("sha256:{:x}", Sha256::digest(text.lines().next().unwrap())),
        "phase": "agent", "via": "connect", "host": "x.example.test", "port": 443, "decision": "deny", "reason": "port",
    });
    assert_eq!(lines, [first, second]);
}

#[test]
fn a_reader_follows_a_live_log_and_resumes_from_its_position() {
    let (_dir, path, mut log) = log_of(opening());
    let mut reader = Reader::<Event>::open(&path).unwrap();
    assert_eq!(reader.by_ref().count(), 3);
    let position = reader.position().clone();
    assert_eq!(&position, log.position());
    let written = log.append(ATTEMPT, [notice("later")], &Credentials::default()).unwrap();
    assert_eq!(reader.next().unwrap().unwrap(), written[0]);
    assert_eq!(
        Reader::resume(&path, position).unwrap().collect::<Result<Vec<_>>>().unwrap(),
        written
    );
}

#[test]
fn a_torn_line_is_skipped_then_removed_and_said() {
    let (_dir, path, _) = log_of(vec![notice(&"long ".repeat(2000))]);
    edit(&path, |bytes| bytes.extend(b"{\"seq\":2,"));
    let mut follower = Reader::<Event>::open(&path).unwrap();
    assert_eq!((follower.by_ref().map(Result::unwrap).count(), follower.torn_bytes()), (1, 9));
    Log::reopen(&path, ATTEMPT)
        .unwrap()
        .append(ATTEMPT, [notice("on")], &Credentials::default())
        .unwrap();
    let rest: Vec<_> = follower.map(|record| record.unwrap().event).collect();
    assert_eq!(rest, [Event::TornLine { bytes: 9 }, notice("on")]);
    assert_says(receipt_of(rest).to_terminal(false), "A crash cut an event short");
}

#[test]
fn a_log_stays_failed_after_a_failed_write() {
    let mut log = Log::reopen(Path::new("/dev/full"), ATTEMPT).unwrap();
    let mut append = || log.append(ATTEMPT, [notice("x")], &Credentials::default()).unwrap_err();
    assert_says(append(), "cannot append to /dev/full: No space left");
    assert_says(append(), "an earlier write failed");
}

#[test]
fn unknown_events_and_keys_are_ignored() {
    let (_dir, path, log) = log_of(vec![finished(Outcome::NoChange)]);
    append_foreign(&path, log.position(), json!({"event": "weather", "sky": {"clouds": [1]}}));
    assert_eq!(receipt_of(events(&path).unwrap()), receipt_of([finished(Outcome::NoChange)]));
    let log = Log::<Event>::reopen(&path, ATTEMPT).unwrap();
    append_foreign(&path, log.position(), json!({"event": "notice", "text": "x", "level": 3}));
    assert_eq!(events(&path).unwrap()[1..], [Event::Unknown, notice("x")]);
}

#[test]
fn a_newer_schema_is_refused_with_guidance() {
    let (_dir, path, log) = log_of(vec![]);
    append_foreign(&path, log.position(), json!({"event": "started", "schema": 2}));
    assert_says(
        events(&path).unwrap_err(),
        "schema 2 and this runnerd reads up to 1; upgrade runnerd",
    );
    assert_says(Log::<Event>::reopen(&path, ATTEMPT).unwrap_err(), "upgrade runnerd");
}

#[test]
fn a_secret_that_spells_a_keyword_leaves_the_log_readable() {
    let (_dir, path, mut log) = log_of(vec![]);
    let secret = credentials("not_allowed");
    log.append(ATTEMPT, [denied("not_allowed.example.test", Reason::NotAllowed)], &secret).unwrap();
    assert_eq!(events(&path).unwrap(), [denied("[masked].example.test", Reason::NotAllowed)]);
}

#[test]
fn an_overlong_host_is_masked_before_it_is_cut() {
    let (_dir, path, mut log) = log_of(vec![]);
    let host = format!("{}{SECRET}{}", "a".repeat(247), "b".repeat(5000));
    log.append(ATTEMPT, [denied(&host, Reason::Malformed)], &credentials(SECRET)).unwrap();
    let kept = format!("{}[masked]… (5000 more bytes)", "a".repeat(247));
    assert_eq!(events(&path).unwrap(), [denied(&kept, Reason::Malformed)]);
}

#[test]
fn many_writers_keep_the_audit_log_one_chain() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("audit.jsonl");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let log = AuditLog::open(path.parent().unwrap()).unwrap();
                (0..50).for_each(|_| {
                    log.append("token:ci", Some(ATTEMPT), Action::Cancelled).unwrap()
                });
            });
        }
    });
    let log = AuditLog::open(path.parent().unwrap()).unwrap();
    let held =
        Action::Claim { repo: "project".into(), claim: "7".into(), action: ClaimChange::Held };
    log.append("uid:0", None, held.clone()).unwrap();
    let records = log.read().unwrap().collect::<Result<Vec<_>>>().unwrap();
    assert_eq!(records.len(), 401);
    assert_eq!((&*records[0].attempt, &*records[0].event.actor), (ATTEMPT, "token:ci"));
    assert_eq!(records[400].event.action, held);

    replace_in(&path, "token:ci", "token:cd");
    assert_says(log.read().unwrap().find_map(Result::err).unwrap(), "event 1 was altered");
}
