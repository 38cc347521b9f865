//! What every process of a live daemon runs as, and what it holds.

use std::collections::BTreeSet;
use std::fs;

use harness::daemon::script;
use harness::{Host, descendants, is_alive, kill, playing, tool, wait_for};

use crate::access::{PORT, listen_on_tcp};
use crate::{HELD, OPEN, STARTED, release};

#[derive(Debug)]
struct Process {
    /// The argument that picks a role, or else the program.
    name: String,
    uids: BTreeSet<u32>,
    /// Of all its threads, in every set that grants one.
    capabilities: u64,
    is_filtered: bool,
    /// What each descriptor leads to, less the host's folder.
    descriptors: Vec<String>,
}

fn process(pid: u32, host: &Host) -> Option<Process> {
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
    let mut words = line.split('\0');
    let program = words.next()?;
    let name = words.find(|word| word.starts_with("__") || *word == "serve").unwrap_or(program);
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let status: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("status"))).collect();
    let values = |key: &'static str| {
        status
            .lines()
            .filter_map(move |line| line.strip_prefix(key))
            .flat_map(str::split_whitespace)
    };
    let sets = ["CapInh:", "CapPrm:", "CapEff:", "CapAmb:"].into_iter().flat_map(values);
    let links = fs::read_dir(format!("/proc/{pid}/fd"))
        .ok()?
        .flatten()
        .flat_map(|fd| fd.path().read_link());
    let folder = host.path("").display().to_string();
    Some(Process {
        name: name.split([' ', '/']).find(|part| part.contains("redis")).unwrap_or(name).into(),
        uids: values("Uid:")
            .chain(values("Gid:"))
            .chain(values("Groups:"))
            .map(|id| id.parse().unwrap())
            .collect(),
        capabilities: sets.fold(0, |all, set| all | u64::from_str_radix(set, 16).unwrap()),
        is_filtered: values("Seccomp:").all(|mode| mode == "2")
            && values("NoNewPrivs:").all(|set| set == "1"),
        descriptors: links.map(|link| link.display().to_string().replace(&folder, "")).collect(),
    })
}

/// How descriptors name the API's two listeners.
fn listeners(host: &Host) -> [String; 2] {
    let find = |table: &str, words: &str, column: usize| {
        let table = fs::read_to_string(format!("/proc/thread-self/net/{table}")).unwrap();
        let row =
            table.lines().find(|row| words.split('*').all(|part| row.contains(part))).unwrap();
        format!("socket:[{}]", row.split_whitespace().nth(column).unwrap())
    };
    let socket = format!(" 00010000 *{}", host.path("api.sock").display());
    [find("unix", &socket, 6), find("tcp", &format!(":{:04X} 00000000:0000 0A", PORT.1), 9)]
}

#[test]
fn only_the_monitor_is_root_and_it_holds_no_listener_database_key_or_log() {
    let host = Host::new();
    listen_on_tcp(&host);
    host.configure(&format!("services.'redis:7'.prefix = {:?}", tool("redis-7")));
    let repo = host.project(r#"{"policy": {}, "environment": {"services": ["redis:7"]}}"#);
    let (daemon, api) = (host.serve(), host.api());
    let mut body = script(&repo, HELD);
    body["start_services"] = ["redis:7"].into();
    let attempt = api.submit(&body);
    api.follow_until(&attempt, STARTED);

    let pids = [vec![daemon.process.pid()], descendants(daemon.process.pid())].concat();
    let all: Vec<_> = pids.into_iter().filter_map(|pid| process(pid, &host)).collect();
    println!("{all:#?}");
    let named =
        |name: &str| all.iter().find(|one| one.name == name).unwrap_or_else(|| panic!("no {name}"));
    let (monitor, supervisor) = (named("__monitor"), named("serve"));
    for one in all.iter().filter(|one| one.name != "__monitor") {
        assert!(one.uids.iter().all(|&id| id >= 0x7000_0000) && one.is_filtered, "{one:?}");
        // Those of an init count only in its own user namespace.
        assert!(one.capabilities == 0 || one.name == "__init", "{one:?}");
    }
    assert!(monitor.uids.contains(&0));
    let roles = ["serve", "__init", "__broker", "__relay", "sh", "redis-server"];
    assert_eq!(BTreeSet::from(roles.map(|name| &named(name).uids)).len(), roles.len());

    let [socket, port] = listeners(&host);
    let guarded =
        [socket, port, "state/runnerd.db".into(), format!("state/attempts/{attempt}/events.jsonl")];
    for held in &guarded {
        let holders = all.iter().filter(|one| one.descriptors.contains(held));
        assert_eq!(holders.map(|one| &one.name).collect::<Vec<_>>(), [&supervisor.name], "{held}");
    }
    for one in all.iter().filter(|one| one.name != "serve") {
        let is_private = |path: &&String| path.starts_with("state/") || path.ends_with(".key");
        assert_eq!(one.descriptors.iter().find(is_private), None, "{one:?}");
    }
    release(&host);
    api.receipt(&attempt, "published");
}

#[test]
fn run_has_the_same_split() {
    let host = Host::new();
    // With no ref, the work tree is listed meanwhile, and the monitor may be caught forking for that.
    let mut running =
        host.start(&host.project(OPEN), &["--ref", "main"], "echo started; sleep 100");
    running.wait_until_it_says("started");
    let pids = [vec![running.pid()], descendants(running.pid())].concat();
    let all = pids.into_iter().filter_map(|pid| process(pid, &host));
    let roots: Vec<_> = all.filter(|one| one.uids.contains(&0)).collect();
    assert_eq!(roots.iter().map(|one| &one.name).collect::<Vec<_>>(), ["__monitor"]);
    assert!(!roots[0].descriptors.iter().any(|path| path.starts_with("state/")), "{roots:?}");
}

#[test]
fn the_daemon_exits_when_its_monitor_dies_and_the_next_one_recovers() {
    let host = Host::new();
    let (repo, mut daemon, api) = (host.project(OPEN), host.serve(), host.api());
    let attempt = api.submit(&script(&repo, HELD));
    api.follow_until(&attempt, STARTED);
    let all = descendants(daemon.process.pid());
    kill(playing(daemon.process.pid(), "__monitor")[0]);
    daemon.wait().exits(1).says("the monitor died");
    wait_for("the sandbox's end", || (!all.iter().any(|&pid| is_alive(pid))).then_some(()));
    assert_eq!(host.serve().api.receipt(&attempt, "failed")["ended"], "interrupted");
}

#[test]
fn a_signal_to_every_process_by_name_still_drains() {
    let host = Host::new();
    let (repo, mut daemon, api) = (host.project(OPEN), host.serve(), host.api());
    let attempt = api.submit(&script(&repo, HELD));
    api.follow_until(&attempt, STARTED);
    let monitor = playing(daemon.process.pid(), "__monitor")[0];
    harness::finish(harness::clean("sh").args(["-c", &format!("kill {monitor}")])).exits(0);
    daemon.process.signal("TERM");
    release(&host);
    daemon.wait().exits(0);
    assert_eq!(repo.new_branches(), [format!("runnerd/{attempt}")]);
    assert!(!is_alive(monitor));
}
