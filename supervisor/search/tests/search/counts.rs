//! Every count is the length of its list, and both are what a plain scan of the logs gives.

use std::collections::{BTreeMap, BTreeSet};

use evidence::*;
use jiff::Timestamp;
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use runnerd_search::*;

use crate::fixture::*;

const HOSTS: [&str; 3] = ["docs.example.com", "api.docs.example.com", "paste.example.net"];
const REPOS: [&str; 2] = ["shop", "blog"];
const OUTCOMES: [Outcome; 3] = [Outcome::Published, Outcome::Refused, Outcome::Failed];

/// A host, a phase, and the bytes that it was sent unless it was denied.
type Request = (&'static str, Phase, Option<u64>);

fn events_of(requests: &[Request]) -> Vec<Event> {
    let each = |(number, &(host, phase, sent)): (u64, &Request)| match (sent, denied(host)) {
        (None, Event::Egress(denial)) => vec![Egress { phase, ..denial }.into()],
        (sent, _) => {
            let so_far = sent.unwrap() / 2;
            let progress = ConnectionProgress {
                connection: number,
                host: host.into(),
                bytes_up: so_far,
                bytes_down: 0,
            };
            vec![allowed(number, phase, host), progress.into(), ended(number, host, sent.unwrap())]
        }
    };
    (1..).zip(requests).flat_map(each).collect()
}

/// One event of the network, read straight from a log.
struct Line {
    attempt: String,
    host: String,
    phase: Phase,
    is_denial: bool,
    time: Timestamp,
    connections: u64,
    bytes: u64,
}

fn scan(state: &State, id: &str) -> Vec<Line> {
    let (mut lines, mut phase, mut before) = (Vec::new(), Phase::Agent, 0);
    for Record { time, event, .. } in state.dir(id).events().unwrap().map(|it| it.unwrap()) {
        let (host, is_denial, connections, total) = match event {
            Event::Egress(it) => {
                (phase, before) = (it.phase, 0);
                (it.host, it.connection.is_none(), it.connection.is_some().into(), 0)
            }
            Event::ConnectionProgress(it) => (it.host, false, 0, it.bytes_up),
            Event::ConnectionEnded(it) => (it.host, false, 0, it.bytes_up),
            _ => continue,
        };
        let bytes = total - std::mem::replace(&mut before, total);
        lines.push(Line { attempt: id.into(), host, phase, is_denial, time, connections, bytes });
    }
    lines
}

fn is_within(time: Timestamp, since: Option<Timestamp>, until: Option<Timestamp>) -> bool {
    since.is_none_or(|since| time >= since) && until.is_none_or(|until| time < until)
}

fn passes(line: &Line, filter: &EventFilter) -> bool {
    let is_named = |host: &String| {
        host.strip_prefix('*').map_or(line.host == *host, |end| line.host.ends_with(end))
    };
    filter.host.as_ref().is_none_or(is_named)
        && filter.phase.is_none_or(|phase| line.phase == phase)
        && filter.access.is_none_or(|access| line.is_denial == (access == Access::Denied))
        && is_within(line.time, filter.since, filter.until)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        rng_seed: RngSeed::Fixed(17),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn counts_and_lists_agree_with_a_plain_scan(
        planned in prop::collection::vec(
            (select(&REPOS[..]), select(&OUTCOMES[..]),
             prop::collection::vec((select(&HOSTS[..]), select(Phase::ALL), of(0..99_u64)), 0..6)),
            8..12),
        filters in prop::collection::vec(
            (of(select(&REPOS[..])), of(select([&HOSTS[..], &["*.example.com"]].concat())),
             of(select(&[Access::Allowed, Access::Denied][..])), of(select(Phase::ALL)),
             of(select(&OUTCOMES[..])), [of(any::<prop::sample::Index>()), of(any::<prop::sample::Index>())]),
            60),
    ) {
        let state = State::new();
        let mut all = Vec::new();
        for (number, (repo, outcome, requests)) in planned.iter().enumerate() {
            let id = format!("att_{number:02}");
            state.record(&id, repo, events_of(requests), *outcome);
            let started = state.dir(&id).receipt().unwrap().started_at.unwrap();
            all.insert(0, (id.clone(), *repo, *outcome, started, scan(&state, &id)));
        }
        let times: Vec<_> = all.iter().flat_map(|it| it.4.iter().map(|line| line.time).chain([it.3])).collect();
        let index = state.index();
        for (repo, host, access, phase, outcome, period) in filters {
            let [since, until] = period.map(|place| place.map(|place| *place.get(&times)));
            let of_repo = || all.iter().filter(|it| repo.is_none_or(|repo| it.1 == repo));
            let (repo, host) = (repo.map(String::from), host.map(String::from));
            let traffic = EventFilter { attempt: None, repo: repo.clone(), host: host.clone(), access, phase, since, until };
            let status = outcome.map(Status::Finished);
            let filter = AttemptFilter { repo, host, access, phase, since, until, status, ..Default::default() };

            let at_any_time = EventFilter { since: None, until: None, ..traffic.clone() };
            let expected: Vec<_> = of_repo()
                .filter(|it| outcome.is_none_or(|outcome| it.2 == outcome))
                .filter(|(.., started, lines)| match (&filter.host, access, phase) {
                    (Some(_), ..) => lines.iter().any(|line| passes(line, &traffic)),
                    (None, None, None) => is_within(*started, since, until),
                    _ => is_within(*started, since, until) && lines.iter().any(|line| passes(line, &at_any_time)),
                })
                .map(|it| it.0.clone())
                .collect();
            prop_assert_eq!(&attempts(&index, filter.clone()), &expected);
            prop_assert_eq!(index.count(&filter).unwrap(), expected.len() as u64);

            let open = AttemptFilter { status: None, ..filter.clone() };
            let totals = index.totals(&open).unwrap();
            for (count, outcome) in [totals.published, totals.refused, totals.failed].into_iter().zip(OUTCOMES) {
                let list = attempts(&index, AttemptFilter { status: Some(Status::Finished(outcome)), ..open.clone() });
                prop_assert_eq!(count, list.len() as u64);
            }

            let mut sums = BTreeMap::<_, (BTreeSet<_>, [u64; 3])>::new();
            for line in of_repo().flat_map(|it| &it.4).filter(|line| passes(line, &traffic)) {
                let (ids, [connections, denials, bytes]) = sums.entry(&line.host).or_default();
                ids.insert(line.attempt.clone());
                *connections += line.connections;
                *denials += u64::from(line.is_denial);
                *bytes += line.bytes;
            }
            let hosts = index.hosts(&traffic).unwrap();
            prop_assert_eq!(hosts.len(), sums.len());
            for host in hosts {
                let (ids, counts) = &sums[&host.host];
                prop_assert_eq!((host.attempts, &[host.connections, host.denials, host.bytes_up]), (ids.len() as u64, counts));
                let opened = attempts(&index, AttemptFilter { host: Some(exactly(&host.host)), ..open.clone() });
                prop_assert_eq!(&BTreeSet::from_iter(opened), ids);
            }
        }
    }
}
