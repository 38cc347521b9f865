//! From one host to a fleet.

use harness::daemon::script;
use harness::wait_for;
use serde_json::json;

use crate::{Fleet, HELD, STARTED};

#[test]
fn one_command_moves_a_hosts_state_into_the_fleet() {
    let fleet = Fleet::start(1, "10s");
    let (mut old, repo) = (fleet.standalone_host(1), fleet.project());
    old.serve();
    let (of, body) = (
        format!("repo={}", repo.arg()),
        script(&repo, &format!("echo printed; {HELD}")).to_string(),
    );
    let start = |api: &harness::daemon::Api| {
        api.call("POST", "/v1/sessions", &["Idempotency-Key: one"], &body).json(202)
    };
    let accepted = start(&old.api);
    let first = accepted["attempt"].as_str().unwrap();
    let queued = old.api.queue(
        &format!("/v1/sessions/{}/messages", accepted["session"].as_str().unwrap()),
        &json!({ "text": "More" }),
    );
    old.api.call("PUT", &format!("/v1/memory?{of}"), &[], r#"{"note": "kept"}"#).json(200);
    let claim = old
        .api
        .post(&format!("/v1/claims?{of}"), &json!({ "kind": "fact", "statement": "Kept" }))
        .json(201);
    let token = old.runnerd(&["token", "create", "plane", "--role", "review"]).exits(0).stdout;
    let beside =
        old.subnet.run(|| old.host.run(&repo, &[], "echo beside >new")).receipt("published");
    old.api.follow_until(first, STARTED);

    fleet.admit(&old);
    old.runnerd(&["fleet", "move"]).exits(2).says("another daemon");
    old.runnerd(&["drain", "--no-wait"]).exits(0);
    old.release();
    wait_for("the drain", || (!old.host.path("api.sock").exists()).then_some(()));
    old.daemon.as_mut().unwrap().wait().exits(0);
    old.try_to_serve().exits(2).says("runnerd fleet move");
    let moved = old.runnerd(&["fleet", "move", "--json"]).json();
    assert_eq!(
        moved,
        json!({ "repos": 1, "tokens": 1, "sessions": 1, "attempts": 2, "queued": 1 })
    );
    assert_eq!(old.runnerd(&["fleet", "move", "--json"]).json()["queued"], 0);
    old.runnerd(&["diff", beside["attempt"].as_str().unwrap()]).exits(0).says("+beside");

    let new = fleet.member(2, "");
    new.release();
    let (earlier, later) =
        (new.api.receipt(first, "published"), new.api.receipt(&queued, "published"));
    assert_eq!(later["base_commit"], earlier["publication"]["commit"]);
    new.verify(first);
    assert_eq!(start(&new.api), accepted);
    let read = |path| {
        new.api
            .call(
                "GET",
                &format!("{path}?{of}"),
                &[&format!("Authorization: Bearer {}", token.trim())],
                "",
            )
            .json(200)
    };
    assert_eq!(
        json!([read("/v1/memory")["memory"], read("/v1/claims")["items"]]),
        json!([{ "note": "kept" }, [claim]])
    );
    old.serve();
    old.verify(&queued);
}
