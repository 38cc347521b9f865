//! Lists and retention at a cost that does not grow with what is stored.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use evidence::{Files, Outcome};
use jiff::Timestamp;
use runnerd_store::{AttemptResult, Labels, NewAttempt, Store};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::place::{Place, finish, take};

both!(the_oldest_finished_attempts_go_until_their_bundles_fit);

/// Spread over several nodes at each depth of the index.
fn id(n: u64) -> String {
    format!("att_{:012x}0000000000", 0x0190_0000_0000 + n * n * n * 40)
}

fn enqueue(store: &Store, id: &str, labels: &[&str]) {
    let labels = labels.iter().map(|&name| name.to_owned()).collect::<Vec<_>>().try_into().unwrap();
    let (caller, repo, request) = ("plane", "app", &json!({}));
    let new = NewAttempt {
        id,
        caller,
        repo,
        labels: &labels,
        request,
        idempotency: None,
        max_queued: 999,
    };
    store.enqueue(&new).unwrap();
}

fn listed(store: &Store, size: usize) -> Vec<String> {
    let (mut ids, mut after) = (Vec::new(), None);
    loop {
        let page = store.attempts(after.as_deref(), size, |_| true).unwrap();
        ids.extend(page.items.into_iter().map(|attempt| attempt.id));
        after = page.next;
        if after.is_none() {
            return ids;
        }
    }
}

/// A client of the server's own protocol.
struct Client(BufReader<TcpStream>);

impl Client {
    fn new(place: &Place, subscription: &str) -> Self {
        let url = &place.fleet().unwrap().servers[0];
        let mut server = TcpStream::connect(url.trim_start_matches("nats://")).unwrap();
        server.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        write!(server, "CONNECT {{\"verbose\":false}}\r\nSUB {subscription} 1\r\n").unwrap();
        let mut client = Self(BufReader::new(server));
        client.received();
        client
    }

    /// The size of each message that has come so far.
    fn received(&mut self) -> Vec<usize> {
        self.0.get_mut().write_all(b"PING\r\n").unwrap();
        std::iter::from_fn(|| self.next()).map(|message| message.len()).collect()
    }

    /// The next message, or none at the answer to a ping.
    fn next(&mut self) -> Option<Vec<u8>> {
        let mut lines = (&mut self.0).lines().map(Result::unwrap);
        let line = lines.find(|line| line == "PONG" || line.starts_with("MSG")).unwrap();
        let mut message = vec![0; line.rsplit(' ').next()?.parse().ok()?];
        self.0.read_exact(&mut message).unwrap();
        Some(message)
    }

    fn ask(place: &Place, route: &str, body: &Value) -> Value {
        let (mut client, body) = (Self::new(place, "answer"), body.to_string());
        write!(client.0.get_mut(), "PUB $JS.API.{route} answer {}\r\n{body}\r\n", body.len())
            .unwrap();
        serde_json::from_slice(&client.next().unwrap()).unwrap()
    }
}

fn index_nodes(place: &Place) -> usize {
    let filter = json!({ "subjects_filter": "$KV.runnerd_settings.index-v1.attempts.>" });
    let info = Client::ask(place, "STREAM.INFO.KV_runnerd_settings", &filter);
    info["state"]["subjects"].as_object().map_or(0, |nodes| nodes.len())
}

/// Lets the next sweep run at once.
fn sweep(place: &Place, store: &Store) {
    let filter = json!({ "filter": "$KV.runnerd_settings.last-tidy" });
    store.depth().unwrap();
    assert_eq!(Client::ask(place, "STREAM.PURGE.KV_runnerd_settings", &filter)["success"], true);
    store.sweep().unwrap();
}

#[test]
fn a_page_and_retention_cost_little_more_among_ten_times_the_attempts() {
    let place = Place::nats();
    let store = place.open();
    sweep(&place, &store);
    let cost = || {
        let mut answers = Client::new(&place, "_INBOX.>");
        assert_eq!(store.attempts(Some(&id(20)), 5, |_| true).unwrap().items.len(), 5);
        assert_eq!(store.forget_before(Timestamp::UNIX_EPOCH).unwrap(), 0);
        answers.received().into_iter().sum::<usize>()
    };
    (0..30).for_each(|n| enqueue(&store, &id(n), &[]));
    let among_few = cost();
    (30..300).for_each(|n| enqueue(&store, &id(n), &[]));
    // The nodes near the root have grown a little.
    assert!(among_few > 0 && cost() < among_few * 3 / 2, "{among_few} bytes, then {}", cost());
    assert_eq!(listed(&store, 7), Vec::from_iter((0..300).rev().map(id)));
}

#[test]
fn the_index_is_built_for_records_that_lack_it_and_shrinks_as_they_go() {
    let place = Place::nats();
    let store = place.open();
    (0..40).for_each(|n| enqueue(&store, &id(n * 7), &[]));
    // As the first release left it.
    let mut config = Client::ask(&place, "STREAM.INFO.KV_runnerd_settings", &json!({}));
    Client::ask(&place, "STREAM.DELETE.KV_runnerd_settings", &json!({}));
    Client::ask(&place, "STREAM.CREATE.KV_runnerd_settings", &config["config"].take());
    let all = Vec::from_iter((0..40).rev().map(|n| id(n * 7)));
    assert_eq!((index_nodes(&place), &listed(&store, 9)), (0, &all));
    sweep(&place, &store);
    assert!(index_nodes(&place) > 40);
    assert_eq!(listed(&store, 9), all);

    (0..40).for_each(|_| finish(&store, &take(&store)));
    assert_eq!(store.forget_before(Timestamp::now()).unwrap(), 40);
    assert_eq!((index_nodes(&place), listed(&store, 9)), (4, vec![]));
    enqueue(&store, &id(900), &[]);
    sweep(&place, &store);
    assert_eq!((index_nodes(&place), listed(&store, 9)), (4, vec![id(900)]));
}

