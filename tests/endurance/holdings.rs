//! What a daemon holds.

use std::fs;
use std::time::Duration;

use harness::{Host, clean, descendants, finish, wait_for};

/// What must not grow with the number of attempts that have ended.
#[derive(Debug, PartialEq)]
pub(crate) struct Holdings {
    descriptors: usize,
    mounts: usize,
    cgroups: usize,
    loop_devices: usize,
    children: usize,
    /// Apart from evidence and the databases, which record each attempt.
    state_kib: u64,
}

impl Holdings {
    pub(crate) fn apart_from_disk(self) -> Self {
        Self { state_kib: 0, ..self }
    }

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
    pub(crate) fn settled(host: &Host, pid: u32) -> Self {
        wait_for("the daemon to settle", || {
            let first = Self::of(host, pid);
            std::thread::sleep(Duration::from_millis(500));
            (first.loop_devices == 0 && first == Self::of(host, pid)).then_some(first)
        })
    }
}

/// The memory that the process does not share with its program's file.
pub(crate) fn own_kib(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.trim_end_matches("kB").trim().parse().ok())
        .unwrap()
}
