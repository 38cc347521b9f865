use evidence::{Outcome, PolicyInForce, Publication};
use jiff::Timestamp;
use runnerd_store::{AttemptResult, Cancelled, Error, NewSession, Pin, Store, Tokens};
use serde_json::json;

use crate::place::{Place, SECRET, enqueue, finish, nothing_to_take, submit, take};

both! {
    a_sessions_attempts_run_in_order_and_hold_up_no_other,
    a_session_keeps_its_first_pin_and_adds_up_its_attempts,
    a_cancel_that_another_process_finishes_lets_no_later_attempt_overtake,
}

fn start(store: &Store) {
    let session = NewSession { id: "ses_1".into(), branch: None, token_cap: Some(100) };
    submit("att_1", None, |new| store.start_session(&session, new)).unwrap();
}

fn message(store: &Store, id: &str) {
    submit(id, None, |new| store.continue_session("ses_1", new)).unwrap();
}

fn a_sessions_attempts_run_in_order_and_hold_up_no_other(place: &Place) {
    let store = place.open();
    start(&store);
    let first = take(&store);
    message(&store, "att_2");
    message(&store, "att_3");
    enqueue(&store, "att_4").unwrap();
    let other = take(&store);
    assert_eq!(other.attempt.id, "att_4");
    finish(&store, &other);
    let Cancelled::Queued(second) = store.cancel("att_2", "plane").unwrap() else {
        panic!("not queued")
    };
    finish(&store, &second);
    store.renew(&first.lease, Tokens::default()).unwrap();
    assert!(nothing_to_take(&store));
    finish(&store, &first);
    assert_eq!(take(&store).attempt.id, "att_3");
    let unknown = submit("att_5", None, |new| store.continue_session("ses_9", new));
    assert!(matches!(unknown, Err(Error::NotFound(_))));
}

fn a_cancel_that_another_process_finishes_lets_no_later_attempt_overtake(place: &Place) {
    let (store, dying) = (place.open(), place.open_to_die());
    start(&store);
    let first = take(&store);
    message(&store, "att_2");
    message(&store, "att_3");
    dying.cancel("att_2", "plane").unwrap();
    let second = take(&store);
    assert_eq!(second.attempt.id, "att_2");
    finish(&store, &second);
    store.renew(&first.lease, Tokens::default()).unwrap();
    assert!(nothing_to_take(&store));
}

fn pin(commit: &str) -> Option<Pin> {
    let policy = json!({ "source": "baseline", "digest": "sha256:0", "hosts": [], "setup_hosts": [], "services": [], "allow_ranges": [] });
    let policy: PolicyInForce = serde_json::from_value(policy).unwrap();
    Some(Pin { first_commit: commit.into(), policy_commit: commit.into(), policy })
}

fn a_session_keeps_its_first_pin_and_adds_up_its_attempts(place: &Place) {
    let store = place.open();
    let run = |result: AttemptResult| {
        store.finish(&take(&store).lease, &result, None, false).unwrap();
        store.session("ses_1").unwrap()
    };
    let ran = |commit| AttemptResult {
        pin: pin(commit),
        agent_ran: true,
        tokens: Tokens { input: 10, output: 1 },
        ..AttemptResult::new(Outcome::NoChange)
    };
    start(&store);
    run(AttemptResult { question: Some("Which?".into()), ..ran("first") });
    message(&store, "att_2");
    let setup_failed = AttemptResult { pin: pin("other"), ..AttemptResult::new(Outcome::Failed) };
    assert_eq!(run(setup_failed).question.as_deref(), Some("Which?"));
    message(&store, "att_3");
    let between = Timestamp::now();
    let publication = Some(Publication {
        branch: "b".into(),
        commit: "new".into(),
        pull_request: None,
        status_missing: false,
    });
    let session = run(AttemptResult { publication, lines_changed: 4, ..ran("other") });

    assert_eq!((session.tokens_spent(), session.totals.lines_changed), (22, 4));
    assert_eq!((session.pin, session.question), (pin("first"), None));
    assert_eq!(
        (session.branch.as_str(), session.last_commit.as_deref()),
        ("runnerd/ses_1", Some("new"))
    );
    assert!(session.request["secret"] == SECRET && !place.holds(SECRET));

    assert_eq!(store.forget_before(between).unwrap(), 0);
    assert_eq!(store.sessions(None, 10).unwrap().items.len(), 1);
    assert_eq!(store.forget_before(Timestamp::now()).unwrap(), 3);
    assert_eq!(store.sessions(None, 10).unwrap().items, []);
}
