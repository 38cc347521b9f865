//! What only a fleet needs of its store.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Barrier, mpsc};
use std::time::{Duration, Instant};

use evidence::Files;
use runnerd_store::{AuditPiece, FleetConfig, Labels, Memory, NewAttempt, Store, Tokens};
use serde_json::json;

use crate::memory::memory;
use crate::place::{Place, enqueue, finish, nothing_to_take, repo, take};

both!(files_and_the_largest_request_come_back_whole_and_rest_encrypted);

fn labels(names: &[&str]) -> Labels {
    names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>().try_into().unwrap()
}

fn enqueue_with(store: &Store, id: &str, labels: &Labels, request: &serde_json::Value) {
    store
        .enqueue(&NewAttempt {
            id,
            caller: "plane",
            repo: "app",
            labels,
            request,
            idempotency: None,
            max_queued: 9,
        })
        .unwrap();
}

fn files_and_the_largest_request_come_back_whole_and_rest_encrypted(place: &Place) {
    let store = place.open();
    let files = Files::from([
        ("empty".into(), Vec::new()),
        ("output.log".into(), b"printed words\n".repeat(30_000)),
    ]);
    let name = store.blobs().put("att_1", &files).unwrap();
    assert_eq!(place.open().blobs().get(&name).unwrap(), files);
    let request = json!("x".repeat(512 << 10));
    enqueue_with(&store, "att_1", &labels(&[]), &request);
    assert_eq!(take(&store).request, request);
    assert!(!place.holds("printed words") && !place.holds("xxxxxxxxxxxxxxxx"));
    store.blobs().delete(&name).unwrap();
    assert!(store.blobs().get(&name).unwrap_err().to_string().contains("it is gone"));
}

#[test]
fn a_host_takes_only_what_its_labels_cover() {
    let place = Place::nats();
    enqueue_with(&place.open(), "att_1", &labels(&["gpu", "arm64"]), &json!({}));
    let take = |offered: &[&str]| {
        place.open().take(&labels(offered), Duration::from_millis(600), || true).unwrap()
    };
    assert!(take(&[]).is_none() && take(&["gpu"]).is_none());
    assert_eq!(take(&["arm64", "big", "gpu"]).unwrap().attempt.id, "att_1");
}

#[test]
fn a_renewed_lease_holds_and_a_lost_try_is_counted_with_what_it_spent() {
    let place = Place::nats();
    let (old, new) = (place.open_to_die(), place.open());
    enqueue(&old, "att_1").unwrap();
    new.depth().unwrap();
    let (held, spent) = (take(&old), Tokens { input: 7, output: 2 });
    for _ in 0..10 {
        old.renew(&held.lease, spent).unwrap();
        assert!(nothing_to_take(&new));
    }
    let taken = take(&new);
    assert_eq!(
        (taken.attempt.tries, taken.attempt.lost_by.len(), taken.attempt.lost_tokens),
        (2, 1, spent)
    );
    finish(&new, &taken);
}

#[test]
fn a_host_with_another_key_or_too_many_replicas_is_told_so() {
    let place = Place::nats();
    let join = |fleet: FleetConfig| {
        Store::join(&fleet, place.audit_log())
            .and_then(|store| store.depth())
            .map_err(|error| error.to_string())
    };
    let fleet = place.fleet().unwrap();
    assert!(
        join(FleetConfig { replicas: 3, ..fleet.clone() })
            .unwrap_err()
            .contains("fleet.replicas = 3")
    );
    join(fleet.clone()).unwrap();
    for (key, message) in
        [("B".repeat(42) + "A=", "not this fleet's key"), ("short".into(), "32 bytes in base64")]
    {
        std::fs::write(&fleet.key_file, key).unwrap();
        assert!(join(fleet.clone()).unwrap_err().contains(message));
    }
}

