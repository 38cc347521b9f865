//! The index follows the logs, whatever happens to either.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use evidence::*;
use runnerd_search::*;

use crate::fixture::*;

const HOST: &str = "docs.example.com";

fn intent() -> Event {
    Publishing { branch: "fix".into(), commit: "c".into(), tree: "t".into(), expected: None }.into()
}

fn published() -> Event {
    Publication {
        branch: "fix".into(),
        commit: "c".into(),
        pull_request: None,
        status_missing: false,
    }
    .into()
}

#[test]
fn a_follower_gets_each_event_once() {
    let state = State::new();
    let (mut index, mut seen) = (state.index(), Cursor::default());
    let mut follow = || {
        index.refresh().unwrap();
        unseen(&index, &by_host(HOST), &mut seen)
    };
    assert!(follow().is_empty());
    let mut recorder = state.start("att_2", "shop", "task");
    recorder.append(allowed(1, Phase::Setup, HOST)).unwrap();
    assert_eq!(follow(), ["att_2:2"]);
    assert!(follow().is_empty());
    // An attempt that waited in a queue has an earlier id than those before it.
    state.record("att_1", "shop", vec![denied(HOST)], Outcome::NoChange);
    recorder.append(ended(1, HOST, 5)).unwrap();
    assert_eq!(follow(), ["att_1:2", "att_2:3"]);
    let setup = EventFilter { phase: Some(Phase::Setup), ..EventFilter::default() };
    assert_eq!(events(&state.index(), &setup), ["att_2:2", "att_2:3"]);
}

#[test]
fn an_attempt_cut_short_is_not_running_and_its_recovery_is_seen() {
    let state = State::new();
    let recorder = state.start("att_1", "shop", "task");
    assert!(latest(&state.index()).running);
    drop(recorder);
    let summary = latest(&state.index());
    assert_eq!((summary.running, summary.outcome), (false, None));
    state.reopen("att_1").finish_interrupted().unwrap();
    assert_eq!(latest(&state.index()).ended, Some(Ended::Interrupted));
}

#[test]
fn a_push_that_is_tried_again_changes_the_outcome() {
    let state = State::new();
    state.record("att_1", "shop", vec![intent()], Outcome::Failed);
    assert_eq!(latest(&state.index()).outcome, Some(Outcome::Failed));
    let mut recorder = state.reopen("att_1");
    recorder.append(published()).unwrap();
    recorder.finish(Outcome::Published, None).unwrap();
    assert_eq!(latest(&state.index()).outcome, Some(Outcome::Published));
}

#[test]
fn a_signed_log_may_grow_while_it_is_marked_as_running() {
    let state = State::new();
    state.record("att_1", "shop", vec![intent(), published()], Outcome::Published);
    state.index();
    fs::create_dir(state.path().join("running")).unwrap();
    fs::write(state.path().join("running/att_1"), "").unwrap();
    state.reopen("att_1").append(denied(HOST)).unwrap();
    assert_eq!(events(&state.index(), &by_host(HOST)), ["att_1:5"]);
    assert_eq!(state.index().damage().unwrap(), []);
}

#[test]
fn a_log_that_is_edited_cut_or_deleted_stays_listed_as_damaged_until_it_is_restored() {
    type Harm = fn(&std::path::Path, &str);
    let harms: [Harm; 4] = [
        |log, text| fs::write(log, text.replace("docs.", "wiki.")).unwrap(),
        |log, text| fs::write(log, text.split_inclusive('\n').next().unwrap()).unwrap(),
        |log, _| fs::write(log, "").unwrap(),
        |log, _| fs::remove_file(log).unwrap(),
    ];
    for (harm, indexed_before) in harms.iter().flat_map(|harm| [(harm, false), (harm, true)]) {
        let state = State::new();
        state.record("att_1", "shop", vec![denied(HOST)], Outcome::NoChange);
        indexed_before.then(|| state.index());
        let text = fs::read_to_string(state.log("att_1")).unwrap();
        harm(&state.log("att_1"), &text);
        assert!(latest(&state.index()).damage.is_some());
        assert_eq!(state.index().damage().unwrap().len(), 1);
        fs::write(state.log("att_1"), text).unwrap();
        let restored = latest(&state.index());
        assert_eq!((restored.damage, restored.denials), (None, 1));
    }
}

