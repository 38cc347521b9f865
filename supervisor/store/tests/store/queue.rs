use std::time::Duration;

use evidence::{Outcome, Publishing};
use jiff::Timestamp;
use runnerd_store::{
    AttemptResult, Cancelled, Depth, Error, Intent, Labels, NewAttempt, State, Store, Tokens,
};

use crate::place::{Place, SECRET, enqueue, finish, nothing_to_take, submit, take};

both! {
    attempts_are_taken_once_in_order_and_a_full_queue_refuses,
    an_attempt_that_comes_when_it_is_no_longer_wanted_stays_queued,
    one_key_gives_one_attempt,
    newcomers_do_not_starve_a_backlog,
    an_attempt_taken_out_of_order_is_taken_over_first,
    repositories_take_turns_and_one_cannot_fill_the_queue,
    a_cancel_takes_a_queued_attempt_and_flags_a_running_one,
    a_dead_holders_attempt_is_taken_over_and_the_holder_is_fenced_off,
    an_intent_is_taken_once_and_outlives_its_holder,
    a_result_is_announced_until_it_is_delivered,
    lists_are_paged_and_old_attempts_are_forgotten,
}

fn attempts_are_taken_once_in_order_and_a_full_queue_refuses(place: &Place) {
    let store = place.open();
    for id in ["att_1", "att_2", "att_3"] {
        enqueue(&store, id).unwrap();
    }
    assert!(matches!(enqueue(&store, "att_4"), Err(Error::QueueFull(3))));
    assert!(!place.holds(SECRET));

    let store = place.open();
    let first = take(&store);
    assert_eq!((first.request["secret"].as_str(), first.attempt.tries), (Some(SECRET), 1));
    assert_eq!(store.depth().unwrap(), Depth { queued: 2, running: 1 });
    enqueue(&store, "att_4").unwrap();
    finish(&store, &first);
    for id in ["att_2", "att_3", "att_4"] {
        let taken = take(&store);
        assert_eq!((taken.attempt.id.as_str(), taken.abandoned), (id, false));
        finish(&store, &taken);
    }
    assert!(nothing_to_take(&store));
    assert_eq!(store.depth().unwrap(), Depth::default());
    assert_eq!(store.attempt("att_1").unwrap().state, State::Finished);
    for id in ["att_9", "*", "a b", "", "é"] {
        assert!(matches!(store.attempt(id), Err(Error::NotFound(_))), "{id}");
    }
}

fn an_attempt_that_comes_when_it_is_no_longer_wanted_stays_queued(place: &Place) {
    let store = place.open();
    enqueue(&store, "att_1").unwrap();
    assert!(store.take(&Labels::default(), Duration::from_secs(20), || false).unwrap().is_none());
    assert_eq!(store.attempt("att_1").unwrap().state, State::Queued);
    let taken = take(&store);
    assert_eq!((taken.attempt.tries, taken.abandoned), (1, false));
}

fn one_key_gives_one_attempt(place: &Place) {
    let ids: Vec<_> = std::thread::scope(|scope| {
        let racers = ["att_1", "att_2", "att_3", "att_4"].map(|id| {
            let store = place.open();
            scope
                .spawn(move || submit(id, Some(("key", "body")), |new| store.enqueue(new)).unwrap())
        });
        racers.into_iter().map(|racer| racer.join().unwrap().attempt).collect()
    });
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    let store = place.open();
    finish(&store, &take(&store));
    assert_eq!(
        submit("att_5", Some(("key", "body")), |new| store.enqueue(new)).unwrap().attempt,
        ids[0]
    );
    assert!(nothing_to_take(&store));
    let other = submit("att_6", Some(("key", "other")), |new| store.enqueue(new));
    assert!(matches!(other, Err(Error::Conflict(_))));
}

fn a_cancel_takes_a_queued_attempt_and_flags_a_running_one(place: &Place) {
    let store = place.open();
    for id in ["att_1", "att_2"] {
        enqueue(&store, id).unwrap();
    }
    let running = take(&store);
    let Cancelled::Queued(queued) = store.cancel("att_2", "plane").unwrap() else {
        panic!("not queued")
    };
    assert_eq!(queued.request["task"], "att_2");
    assert!(nothing_to_take(&store));
    finish(&store, &queued);
    assert!(matches!(store.cancel("att_1", "plane").unwrap(), Cancelled::Running));
    assert!(store.renew(&running.lease, Tokens::default()).unwrap().cancel_requested);
    assert!(!store.intend(&running.lease, &intent("late")).unwrap());
    finish(&store, &running);
    assert!(matches!(store.cancel("att_1", "plane").unwrap(), Cancelled::Finished));
    assert_eq!(store.depth().unwrap(), Depth::default());
}

fn intent(commit: &str) -> Intent {
    let publishing =
        Publishing { branch: "b".into(), commit: commit.into(), tree: "t".into(), expected: None };
    Intent { publishing, commit: "commit".into(), evidence: "evidence".into() }
}