#[test]
fn an_attempt_that_the_queue_stops_delivering_is_queued_again_and_no_other_is() {
    let place = Place::nats();
    // The consumer takes its lease from the first store, so it will not deliver anything twice here.
    let patient = place.open();
    for id in ["att_1", "att_2", "att_3"] {
        enqueue(&patient, id).unwrap();
    }
    let brief = place.open_to_die();
    let (stranded, _held) = (take(&brief), take(&patient));
    std::thread::sleep(Duration::from_millis(3100));
    assert_eq!(brief.requeue_stranded().unwrap(), [stranded.attempt.id]);
    assert_eq!([(); 2].map(|()| take(&patient).attempt.id), ["att_3", "att_1"]);
    assert_eq!(patient.depth().unwrap().queued, 0);
}

#[test]
fn of_writers_that_race_in_a_cluster_none_overwrites_another() {
    let (place, app) = (Place::cluster(3), repo("app"));
    std::thread::scope(|scope| {
        for (writer, store) in [(); 4].map(|()| place.open()).into_iter().enumerate() {
            let app = &app;
            store.depth().unwrap();
            scope.spawn(move || {
                for n in 0..25 {
                    let note = memory(json!({ format!("{writer}.{n}"): "" }));
                    store.memories().write(app, &Memory::default(), &note, "att").unwrap();
                }
            });
        }
    });
    assert_eq!(place.open().memories().get(&app.id).unwrap().entries().len(), 100);
}

#[test]
fn one_host_at_a_time_sweeps_the_late_events_of_finished_attempts() {
    let place = Place::nats();
    let store = place.open();
    let [over, running] = ["att_1", "att_2"].map(|id| {
        enqueue(&store, id).unwrap();
        take(&store)
    });
    finish(&store, &over);
    for (taken, piece) in [(&over, 0), (&over, 1), (&running, 0)] {
        store.share_events(&taken.attempt, piece, "line").unwrap();
    }
    let has = |attempt, piece| store.shared_events(attempt, piece).unwrap().is_some();
    store.sweep().unwrap();
    assert!(!has(&over.attempt, 0) && !has(&over.attempt, 1) && has(&running.attempt, 0));

    store.share_events(&over.attempt, 2, "line").unwrap();
    place.open().sweep().unwrap();
    assert!(has(&over.attempt, 2));
}

#[test]
fn a_host_that_is_cut_off_as_it_takes_an_attempt_leaves_no_mark_behind() {
    let place = Place::nats();
    let (direct, fleet) = (place.open_to_die(), place.fleet().unwrap());
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let servers = vec![format!("nats://{}", relay.local_addr().unwrap())];
    let mut server = TcpStream::connect(fleet.servers[0].trim_start_matches("nats://")).unwrap();
    let ((cut, is_cut), (mend, is_mended)) = (mpsc::channel(), mpsc::channel::<()>());
    // It holds back the mark, as a cut link does, and delivers it afterwards.
    std::thread::spawn(move || {
        let (mut client, mut bytes) = (relay.accept().unwrap().0, vec![0; 1 << 16]);
        let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
        std::thread::spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut bytes)
                && to.write_all(&bytes[..length]).is_ok()
            {}
        });
        while let Ok(length @ 1..) = client.read(&mut bytes) {
            if String::from_utf8_lossy(&bytes[..length]).contains("PUB $KV.runnerd_running.") {
                let _ = cut.send(()).map(|()| is_mended.recv());
            }
            let _ = server.write_all(&bytes[..length]);
        }
    });
    let behind = FleetConfig { servers, lease: Duration::from_secs(1), ..fleet };
    let behind = Store::join(&behind, place.audit_log()).unwrap();
    enqueue(&direct, "att_1").unwrap();
    let late = std::thread::spawn(move || take(&behind));
    is_cut.recv_timeout(Duration::from_secs(30)).unwrap();
    std::thread::sleep(Duration::from_millis(1100));
    finish(&direct, &take(&direct));
    drop(mend);
    late.join().unwrap();
    assert_eq!(direct.depth().unwrap(), Default::default());
}

#[test]
fn the_patrol_stops_counting_an_attempt_whose_mark_was_written_after_its_end() {
    let place = Place::nats();
    let store = place.open();
    let [over, _running] = ["att_1", "att_2"].map(|id| {
        enqueue(&store, id).unwrap();
        take(&store)
    });
    finish(&store, &over);
    let url = &place.fleet().unwrap().servers[0];
    let mut server = TcpStream::connect(url.trim_start_matches("nats://")).unwrap();
    server.write_all(b"CONNECT {}\r\nPUB $KV.runnerd_running.att_1 1\r\nx\r\n").unwrap();
    assert!((0..100).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        store.depth().unwrap().running == 2
    }));
    store.requeue_stranded().unwrap();
    assert_eq!(store.depth().unwrap().running, 1);
}

