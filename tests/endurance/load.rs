//! Many attempts, at once and in a row.

use std::time::{Duration, Instant};

use harness::daemon::script;
use harness::{Host, cgroups_of, playing, wait_for};

use crate::holdings::{Holdings, own_kib};
use crate::{BASELINE, size};

#[test]
fn attempts_in_a_row_leave_the_daemon_as_it_was() {
    let (host, count) = (Host::new(), size(100, 5000));
    host.configure("limits.attempts = 1");
    let (repo, daemon) = (host.project(BASELINE), host.serve());
    let (api, pid) = (&daemon.api, daemon.process.pid());
    let body = script(
        &repo,
        "echo x >/tmp/x; echo x >new; attempt check; rm new; ! getent hosts other.example.test",
    );
    let run = |count| (0..count).for_each(|_| drop(api.receipt(&api.submit(&body), "no_change")));
    let start = Instant::now();
    run(count / 5);
    let (early, early_kib) = (Holdings::settled(&host, pid), own_kib(pid));
    run(count - count / 5);
    let (late, late_kib) = (Holdings::settled(&host, pid), own_kib(pid));
    println!(
        "{count} in a row took {:.0?}: {early_kib} KiB after a fifth, {late_kib} KiB at the end; {late:?}",
        start.elapsed()
    );
    assert_eq!(late, early);
    // SQLite's page caches fill meanwhile.
    assert!(late_kib < early_kib + 8 * 1024);
}

#[test]
fn attempts_at_once_all_publish_and_leave_nothing() {
    let (host, count) = (Host::new(), size(20, 200));
    host.configure(&format!("limits = {{ attempts = {count}, timeout = '10m' }}"));
    let (repo, daemon) = (host.project(BASELINE), host.serve());
    let (api, pid) = (&daemon.api, daemon.process.pid());
    api.receipt(&api.submit(&script(&repo, "true")), "no_change");
    let before = Holdings::settled(&host, pid);

    let start = Instant::now();
    let submit =
        |number| api.submit(&script(&repo, &format!("echo {number} >new; sleep 590 || true")));
    let ids: Vec<_> = (0..count).map(submit).collect();
    let sleepers = wait_for("all to run at once", || {
        std::thread::sleep(Duration::from_millis(250));
        Some(playing(pid, "sleep\0")).filter(|sleepers| sleepers.len() == count)
    });
    let all_running = start.elapsed();
    let groups: Vec<_> = sleepers.iter().step_by(10).flat_map(|pid| cgroups_of(*pid)).collect();
    assert_eq!(host.loop_devices(), count);
    sleepers.into_iter().for_each(harness::kill);
    for (number, id) in ids.iter().enumerate() {
        assert_eq!(repo.published(&api.receipt(id, "published"), "new"), number.to_string());
    }

    let after = Holdings::settled(&host, pid);
    println!("{count} ran at once after {all_running:.1?}; {after:?}");
    // The mirror keeps each published commit.
    assert_eq!(after.apart_from_disk(), before.apart_from_disk());
    assert!(!groups.iter().any(|group| group.exists()));
    assert_eq!(repo.sh("git fsck --strict 2>&1"), "");
}
