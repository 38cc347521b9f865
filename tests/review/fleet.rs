//! Reviewing, on one host of a fleet, what another ran.

use harness::{Host, Running};
use sealed::Nats;

use crate::bulk::console;
use crate::fixture::*;

#[test]
fn another_hosts_attempt_is_shown_verified_exported_and_then_searched() {
    let (worker, desk) = (Host::new(), Host::in_this_network());
    let nats = Nats::start(&worker.path(""), 1, "");
    for (host, name) in [(&worker, "worker"), (&desk, "desk")] {
        host.write("fleet.key", format!("{}=", "A".repeat(43)));
        host.configure(&format!(
            "fleet = {{ servers = {:?}, key_file = 'fleet.key', replicas = 1, host = '{name}' }}",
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
}
