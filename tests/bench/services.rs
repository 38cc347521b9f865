//! The service relay beside socat, and PostgreSQL's start beside a fresh cluster's.

use std::os::unix::process::CommandExt;

use harness::{Host, clean, finish, tool};

use crate::load;
use crate::turns::{Goal, figures, medians, row};

const SERVER: &str = "127.0.0.1:7000";
const SOCAT: &str = "127.0.0.1:7001";
const CONNECTIONS: u32 = 2000;

fn declaring(service: &str) -> String {
    format!(
        r#"{{"policy": {{"allow": ["mcp__jern__start_service"]}}, "environment": {{"services": ["{service}"]}}}}"#
    )
}

pub(crate) fn relay(host: &Host) {
    let program = load::install(host);
    host.configure(&format!(
        "[services.'load:1']\nport = 7000\nprefix = 'share'\nprograms = ['load']\nversion = ['echo', '1']\nversion_contains = '1'
         start = ['load', 'serve', '{SERVER}']\nready = ['load', 'pull', 'direct', '{SERVER}', '1', '1', '1']"
    ));
    let repo = host.project(&declaring("load:1"));
    let _server = load::start(clean(&program).args(["serve", SERVER]), SERVER);
    let socat = [
        "-b262144",
        "TCP-LISTEN:7001,bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=128",
        "TCP:127.0.0.1:7000,nodelay",
    ];
    let _socat = load::start(clean("socat").args(socat), SOCAT);
    let rates = |work: &str, amount: f64| {
        medians(5, || {
            let ours = host.run(
                &repo,
                &["--start-service", "load:1"],
                &format!("{program} pull direct {SERVER} {work}"),
            );
            [
                figures(&ours.exits(0).stderr)[0],
                load::on_host(&program, &format!("direct {SOCAT} {work}")),
            ]
            .map(|seconds| amount / seconds)
        })
    };
    let [ours, socat] = rates(&format!("{} 1 1", 4u64 << 30), 4096.0);
    row("Service relay's throughput", "MiB/s", ours, ("socat", socat), Goal::RatioAtLeast(1.2));
    let [ours, socat] = rates(&format!("100 {CONNECTIONS} 1"), CONNECTIONS.into());
    row("Service relay's new connections", "/s", ours, ("socat", socat), Goal::RatioAtLeast(3.0));
}

/// Prints the milliseconds that a script takes.
fn timed(script: &str) -> String {
    format!(
        "start=$(date +%s%N); {{ {script}; }} >/dev/null; echo $(( ($(date +%s%N) - start) / 1000 ))e-3"
    )
}

pub(crate) fn postgres(host: &Host) {
    const NOBODY: u32 = 65534;
    let prefix = tool("postgres-16");
    host.configure(&format!("services.'postgres:16'.prefix = {prefix:?}"));
    let repo = host.project(&declaring("postgres:16"));
    let fresh = timed(
        "initdb -A trust; postgres -h 127.0.0.1 -k \"$PWD\" 2>/dev/null &
         until psql -h 127.0.0.1 -c 'select 1' postgres 2>/dev/null; do sleep 0.005; done",
    );
    let fresh = format!(
        "PATH={}/bin:$PATH; export PGDATA=data; {fresh}; pg_ctl -s stop; rm -r data",
        prefix.display()
    );
    std::fs::create_dir(host.path("fresh")).unwrap();
    std::os::unix::fs::chown(host.path("fresh"), Some(NOBODY), None).unwrap();
    let [ours, fresh] = medians(11, || {
        let ours =
            host.run(&repo, &[], &timed("attempt start-service postgres:16")).exits(0).stderr;
        let fresh = finish(
            clean("sh")
                .args(["-ec", &fresh])
                .current_dir(host.path("fresh"))
                .uid(NOBODY)
                .gid(NOBODY),
        );
        [ours, fresh.exits(0).stdout].map(|text| figures(&text)[0])
    });
    row("PostgreSQL ready", "ms", ours, ("`initdb` and start", fresh), Goal::RatioAtMost(0.15));
}
