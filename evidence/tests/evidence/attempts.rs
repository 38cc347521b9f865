//! An attempt's folder: live, interrupted, finished and reopened.

use std::fs;

use runnerd_evidence::*;

use crate::fixture::*;

fn contents(dir: &std::path::Path) -> String {
    let files = fs::read_dir(dir).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
}

#[test]
fn others_can_tell_a_live_attempt_from_an_interrupted_one() {
    let runner = Runner::new();
    assert_eq!(runner.dir.state().unwrap(), AttemptState::Absent);
    let recorder = runner.start();
    assert_eq!(runner.dir.state().unwrap(), AttemptState::Live);
    assert!(runner.dir.receipt().unwrap().partial);
    assert_says(Recorder::reopen(&runner.dir, &runner.keys).err().unwrap(), "still running");
    drop(recorder);
    assert_eq!(runner.dir.state().unwrap(), AttemptState::Interrupted);
    assert_says(runner.dir.bundle(runner.keys.data_key()).unwrap_err(), "has not finished");
    assert!(Recorder::create(&runner.dir, &runner.keys, Credentials::default(), 1).is_err());
}

#[test]
fn a_finished_attempt_reads_back_and_takes_nothing_more() {
    let runner = Runner::new();
    let mut recorder = runner.start();
    recorder.write_patch(PATCH).unwrap();
    let receipt = recorder.finish(Outcome::Refused, None).unwrap();
    assert_says(recorder.append(notice("late")).unwrap_err(), "has finished");
    assert_eq!(runner.dir.state().unwrap(), AttemptState::Finished);
    assert_eq!(runner.dir.receipt().unwrap(), receipt);
    assert_eq!(runner.dir.patch(runner.keys.data_key()).unwrap(), PATCH);
    assert_eq!(runner.verified().receipt, receipt);
}

#[test]
fn an_interrupted_attempt_is_finished_with_its_evidence_so_far() {
    let runner = Runner::new();
    let mut recorder = runner.start();
    recorder.append(allowed(Via::Connect, Some(1))).unwrap();
    recorder.write_output(b"whole\n").unwrap();
    recorder.write_output(b"torn\n").unwrap();
    drop(recorder);
    edit(&runner.dir.path().join("output.log.enc"), |bytes| bytes.truncate(bytes.len() - 3));
    edit(&runner.dir.path().join("events.jsonl"), |bytes| bytes.extend(b"{\"seq"));
    runner.reopen().finish_interrupted().unwrap();
    let receipt = runner.verified().receipt;
    assert_eq!((receipt.outcome, receipt.ended), (Some(Outcome::Failed), Some(Ended::Interrupted)));
    assert_eq!((receipt.network.allowed[0].connections, receipt.output.bytes_kept), (1, 6));
    assert_eq!(runner.dir.output(runner.keys.data_key()).unwrap(), b"whole\n");
}

#[test]
fn an_attempt_interrupted_after_its_push_is_published() {
    let runner = Runner::new();
    runner.start().append_all([verdict(vec![]), intent(), published()]).unwrap();
    assert_eq!(runner.reopen().finish_interrupted().unwrap().outcome, Some(Outcome::Published));
}

#[test]
fn a_retried_push_appends_and_signs_again() {
    let runner = Runner::new();
    let mut recorder = runner.start();
    recorder.write_patch(PATCH).unwrap();
    recorder.write_output(b"done\n").unwrap();
    recorder.append_all([verdict(vec![]), intent()]).unwrap();
    let failed = recorder.finish(Outcome::Failed, Some("the forge answered 502".into())).unwrap();
    assert_says(failed.to_terminal(false), "runnerd publish att_1");
    drop(runner.reopen());
    assert_eq!(runner.verified().statement.predicate.published_commit, None);

    let mut retry = runner.reopen();
    retry.append(published()).unwrap();
    retry.finish(Outcome::Published, None).unwrap();
    let Verified { receipt, statement, .. } = runner.verified();
    assert_eq!(
        (receipt.outcome, receipt.error, receipt.notices),
        (Some(Outcome::Published), None, vec![])
    );
    assert_eq!(statement.predicate.published_commit.unwrap(), COMMIT);
}

#[test]
fn what_a_power_cut_took_is_said_and_the_outcome_kept() {
    let runner = Runner::new();
    runner.publish();
    for name in ["receipt.json", "change.patch.enc"] {
        edit(&runner.dir.path().join(name), Vec::clear);
    }
    assert_eq!(runner.dir.state().unwrap(), AttemptState::Interrupted);
    runner.reopen().finish_interrupted().unwrap();
    let receipt = runner.verified().receipt;
    assert_eq!(receipt.outcome, Some(Outcome::Published));
    assert_says(receipt.notices.concat(), "change.patch was lost");
}

