//! A push that GitHub refuses because of a workflow.

use harness::{Host, Repo};
use sealed::{Origin, respond};
use serde_json::json;

use crate::OPEN;

/// GitHub's own words.
const HOOK: &str = r"#!/bin/sh
echo 'refusing to allow a GitHub App to create or update workflow `.github/workflows/ci.yml` without `workflows` permission'
exit 1";

#[test]
fn an_app_that_may_not_change_workflows_is_warned_of_first_and_the_refusal_has_the_fix() {
    let host = Host::new();
    let root = host.path("github");
    let repo = Repo::new(root.join("acme/app.git"), &[(".jern/baseline.json", OPEN)]);
    repo.commit(&[(".github/workflows/ci.yml", "new")]);
    host.write("github/acme/app.git/.git/hooks/pre-receive", HOOK);
    repo.sh("chmod +x .git/hooks/pre-receive; openssl genrsa -out ../../../app.pem 2048");
    let github = Origin::https(&host.ca, sealed::address(10), &["203.0.113.10"], move |request| {
        let both = json!({ "id": 9, "permissions": {}, "token": "ghs_a_dummy_token" });
        match request.uri().path().starts_with("/api/") {
            true => respond(200, "application/json", both.to_string()),
            false => sealed::git_backend(&root, 0, request),
        }
    });
    host.configure(
        "[forges.'203.0.113.10']\nkind = 'github'\napp = { id = 1, key_file = 'app.pem' }",
    );
    let run = |rev| {
        let url = "https://203.0.113.10/acme/app.git";
        host.runnerd(&["run", "--json", "--repo", url, "--ref", rev, "--", "touch", "new"])
            .receipt("failed")
    };
    let (stale, fresh) = (run("main~1"), run("main"));
    assert!(
        stale["notices"][0]
            .as_str()
            .unwrap()
            .contains("The policy allows edits in .github/workflows")
    );
    assert!(stale["notices"][1].as_str().unwrap().contains("differs from the default branch's"));
    assert_eq!(fresh["notices"], json!([stale["notices"][0]]));
    assert!(stale["error"].as_str().unwrap().contains("set `workflows = true`"), "{stale:#}");

    let asks = || {
        github
            .requests()
            .iter()
            .any(|it| String::from_utf8_lossy(it.body()).contains(r#""workflows":"write""#))
    };
    assert!(!asks());
    host.configure("forges.'203.0.113.10'.app.workflows = true");
    assert_eq!((&run("main~1")["notices"], asks()), (&json!([]), true));
}
