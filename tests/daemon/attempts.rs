//! An attempt, from its request to its evidence.

use harness::daemon::{Reply, script};
use harness::{Host, clean, finish};
use serde_json::{Value, json};

use crate::{HELD, OPEN, STARTED, release, state_holds};

const SECRET: &str = "hunter2-hunter2-hunter2";

#[test]
fn an_attempt_is_published_and_its_evidence_verifies_with_no_secret_stored() {
    let host = Host::new();
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let api = &daemon.api;
    let mut body = script(&repo, &format!(r#"echo "said $TOKEN $PLAIN"; {HELD}"#));
    (body["secrets"], body["env"], body["task"]) =
        (json!({ "TOKEN": SECRET }), json!({ "PLAIN": "plain" }), json!("Add a file"));
    let id = api.submit(&body);
    let part = |name| api.get(&format!("/v1/attempts/{id}/{name}"));
    let live = api.open("GET", &format!("/v1/attempts/{id}/events"), &[], "").unwrap();
    api.follow_until(&id, STARTED);
    let running = api.attempt(&id);
    assert_eq!((&running["state"], &running["receipt"]), (&json!("running"), &Value::Null));
    part("patch").problem(409, "has not finished");
    assert!(!state_holds(&host, SECRET) && state_holds(&host, "Add a file"));

    release(&host);
    let receipt = api.receipt(&id, "published");
    assert_eq!(
        (repo.published(&receipt, "new"), part("receipt").json(200)),
        ("done".into(), receipt)
    );
    assert!(
        part("patch").text().contains("+done")
            && part("output").text().contains("said [masked] plain")
    );
    host.write("bundle.tar", part("evidence").body);
    host.write("key.pem", api.get("/v1/keys").body);
    finish(
        clean("sh")
            .args(["-ec", "mkdir bundle; tar -xf bundle.tar -C bundle"])
            .current_dir(host.path("")),
    )
    .exits(0);
    host.runnerd(&["verify", "bundle", "--key", "key.pem"]).exits(0);

    let events = Reply::read(live).unwrap().events();
    let log = std::fs::read_to_string(host.path("bundle/events.jsonl")).unwrap();
    assert!(
        events
            .iter()
            .map(|(_, data)| data.clone())
            .eq(log.lines().map(|line| line.parse::<Value>().unwrap()))
    );
    let resumed = api.call("GET", &format!("/v1/attempts/{id}/events"), &["Last-Event-ID: 3"], "");
    assert_eq!(resumed.events(), events[3..]);

    let metrics = api.get("/metrics").text();
    assert!(
        metrics.contains("runnerd_attempts_total{outcome=\"published\"} 1\n")
            && metrics.contains("runnerd_queue_depth 0\n"),
        "{metrics}"
    );
    let logs = daemon.process.so_far().stderr;
    assert!(
        logs.lines().all(|line| line.parse::<Value>().is_ok())
            && logs.contains(&id)
            && !logs.contains(SECRET),
        "{logs}"
    );
}

#[test]
fn a_full_queue_refuses_all_but_a_repeat_and_a_cancel_makes_room() {
    let host = Host::new();
    host.configure("limits = { attempts = 1, queue = 2 }");
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let (api, body) = (&daemon.api, script(&repo, HELD));
    let keyed = |body: &str| api.call("POST", "/v1/attempts", &["Idempotency-Key: one"], body);
    let running = api.submit(&body);
    api.follow_until(&running, STARTED);
    let (second, third) = (keyed(&body.to_string()).json(202), api.submit(&body));

    let refused = api.post("/v1/attempts", &body);
    refused.problem(429, "queue is full");
    assert_eq!(refused.header("retry-after"), Some("5"));
    assert_eq!(keyed(&format!("\u{feff}{body:#}\r\n")).json(202), second);
    keyed(&script(&repo, "true").to_string()).problem(409, "another request");
    assert!(api.get("/metrics").text().contains("runnerd_queue_depth 2\n"));

    let first_page = api.get("/v1/attempts?limit=2").json(200);
    let last_page =
        api.get(&format!("/v1/attempts?after={}", first_page["next"].as_str().unwrap())).json(200);
    assert_eq!(
        json!([last_page["items"][0]["attempt"], last_page["next"]]),
        json!([running, null])
    );
    assert_eq!(api.get("/v1/attempts?state=queued").json(200)["items"], first_page["items"]);

    host.runnerd(&["cancel", &third]).exits(0).says("Cancelled");
    assert_eq!(api.receipt(&third, "failed")["ended"], "cancelled");
    let fourth = api.submit(&body);
    host.runnerd(&["cancel", &running]).exits(0);
    assert_eq!(api.receipt(&running, "failed")["ended"], "cancelled");
    release(&host);
    api.receipt(&fourth, "published");
    host.runnerd(&["cancel", &fourth]).exits(0).says("finished already");
    assert_eq!(repo.new_branches().len(), 2);
}

#[test]
fn a_bad_request_gets_a_problem_that_names_it_and_queues_nothing() {
    let host = Host::new();
    host.configure("limits.timeout = '2s'");
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let api = &daemon.api;
    let with = |key: &str, value: Value| {
        let mut body = script(&repo, "sleep 100");
        body[key] = value;
        body
    };
    for (key, value, status, words) in [
        ("read_only", json!(["/root"]), 400, "read_only"),
        ("command", json!("true"), 400, "command"),
        ("command", json!([]), 422, "give a command"),
        ("token_cap", json!(1.5), 400, "whole number"),
        ("timeout", json!("soon"), 422, "not a duration"),
        ("branch", json!("a..b"), 422, "a..b"),
        ("secrets", json!({ "A": "short" }), 422, "at least 8"),
        ("labels", json!(["gpu"]), 422, "fleet"),
        ("task", json!("x".repeat(600 << 10)), 413, "512 KiB"),
    ] {
        api.post("/v1/attempts", &with(key, value)).problem(status, words);
    }
    for text in ["", "[]", "{", &format!("{} x", script(&repo, "true"))] {
        api.call("POST", "/v1/attempts", &[], text).problem(400, "the body");
    }
    api.get("/v1/attempts/..%2Fkeys").problem(404, "no attempt");
    api.get("/v1/attempts?limit=0").problem(400, "limit");
    api.get("/v2").problem(404, "no such route");
    api.call("DELETE", "/v1/attempts", &[], "").problem(405, "method");
    assert_eq!(api.get("/v1/attempts").json(200)["items"], json!([]));

    let capped = api.finished(&api.submit(&with("timeout", json!("1h"))));
    assert_eq!(capped["receipt"]["ended"], "timeout", "{capped:#}");
}

#[test]
fn a_host_that_is_short_of_disk_accepts_nothing() {
    let host = Host::new();
    host.configure("limits.min_free_disk = '1000PiB'");
    let (repo, daemon) = (host.project(OPEN), host.serve());
    daemon.api.post("/v1/attempts", &script(&repo, "true")).problem(507, "min_free_disk");
}

#[test]
fn submit_is_run_through_the_daemon_and_the_api_shows_both() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {"edits_within": ["src/"]}}"#);
    let submit = |flags: &[&str], script| {
        host.runnerd(
            &[&["submit", "--repo", "repos/0"], flags, &["--", "sh", "-c", script]].concat(),
        )
    };
    submit(&[], "true").exits(1).says("runnerd serve");
    let daemon = host.serve();
    submit(&["--wait", "--json", "--timeout", "90s"], "touch src/new").receipt("published");
    submit(&["--wait", "--json"], "touch stray").receipt("refused");
    submit(&["--branch", "a..b"], "true").exits(2);
    let ids = submit(&["--session"], "echo \"$RUNNERD_TASK\" >>src/log").exits(0).stdout;
    let next = host.runnerd(&[
        "submit",
        "--wait",
        "--json",
        "--to",
        ids.split_whitespace().nth(1).unwrap(),
        "--task",
        "More",
    ]);
    assert_eq!(repo.published(&next.receipt("published"), "src/log"), "\nMore");

    let beside = host.run(&repo, &[], "true").receipt("no_change");
    assert_eq!(daemon.api.receipt(beside["attempt"].as_str().unwrap(), "no_change"), beside);
}
