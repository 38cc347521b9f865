//! The console's pages and a search, over 100,000 signed attempts.

use std::ops::Range;
use std::time::Instant;

use evidence::*;
use harness::{Host, Running, clean, finish};

use crate::turns::{Goal, figures, medians, row, time};

const FEW: usize = 1000;
const MANY: usize = 100_000;
const HOSTS: usize = 200;
const REPOS: usize = 50;
/// Writers that sync together share the wait for the disk.
const WRITERS: usize = 16;

const PAGES: [(&str, &str); 11] = [
    ("attempts", ""),
    ("attempts denied one host", "?host=host7.example.com&network=denied"),
    ("attempts with a rare word", "?q=task+number+77+project27"),
    ("one attempt", "/attempts/att_00000000000000000077"),
    ("egress", "/egress"),
    ("events", "/events"),
    ("events of a part of a name", "/events?host=st17"),
    ("repositories", "/repos"),
    ("one repository", "/repos/repo7"),
    ("audit log", "/audit"),
    ("audit log with a rare word", "/audit?q=att_00000000000000000077"),
];

pub(crate) fn measure(host: &Host) {
    let config = attempt::Config::load(Some(&host.path("config.toml"))).unwrap();
    let runner = attempt::Runner::open(config).unwrap();
    let mut next = 0;
    let [few, many] = [FEW, MANY].map(|total| {
        let mut add = |count| {
            record(runner.state(), next..next + count);
            next += count;
        };
        add(total - if total == MANY { FEW } else { 0 });
        let search = || time(&mut host.command(&["log", "--host", "host7.example.com"]));
        let start = Instant::now();
        let mut console = Running::start(&mut host.command(&["console"]));
        let link = console.wait_until_it_says("Ctrl-C").stdout;
        let get = |url: &str| {
            let (mut curl, jar) = (clean("curl"), host.path("cookies"));
            curl.args(["-sfo", "/dev/null", "-w", "%{time_total}", "-b"])
                .arg(&jar)
                .arg("-c")
                .arg(&jar);
            figures(&finish(curl.arg(url)).exits(0).stdout)[0] * 1000.0
        };
        get(link.trim());
        let base = link.split("/login").next().unwrap();
        get(&format!("{base}/audit"));
        let built = start.elapsed().as_secs_f64() * 1000.0;
        let page = |path| medians(7, || [get(&format!("{base}{path}"))])[0];
        let mut all: Vec<_> = PAGES
            .map(|(name, path)| (format!("Page: {name}"), page(path), Goal::AtMost(200.0)))
            .into();
        for (name, path) in [PAGES[0], PAGES[4]] {
            let [took] = medians(7, || {
                add(1);
                [get(&format!("{base}{path}"))]
            });
            all.push((
                format!("Page: {name}, just after a new attempt"),
                took,
                Goal::AtMost(200.0),
            ));
        }
        all.push(("`runnerd log --host`".into(), medians(5, || [search()])[0], Goal::None));
        all.push(("Building the index, once".into(), built, Goal::None));
        all
    });
    for ((work, ours, goal), (_, theirs, _)) in many.into_iter().zip(few) {
        row(&work, "ms", ours, ("of 1,000", theirs), goal);
    }
}

fn host(number: usize) -> String {
    format!("host{}.example.com", number % HOSTS)
}

fn record(state: &attempt::State, numbers: Range<usize>) {
    let (keys, id) = (state.keys().unwrap(), |number| format!("att_{number:020}"));
    let write = |number: usize| {
        let dir = state.attempt_dir(&id(number)).unwrap();
        let mut recorder = Recorder::create(&dir, &keys, Credentials::default(), 0).unwrap();
        recorder.append_all(events(number)).unwrap();
        (
            id(number),
            Action::egress(&recorder.finish(Outcome::NoChange, None).unwrap().network).unwrap(),
        )
    };
    let entries: Vec<_> = std::thread::scope(|scope| {
        let share =
            |first| numbers.clone().skip(first).step_by(WRITERS).map(write).collect::<Vec<_>>();
        let writers: Vec<_> = (0..WRITERS).map(|first| scope.spawn(move || share(first))).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    let audit = state.audit().unwrap();
    audit.append("root", None, Action::Drained).unwrap();
    let mut log = Log::reopen(audit.path(), "").unwrap();
    for (id, action) in entries {
        log.append(&id, [AuditEvent::new(&id, action)], &Credentials::default()).unwrap();
    }
}

/// A start, two denials, and three connections to two hosts with their ends.
fn events(number: usize) -> Vec<Event> {
    let egress = |connection, host, decision| {
        let (phase, via, port) = (Phase::Agent, Via::Connect, Some(443));
        Event::from(Egress { connection, phase, via, host, port, decision })
    };
    let started = Started {
        repo: format!("https://git.example.com/acme/project{}", number % REPOS),
        repo_id: format!("repo{}", number % REPOS),
        task: Some(format!("Task number {number}")),
        ..Started::default()
    };
    let denial = egress(None, host(number + 2), Decision::Deny { reason: Reason::NotAllowed });
    let mut events = vec![started.into(), denial.clone(), denial];
    for connection in 0..3 {
        let (host, ending) = (host(number + connection as usize % 2), Ending::Closed);
        events.push(egress(Some(connection), host.clone(), Decision::Allow { address: None }));
        events.push(
            ConnectionEnded { connection, host, bytes_up: 900, bytes_down: 48_000, ending }.into(),
        );
    }
    events
}