#[test]
fn no_record_goes_back_when_servers_restart_after_writers_have_raced() {
    let mut place = Place::cluster(3);
    let hosts = [(); 4].map(|()| place.open());
    enqueue(&hosts[0], "att_1").unwrap();
    let taken = take(&hosts[0]);
    std::thread::scope(|scope| {
        for host in &hosts {
            let renew =
                |input| drop(host.renew(&taken.lease, Tokens { input, output: 0 }).unwrap());
            scope.spawn(move || (0..30).for_each(renew));
        }
    });
    finish(&hosts[0], &taken);
    let finished = hosts[0].attempt("att_1").unwrap();
    place.restart(3);
    let now = (0..4).find_map(|_| hosts[0].attempt("att_1").ok());
    assert_eq!(now, Some(finished));
}

#[test]
fn no_record_goes_back_when_servers_restart_after_one_was_created_many_times() {
    let mut place = Place::cluster(3);
    let hosts = [(); 4].map(|()| place.open());
    for id in ["att_1", "att_2", "att_3"] {
        let together = Barrier::new(hosts.len());
        std::thread::scope(|scope| {
            for host in &hosts {
                host.depth().unwrap();
                scope.spawn(|| {
                    together.wait();
                    enqueue(host, id).unwrap();
                });
            }
        });
        let taken = take(&hosts[0]);
        hosts[0].renew(&taken.lease, Tokens::default()).unwrap();
        finish(&hosts[0], &taken);
    }
    let finished = hosts[0].attempt("att_3").unwrap();
    place.restart(3);
    assert_eq!((0..4).find_map(|_| hosts[0].attempt("att_3").ok()), Some(finished));
    assert_eq!((0..4).find_map(|_| hosts[0].depth().ok()), Some(Default::default()));
}

#[test]
fn nothing_of_an_attempt_that_changed_hosts_comes_back_when_servers_restart() {
    let mut place = Place::cluster(3);
    let store = place.open();
    enqueue(&store, "att_1").unwrap();
    for _ in 0..2 {
        store.abandon(&take(&store).lease, Duration::ZERO).unwrap();
    }
    let taken = take(&store);
    for (piece, lines) in [(0, "a"), (0, "b"), (0, "c"), (1, "d")] {
        store.share_events(&taken.attempt, piece, lines).unwrap();
        assert_eq!(store.shared_events(&taken.attempt, piece).unwrap().unwrap(), lines);
    }
    finish(&store, &taken);
    place.restart(3);
    assert_eq!((0..4).find_map(|_| store.depth().ok()), Some(Default::default()));
    assert_eq!((0..4).find_map(|_| store.shared_events(&taken.attempt, 1).ok()), Some(None));
}

#[test]
fn a_create_waits_for_its_lock_and_is_not_sent_if_the_key_exists() {
    let place = Place::cluster(3);
    let store = place.open();
    let piece = AuditPiece { host_id: "a".into(), host: "a".into(), offset: 0, text: "x".into() };
    store.share_audit(&piece).unwrap();
    // If the new stream of locks was slow to answer, the store does without it for this long.
    std::thread::sleep(Duration::from_secs(2));

    let locked = Instant::now();
    place.publish("runnerd.locks", "Nats-Msg-Id: runnerd_queue create-any.att_1");
    enqueue(&store, "att_1").unwrap();
    assert!(locked.elapsed() >= Duration::from_secs(2));

    // The piece's lock has ended too, so only a look at its key can stop this one.
    store.share_audit(&piece).unwrap();
    // One refusal on purpose shows that the log tells of them, and has told of any before it.
    let before = place.late_refusals();
    place.publish("$KV.runnerd_settings.key-check", "Nats-Expected-Last-Subject-Sequence: 0");
    assert!((0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        place.late_refusals() > before
    }));
    assert_eq!(place.late_refusals(), 1);
}
