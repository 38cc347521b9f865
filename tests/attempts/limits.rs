//! Limits on memory, processes, CPU, disk, output and time.

use harness::Host;

use crate::{OPEN, files, id};

#[test]
fn memory() {
    let host = Host::new();
    host.configure("limits.memory = '128MiB'");
    let repo = host.project(OPEN);
    let take = |mebibytes| {
        host.run(&repo, &[], &format!("touch new; python3 -c 'b\"x\" * ({mebibytes} << 20)'"))
    };
    take(32).receipt("published");
    assert_eq!(take(256).says("limits.memory").receipt("failed")["ended"], "out_of_memory");
}

#[test]
fn processes() {
    let host = Host::new();
    host.configure("limits.pids = 20");
    let repo = host.project(OPEN);
    let start =
        |count| host.run(&repo, &[], &format!("for turn in $(seq {count}); do sleep 170 & done"));
    start(10).receipt("no_change");
    start(30).says("limits.pids").receipt("failed");
}

#[test]
fn cpu() {
    let host = Host::new();
    host.configure("limits.cpus = 0.1");
    let program = "import time\nstart, used = time.time(), time.process_time()\nwhile time.process_time() < used + 0.2: pass\nprint(time.time() - start)";
    let ran = host.run(&host.project(OPEN), &[], &format!("python3 -S -c '{program}'"));
    assert!(ran.stderr.trim().parse::<f64>().unwrap() > 1.5, "{ran}");
}

#[test]
fn disk() {
    let host = Host::new();
    host.configure("limits.disk = '32MiB'");
    let repo = host.project(OPEN);
    host.run(&repo, &[], "head -c 16M /dev/zero >/tmp/fits").receipt("no_change");
    for place in ["/tmp", "~", "/repo"] {
        let ran = host.run(&repo, &[], &format!("head -c 1G /dev/zero >{place}/endless"));
        ran.says("No space left").says("limits.disk").receipt("failed");
    }
}

#[test]
fn endless_output_is_capped_and_counted_and_the_timeout_keeps_the_work() {
    let host = Host::new();
    host.configure("limits.output = '10KiB'");
    let repo = host.project(OPEN);
    let ran = host.run(&repo, &[], "head -c 1000000 /dev/zero | tr '\\0' x");
    let output = &ran.receipt("no_change")["output"];
    assert_eq!(
        (&output["bytes_kept"], &output["bytes_dropped"]),
        (&10_240.into(), &989_797.into())
    );
    assert!(ran.stderr.len() < 11_000);

    let receipt = host.run(&repo, &["--timeout", "2s"], "echo work >new; yes").receipt("published");
    assert_eq!(
        (&receipt["ended"], files(&receipt)),
        (&"timeout".into(), vec!["added new 1".into()])
    );
    host.runnerd(&["receipt", id(&receipt)]).exits(0).says("dropped");
}

#[test]
fn a_change_past_the_stated_limits_is_refused() {
    let host = Host::new();
    let repo = host.project(OPEN);
    for script in [
        "truncate -s 10G huge",
        "seq 10001 | xargs touch",
        "deep=$(printf 'd/%.0s' $(seq 70)); mkdir -p $deep; touch $deep/f",
    ] {
        host.run(&repo, &[], script).says("unpublishable").receipt("refused");
    }
}

#[test]
fn the_receipt_has_the_limits_and_the_most_that_was_used() {
    let host = Host::new();
    host.configure("limits = { memory = '300MiB', disk = '200MiB', pids = 50, cpus = 0.5 }");
    let script = "python3 -c 'import time
big = b\"x\" * (100 << 20)
while time.process_time() < 0.4: pass'
        head -c 40M /dev/zero >/tmp/big; sync /tmp/big; sleep 1.5; rm /tmp/big";
    let receipt = host.run(&host.project(OPEN), &["--timeout", "90s"], script).receipt("no_change");
    let of = |key: &str| receipt["resources"][key].as_u64().unwrap();
    let limits =
        ["max_memory_bytes", "max_disk_bytes", "max_pids", "max_millicpus", "timeout_seconds"];
    assert_eq!(limits.map(of), [300 << 20, 200 << 20, 50, 500, 90]);
    assert!((100 << 20..300 << 20).contains(&of("peak_memory_bytes")), "{receipt}");
    assert!((40 << 20..45 << 20).contains(&of("peak_disk_bytes")), "{receipt}");
    assert!((400..5000).contains(&of("cpu_milliseconds")), "{receipt}");
    assert_eq!(host.events(&receipt, "resources").len(), 1);
    host.runnerd(&["receipt", "last"]).exits(0).says("of 300.0 MiB, disk");
}
