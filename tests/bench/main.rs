//! runnerd beside its peers, in turns, in the sealed network. `scripts/bench` builds and runs it.

mod agents;
mod console;
mod containers;
mod load;
mod memory;
#[path = "../agents/model.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod model;
mod peers;
mod project;
mod recording;
mod repository;
mod scale;
mod services;
mod start;
mod tunnels;
mod turns;

use harness::Host;

type Measure = fn(&Host);

const BENCHMARKS: [(&str, Measure); 12] = [
    ("start", start::measure),
    ("repository", repository::measure),
    ("tunnels", tunnels::measure),
    ("relay", services::relay),
    ("postgres", services::postgres),
    ("containers", containers::measure),
    ("memory", memory::measure),
    ("project", project::measure),
    ("scale", scale::measure),
    ("console", console::measure),
    ("agents", agents::measure),
    ("recording", recording::measure),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if load::play_role(&arguments) {
        return;
    }
    let known = BENCHMARKS.map(|(name, _)| name);
    if let Some(other) = arguments.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("There is no benchmark {other:?}. They are: {}", known.join(", "));
        std::process::exit(2);
    }
    println!("| Work | runnerd | Beside | Ratio | Goal | Met |\n|---|---|---|---|---|---|");
    for (name, measure) in BENCHMARKS {
        if arguments.is_empty() || arguments.iter().any(|wanted| wanted == name) {
            let host = Host::new();
            // As inside an attempt. A host that defaults to BBR would slow only the peers.
            std::fs::write("/proc/sys/net/ipv4/tcp_congestion_control", "reno").unwrap();
            measure(&host);
        }
    }
}
