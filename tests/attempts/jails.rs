//! What a commit, an agent or an image supplies is read in a jail, within limits.

use std::fs;
use std::time::{Duration, Instant};

use harness::{Host, Repo, Running, wait_for};

use crate::{OPEN, cgroups_of, descendants, files, is_alive, playing, violations};

/// Makes the gate slow: each of many files is tried against each of many rules.
const SLOW: &str =
    "seq -f '*a*%g*b' 90000 >.gitignore; seq -f 'aaaaaaaaaaaaaaaaaaaaaaaa%g' 9000 | xargs touch";

fn status_of(pid: u32, key: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
}

/// The process that plays `role`, once it has given up root.
fn jailed(running: &Running, role: &str) -> u32 {
    let is_confined = |pid: &u32| status_of(*pid, "Seccomp:").is_some_and(|mode| mode == "2");
    wait_for(role, || playing(running.pid(), role).into_iter().find(is_confined))
}

fn assert_confined(pid: u32, host: &Host) {
    let uid: u32 = status_of(pid, "Uid:").unwrap().split('\t').next().unwrap().parse().unwrap();
    assert!(uid >= 0x7000_0000, "{uid}");
    let namespace = |of: &str, kind| fs::read_link(format!("/proc/{of}/ns/{kind}")).unwrap();
    for kind in ["user", "net", "mnt", "pid"] {
        assert_ne!(namespace(&pid.to_string(), kind), namespace("thread-self", kind), "{kind}");
    }
    let routes = fs::read_to_string(format!("/proc/{pid}/net/route")).unwrap();
    assert_eq!(routes.lines().nth(1), None);
    let state = format!("/proc/{pid}/root{}", host.path("state").display());
    assert!(fs::exists(&state).unwrap());
    for private in ["keys", "attempts", "audit.jsonl"] {
        assert!(!fs::exists(format!("{state}/{private}")).unwrap(), "{private}");
    }
    assert_eq!(fs::read(format!("/proc/{pid}/environ")).unwrap(), b"");
}

/// Commits a tree of `levels` folders, each of which holds the next one ten times.
fn repeat_subtree(repo: &Repo, leaf: &str, levels: u32) {
    repo.sh(&format!(
        r#"tree=$({leaf} | git mktree)
        for level in $(seq {levels}); do tree=$(seq 10 | sed "s/^/040000 tree $tree\t/" | git mktree); done
        tree=$( (git ls-tree HEAD; printf '040000 tree %s\tmany\n' $tree) | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m Many $tree)"#
    ));
}

const MEBIBYTE: &str =
    r"printf '100644 blob %s\tfile\n' $(head -c 1M /dev/zero | git hash-object -w --stdin)";

fn cache_bytes(host: &Host) -> u64 {
    let du = harness::finish(harness::clean("du").arg("-sb").arg(host.path("state/cache")));
    du.stdout.split('\t').next().unwrap().parse().unwrap()
}

#[test]
fn a_commit_past_the_limit_or_the_free_space_is_rejected_before_a_file_is_written() {
    let host = Host::new();
    let cases = [
        ("500MiB", MEBIBYTE, 3, "limits.checkout, 500.0 MiB"),
        ("50MiB", "true", 12, "limits.checkout"),
        ("1000PiB", MEBIBYTE, 12, "free space"),
    ];
    for (limit, leaf, levels, words) in cases {
        host.configure(&format!("limits.checkout = '{limit}'"));
        let repo = host.project(OPEN);
        // With a first checkout, the next is tried as its difference.
        host.run(&repo, &[], "true").receipt("no_change");
        repeat_subtree(&repo, leaf, levels);
        let mut running = host.start(&repo, &[], "true");
        while running.so_far().stdout.is_empty() {
            assert!(cache_bytes(&host) < 5 << 20);
        }
        running.wait_until_it_says(words);
        running.wait().receipt("rejected");
    }
}

#[test]
fn submodules_and_lfs_files_count_against_the_same_limit() {
    let host = Host::new();
    host.configure("limits.checkout = '3MiB'");
    let (repo, lib) = (host.project(OPEN), host.repo(&[("big", &"x".repeat(2 << 20))]));
    let add = |path| {
        repo.sh(&format!(
            "git -c protocol.file.allow=always submodule -q add {} {path}; git commit -qm Add",
            lib.arg()
        ))
    };
    add("one");
    host.run(&repo, &[], "[ -s one/big ]").receipt("no_change");
    add("two");
    host.run(&repo, &[], "true")
        .says("in the submodule two")
        .says("limits.checkout")
        .receipt("rejected");

    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 4000000\n",
        "0".repeat(64)
    );
    let large = host.repo(&[(".gitattributes", "big filter=lfs\n"), ("big", &pointer)]);
    host.run(&large, &[], "true").says("limits.checkout").receipt("rejected");
}

