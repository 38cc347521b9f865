//! `kill -9`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use harness::daemon::{Api, script};
use harness::{Host, Repo, clean, finish, wait_for};

use crate::{HELD, OPEN, STARTED, release};

#[test]
fn a_killed_daemons_attempt_is_interrupted_with_its_evidence_and_the_queue_goes_on() {
    let host = Host::new();
    host.configure("limits.attempts = 1");
    let (repo, daemon, api) = (host.project(OPEN), host.serve(), host.api());
    let [running, queued] =
        [(); 2].map(|()| api.submit(&script(&repo, &format!("echo so far; {HELD}"))));
    api.follow_until(&running, STARTED);
    drop(daemon);
    release(&host);

    let _daemon = host.serve();
    assert_eq!(api.receipt(&running, "failed")["ended"], "interrupted");
    assert!(api.get(&format!("/v1/attempts/{running}/output")).text().contains("so far"));
    api.receipt(&queued, "published");
    assert_eq!(repo.new_branches(), [format!("runnerd/{queued}")]);
}

/// The processes below a daemon, each with its start time, and their cgroups.
#[derive(Default)]
struct Footprint {
    processes: BTreeSet<(u32, String)>,
    cgroups: BTreeSet<String>,
}

impl Footprint {
    fn add_children_of(&mut self, parent: u32) {
        let tasks = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
        let children: String =
            tasks.flat_map(|task| fs::read_to_string(task.path().join("children"))).collect();
        for pid in children.split_whitespace().map(|pid| pid.parse().unwrap()) {
            self.processes.extend(started(pid).map(|time| (pid, time)));
            let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
            self.cgroups.extend(
                groups
                    .split(['/', '\n'])
                    .filter(|name| name.starts_with("runnerd-") && !name.contains('.'))
                    .map(Into::into),
            );
            self.add_children_of(pid);
        }
    }
}

/// `None` for a process that has died.
fn started(pid: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    (fields[0] != "Z").then(|| fields[19].to_owned())
}

/// Keeps the queue from running dry, as a control plane would: it repeats a key until it is answered.
fn load(api: &Api, repo: &Repo, stop: &AtomicBool) -> Vec<String> {
    let mut accepted = Vec::new();
    while !stop.load(Ordering::Relaxed) {
        let (key, body) = (
            format!("Idempotency-Key: {}", accepted.len()),
            script(repo, "date +%N >new").to_string(),
        );
        accepted.push(wait_for("an acceptance", || {
            let reply = api
                .try_call("POST", "/v1/attempts", &[&key], &body)
                .ok()
                .filter(|reply| reply.status == 202)?;
            Some(
                serde_json::from_slice::<serde_json::Value>(&reply.body).ok()?["attempt"]
                    .as_str()?
                    .to_owned(),
            )
        }));
    }
    accepted
}

#[test]
fn fifty_kills_under_load_lose_nothing_publish_nothing_twice_and_leak_nothing() {
    let host = Host::new();
    host.configure("limits = { attempts = 3, queue = 6 }");
    let (repo, api, stop) = (host.project(OPEN), host.api(), AtomicBool::new(false));
    let (mut footprint, mut random) = (Footprint::default(), 0x5eed_u64);
    let (accepted, mut daemon) = std::thread::scope(|scope| {
        let load = scope.spawn(|| load(&api, &repo, &stop));
        for kill in 0..50 {
            let daemon = host.serve();
            // On a busy machine too, every other kill must come among attempts that are far along.
            if kill % 2 == 0 {
                wait_for("a result", || {
                    footprint.add_children_of(daemon.process.pid());
                    daemon.process.so_far().stderr.contains("\"published\"").then_some(())
                });
            }
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            std::thread::sleep(Duration::from_millis((random >> 33) % 300));
            footprint.add_children_of(daemon.process.pid());
        }
        let daemon = host.serve();
        stop.store(true, Ordering::Relaxed);
        (load.join().unwrap(), daemon)
    });

    let (mut endings, mut branches) = (BTreeMap::<String, u32>::new(), Vec::new());
    host.write("key.pem", api.get("/v1/keys").body);
    for id in &accepted {
        let receipt = api.finished(id)["receipt"].take();
        let published = receipt["outcome"] == "published";
        assert!(
            published
                || receipt["ended"] == "interrupted"
                || receipt["error"].as_str().unwrap().contains("interrupted"),
            "{receipt:#}"
        );
        assert!(host.events(&receipt, "started").len() <= 1);
        branches.extend(published.then(|| {
            format!("runnerd/{id} {}", receipt["publication"]["commit"].as_str().unwrap())
        }));
        *endings.entry(receipt["outcome"].as_str().unwrap().into()).or_default() += 1;
        host.runnerd(&["export", id, &format!("bundles/{id}")]).exits(0);
        host.runnerd(&["verify", &format!("bundles/{id}"), "--key", "key.pem"]).exits(0);
    }
    println!("{} attempts: {endings:?}", accepted.len());
    assert!(endings["published"] >= 25 && endings["failed"] >= 25, "{endings:?}");
    assert_eq!(
        api.get("/v1/attempts?limit=500").json(200)["items"].as_array().unwrap().len(),
        accepted.len().min(500)
    );
    branches.sort();
    assert_eq!(
        repo.sh("git for-each-ref --format='%(refname:short) %(objectname)' refs/heads/runnerd"),
        branches.join("\n")
    );
    assert_eq!(
        repo.sh("git fsck --no-dangling; cat .git/logs/refs/heads/runnerd/* | wc -l"),
        branches.len().to_string()
    );

    daemon.process.signal("TERM");
    daemon.wait().exits(0);
    assert!(footprint.processes.len() >= 25 && footprint.cgroups.len() >= 25);
    assert!(footprint.processes.iter().all(|(pid, time)| started(*pid).as_ref() != Some(time)));
    let sh =
        |script: &str| finish(clean("sh").args(["-c", script]).current_dir(host.path(""))).stdout;
    let cgroups = sh("find /sys/fs/cgroup/ -name 'runnerd-*'");
    assert_eq!(footprint.cgroups.iter().find(|name| cgroups.contains(*name)), None);
    assert_eq!(
        sh(
            r#"cat /proc/self/mountinfo /sys/block/loop*/loop/backing_file | grep -F "$PWD"; ls state/running"#
        ),
        ""
    );
    assert_eq!(sh("find repos -name '*.lock' -o -name 'tmp_*'"), "");
    // The cache spares scratch folders for their first minute.
    sh("touch -c -d '2 minutes ago' state/cache/tmp/*");
    let _daemon = host.serve();
    wait_for("the sweep", || sh("ls -A state/cache/tmp").is_empty().then_some(()));
}
