//! An attempt that exhausts something hurts only itself.

use harness::Host;
use harness::daemon::script;

use crate::{BASELINE, GET};

const HOLD_TUNNELS: &str = r#"python3 -c 'import os, socket, time
held = [socket.create_connection(("127.0.0.1", int(os.environ["HTTPS_PROXY"].split(":")[2]))) for _ in range(40)]
for tunnel in held: tunnel.sendall(b"CONNECT docs.example.test:443 HTTP/1.1\r\n\r\n")
time.sleep(5)'"#;

#[test]
fn a_modest_attempt_publishes_beside_five_that_exhaust_their_limits() {
    let host = Host::new();
    host.configure("limits = { memory = '128MiB', pids = 50, disk = '64MiB', output = '64KiB', connections = 8, cpus = 0.3 }");
    host.origin("docs.example.test", |_| sealed::respond(200, "text/plain", "hello"));
    let (repo, daemon) = (host.project(BASELINE), host.serve());
    let greedy = [
        ("sh -c 'for turn in $(seq 100); do sleep 170 & done'", "limits.pids"),
        ("python3 -c 'b\"x\" * (1 << 30)'", "limits.memory"),
        ("head -c 1G /dev/zero >/tmp/endless", "limits.disk"),
        ("head -c 20M /dev/zero", "\"bytes_kept\":65536"),
        (HOLD_TUNNELS, "\"reason\":\"limit\""),
    ];
    // Each says that it is at its limit with a lookup, which takes no process, and then stays there.
    let stay = "exec python3 -c 'import socket, time\ntry: socket.gethostbyname(\"full.example.test\")\nexcept OSError: time.sleep(170)'";
    let ids = greedy
        .map(|(work, _)| daemon.api.submit(&script(&repo, &format!("{work} || true; {stay}"))));
    ids.iter().for_each(|id| daemon.api.follow_until(id, "full.example.test"));

    let work = format!(
        "for turn in $(seq 20); do sleep 0.2 & done; head -c 32M /dev/zero >/tmp/file; python3 -c 'b\"x\" * (32 << 20)'; {GET} >new; wait"
    );
    let receipt = daemon.api.receipt(&daemon.api.submit(&script(&repo, &work)), "published");
    assert_eq!(
        (repo.published(&receipt, "new"), &receipt["notices"]),
        ("hello".into(), &serde_json::json!([]))
    );

    for (id, (_, sign)) in ids.iter().zip(greedy) {
        daemon.api.call("POST", &format!("/v1/attempts/{id}/cancel"), &[], "");
        let receipt = daemon.api.receipt(id, "failed").to_string();
        assert!(receipt.contains(sign), "no {sign} in {receipt}");
    }
}
