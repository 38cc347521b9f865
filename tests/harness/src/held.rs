//! What attempts hold on the machine: processes, cgroups and loop devices.

use std::fs;
use std::path::PathBuf;

use crate::{Host, clean, finish};

/// Every process beneath `pid`.
pub fn descendants(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [child].into_iter().chain(descendants(child))).collect()
}

/// The processes beneath `pid` whose command line holds `word`.
pub fn playing(pid: u32, word: &str) -> Vec<u32> {
    let plays = |child: &u32| {
        fs::read_to_string(format!("/proc/{child}/cmdline")).is_ok_and(|line| line.contains(word))
    };
    descendants(pid).into_iter().filter(plays).collect()
}

pub fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn kill(pid: u32) {
    finish(clean("sh").args(["-c", &format!("kill -KILL {pid}")])).exits(0);
}

/// The folders of the runner's cgroups that a process is in.
pub fn cgroups_of(pid: u32) -> Vec<PathBuf> {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    let name = groups.split(['/', '\n']).rfind(|name| name.starts_with("runnerd-")).unwrap();
    let found = finish(clean("find").args(["/sys/fs/cgroup/", "-name", name]));
    assert_ne!(found.stdout, "");
    found.stdout.lines().map(Into::into).collect()
}

impl Host {
    /// The loop devices that are backed by this host's files.
    pub fn loop_devices(&self) -> usize {
        let devices = fs::read_dir("/sys/block").unwrap().flatten();
        let backing =
            devices.flat_map(|device| fs::read_to_string(device.path().join("loop/backing_file")));
        backing.filter(|file| file.starts_with(self.path("").to_str().unwrap())).count()
    }
}
