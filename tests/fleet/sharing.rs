//! Any host answers for any attempt.

use harness::daemon::{Reply, script};
use harness::{Running, wait_for};
use serde_json::{Value, json};

use crate::{Fleet, HELD, STARTED};

const SECRET: &str = "hunter2-hunter2-hunter2";

#[test]
fn any_host_accepts_follows_cancels_and_verifies_what_another_runs() {
    let fleet = Fleet::start(1, "10s");
    let (plain, gpu) = (fleet.member(1, ""), fleet.member(2, "fleet.labels = ['gpu', 'big']"));
    let repo = fleet.hub.project(r#"{"policy": {"memory": "allow"}}"#);
    let mut body = script(
        &repo,
        &format!(
            r#"echo "printed $((6 * 7))"; echo "{{\"note\": \"recalled $((6 * 7))\"}}" >.jern/memory.json; {HELD}"#
        ),
    );
    (body["labels"], body["secrets"]) = (json!(["gpu"]), json!({ "TOKEN": SECRET }));
    let keyed = |api: &harness::daemon::Api| {
        api.call("POST", "/v1/attempts", &["Idempotency-Key: one"], &body.to_string()).json(202)
    };
    let accepted = keyed(&plain.api);
    assert_eq!(keyed(&gpu.api), accepted);
    let (id, cancelled, queued) =
        (accepted["attempt"].as_str().unwrap(), plain.api.submit(&body), plain.api.submit(&body));
    let live = plain.api.open("GET", &format!("/v1/attempts/{id}/events"), &[], "").unwrap();
    plain.api.follow_until(id, STARTED);
    plain.api.follow_until(&cancelled, STARTED);

    let status = wait_for("the load", || {
        Some(plain.runnerd(&["fleet", "status", "--json"]).json())
            .filter(|status| status["hosts"][1]["running"] == 2)
    });
    let host = &status["hosts"][1];
    assert_eq!(
        json!([
            status["queue_depth"],
            status["running"],
            host["name"],
            host["labels"],
            host["state"]
        ]),
        json!([1, 2, "host2", ["big", "gpu"], "active"])
    );
    plain.runnerd(&["fleet", "status"]).exits(0).says("2/2").says("Queue depth: 1");
    assert!(plain.api.get("/metrics").text().contains("runnerd_queue_depth 1\n"));
    let token = gpu.runnerd(&["token", "create", "reviewer", "--role", "review"]).exits(0).stdout;
    let login = plain.api.get(&format!("/console/login?token={}", token.trim()));
    let cookie =
        format!("Cookie: {}", login.header("set-cookie").unwrap().split(';').next().unwrap());
    assert!(
        plain.api.call("GET", "/console/fleet", &[&cookie], "").text().contains("<bdi>gpu</bdi>")
    );

    for id in [&queued, &cancelled] {
        plain.runnerd(&["cancel", id]).exits(0);
        assert_eq!(gpu.api.receipt(id, "failed")["ended"], "cancelled");
    }
    gpu.release();
    let receipt = plain.api.receipt(id, "published");
    assert_eq!(repo.published(&receipt, "new"), "host2");
    let followed: Vec<Value> =
        Reply::read(live).unwrap().events().into_iter().map(|(_, event)| event).collect();
    plain.verify(id);
    gpu.verify(&queued);
    let log = std::fs::read_to_string(plain.host.path(id).join("events.jsonl")).unwrap();
    assert_eq!(
        followed,
        log.lines().map(|line| line.parse::<Value>().unwrap()).collect::<Vec<_>>()
    );

    // Each host signs with a key of its own.
    plain.host.write("own.pem", plain.runnerd(&["key"]).exits(0).stdout);
    plain.host.write("all.pem", plain.runnerd(&["fleet", "keys"]).exits(0).stdout);
    plain.runnerd(&["export", &cancelled, "exported"]).exits(0);
    plain.runnerd(&["verify", "exported", "--key", "all.pem"]).exits(0);
    assert_ne!(plain.runnerd(&["verify", "exported", "--key", "own.pem"]).status, Some(0));

    plain.runnerd(&["memory", "show", "--repo", repo.arg()]).says("recalled 42");
    assert!(plain.api.get(&format!("/v1/attempts/{id}/output")).text().contains("printed 42"));
    assert!(fleet.servers_hold(id));
    assert_eq!(
        [SECRET, "recalled 42", "printed 42"].map(|text| fleet.servers_hold(text)),
        [false; 3]
    );
}

#[test]
fn a_session_goes_on_in_order_on_another_host_when_one_is_drained() {
    let fleet = Fleet::start(1, "10s");
    let (mut first, repo) = (fleet.member(1, ""), fleet.project());
    let accepted = first
        .api
        .post(
            "/v1/sessions",
            &script(&repo, &format!("{HELD}; cat new >>log; echo \" $RUNNERD_TASK\" >>log")),
        )
        .json(202);
    let messages = format!("/v1/sessions/{}/messages", accepted["session"].as_str().unwrap());
    first.api.follow_until(accepted["attempt"].as_str().unwrap(), STARTED);
    let second = fleet.member(2, "");
    second.release();
    first.api.queue(&messages, &json!({ "text": "two" }));
    let last = second.api.queue(&messages, &json!({ "text": "three" }));

    let drain = Running::start(&mut first.host.command(&["drain"]));
    let state = || second.api.get("/v1/fleet").json(200)["hosts"][0]["state"].take();
    wait_for("the drain", || (state() == "draining").then_some(()));
    first.release();
    drain.wait().exits(0);
    first.daemon.as_mut().unwrap().wait().exits(0);
    assert_eq!(
        repo.published(&second.api.receipt(&last, "published"), "log"),
        "host1 \nhost2 two\nhost2 three"
    );
    assert_eq!(state(), "stopped");
}

#[test]
fn a_host_with_the_wrong_password_or_roots_does_not_join() {
    let fleet = Fleet::start(1, "10s");
    let member = fleet.standalone_host(1);
    member.host.write("wrong", "not-the-password");
    for (mistake, words) in [
        ("fleet.password_file = 'wrong'", "authorization"),
        ("fleet.tls_ca = 'share/ca.pem'", "certificate"),
    ] {
        fleet.admit(&member);
        member.host.configure(mistake);
        member.try_to_serve().exits(1).says(words);
    }
    fleet.admit(&member);
    member.runnerd(&["fleet", "status"]).exits(0);
}
