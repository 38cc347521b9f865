//! Cancels, crashes and leftovers.

use std::fs;
use std::path::PathBuf;

use harness::{Host, Running, clean, finish, wait_for};
use serde_json::Value;

use crate::{OPEN, cgroups_of, descendants, id, is_alive, kill, playing};

/// What a running attempt holds on the host.
struct Held {
    processes: Vec<u32>,
    cgroups: Vec<PathBuf>,
}

impl Held {
    fn by(running: &mut Running) -> Self {
        running.wait_until_it_says("waiting");
        let cgroups = playing(running.pid(), "__init").into_iter().flat_map(cgroups_of).collect();
        Self { processes: descendants(running.pid()), cgroups }
    }

    fn is_given_back(&self, host: &Host) {
        assert!(!self.processes.iter().any(|pid| is_alive(*pid)));
        assert!(!self.cgroups.iter().any(|group| group.exists()), "{:?}", self.cgroups);
        wait_for("the loop devices to go", || (host.loop_devices() == 0).then_some(()));
    }
}

fn only_attempt(host: &Host) -> Value {
    let name = host.path("state/attempts").read_dir().unwrap().next().unwrap().unwrap().file_name();
    host.runnerd(&["receipt", name.to_str().unwrap(), "--json"]).exits(0).json()
}

#[test]
fn a_hundred_attempts_leave_nothing_but_their_evidence() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let look = || {
        let files = finish(
            clean("find")
                .arg(host.path("state"))
                .args(["-name", "attempts", "-prune", "-o", "-print"]),
        );
        (
            files.exits(0).stdout.lines().count(),
            fs::read_to_string("/proc/thread-self/mountinfo").unwrap(),
        )
    };
    host.run(&repo, &[], "true").receipt("no_change");
    let before = look();
    for turn in 0..99 {
        host.run(&repo, &[], "echo x >/tmp/x; echo x >new; false").receipt("failed");
        assert!(host.loop_devices() < 5, "after {turn}");
    }
    let mut last =
        host.start(&repo, &[], "echo waiting; until [ -e $SHARE/done ]; do sleep 0.02; done");
    let held = Held::by(&mut last);
    assert_ne!(host.loop_devices(), 0);
    host.write("share/done", "");
    last.wait().receipt("no_change");
    held.is_given_back(&host);
    assert_eq!(look(), before);
}

#[test]
fn a_cancel_at_any_moment_leaves_a_shown_folder_intact() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let canary = host.write("share/canary/file", "intact");
    repo.sh("chmod -R a+rwX ../../share");
    for turn in 0..15 {
        let running =
            host.start(&repo, &["--setup", "rm -rf $SHARE/canary 2>/dev/null; true"], "sleep 170");
        wait_for("the attempt to begin", || {
            (host.path("state/attempts").read_dir().ok()?.count() > turn).then_some(())
        });
        std::thread::sleep(std::time::Duration::from_millis(turn as u64 * 7));
        running.signal("INT");
        assert_eq!(running.wait().receipt("failed")["ended"], "cancelled");
    }
    assert_eq!(fs::read_to_string(canary).unwrap(), "intact");
    assert_eq!(host.path("state/running").read_dir().unwrap().count(), 0);
}

#[test]
fn a_forking_child_a_closed_folder_and_a_very_deep_tree_are_all_gone_afterwards() {
    let host = Host::new();
    host.configure("limits.pids = 50");
    let script = "echo work >new; mkdir -m 000 /tmp/closed closed
        python3 -c 'import os; os.chdir(\"/tmp\"); [(os.mkdir(\"d\"), os.chdir(\"d\")) for _ in range(5000)]'
        setsid sh -c 'for turn in $(seq 2000); do sleep 0.3 & sleep 0.02; done' >/dev/null 2>&1 &
        echo waiting; sleep 170";
    let repo = host.project(OPEN);
    let mut running = host.start(&repo, &[], script);
    let held = Held::by(&mut running);
    running.signal("INT");
    let receipt = running.wait().receipt("failed");
    held.is_given_back(&host);
    assert_eq!((&receipt["ended"], repo.new_branches().len()), (&"cancelled".into(), 0));
    host.runnerd(&["diff", id(&receipt)]).exits(0).says("+work");
}