#[test]
fn signing_again_does_not_bless_a_changed_log() {
    let runner = Runner::new();
    runner.publish();
    let log = runner.dir.path().join("events.jsonl");
    replace_in(&log, r#""outcome":"published""#, r#""outcome":"no_change""#);
    assert_says(
        Recorder::reopen(&runner.dir, &runner.keys).err().unwrap(),
        "differs from the one that was signed",
    );

    edit(&log, |bytes| bytes.truncate(bytes.len() / 2));
    runner.reopen().finish_interrupted().unwrap();
    assert_says(runner.verified().receipt.notices.concat(), "lost its end");
}

#[test]
fn no_secret_reaches_a_bundle_and_nothing_is_at_rest_in_the_clear() {
    let runner = Runner::new();
    let mut recorder = runner.start();
    recorder.add_credential("FORGE", "late-token-123").unwrap();
    let text = format!("visible {SECRET} late-token-123.");
    let shown: Vec<u8> =
        text.bytes().flat_map(|byte| recorder.write_output(&[byte]).unwrap()).collect();
    assert_eq!(shown, b"visible [masked] [masked].");
    recorder.write_patch(text.as_bytes()).unwrap();
    recorder.write_file("trace.jsonl", text.as_bytes()).unwrap();
    recorder
        .append_all([denied(SECRET, Reason::Malformed), verdict(vec![violation(SECRET, SECRET)])])
        .unwrap();
    let receipt = recorder.finish(Outcome::Refused, Some("late-token-123".into())).unwrap();
    assert_eq!((&*receipt.violations[0].detail, receipt.error.as_deref()), (MASK, Some(MASK)));

    assert!(!contents(runner.dir.path()).contains("visible"));
    let bundle = contents(runner.export().path());
    assert_eq!(bundle.matches("visible [masked] [masked].").count(), 3);
    assert!(!bundle.contains("s3cr3t") && !bundle.contains("late-token"));
}

#[test]
fn output_past_the_limit_is_counted_and_cuts_no_secret_open() {
    let runner = Runner::new();
    let mut recorder = runner.start();
    recorder.write_output(format!("{}{SECRET}", ".".repeat(995)).as_bytes()).unwrap();
    assert_eq!(runner.dir.receipt().unwrap().output.bytes_dropped, 3);
    assert_eq!(recorder.write_output(&[b'.'; 5000]).unwrap(), b"");
    recorder.write_output(format!("{SECRET} at the end").as_bytes()).unwrap();
    recorder.finish(Outcome::NoChange, None).unwrap();
    assert_eq!(runner.verified().receipt.output, Output { bytes_kept: 1000, bytes_dropped: 5059 });
    let output = String::from_utf8(runner.dir.output(runner.keys.data_key()).unwrap()).unwrap();
    assert!(output[750..].starts_with("\n[runnerd: output was left out here]\n..."), "{output}");
    assert!(output.ends_with(".[masked] at the end"));

    let runner = Runner::new();
    let mut recorder = runner.start();
    recorder.write_output(&[b'.'; 1000]).unwrap();
    recorder.finish(Outcome::NoChange, None).unwrap();
    assert_eq!(runner.dir.output(runner.keys.data_key()).unwrap(), [b'.'; 1000]);
}

#[test]
fn an_attempt_whose_output_cannot_be_stored_is_still_signed() {
    let runner = Runner::new();
    let mut recorder = runner.start();
    let obstacle = runner.dir.path().join("output.log.enc");
    fs::create_dir(&obstacle).unwrap();
    assert_says(recorder.write_output(b"lost\n").unwrap_err(), "output.log.enc");
    fs::remove_dir(&obstacle).unwrap();
    recorder.finish(Outcome::Failed, None).unwrap();
    assert_eq!(runner.verified().receipt.output, Output { bytes_kept: 0, bytes_dropped: 5 });
}

#[test]
fn a_patch_moved_to_another_attempt_does_not_open() {
    let runner = Runner::new();
    runner.publish();
    let moved = AttemptDir::new(runner.dir.path(), "att_2");
    assert_says(
        moved.patch(runner.keys.data_key()).unwrap_err(),
        "cannot decrypt attempt/att_2/change.patch",
    );
}

#[test]
fn an_extra_file_cannot_take_a_path_or_a_reserved_name() {
    let runner = Runner::new();
    let mut recorder = runner.start();
    for name in ["../trace", "a/b", "", ".hidden", "events.jsonl", "output.log"] {
        assert_says(recorder.write_file(name, b"x").unwrap_err(), "cannot name a file");
    }
    recorder.write_file("trace.jsonl", b"x").unwrap();
}
