//! Starting and stopping.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use harness::daemon::script;
use harness::{Host, Running, wait_for};

use crate::{HELD, OPEN, STARTED, release};

#[test]
fn sigterm_and_drain_finish_what_runs_and_leave_the_queue_for_the_next_start() {
    for by_signal in [true, false] {
        let host = Host::new();
        host.configure("limits.attempts = 1");
        let (repo, mut daemon, api) = (host.project(OPEN), host.serve(), host.api());
        let [running, queued] = [(); 2].map(|()| api.submit(&script(&repo, HELD)));
        api.follow_until(&running, STARTED);
        let drain = (!by_signal).then(|| Running::start(&mut host.command(&["drain"])));
        if by_signal {
            daemon.process.signal("TERM");
        }
        wait_for("the drain", || (api.get("/healthz").status == 503).then_some(()));
        api.post("/v1/attempts", &script(&repo, "true")).problem(503, "draining");

        release(&host);
        daemon.wait().exits(0);
        if let Some(drain) = drain {
            drain.wait().exits(0).says("has stopped");
        }
        assert_eq!(repo.new_branches(), [format!("runnerd/{running}")]);
        assert!(!host.path("api.sock").exists());
        host.serve().api.receipt(&queued, "published");
    }
}

#[test]
fn a_second_daemon_takes_neither_the_state_directory_nor_the_socket() {
    let host = Host::new();
    let daemon = host.serve();
    host.configure("api.socket = 'other.sock'").try_to_serve().exits(2).says("another daemon");
    host.configure("api.socket = 'api.sock'\nstate_dir = 'other'")
        .try_to_serve()
        .exits(2)
        .says("in use");
    host.configure("api.socket = 'config.toml'").try_to_serve().exits(2).says("not a socket");
    assert_eq!(daemon.api.get("/healthz").json(200)["status"], "ok");
}

#[test]
fn systemd_is_told_when_the_daemon_is_ready_and_when_it_stops() {
    let host = Host::new();
    let systemd = UnixDatagram::bind(host.path("notify.sock")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let heard = || {
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    };
    let daemon =
        Running::start(host.command(&["serve"]).env("NOTIFY_SOCKET", host.path("notify.sock")));
    assert_eq!((heard(), host.api().get("/healthz").status), ("READY=1".into(), 200));
    daemon.signal("TERM");
    assert_eq!(heard(), "STOPPING=1");
    daemon.wait().exits(0);
}

#[test]
fn the_daemon_applies_retention() {
    let host = Host::new();
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let id = daemon.api.submit(&script(&repo, "true"));
    daemon.api.receipt(&id, "no_change");
    let receipt = || host.api().get(&format!("/v1/attempts/{id}/receipt")).status;
    drop(daemon);
    let daemon = host.configure("retention.evidence_size = '1B'").serve();
    wait_for("the evidence to go", || (receipt() == 410).then_some(()));
    assert_eq!(daemon.api.attempt(&id)["outcome"], "no_change");
    drop(daemon);
    let _daemon = host.configure("retention.evidence_age = '1ms'").serve();
    wait_for("the record to go", || (receipt() == 404).then_some(()));
}

#[test]
fn retention_spares_an_attempt_that_the_daemon_has_yet_to_finish() {
    let host = Host::new();
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let id = daemon.api.submit(&script(
        &repo,
        "touch new; attempt check; until [ -e $SHARE/again ]; do sleep 0.1; done",
    ));
    daemon.api.follow_until(&id, "check_change");
    drop(daemon);
    host.write("share/again", "");
    wait_for("its end", || {
        (host.runnerd(&["receipt", &id, "--json"]).json()["ended"] == "interrupted").then_some(())
    });
    host.configure("retention.evidence_size = '1B'");
    assert_eq!(host.runnerd(&["gc", "--json"]).exits(0).json()["attempts"], serde_json::json!([]));
    let daemon = host.configure("retention.evidence_size = '1GB'").serve();
    assert_eq!(daemon.api.receipt(&id, "failed")["ended"], "interrupted");
}