#[test]
fn when_the_runner_is_killed_its_sandboxes_die_and_the_attempt_shows_interrupted() {
    let host = Host::new();
    host.configure(&format!("services.'redis:7'.prefix = {:?}", harness::tool("redis-7")));
    let repo = host.project(r#"{"policy": {}, "environment": {"services": ["redis:7"]}}"#);
    let mut running =
        host.start(&repo, &["--start-service", "redis:7"], "touch new; echo waiting; sleep 170");
    let held = Held::by(&mut running);
    running.signal("KILL");
    running.wait();
    wait_for("the sandboxes to die", || {
        (!held.processes.iter().any(|pid| is_alive(*pid))).then_some(())
    });
    let receipt = only_attempt(&host);
    assert_eq!((&receipt["outcome"], &receipt["ended"]), (&"failed".into(), &"interrupted".into()));
    host.run(&repo, &[], "true").receipt("no_change");
    held.is_given_back(&host);
    assert_eq!(repo.new_branches(), [""; 0]);
}

#[test]
fn a_killed_broker_or_init_fails_the_attempt_and_publishes_nothing() {
    let host = Host::new();
    let repo = host.project(OPEN);
    for (role, cause) in [
        ("__broker", "the broker died, so the attempt was stopped: it was killed"),
        ("__init", "init died"),
    ] {
        let mut running = host.start(&repo, &[], "echo work >new; echo waiting; sleep 170");
        let held = Held::by(&mut running);
        kill(playing(running.pid(), role)[0]);
        let receipt = running.wait().says(cause).receipt("failed");
        assert!(receipt["error"].as_str().unwrap().ends_with(cause), "{receipt}");
        held.is_given_back(&host);
        assert_eq!((&receipt["ended"], repo.new_branches().len()), (&"interrupted".into(), 0));
        host.runnerd(&["diff", id(&receipt)]).exits(0).says("+work");
    }
}

#[test]
fn a_broker_killed_at_the_memory_limit_says_so_on_the_receipt() {
    let host = Host::new();
    host.configure("limits.memory = '64MiB'");
    // Shared memory counts against no process, so the broker is the largest.
    let script = "echo waiting; until [ -e $SHARE/go ]; do sleep 0.02; done
        head -c 100M /dev/zero >/dev/shm/fill || true; sleep 170";
    let mut running = host.start(&host.project(OPEN), &[], script);
    running.wait_until_it_says("waiting");
    let broker = playing(running.pid(), "__broker")[0];
    // As likely a victim as the agent's processes are.
    fs::write(format!("/proc/{broker}/oom_score_adj"), "1000").unwrap();
    host.write("share/go", "");
    let receipt = running.wait().receipt("failed");
    let error = receipt["error"].as_str().unwrap();
    assert!(error.starts_with("the broker died") && error.contains("it was killed"), "{error}");
    assert!(error.contains("had reached limits.memory"), "{error}");
    assert_eq!(receipt["ended"], "out_of_memory");
}

/// The broker gives up on a runner that logs nothing for a minute, so this takes that long.
#[test]
fn a_brokers_fatal_error_is_on_the_receipt() {
    let host = Host::new();
    let script = "echo waiting; until [ -e $SHARE/go ]; do sleep 0.02; done
        curl -s https://other.example.test || true; sleep 170";
    let mut running = host.start(&host.project(OPEN), &[], script);
    running.wait_until_it_says("waiting");
    let broker = playing(running.pid(), "__broker")[0];
    running.signal("STOP");
    host.write("share/go", "");
    wait_for("the broker to give up", || (!is_alive(broker)).then_some(()));
    running.signal("CONT");
    let receipt = running.wait().receipt("failed");
    let cause = "the broker died, so the attempt was stopped: the runner logged no event for 60s";
    assert!(receipt["error"].as_str().unwrap().starts_with(cause), "{receipt}");
    assert_eq!(crate::denied(&receipt), ["other.example.test not_allowed 1"]);
}

#[test]
fn when_the_log_cannot_be_written_egress_stops_and_nothing_is_published() {
    let host = Host::new();
    let origin = host.origin(crate::DOCS, |_| sealed::respond(200, "text/plain", ""));
    let repo = host.project(crate::WITH_DOCS);
    host.run(&repo, &[], "true").receipt("no_change");
    let script = "touch new; for turn in $(seq 2000); do curl -s --cacert $CA https://docs.example.test/ || true; done";
    let run = host.attempt(&repo, &[], script);
    // A disk so small that the log fills it, in a mount namespace that ends with the command.
    let wrapper = "mount -t tmpfs -o size=16k small state/attempts; \"$0\" \"$@\" || status=$?
        grep -c '\"decision\":\"allow\"' state/attempts/*/events.jsonl >logged; exit $status";
    let mut small = clean("unshare");
    small.args(["--mount", "sh", "-ec", wrapper]).arg(run.get_program()).args(run.get_args());
    finish(small.current_dir(host.path(""))).says("No space left").receipt("failed");
    let logged: usize = fs::read_to_string(host.path("logged")).unwrap().trim().parse().unwrap();
    assert!((1..=logged).contains(&origin.heard()), "{} of {logged}", origin.heard());
    assert_eq!(repo.new_branches(), [""; 0]);
}

#[test]
fn an_attempt_that_would_fill_the_state_disk_is_stopped_before_it_hurts_another() {
    let host = Host::new();
    host.configure("limits.min_free_disk = '200MiB'");
    let repo = host.project(OPEN);
    host.run(&repo, &[], "true").receipt("no_change");
    let script = format!(
        "mount -t tmpfs -o size=256m small state/disks
         run() {{ {} --config config.toml run --json --repo {} -- sh -ec \"$1\"; }}
         run 'echo work >new; until [ -e $SHARE/over ]; do sleep 0.1; done' >modest.json &
         run 'for turn in $(seq 100); do head -c 8M /dev/zero >>/tmp/big; sync -d /tmp/big; sleep 0.1; done' || status=$?
         touch share/over; wait $!; exit $status",
        harness::binary().display(),
        repo.arg()
    );
    let greedy =
        finish(clean("unshare").args(["--mount", "sh", "-ec", &script]).current_dir(host.path("")));
    greedy.says("the state directory's disk has").receipt("failed");
    assert_eq!(repo.new_branches().len(), 1);
}

#[test]
fn a_runner_killed_between_the_push_and_its_record_is_found_to_have_published() {
    let host = Host::new();
    let repo = host.project(OPEN);
    let receipt = host.run(&repo, &[], "touch new").receipt("published");
    // As the crash would leave it: the log ends at the intent, and the stored commit is of no use.
    let folder = host.path("state/attempts").join(id(&receipt));
    repo.sh(&format!(
        "cd {}; sed -i '/\"event\":\"publishing\"/q' events.jsonl; rm receipt*; touch ../../running/{}; rm -r ../../cache",
        folder.display(),
        id(&receipt)
    ));
    // The monitor of a run on another repository may not touch this one.
    let other = host.project(OPEN);
    host.run(&other, &["--ref", "absent"], "true").says("finish it with `runnerd gc`");
    host.runnerd(&["gc"]).exits(0);
    let recovered = only_attempt(&host);
    assert_eq!(
        (&recovered["outcome"], &recovered["publication"]),
        (&"published".into(), &receipt["publication"])
    );
}