fn a_dead_holders_attempt_is_taken_over_and_the_holder_is_fenced_off(place: &Place) {
    let old = place.open_to_die();
    enqueue(&old, "att_1").unwrap();
    let lost = take(&old);
    let new = place.open();
    let taken = take(&new);
    assert!(taken.abandoned);
    assert!(matches!(old.renew(&lost.lease, Tokens::default()), Err(Error::LeaseLost(_))));
    assert!(matches!(old.intend(&lost.lease, &intent("old")), Err(Error::LeaseLost(_))));
    let result = AttemptResult::new(Outcome::Failed);
    assert!(matches!(old.finish(&lost.lease, &result, None, false), Err(Error::LeaseLost(_))));
    assert!(new.intend(&taken.lease, &intent("new")).unwrap());
    finish(&new, &taken);
}

fn an_intent_is_taken_once_and_outlives_its_holder(place: &Place) {
    let old = place.open_to_die();
    enqueue(&old, "att_1").unwrap();
    let lost = take(&old);
    old.intend(&lost.lease, &intent("old")).unwrap();
    let new = place.open();
    let taken = take(&new);
    assert_eq!((taken.attempt.intent, taken.attempt.tries), (Some(intent("old")), 1));
    assert!(matches!(new.intend(&taken.lease, &intent("new")), Err(Error::Conflict(_))));
}

fn a_result_is_announced_until_it_is_delivered(place: &Place) {
    let store = place.open();
    enqueue(&store, "att_1").unwrap();
    store.finish(&take(&store).lease, &AttemptResult::new(Outcome::Refused), None, true).unwrap();
    let (store, now) = (place.open(), Timestamp::now());
    let webhook = store.outbox().next(now).unwrap().unwrap();
    assert_eq!(webhook.attempt.result.as_ref().unwrap().outcome, Outcome::Refused);
    assert_eq!(store.outbox().next(now).unwrap(), None);
    let later = now + Duration::from_secs(5);
    store.outbox().postpone(&webhook, later).unwrap();
    assert_eq!(store.outbox().next(now).unwrap(), None);
    assert_eq!(store.outbox().next(later).unwrap().unwrap().failures, 1);
    store.outbox().remove(&webhook).unwrap();
    assert_eq!(store.outbox().pending().unwrap(), 0);
}

fn lists_are_paged_and_old_attempts_are_forgotten(place: &Place) {
    let store = place.open();
    submit("att_1", Some(("key", "body")), |new| store.enqueue(new)).unwrap();
    for id in ["att_2", "att_3"] {
        enqueue(&store, id).unwrap();
    }
    finish(&store, &take(&store));
    let page = |after| {
        let page = store.attempts(after, 2, |_| true).unwrap();
        (
            page.items.iter().map(|attempt| attempt.id.as_str()).collect::<Vec<_>>().join(" "),
            page.next,
        )
    };
    assert_eq!(page(None), ("att_3 att_2".into(), Some("att_2".into())));
    assert_eq!(page(Some("att_2")), ("att_1".into(), None));
    assert_eq!(store.forget_before(Timestamp::now()).unwrap(), 1);
    assert_eq!(page(None), ("att_3 att_2".into(), None));
    assert_eq!(
        submit("att_4", Some(("key", "other")), |new| store.enqueue(new)).unwrap().attempt,
        "att_4"
    );
}

fn repositories_take_turns_and_one_cannot_fill_the_queue(place: &Place) {
    let store = place.open();
    let add = |id: usize, repo| {
        submit(&format!("att_{id:02}"), None, |new| {
            store.enqueue(&NewAttempt { repo, max_queued: 20, ..*new })
        })
    };
    (0..20).for_each(|id| _ = add(id, "busy").unwrap());
    assert!(matches!(add(20, "busy"), Err(Error::QueueFull(20))));
    for (id, repo) in [(21, "b"), (22, "b"), (23, "c")] {
        add(id, repo).unwrap();
    }
    assert!(matches!(add(24, "b"), Err(Error::QueueFull(23))));
    let next = |_| {
        let taken = take(&store);
        finish(&store, &taken);
        taken.attempt.id
    };
    let order: Vec<_> = (0..23).map(next).collect();
    assert_eq!(order[..7], [0, 21, 23, 1, 22, 2, 3].map(|id| format!("att_{id:02}")));
    assert!(nothing_to_take(&store));
    assert_eq!(store.depth().unwrap(), Depth::default());
}

fn add(store: &Store, id: usize, repo: &str) {
    let accept = |new: &NewAttempt<'_>| store.enqueue(&NewAttempt { repo, max_queued: 99, ..*new });
    submit(&format!("att_{id:02}"), None, accept).unwrap();
}

fn newcomers_do_not_starve_a_backlog(place: &Place) {
    let store = place.open();
    (0..5).for_each(|id| add(&store, id, "busy"));
    let round = |id| {
        add(&store, id, &format!("new{id}"));
        let taken = take(&store);
        finish(&store, &taken);
        taken.attempt.repo
    };
    let served: Vec<_> = (10..18).map(round).collect();
    assert!((3..=4).contains(&served.iter().filter(|repo| *repo == "busy").count()), "{served:?}");
}

fn an_attempt_taken_out_of_order_is_taken_over_first(place: &Place) {
    let dying = place.open_to_die();
    (0..5).for_each(|id| add(&dying, id, "busy"));
    add(&dying, 9, "other");
    finish(&dying, &take(&dying));
    let lost = take(&dying);
    assert_eq!(lost.attempt.id, "att_09");
    dying.abandon(&lost.lease, Duration::ZERO).unwrap();
    let taken = take(&place.open());
    assert_eq!((taken.attempt.id.as_str(), taken.abandoned), ("att_09", true));
}
