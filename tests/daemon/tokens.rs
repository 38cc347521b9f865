//! Tokens that are limited to repositories, or in time.

use harness::daemon::script;
use harness::{Host, wait_for};
use serde_json::{Value, json};

use crate::{HELD, OPEN, STARTED, release};

fn bearer(host: &Host, flags: &[&str]) -> String {
    let made = host.runnerd(&[&["token", "create"], flags].concat()).exits(0);
    format!("Authorization: Bearer {}", made.stdout.trim())
}

#[test]
fn a_limited_token_reaches_nothing_of_another_repository() {
    let host = Host::new();
    let (ours, theirs, daemon) = (host.project(OPEN), host.project(OPEN), host.serve());
    let api = &daemon.api;
    let [plane, auditor] = ["dispatch", "review"]
        .map(|role| bearer(&host, &[role, "--role", role, "--repo", "repos/0"]));
    host.runnerd(&["token", "create", "boss", "--role", "admin", "--repo", "repos/0"]).exits(2);
    host.runnerd(&["token", "list"]).exits(0).says(ours.arg());
    let start = |repo| api.post("/v1/sessions", &script(repo, "touch new")).json(202);
    let (own, other) = (start(&ours), start(&theirs));
    let text = |ids: &Value, key: &str| ids[key].as_str().unwrap().to_owned();
    [&own, &other].into_iter().for_each(|ids| _ = api.receipt(&text(ids, "attempt"), "published"));
    let unqueued = text(&host.run(&theirs, &[], "true").receipt("no_change"), "attempt");
    let ask =
        |method, path: &str, body: &Value| api.call(method, path, &[&plane], &body.to_string());

    // Each route of an attempt or a session, so that a new one cannot be forgotten.
    let routes = api.get("/openapi.json").json(200)["paths"].clone();
    let mut tried = 0;
    for (route, methods) in
        routes.as_object().unwrap().iter().filter(|(route, _)| route.contains("s/{id}"))
    {
        let is_session = route.starts_with("/v1/sessions");
        if route.starts_with("/v1/claims") || route.ends_with("attach") {
            continue;
        }
        let method = if methods.get("get").is_some() { "GET" } else { "POST" };
        let hidden = if is_session {
            vec![text(&other, "session")]
        } else {
            vec![text(&other, "attempt"), unqueued.clone(), "last".into()]
        };
        for id in hidden {
            let reply = ask(
                method,
                &route.replace("{id}", &id).replace("{path}", "a"),
                &json!({ "text": "Go" }),
            );
            assert_eq!(reply.status, 404, "{route} {id}");
            assert!(!reply.text().contains(theirs.arg()));
            tried += 1;
        }
    }
    assert!(tried >= 35, "{tried}");
    for (list, key) in [("attempts", "attempt"), ("sessions", "session")] {
        let items = ask("GET", &format!("/v1/{list}"), &json!({})).json(200)["items"].clone();
        assert_eq!((items.as_array().unwrap().len(), &items[0][key]), (1, &own[key]));
        ask("GET", &format!("/v1/{list}/{}", text(&own, key)), &json!({})).json(200);
    }
    let with = |key: &str, value| {
        let mut body = script(&ours, "true");
        body[key] = value;
        ask("POST", "/v1/attempts", &body).status
    };
    assert_eq!(with("task", json!("Go")), 202);
    assert_eq!(with("repo", json!(theirs.arg())), 403);
    assert_eq!(with("repo", json!(format!("{}/../1", ours.arg()))), 403);
    assert_eq!(with("fetch_allow", json!([theirs.arg()])), 403);
    assert_eq!(with("with", json!([format!("{}@main", theirs.arg())])), 403);
    assert_eq!(with("from", other["attempt"].clone()), 404);
    for kind in ["memory", "claims"] {
        let read = |repo: &str| {
            api.call("GET", &format!("/v1/{kind}?repo={repo}"), &[&auditor], "").status
        };
        assert_eq!([read(ours.arg()), read(theirs.arg())], [200, 403]);
    }
    let signs_in = |token: &str| {
        let link = format!("/console/login?token={}", token.rsplit(' ').next().unwrap());
        api.get(&link).header("set-cookie").is_some()
    };
    assert!(signs_in(&bearer(&host, &["all", "--role", "review"])) && !signs_in(&auditor));
}

#[test]
fn a_link_that_is_moved_while_the_attempt_waits_leads_a_limited_token_nowhere() {
    let host = Host::new();
    host.configure("limits.attempts = 1");
    let (ours, theirs, daemon) = (host.project(OPEN), host.project(OPEN), host.serve());
    let plane = bearer(&host, &["plane", "--role", "dispatch", "--repo", ours.arg()]);
    daemon.api.follow_until(&daemon.api.submit(&script(&ours, HELD)), STARTED);
    ours.sh("ln -s . link");
    let mut body = script(&ours, "true");
    body["repo"] = format!("{}/link", ours.arg()).into();
    let queued = daemon.api.call("POST", "/v1/attempts", &[&plane], &body.to_string()).json(202);
    ours.sh(&format!("ln -sfn {} link", theirs.arg()));
    release(&host);
    let receipt = daemon.api.receipt(queued["attempt"].as_str().unwrap(), "rejected");
    assert_eq!(receipt["error"], "a repository is no longer one of the token's");
}

#[test]
fn a_token_expires() {
    let host = Host::new();
    let daemon = host.serve();
    let [long, short] =
        ["30d", "1s"].map(|life| bearer(&host, &[life, "--role", "admin", "--expires-in", life]));
    let status = |token: &str| daemon.api.call("GET", "/healthz", &[token], "").status;
    wait_for("the token's end", || (status(&short) == 401).then_some(()));
    assert_eq!(status(&long), 200);
    let listed = host.runnerd(&["token", "list", "--json"]).exits(0).json();
    assert!(listed[0]["expires"].as_str() < listed[1]["expires"].as_str());
}
