//! Many readers, and slow ones, cost the daemon little and shut nobody out.

use std::io::Read;
use std::time::{Duration, Instant};

use harness::daemon::{Reply, script};
use harness::{Host, wait_for};
use serde_json::json;

use crate::{HELD, OPEN, STARTED, release, token};

/// A number of `/proc/PID/status`.
fn status(pid: u32, key: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// In hundredths of a second.
fn cpu(pid: u32) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = text.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

#[test]
fn idle_streams_cost_nothing_and_leave_room_for_others() {
    let mut limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    limit.current = limit.maximum;
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
    let most = limit.current.map_or(2048, |limit| 2048.min(limit as usize / 4));
    let host = Host::new();
    let (repo, reader) =
        (host.project(OPEN), format!("Authorization: Bearer {}", token(&host, "review")));
    let daemon = host.serve();
    let (api, pid) = (&daemon.api, daemon.process.pid());
    let id = api.submit(&script(&repo, HELD));
    api.follow_until(&id, STARTED);
    let open = |headers: &[&str]| {
        let (mut stream, mut head) =
            (api.open("GET", &format!("/v1/attempts/{id}/events"), headers, "").unwrap(), [0; 12]);
        stream.read_exact(&mut head).unwrap();
        head.ends_with(b"200").then_some(stream)
    };
    let mut streams: Vec<_> = (0..most + 12).map_while(|_| open(&[&reader])).collect();
    assert!((most * 6 / 8 - 1..=most * 6 / 8).contains(&streams.len()), "{}", streams.len());
    api.call("GET", &format!("/v1/attempts/{id}?wait=5"), &[&reader], "").problem(503, "following");
    streams.extend((0..most).map_while(|_| open(&[])));
    assert!((most * 7 / 8 - 1..=most * 7 / 8).contains(&streams.len()));

    wait_for("a second in which the daemon is idle", || {
        let before = cpu(pid);
        std::thread::sleep(Duration::from_secs(1));
        (cpu(pid) - before <= 5).then_some(())
    });
    assert!(status(pid, "Threads:") < 60);
    let asked = Instant::now();
    api.get("/healthz").json(200);
    assert!(asked.elapsed() < Duration::from_secs(2));
    api.post(&format!("/v1/attempts/{id}/cancel"), &json!({})).json(202);
    for mut stream in streams {
        let mut rest = String::new();
        stream.read_to_string(&mut rest).unwrap();
        assert!(rest.contains("event\":\"finished"), "{rest}");
    }
    release(&host);
}

#[test]
fn slow_readers_of_a_large_output_or_bundle_hold_little_memory() {
    const BYTES: usize = 12 << 20;
    let host = Host::new();
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let (api, pid) = (&daemon.api, daemon.process.pid());
    let id = api.submit(&script(&repo, &format!("head -c {BYTES} /dev/zero")));
    api.receipt(&id, "no_change");
    for file in ["output", "evidence"] {
        let (path, before) = (format!("/v1/attempts/{id}/{file}"), status(pid, "RssAnon:"));
        let mut readers: Vec<_> =
            (0..8).map(|_| api.open("GET", &path, &[], "").unwrap()).collect();
        let last = readers.pop().unwrap();
        readers.iter_mut().for_each(|reader| reader.read_exact(&mut [0; 1000]).unwrap());
        let grown = status(pid, "RssAnon:").saturating_sub(before) << 10;
        assert!(grown < 5 * BYTES as u64, "{file}: {grown}");
        let body = Reply::read(last).unwrap().body;
        assert!(body.len() >= BYTES && (file != "output" || body == vec![0; BYTES]));
    }
}
