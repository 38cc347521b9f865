//! Many attempts, while a runner is killed, another is cut off, and a server restarts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use harness::daemon::{Api, script};
use harness::wait_for;
use serde_json::Value;

use crate::{Fleet, Member, attempts};

/// As a control plane would: it repeats a key until it is answered.
fn submit(api: &Api, key: usize, body: &Value) -> String {
    wait_for("an acceptance", || {
        let reply = api.call(
            "POST",
            "/v1/attempts",
            &[&format!("Idempotency-Key: {key}")],
            &body.to_string(),
        );
        (reply.status != 503).then(|| reply.json(202)["attempt"].as_str().unwrap().into())
    })
}

/// Until the host has an attempt that will wait for `release`, so that a fault is sure to hit one.
/// In a new fleet a host's first pull can take seconds, while the others empty the queue. So it asks for `more`.
fn catch(member: &Member, mut more: impl FnMut()) {
    let mut asked = Instant::now();
    let held = |dir: std::fs::DirEntry| {
        std::fs::read_to_string(dir.path().join("events.jsonl"))
            .is_ok_and(|log| log.contains(crate::STARTED))
    };
    wait_for("a held attempt", || {
        if asked.elapsed() > Duration::from_secs(3) {
            more();
            asked = Instant::now();
        }
        member.host.path("state/attempts").read_dir().unwrap().flatten().any(held).then_some(())
    });
}

fn release(member: &Member) {
    std::fs::remove_file(member.host.path("share/hold")).unwrap();
}

#[test]
fn no_attempt_is_lost_or_published_twice_and_every_bundle_verifies_from_every_host() {
    let (total, began) = (attempts(36), Instant::now());
    let mut fleet = Fleet::start(3, "8s");
    let [steady, mut killed, mut cut] =
        [1, 2, 3].map(|number| fleet.member(number, "fleet.max_tries = 5"));
    let repo = fleet.project();
    let work = r#"if test -e "$SHARE/hold"; then attempt check; while test -e "$SHARE/hold"; do sleep 0.1; done; fi; date +%N >new"#;
    let (body, mut ids) = (script(&repo, work), Vec::new());
    let mut batch = |members: &[&Member]| {
        for turn in 0..total.div_ceil(4) {
            ids.push(submit(&members[turn % members.len()].api, ids.len(), &body));
        }
    };

    killed.host.write("share/hold", "");
    batch(&[&steady, &killed, &cut]);
    catch(&killed, || batch(&[&steady]));
    killed.kill();
    release(&killed);

    cut.host.write("share/hold", "");
    batch(&[&steady, &cut]);
    catch(&cut, || batch(&[&steady]));
    cut.subnet.disconnect();
    killed.serve();
    cut.wait_until_it_logs("lost the lease");
    release(&cut);
    cut.subnet.reconnect();

    batch(&[&steady, &killed]);
    fleet.nats.kill(0);
    std::thread::sleep(Duration::from_secs(1));
    fleet.nats.revive(0);
    batch(&[&steady, &killed, &cut]);

    let (mut tries, mut branches) = (BTreeMap::<u64, u32>::new(), Vec::new());
    for id in &ids {
        let receipt = steady.api.receipt(id, "published");
        *tries.entry(receipt["try_number"].as_u64().unwrap()).or_default() += 1;
        branches
            .push(format!("runnerd/{id} {}", receipt["publication"]["commit"].as_str().unwrap()));
    }
    println!(
        "{} attempts published in {:.0?}; attempts by try: {tries:?}",
        ids.len(),
        began.elapsed()
    );
    let logs = [&steady, &killed, &cut]
        .map(|member| member.daemon.as_ref().unwrap().process.so_far().stderr);
    println!(
        "queued again after being stranded: {}",
        logs.concat().matches("a stranded attempt").count()
    );
    assert!(ids.len() as u32 - tries[&1] >= 2, "{tries:?}");
    for member in [&steady, &killed, &cut] {
        ids.iter().for_each(|id| member.verify(id));
    }
    branches.sort();
    assert_eq!(
        repo.sh("git for-each-ref --format='%(refname:short) %(objectname)' refs/heads/runnerd"),
        branches.join("\n")
    );
    assert_eq!(repo.sh("cat .git/logs/refs/heads/runnerd/* | wc -l"), ids.len().to_string());
    wait_for("an empty queue", || {
        std::thread::sleep(Duration::from_millis(500));
        let status = steady.api.get("/v1/fleet").json(200);
        println!("queued: {}, running: {}", status["queue_depth"], status["running"]);
        (status["queue_depth"] == 0 && status["running"] == 0).then_some(())
    });
}