#[test]
fn a_quiet_folder_is_listed_again_once_it_changes() {
    let state = State::new();
    for id in ["att_1", "att_2"] {
        state.record(id, "shop", vec![denied(HOST)], Outcome::NoChange);
    }
    let earlier = SystemTime::now() - Duration::from_secs(60);
    File::open(state.path().join("attempts")).unwrap().set_modified(earlier).unwrap();
    let stale = state.index();
    fs::remove_dir_all(state.dir("att_1").path()).unwrap();
    assert_eq!(events(&stale, &by_host(HOST)), ["att_2:2"]);
    state.record("att_3", "shop", vec![], Outcome::NoChange);
    let index = state.index();
    assert_eq!(attempts(&index, AttemptFilter::default()), ["att_3", "att_2"]);
    assert_eq!(index.hosts(&by_host(HOST)).unwrap()[0].denials, 1);
    assert_eq!(index.damage().unwrap(), []);
}

#[test]
fn a_folder_that_is_replaced_by_another_try_is_read_afresh() {
    let state = State::new();
    state.record("att_1", "shop", vec![denied("wiki.example.com")], Outcome::NoChange);
    state.index();
    fs::rename(state.dir("att_1").path(), state.path().join("lost")).unwrap();
    state.record("att_1", "shop", vec![denied(HOST)], Outcome::NoChange);
    let hosts = state.index().hosts(&EventFilter::default()).unwrap();
    assert_eq!(hosts.iter().map(|host| &*host.host).collect::<Vec<_>>(), [HOST]);
}

#[test]
fn a_log_that_lost_its_end_and_went_on_is_read_afresh() {
    let state = State::new();
    let mut recorder = state.start("att_1", "shop", "task");
    let synced = fs::read(state.log("att_1")).unwrap();
    recorder.append(denied(HOST)).unwrap();
    state.index();
    drop(recorder);
    fs::write(state.log("att_1"), synced).unwrap();
    state.reopen("att_1").finish_interrupted().unwrap();
    let index = state.index();
    assert!(index.hosts(&EventFilter::default()).unwrap().is_empty());
    assert_eq!((latest(&index).outcome, index.damage().unwrap()), (Some(Outcome::Failed), vec![]));
}

#[test]
fn a_damaged_log_is_named_and_hides_no_other() {
    for indexed_before in [false, true] {
        let state = State::new();
        for id in ["att_1", "att_2"] {
            state.record(id, "shop", vec![denied(HOST)], Outcome::NoChange);
        }
        if indexed_before {
            state.index();
        }
        let log = fs::read_to_string(state.log("att_1")).unwrap();
        fs::write(state.log("att_1"), log.replace("docs.", "wiki.")).unwrap();
        let index = state.index();
        assert_eq!(events(&index, &by_host(HOST)), ["att_2:2"]);
        let [damage] = &index.damage().unwrap()[..] else { panic!("one log is damaged") };
        assert!(damage.attempt == "att_1" && damage.cause.starts_with("event 2 "), "{damage:?}");
    }
}

#[test]
fn a_log_of_a_newer_schema_is_listed_with_guidance() {
    let state = State::new();
    state.record("att_1", "shop", vec![], Outcome::NoChange);
    let log = fs::read_to_string(state.log("att_1")).unwrap();
    fs::write(state.log("att_1"), log.replace(r#""schema":1"#, r#""schema":2"#)).unwrap();
    assert!(latest(&state.index()).damage.unwrap().contains("upgrade runnerd"));
}

#[test]
fn an_index_that_is_deleted_damaged_or_of_another_version_is_built_again() {
    let state = State::new();
    state.record("att_1", "shop", vec![denied(HOST)], Outcome::NoChange);
    let path = state.path().join("index.db");
    let harms: [&dyn Fn(); 3] =
        [&|| fs::remove_file(&path).unwrap(), &|| fs::write(&path, [7; 8192]).unwrap(), &|| {
            let db = rusqlite::Connection::open(&path).unwrap();
            db.execute_batch("DELETE FROM events; PRAGMA user_version = 99").unwrap();
        }];
    for harm in harms {
        state.index();
        harm();
        assert_eq!(events(&state.index(), &by_host(HOST)), ["att_1:2"]);
    }
}

#[test]
fn readers_that_race_with_a_writer_count_nothing_twice() {
    let state = State::new();
    let mut recorder = state.start("att_1", "shop", "task");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10).for_each(|_| drop(state.index())));
        }
        for connection in 0..200 {
            recorder.append(allowed(connection, Phase::Agent, HOST)).unwrap();
        }
    });
    let index = state.index();
    assert_eq!(index.hosts(&by_host(HOST)).unwrap()[0].connections, 200);
    assert_eq!(events(&index, &by_host(HOST)).len(), 200);
}
