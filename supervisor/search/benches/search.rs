//! Times the index over a million events: `cargo bench --workspace --bench search [-- ATTEMPTS]`.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use evidence::{
    ConnectionEnded, Credentials, Decision, Egress, Ending, Event, Log, Outcome, Phase, Reason,
    Started, Via,
};
use runnerd_search::{Access, AttemptFilter, Cursor, EventFilter, Index, Order};

const EVENTS: usize = 1_000_000;
const HOSTS: usize = 200;
const RUNS: usize = 5;

fn main() {
    let attempts = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100_000);
    let state = tempfile::tempdir().unwrap();
    for number in 0..attempts {
        write_log(state.path(), number, EVENTS / attempts);
    }
    let open = || {
        let mut index = Index::open(state.path()).unwrap();
        index.refresh().unwrap();
        index
    };
    let start = Instant::now();
    open();
    let built = start.elapsed();
    let size = std::fs::metadata(state.path().join("index.db")).unwrap().len() >> 20;
    println!("{} events in {attempts} attempts", count(&open(), &EventFilter::default()));
    println!("first build: {built:.1?}, {size} MiB");

    // Each question is timed as the command asks it: open, refresh, ask.
    let by_host = EventFilter { host: Some(host(7)), ..EventFilter::default() };
    let denied = EventFilter { access: Some(Access::Denied), ..EventFilter::default() };
    report("every event of one host", || count(&open(), &by_host));
    report("a page of denials", || {
        open().events(&denied, Order::NewestFirst, None, 100).unwrap().items.len()
    });
    report("the summary by host", || open().hosts(&EventFilter::default()).unwrap().len());
    report("a page of attempts", || {
        open().attempts(&AttemptFilter::default(), None, 50).unwrap().items.len()
    });
    let mut next = attempts;
    report("every event of one host, just after a new attempt", || {
        write_log(state.path(), next, EVENTS / attempts);
        next += 1;
        count(&open(), &by_host)
    });
}

fn report(what: &str, mut ask: impl FnMut() -> usize) {
    let mut runs: Vec<(Duration, usize)> = (0..RUNS)
        .map(|_| {
            let start = Instant::now();
            let rows = ask();
            (start.elapsed(), rows)
        })
        .collect();
    runs.sort();
    let (median, rows) = runs[RUNS / 2];
    println!("{what}: {median:.1?} for {rows} rows");
}

fn count(index: &Index, filter: &EventFilter) -> usize {
    let mut rows = 0;
    let visit = |found| {
        black_box(found);
        rows += 1;
        ControlFlow::<()>::Continue(())
    };
    assert!(index.new_events(filter, &mut Cursor::default(), visit).unwrap().is_continue());
    rows
}

fn host(number: usize) -> String {
    format!("host{}.example.com", number % HOSTS)
}

/// A start, two denials, connections to two hosts with their ends, and a finish.
fn write_log(state: &Path, number: usize, length: usize) {
    let id = format!("att_{number:020}");
    let folder = state.join("attempts").join(&id);
    std::fs::create_dir_all(&folder).unwrap();
    let repo = format!("https://git.example.com/acme/project{}", number % 50);
    let egress = |connection, host, decision| {
        let (phase, via, port) = (Phase::Agent, Via::Connect, Some(443));
        Event::from(Egress { connection, phase, via, host, port, decision })
    };
    let denial = egress(None, host(number + 2), Decision::Deny { reason: Reason::NotAllowed });
    let started = Started { repo_id: repo.clone(), repo, ..Started::default() };
    let mut events = vec![started.into(), denial.clone(), denial];
    for connection in 0..length.saturating_sub(4) as u64 / 2 {
        let host = host(number + connection as usize % 2);
        let allow = Decision::Allow { address: Some([203, 0, 113, 7].into()) };
        events.push(egress(Some(connection), host.clone(), allow));
        let (bytes_up, bytes_down, ending) = (900, 48_000, Ending::Closed);
        events.push(ConnectionEnded { connection, host, bytes_up, bytes_down, ending }.into());
    }
    events.push(Event::Finished { outcome: Outcome::NoChange, error: None });
    let mut log = Log::create(&folder.join("events.jsonl")).unwrap();
    log.append(&id, events, &Credentials::default()).unwrap();
}
