//! Reviewing, on one host of a fleet, what another ran.

use harness::{Host, Running, wait_for};
use sealed::Nats;

use crate::bulk::console;
use crate::fixture::*;

#[test]
fn search_counts_and_the_audit_log_cover_every_host() {
    let (worker, desk) = (Host::new(), Host::in_this_network());
    let nats = Nats::start(&worker.path(""), 1, "");
    for (host, name) in [(&worker, "worker"), (&desk, "desk")] {
        host.write("fleet.key", format!("{}=", "A".repeat(43)));
        host.configure(&format!(
            "fleet = {{ servers = {:?}, key_file = 'fleet.key', replicas = 1, lease = '3s', host = '{name}' }}",
            nats.urls("nats")
        ));
    }
    let repo = worker.project(BASELINE);
    worker.configure(&format!("api.repos = [{:?}]", repo.arg()));
    let mut daemon = Running::start(&mut worker.command(&["serve"]));
    daemon.wait_until_it_says("serving");
    let script = format!("curl -s https://{PASTE}/; echo four >> src/main.txt");
    let submit = ["submit", "--wait", "--json", "--repo", repo.arg(), "--", "sh", "-c", &script];
    let attempt = id(&worker.runnerd(&submit).receipt("published"));

    let get = console(&desk);
    let other = Host::in_this_network();
    other.write("fleet.key", std::fs::read(desk.path("fleet.key")).unwrap());
    other.write("config.toml", std::fs::read(desk.path("config.toml")).unwrap());
    other.runnerd(&["receipt", &attempt]).exits(0).says(PASTE);
    // Nobody has asked this host for the attempt by its id.
    desk.runnerd(&["list", "--denied"]).exits(0).says(&attempt);
    get("/console?network=denied").says(&attempt).says("covers the whole fleet");
    get("/console/egress").says(PASTE);
    get("/console/repos").says(repo.arg()).says("<span class=\"\">1</span>");
    desk.runnerd(&["token", "create", "plane", "--role", "dispatch"]).exits(0);
    wait_for("the worker's audit log", || {
        get("/console/audit").stdout.contains(PASTE).then_some(())
    });
    get("/console/audit")
        .says("The chains of 2 hosts hold")
        .says("<bdi>worker</bdi>")
        .says("plane");
    desk.runnerd(&["audit", "--fleet"]).exits(0).says(PASTE).says("plane");
    assert!(!desk.runnerd(&["audit"]).exits(0).says("one host's log").stdout.contains(PASTE));
    get("/console/fleet").says("<bdi>worker</bdi>").says(env!("CARGO_PKG_VERSION"));
    get("/console/fleet/attempts").says(&attempt).says("Published");
    get(&format!("/console/attempts/{attempt}")).says("The evidence verifies").says("+four");
    desk.runnerd(&["log", "--denied"]).exits(0).says(PASTE);
    desk.runnerd(&["export", &attempt, "bundle"]).exits(0);
    let verify = |keys: &[&str]| {
        desk.write("keys.pem", desk.runnerd(keys).exits(0).stdout);
        desk.runnerd(&["verify", "bundle", "--key", "keys.pem"])
    };
    verify(&["key"]).exits(1).says("runnerd fleet keys");
    verify(&["fleet", "keys"]).exits(0);

    worker.write("state/audit.jsonl", "");
    worker.runnerd(&["token", "create", "late", "--role", "review"]).exits(0);
    wait_for("the alarm", || get("/console/audit").stdout.contains("may be lost").then_some(()));
    desk.runnerd(&["audit", "--fleet"]).exits(1).says("lines of worker").says(PASTE).says("late");

    let slow = worker.api().submit(&harness::daemon::script(&repo, "attempt check; sleep 100"));
    worker.api().follow_until(&slow, "tool_call");
    let page = format!("/console/attempts/{slow}");
    get(&page).says("It is running on worker").says("sleep 100");
    get("/console/fleet/attempts?state=running").says(&slow);
    drop(daemon);
    wait_for("its lease to end", || get(&page).stdout.contains("which has stopped").then_some(()));
    assert!(!get("/console/fleet/attempts?state=running").stdout.contains(&slow));
}
