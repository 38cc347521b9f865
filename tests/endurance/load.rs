//! Many attempts, at once and in a row.

use std::fs;
use std::time::{Duration, Instant};

use harness::daemon::script;
use harness::{Host, cgroups_of, clean, descendants, finish, playing, wait_for};

use crate::{BASELINE, size};

/// What must not grow with the number of attempts that have ended.
#[derive(Debug, PartialEq)]
struct Holdings {
    descriptors: usize,
    mounts: usize,
    cgroups: usize,
    loop_devices: usize,
    children: usize,
    /// Apart from evidence and the databases, which record each attempt.
    state_kib: u64,
}

impl Holdings {
    fn of(host: &Host, pid: u32) -> Self {
        let du = finish(
            clean("du")
                .args(["-skc", "cache", "disks", "running", "services"])
                .current_dir(host.path("state")),
        );
        // The supervisor's, and the monitor's.
        let files = || {
            let holders = [pid].into_iter().chain(harness::playing(pid, "__monitor"));
            let all = holders.flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap());
            all.flatten().flat_map(|fd| fd.path().read_link())
        };
        Self {
            descriptors: files().count(),
            mounts: fs::read_to_string(format!("/proc/{pid}/mountinfo")).unwrap().lines().count(),
            cgroups: files().filter(|path| path.starts_with("/sys/fs/cgroup")).count(),
            loop_devices: host.loop_devices(),
            children: descendants(pid).len(),
            state_kib: du
                .stdout
                .lines()
                .last()
                .unwrap()
                .split('\t')
                .next()
                .unwrap()
                .parse()
                .unwrap(),
        }
    }

    /// Once the daemon is idle, and the kernel has let go.
    fn settled(host: &Host, pid: u32) -> Self {
        wait_for("the daemon to settle", || {
            let first = Self::of(host, pid);
            std::thread::sleep(Duration::from_millis(500));
            (first.loop_devices == 0 && first == Self::of(host, pid)).then_some(first)
        })
    }
}

/// The memory that the process does not share with its program's file.
fn own_kib(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.trim_end_matches("kB").trim().parse().ok())
        .unwrap()
}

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
    assert_eq!(Holdings { state_kib: before.state_kib, ..after }, before);
    assert!(!groups.iter().any(|group| group.exists()));
    assert_eq!(repo.sh("git fsck --strict 2>&1"), "");
}
