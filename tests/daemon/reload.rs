//! SIGHUP.

use harness::daemon::script;
use harness::{Host, Repo};

use crate::{HELD, OPEN, STARTED, release};

#[test]
fn a_hang_up_loads_a_good_configuration_and_keeps_the_old_one_over_a_bad() {
    let host = Host::new();
    host.configure("limits.attempts = 1");
    let (repo, other) = (host.project(OPEN), Repo::new(host.path("more/one"), &[("a", "")]));
    let mut daemon = host.serve();
    let api = host.api();
    let held = api.submit(&script(&repo, HELD));
    api.follow_until(&held, STARTED);
    api.post("/v1/attempts", &script(&other, "true")).problem(403, "api.repos");

    // Only root can reach the new folder, so the monitor must have learnt of it too.
    let shown = host.write("closed/tools/file", "shown");
    repo.sh(&format!("chmod 700 {}", host.path("closed").display()));
    host.configure("api.repos = ['repos', 'more']\nlimits.attempts = 2\nsandbox.read_only = ['share', 'closed/tools']");
    daemon.process.signal("HUP");
    daemon.process.wait_until_it_says("reloaded the configuration");
    let works = || {
        let receipt =
            api.receipt(&api.submit(&script(&other, &format!("cp {shown} new"))), "published");
        assert_eq!(other.published(&receipt, "new"), "shown");
    };
    works();

    let good = std::fs::read_to_string(host.path("config.toml")).unwrap();
    for (bad, cause) in [
        ("limits.attempts = 'many'", "attempts"),
        ("state_dir = 'other'", "state_dir takes a restart"),
        ("api.users.nobody-at-all = 'admin'\napi.repos = []", "nobody-at-all"),
    ] {
        host.write("config.toml", &good);
        host.configure(bad);
        daemon.process.signal("HUP");
        daemon.process.wait_until_it_says(cause).says("kept the old configuration");
        assert!(api.get("/metrics").text().contains("runnerd_config_reload_ok 0"));
    }
    works();
    release(&host);
    api.receipt(&held, "published");
}
