//! Dispatch with no sandbox in the way. With `--nocapture` it prints the figures of docs/fleet.md.

use std::time::Instant;

use harness::daemon::script;
use jiff::Timestamp;
use serde_json::Value;

use crate::{Fleet, attempts};

fn time(attempt: &Value, key: &str) -> Timestamp {
    attempt[key].as_str().unwrap().parse().unwrap()
}

fn percentiles(mut milliseconds: Vec<f64>) -> String {
    milliseconds.sort_by(f64::total_cmp);
    let [median, high] = [50, 95].map(|percent| milliseconds[milliseconds.len() * percent / 100]);
    format!("median {median:.1} ms, 95th percentile {high:.1} ms")
}

#[test]
fn a_host_short_of_disk_only_accepts_and_each_runner_applies_its_own_api_repos() {
    let (fleet, total) = (Fleet::start(3, "30s"), attempts(20));
    let front = fleet.member(1, "limits.min_free_disk = '1000PiB'");
    let _runners = [2, 3].map(|number| fleet.member(number, "api.repos = []\nlimits.attempts = 8"));
    let (api, body) = (&front.api, script(&fleet.project(), "true"));

    let one_by_one: Vec<_> = (0..total / 3)
        .map(|_| {
            let sent = Instant::now();
            let id = api.submit(&body);
            (sent.elapsed().as_secs_f64() * 1e3, api.finished(&id))
        })
        .collect();
    let ids: Vec<_> = std::thread::scope(|scope| {
        let callers = [(); 4].map(|()| {
            scope.spawn(|| (0..total / 4).map(|_| api.submit(&body)).collect::<Vec<_>>())
        });
        callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect()
    });
    harness::wait_for("an empty queue", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        let status = api.get("/v1/fleet").json(200);
        (status["queue_depth"] == 0 && status["running"] == 0).then_some(())
    });
    let burst: Vec<_> = ids.iter().map(|id| api.finished(id)).collect();
    for attempt in burst.iter().chain(one_by_one.iter().map(|(_, attempt)| attempt)) {
        assert!(
            attempt["host"] != "host1" && attempt["tries"] == 1 && attempt["outcome"] == "rejected",
            "{attempt:#}"
        );
        assert!(attempt["error"].as_str().unwrap().contains("api.repos on host"));
    }

    let since_accepted = |key| {
        let span = |(_, attempt): &(f64, Value)| {
            time(attempt, key).duration_since(time(attempt, "accepted_at")).as_secs_f64() * 1e3
        };
        percentiles(one_by_one.iter().map(span).collect())
    };
    println!("request to 202: {}", percentiles(one_by_one.iter().map(|(took, _)| *took).collect()));
    println!("accepted to taken: {}", since_accepted("started_at"));
    println!("accepted to finished: {}", since_accepted("finished_at"));
    let first = burst.iter().map(|attempt| time(attempt, "accepted_at")).min().unwrap();
    let last = burst.iter().map(|attempt| time(attempt, "finished_at")).max().unwrap();
    println!(
        "{:.0} attempts a second, accepted to finished",
        burst.len() as f64 / last.duration_since(first).as_secs_f64()
    );
}