#[test]
fn the_index_is_not_trusted_beside_a_host_of_the_first_release_or_after_its_upgrade() {
    for is_upgraded in [false, true] {
        let place = Place::nats();
        let store = place.open();
        sweep(&place, &store);
        // Such a host leaves a record with no entry in the index, and a report with no mark.
        enqueue(&store, "att_1", &[]);
        let filter = json!({ "filter": "$KV.runnerd_settings.index-v1.attempts.>" });
        Client::ask(&place, "STREAM.PURGE.KV_runnerd_settings", &filter);
        assert_eq!(listed(&store, 9), [""; 0]);
        let report = json!({ "name": "old", "version": "0.1.0", "labels": [], "slots": 1,
            "running": 0, "state": "active", "seen": Timestamp::now(), "public_keys": "" });
        let (key, record) =
            (hex::encode(Sha256::digest("old")), json!({ "version": 1, "value": report }));
        let sealed =
            store.key().seal(&format!("hosts/{key}"), record.to_string().as_bytes()).unwrap();
        let mut client = Client::new(&place, "answer");
        let head = format!("PUB $KV.runnerd_hosts.{key} answer {}\r\n", sealed.len());
        client.0.get_mut().write_all(&[head.as_bytes(), &sealed, b"\r\n"].concat()).unwrap();
        client.next().unwrap();

        match is_upgraded {
            true => store.report_host("old", &serde_json::from_value(report).unwrap()).unwrap(),
            false => sweep(&place, &store),
        }
        assert_eq!(listed(&store, 9), ["att_1"]);
    }
}

#[test]
fn attempts_accepted_at_once_in_a_cluster_are_all_listed() {
    let place = Place::cluster(3);
    let stores = [(); 4].map(|()| place.open());
    stores.iter().for_each(|store| store.sweep().unwrap());
    let start = std::sync::Barrier::new(stores.len());
    std::thread::scope(|scope| {
        for (host, store) in stores.iter().enumerate() {
            let start = &start;
            scope.spawn(move || {
                for n in 0..20 {
                    start.wait();
                    enqueue(store, &format!("{}{host}", id(n * 9)), &[]);
                }
            });
        }
    });
    assert_eq!(listed(&stores[0], 50).len(), 80);
}

#[test]
fn a_consumer_goes_with_its_last_attempt_and_comes_back_with_the_next() {
    let place = Place::nats();
    let (store, host) = (place.open(), place.open());
    let gpu = Labels::try_from(vec!["gpu".to_owned()]).unwrap();
    let take = || host.take(&gpu, Duration::from_secs(20), || true).unwrap().unwrap();
    let consumers = || {
        let names = Client::ask(&place, "CONSUMER.NAMES.runnerd_queue", &json!({}));
        names["consumers"].clone()
    };
    enqueue(&store, "att_1", &["gpu"]);
    enqueue(&store, "att_2", &["arm64"]);
    finish(&host, &take());
    assert_eq!(consumers(), json!(["any", "any+arm64", "any+gpu"]));
    sweep(&place, &store);
    assert_eq!(consumers(), json!(["any", "any+arm64"]));
    assert!(host.take(&gpu, Duration::from_millis(600), || true).unwrap().is_none());
    enqueue(&store, "att_3", &["gpu"]);
    assert_eq!(take().attempt.id, "att_3");
    assert_eq!(store.depth().unwrap().queued, 1);
}

fn the_oldest_finished_attempts_go_until_their_bundles_fit(place: &Place) {
    let (store, ids) = (place.open(), ["att_1", "att_2", "att_3", "att_4", "att_5"]);
    store.sweep().unwrap();
    ids.iter().for_each(|id| enqueue(&store, id, &[]));
    let accepted = Timestamp::now();
    let _running = take(&store);
    let bundle = Files::from([("output.log".into(), vec![7; 100_000])]);
    let blobs = [(); 4].map(|()| {
        let taken = take(&store);
        let blob = store.blobs().put(&taken.attempt.id, &bundle).unwrap();
        let result = AttemptResult::new(Outcome::NoChange);
        store.finish(&taken.lease, &result, Some(&blob), false).unwrap();
        blob
    });
    assert_eq!(store.forget_beyond(450_000, Timestamp::now()).unwrap(), 0);
    assert_eq!(store.forget_beyond(1, accepted).unwrap(), 0);
    assert_eq!(store.forget_beyond(250_000, Timestamp::now()).unwrap(), 2);
    assert_eq!(listed(&store, 2), ["att_5", "att_4", "att_1"]);
    assert_eq!(blobs.map(|blob| store.blobs().get(&blob).is_ok()), [false, false, true, true]);
}
