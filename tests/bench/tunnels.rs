//! The egress proxy beside squid.

use harness::{Host, clean, playing};

use crate::load::{self, ORIGIN};
use crate::turns::{Goal, figures, medians, row};

const GIB: f64 = 4.0;
const TUNNELS: u32 = 4000;
const SERVER: &str = "203.0.113.1:443";
const SQUID: &str = "127.0.0.1:3128";

/// Seconds that a process's threads have spent on a CPU.
fn cpu(pid: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let stats = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")));
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

fn squid(host: &Host) -> harness::Running {
    let hosts = host.write("squid/hosts", format!("203.0.113.1 {ORIGIN}\n"));
    let folder = host.path("squid").display().to_string();
    let config = format!(
        "http_port {SQUID}\nacl listed dstdomain {ORIGIN}\nacl tls port 443\nhttp_access allow CONNECT listed tls\n\
         http_access deny all\nhosts_file {hosts}\ndns_nameservers 127.0.0.1\ncache deny all\npinger_enable off\n\
         access_log stdio:{folder}/access.log\ncache_log {folder}/cache.log\npid_filename none\nvisible_hostname bench\n"
    );
    let config = host.write("squid/squid.conf", config);
    harness::finish(clean("chown").args(["-R", "proxy", &folder])).exits(0);
    load::start(clean("squid").args(["-N", "-f", &config]), SQUID)
}

pub(crate) fn measure(host: &Host) {
    let program = load::install(host);
    host.names.set_ttl(300);
    host.names.set(ORIGIN, [sealed::address(1)]);
    let (_server, squid) =
        (load::start(clean(&program).args(["serve", SERVER]), SERVER), squid(host));
    let repo = host.project(&format!(
        r#"{{"policy": {{}}, "environment": {{"network_allow": ["{ORIGIN}"]}}}}"#
    ));
    // Seconds, and the CPU seconds of the broker and of the runner that writes the log.
    let ours = |work: &str| {
        let script =
            format!("{program} pull proxy ${{HTTPS_PROXY#*//}} {work}; echo finished; sleep 100");
        let mut running = host.start(&repo, &[], &script);
        let seconds = figures(&running.wait_until_it_says("finished").stderr)[0];
        let used = cpu(running.pid()) + cpu(playing(running.pid(), "__broker")[0]);
        running.signal("TERM");
        running.wait();
        (seconds, used)
    };

    let stream = format!("{} 1 1", (GIB as u64) << 30);
    let [our_speed, our_cpu, squid_speed, squid_cpu, bare] = medians(5, || {
        let speed = |seconds| GIB * 1024.0 / seconds;
        let ((seconds, used), before) = (ours(&stream), cpu(squid.pid()));
        let squid_speed = speed(load::on_host(&program, &format!("proxy {SQUID} {stream}")));
        let bare = speed(load::on_host(&program, &format!("direct {SERVER} {stream}")));
        [speed(seconds), used / GIB, squid_speed, (cpu(squid.pid()) - before) / GIB, bare]
    });
    row(
        "One tunnel's throughput",
        "MiB/s",
        our_speed,
        ("squid", squid_speed),
        Goal::RatioAtLeast(1.7),
    );
    row("One tunnel's throughput", "MiB/s", our_speed, ("no proxy", bare), Goal::None);
    row("Proxy CPU for each GiB", "s", our_cpu, ("squid", squid_cpu), Goal::RatioAtMost(0.35));

    for (clients, work) in [(1, "New tunnels, one at a time"), (8, "New tunnels, 8 at a time")] {
        let short = format!("100 {TUNNELS} {clients}");
        let [ours, squid] = medians(5, || {
            [ours(&short).0, load::on_host(&program, &format!("proxy {SQUID} {short}"))]
                .map(|seconds| f64::from(TUNNELS) / seconds)
        });
        row(work, "/s", ours, ("squid with its log", squid), Goal::RatioAtLeast(1.3));
    }
}
