//! Tools size themselves to the attempt's limits.

use harness::{Host, checkout, clean, finish};

use crate::OPEN;
use harness::prefix_of;

fn small_host() -> Host {
    let host = Host::new();
    host.configure("limits = { cpus = 1, memory = '512MiB' }");
    host
}

#[test]
fn nproc_java_and_node_follow_one_cpu_and_512_mib() {
    let host = small_host();
    let script = r#"
        nproc
        java -XX:+PrintFlagsFinal -version 2>/dev/null | awk '$2 == "MaxHeapSize" { print $4 / 1048576 }'
        node -p 'os.availableParallelism() + " " + process.constrainedMemory() / 2 ** 20'
        node -p 'v8.getHeapStatistics().heap_size_limit < 512 * 2 ** 20'"#;
    let node = prefix_of("node");
    let script = format!("PATH={node}/bin:$PATH {script}");
    let ran = host.run(&host.project(OPEN), &["--read-only", &node], &script);
    ran.receipt("no_change");
    assert_eq!(ran.stderr, "1\n128\n1 512\ntrue\n");
}

#[test]
fn rust_follows_the_affinity_and_without_it_the_quota() {
    let host = small_host();
    let source = host.write(
        "count.rs",
        r#"fn main() { println!("{}", std::thread::available_parallelism().unwrap()) }"#,
    );
    let rustc = std::path::Path::new(env!("CARGO")).with_file_name("rustc");
    finish(
        clean(rustc).arg(source).arg("-o").arg(host.path("share/count")).current_dir(checkout()),
    )
    .exits(0);
    let ran = host.run(&host.project(OPEN), &[], "$SHARE/count; taskset -c 0-1023 $SHARE/count");
    ran.receipt("no_change");
    assert_eq!(ran.stderr, "1\n1\n");
}

#[test]
fn a_fraction_of_a_cpu_is_rounded_up() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let outside: usize = finish(&mut clean("nproc")).stdout.trim().parse().unwrap();
    for (cpus, expected) in [(0.5, 1), (1.2, outside.min(2)), (5000.0, outside)] {
        host.configure(&format!("limits.cpus = {cpus:?}"));
        assert_eq!(host.run(&repo, &[], "nproc").stderr, format!("{expected}\n"), "{cpus}");
    }
}

/// Other tests hold CPUs too, so attempts are added until one lands elsewhere.
#[test]
fn attempts_at_once_are_spread_over_the_cpus() {
    let host = small_host();
    let repo = host.project(OPEN);
    let outside: usize = finish(&mut clean("nproc")).stdout.trim().parse().unwrap();
    assert!(outside > 1, "this test needs two CPUs");
    let (mut running, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
    while seen.len() < 2 {
        assert!(running.len() < 8, "all are on {seen:?}");
        let script = "grep Cpus_allowed_list /proc/self/status; echo waiting; sleep 170";
        let mut next = host.start(&repo, &[], script);
        seen.insert(next.wait_until_it_says("waiting").stderr);
        running.push(next);
    }
    for running in running {
        running.signal("TERM");
        running.wait().receipt("failed");
    }
}

#[test]
fn an_attempt_sees_its_own_cgroup_alone_and_cannot_change_it() {
    let host = small_host();
    let repo = host.project(OPEN);
    let mut neighbour = host.start(&repo, &[], "echo waiting; sleep 170");
    neighbour.wait_until_it_says("waiting");
    host.configure("limits = { memory = '256MiB', pids = 77 }");
    let script = r#"
        cd /sys/fs/cgroup
        find . \( -name memory.max -o -name memory.limit_in_bytes \) -exec cat {} +
        find . -name pids.max -exec cat {} +
        find . -mindepth 2 -type d; find . -name 'runnerd*' -o -name 'cpuset.*' -o -name release_agent
        find . -writable
        for group in $(find . -type d); do if mkdir $group/new 2>/dev/null; then echo $group; fi; done
        cut -d: -f3 /proc/self/cgroup | sort -u
        awk '$5 ~ "^/sys/fs/cgroup" && $6 !~ /^ro/' /proc/self/mountinfo"#;
    let ran = host.run(&repo, &["--setup", script], script);
    ran.receipt("no_change");
    assert_eq!(ran.stderr, "268435456\n77\n/\n".repeat(2));
    neighbour.signal("TERM");
    neighbour.wait().receipt("failed");
}
