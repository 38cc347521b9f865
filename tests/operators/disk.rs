//! A host whose state disk is small or full, or whose collection partly fails.

use std::fs;

use harness::daemon::script;
use harness::{Host, Running, clean, finish, wait_for};
use serde_json::json;

const OPEN: &str = r#"{"policy": {}}"#;

/// The mount is this thread's alone.
fn host_with_a_small_disk() -> Host {
    let host = Host::new();
    fs::create_dir(host.path("state")).unwrap();
    sealed::cover("/etc/hosts", "/etc/hosts".as_ref());
    finish(
        clean("mount")
            .args(["-t", "tmpfs", "-o", "size=96m,mode=700", "small"])
            .arg(host.path("state")),
    )
    .exits(0);
    host.configure("limits = { min_free_disk = '30MiB', disk = '64MiB' }");
    host
}

fn unmount(host: &Host) {
    finish(clean("umount").arg("--lazy").arg(host.path("state"))).exits(0);
}

/// Takes all but so many MiB.
fn fill(host: &Host, left: u64) {
    let filler = host.path("state/published/filler");
    finish(
        clean("sh")
            .args(["-c", "cat /dev/zero >>\"$0\"; truncate -s \"-$1M\" \"$0\""])
            .arg(filler)
            .arg(left.to_string()),
    )
    .exits(0);
}

#[test]
fn the_cache_gives_way_and_then_health_tells_of_the_disk() {
    let host = host_with_a_small_disk();
    let (large, small) = (host.repo(&[("big", &"x".repeat(20 << 20))]), host.project(OPEN));
    host.run(&large, &[], "true").receipt("no_change");
    let daemon = host.serve();
    fill(&host, 20);
    daemon.api.receipt(&daemon.api.submit(&script(&small, "true")), "no_change");
    daemon.api.get("/healthz").json(200);
    fill(&host, 20);
    daemon.api.get("/healthz").problem(503, "limits.min_free_disk");
    daemon
        .api
        .post("/v1/attempts", &script(&small, "true"))
        .problem(507, "the cache can give no more");
    drop(daemon);
    unmount(&host);
}

#[test]
fn with_no_block_free_gc_and_cancel_work_and_the_others_name_the_disk() {
    let host = host_with_a_small_disk();
    let repo = host.project(OPEN);
    host.run(&repo, &[], "seq 100000").receipt("no_change");
    fill(&host, 0);
    for command in ["list", "log"] {
        host.runnerd(&[command]).exits(1).says("is full; run `runnerd gc`");
    }
    host.configure("retention.evidence_size = '1KiB'");
    assert_eq!(
        host.runnerd(&["gc", "--json"]).exits(0).json()["attempts"].as_array().unwrap().len(),
        1
    );

    fs::remove_file(host.path("state/published/filler")).unwrap();
    host.configure("retention.evidence_size = '1GiB'\nlimits.attempts = 1");
    let daemon = host.serve();
    let [running, queued] =
        [(); 2].map(|()| daemon.api.submit(&script(&repo, "attempt check; sleep 100")));
    daemon.api.follow_until(&running, "tool_call");
    wait_for("the reserve", || host.path("state/cache/reserve").exists().then_some(()));
    fill(&host, 0);
    host.runnerd(&["cancel", &queued]).exits(0).says("Cancelled");
    host.runnerd(&["cancel", &running]).exits(0);
    assert_eq!(daemon.api.finished(&running)["outcome"], "failed");
    drop(daemon);
    unmount(&host);
}

#[test]
fn a_step_of_gc_that_fails_stops_no_other_and_shows_in_metrics_and_doctor() {
    let host = Host::new();
    host.run(&host.project(OPEN), &[], "true").receipt("no_change");
    host.configure("retention.evidence_size = '1KiB'");
    let mut deep = host.path("state/cache/tmp/runnerd-git-x");
    deep.extend(["d"; 300]);
    fs::create_dir_all(deep).unwrap();
    finish(
        clean("touch").args(["-d", "1 hour ago"]).arg(host.path("state/cache/tmp/runnerd-git-x")),
    )
    .exits(0);
    let collected = host.runnerd(&["gc", "--json"]).exits(1).says("temporary folders: ").json();
    assert_eq!(collected["attempts"].as_array().unwrap().len(), 1);
    host.runnerd(&["doctor"]).exits(1).says("its last run failed at temporary folders");
    let daemon = host.serve();
    wait_for("the metric", || {
        daemon.api.get("/metrics").text().contains("gc_failing_steps 1").then_some(())
    });
}

#[test]
fn no_shared_temporary_folder_is_swept() {
    let host = Host::new();
    let theirs = tempfile::TempDir::with_prefix_in("runnerd-git-", "/var/tmp").unwrap();
    finish(clean("touch").args(["-d", "1 hour ago"]).arg(theirs.path())).exits(0);
    host.runnerd(&["gc"]).exits(0);
    assert!(theirs.path().exists());
}

#[test]
fn collections_at_once_log_each_removal_once() {
    let host = Host::new();
    let repo = host.project(OPEN);
    (0..12).for_each(|_| _ = host.run(&repo, &[], "true"));
    host.configure("retention.evidence_size = '1KiB'");
    let all: Vec<_> = (0..4).map(|_| Running::start(&mut host.command(&["gc"]))).collect();
    all.into_iter().for_each(|gc| _ = gc.wait().exits(0));
    let audit = fs::read_to_string(host.path("state/audit.jsonl")).unwrap();
    assert_eq!(audit.matches("evidence_removed").count(), 12);
}

#[test]
fn an_unused_mirror_is_evicted_unless_it_holds_a_commit_to_push() {
    let host = Host::new();
    let [unused, unpushed, used] = [(); 3].map(|()| host.project(OPEN));
    unpushed.sh("mkdir -p .git/refs/heads; touch .git/refs/heads/work.lock");
    let failed = host.run(&unpushed, &["--branch", "work"], "touch new").receipt("failed");
    for repo in [&unused, &used] {
        host.run(repo, &[], "touch new").receipt("published");
    }
    used.sh(&format!("touch -d '31 days ago' {}/*", host.path("state/cache/mirrors").display()));
    host.run(&used, &[], "true").receipt("no_change");
    assert_eq!(host.runnerd(&["gc", "--json"]).exits(0).json()["mirrors"], json!(1));
    host.run(&unused, &[], "git log --stat; touch other").receipt("published");
    unpushed.sh("rm .git/refs/heads/work.lock");
    host.runnerd(&["publish", failed["attempt"].as_str().unwrap()]).exits(0);
}