#[test]
fn ignore_rules_cost_the_runner_no_memory_and_the_gate_no_more_than_its_limit() {
    let host = Host::new();
    host.configure("limits.memory = '64MiB'");
    let script = "for level in $(seq 20); do yes a | head -c 1M >.gitignore; mkdir d; cd d; done; touch file";
    let running = host.start(&host.project(OPEN), &[], script);
    let mut peak_kib = 0u64;
    while let Some(now) = status_of(running.pid(), "VmHWM:") {
        peak_kib = now.trim_end_matches(" kB").parse().unwrap();
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!((1..100 << 10).contains(&peak_kib), "{peak_kib} KiB");
    let receipt = running.wait().says("192.0 MiB").says("limits.memory").receipt("refused");
    assert_eq!(violations(&receipt), ["unpublishable null runner"]);
}

#[test]
fn the_gate_has_its_own_uid_and_no_network_and_never_learns_a_secret() {
    let host = Host::new();
    let secret = format!("TOKEN={}", host.write("token", "hunter2-live-value"));
    let script = format!("{SLOW}; attempt check");
    let running = host.start(&host.project(OPEN), &["--secret", &secret], &script);
    let gate = jailed(&running, "__gate");
    assert_confined(gate, &host);
    assert_eq!(status_of(gate, "CapEff:").unwrap(), "0000000000000004", "only CAP_DAC_READ_SEARCH");
    let others = descendants(running.pid()).into_iter().filter(|pid| *pid != gate);
    assert!(others.into_iter().all(|pid| status_of(pid, "Uid:") != status_of(gate, "Uid:")));

    let search = r#"
import sys
with open(f"/proc/{sys.argv[1]}/mem", "rb", 0) as memory:
    found = set()
    for line in open(f"/proc/{sys.argv[1]}/maps"):
        if line.split()[1].startswith("rw"):
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            memory.seek(start)
            area = memory.read(end - start)
            found |= {word for word in ["hunter2-live", "*a*89999*b"] if word.encode() in area}
print(*found)"#;
    let found = wait_for("the gate to read the rules", || {
        let ran =
            harness::finish(harness::clean("python3").args(["-c", search, &gate.to_string()]));
        Some(ran.stdout).filter(|found| found.contains("89999"))
    });
    assert_eq!(found, "*a*89999*b\n");
}

#[test]
fn a_checkout_is_written_in_a_jail() {
    let host = Host::new();
    let repo = host.project(OPEN);
    repeat_subtree(&repo, "true", 12);
    let running = host.start(&repo, &[], "true");
    assert_confined(jailed(&running, "__checkout"), &host);
    running.signal("INT");
    assert_eq!(running.wait().receipt("failed")["ended"], "cancelled");
}

#[test]
fn an_image_is_unpacked_in_a_jail() {
    let host = Host::new();
    let pipe = host.path("image.tar");
    harness::finish(harness::clean("mkfifo").arg(&pipe)).exits(0);
    let writer = fs::File::options().read(true).write(true).open(&pipe).unwrap();
    let running = Running::start(&mut host.command(&["image", "import", pipe.to_str().unwrap()]));
    assert_confined(jailed(&running, "__unpack"), &host);
    drop(writer);
    running.wait().says("has neither");
}

#[test]
fn the_gate_reads_files_that_the_agent_closed_to_everyone() {
    let host = Host::new();
    let script = "mkdir closed; echo new >closed/file; chmod 0 closed/file closed";
    let receipt = host.run(&host.project(OPEN), &[], script).receipt("published");
    assert_eq!(files(&receipt), ["added closed/file 1"]);
}

#[test]
fn checks_end_with_the_attempts_time_and_with_a_cancel() {
    let host = Host::new();
    host.configure("limits.grace = '1s'");
    let repo = host.project(OPEN);
    let script = format!("{SLOW}; for turn in $(seq 30); do attempt check & done; wait");
    // The last reading of the tree may take its time, but a cancel ends that too.
    for (flags, last_reading) in [(&["--timeout", "8s"][..], true), (&[], false)] {
        let mut running = host.start(&repo, flags, &script);
        let check = jailed(&running, "__gate");
        if last_reading {
            wait_for("the agent's end", || {
                playing(running.pid(), "__init").is_empty().then_some(())
            });
            assert_ne!(jailed(&running, "__gate"), check);
            running.still_runs();
        }
        let start = Instant::now();
        running.signal("INT");
        let receipt = running.wait().receipt("failed");
        assert!(start.elapsed() < Duration::from_secs(20), "{:?}", start.elapsed());
        assert_eq!(receipt["ended"], if last_reading { "timeout" } else { "cancelled" });
        assert!(
            receipt["tools"]
                .as_array()
                .unwrap()
                .iter()
                .all(|tool| tool["calls"] == tool["refused"])
        );
    }
}

#[test]
fn killing_the_runner_during_a_check_leaves_no_frozen_process() {
    let host = Host::new();
    let running =
        host.start(&host.project(OPEN), &[], &format!("{SLOW}; sleep 170 & attempt check"));
    jailed(&running, "__gate");
    let all = descendants(running.pid());
    let groups = cgroups_of(playing(running.pid(), "__init")[0]);
    running.signal("KILL");
    wait_for("every process to end", || all.iter().all(|pid| !is_alive(*pid)).then_some(()));
    host.runnerd(&["gc"]).exits(0);
    assert!(!groups.is_empty() && groups.iter().all(|group| !group.exists()), "{groups:?}");
}
