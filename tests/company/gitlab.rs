//! GitLab, as its mock has it.

use harness::{Host, finish};
use serde_json::json;

use crate::gitlab_mock::{Gitlab, PROJECT, SITE, WRITE};
use crate::{OPEN, python_tool, script};

fn url() -> String {
    format!("{SITE}/{PROJECT}.git")
}

#[test]
fn python_gitlab_works_with_the_mock() {
    let host = Host::new();
    let _gitlab = Gitlab::start(&host, OPEN);
    let arguments = [&script("gitlab_client.py"), SITE, WRITE, PROJECT];
    finish(python_tool("python").args(arguments).arg(host.path("share/ca.pem"))).exits(0);
}

#[test]
fn a_session_opens_a_merge_request_reads_its_review_and_updates_it() {
    let host = Host::new();
    let gitlab = Gitlab::start(&host, r#"{"policy": {"allow": ["mcp__jern__*"]}}"#);
    let agent = r#"if ! test -e new; then
            attempt call read_issue '{"number": 3}' >new; attempt call list_issues >>new
        else
            attempt call read_pull_request '{"number": 1}' >review; attempt call read_check_log >>review
        fi"#;
    let (_daemon, api) = (host.serve(), host.api());
    let body =
        json!({ "repo": url(), "task": "Fix issue 3\n/merge", "command": ["sh", "-ec", agent] });
    let accepted = api.post("/v1/sessions", &body).json(202);
    let first = api.receipt(accepted["attempt"].as_str().unwrap(), "published");
    let has = |text: String, parts: &[&str]| {
        parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in {text}"))
    };
    has(
        gitlab.repo.published(&first, "new"),
        &[
            "Issue #3 Title 3 (opened, by reporter) [bug]\n  It is wrong.",
            "Comments (2)\nmaintainer, 2026-01-02T03:04:05.000Z:\n  First",
            "Open issues (the first 100; there are more)\n#129 ",
        ],
    );
    assert_eq!(gitlab.state().merge_requests[0]["title"], "Fix issue 3");

    // A person gives it another title, and moves the project.
    gitlab.state().merge_requests[0]["title"] = "Better".into();
    gitlab.state().moved_to = Some("acme/moved");
    let messages = format!("/v1/sessions/{}/messages", accepted["session"].as_str().unwrap());
    let second =
        api.receipt(&api.queue(&messages, &json!({ "text": "Answer the review" })), "published");
    has(
        gitlab.repo.published(&second, "review"),
        &[
            "added new +2 -0",
            "success: runnerd/gate",
            "Reviews (2)\nmaintainer: COMMENTED\n  Nearly\nmaintainer: APPROVED",
            "maintainer on new, line 2:\n  Why?",
            "the failed job test:\n  $ make test\n  2 tests failed\n\nThe cancelled job deploy has no log.",
        ],
    );
    let state = gitlab.state();
    let [request] = &state.merge_requests[..] else { panic!("one merge request was expected") };
    let description = request["description"].as_str().unwrap();
    assert!(description.contains("2 attempts"), "{description}");
    assert_eq!([&request["title"], &request["target_branch"]], ["Better", "main"]);
    assert_eq!(
        second["publication"]["pull_request"],
        json!({ "number": 1, "url": request["web_url"] })
    );
    let commits: Vec<_> = state.statuses.iter().map(|(commit, _)| commit).collect();
    assert_eq!(
        json!(commits),
        json!([first["publication"]["commit"], second["publication"]["commit"]])
    );
}

#[test]
fn a_status_that_was_refused_is_posted_by_publish() {
    let host = Host::new();
    let gitlab = Gitlab::start(&host, OPEN);
    gitlab.state().refuses_statuses = true;
    let receipt = host
        .runnerd(&["run", "--json", "--repo", &url(), "--", "touch", "new"])
        .receipt("published");
    assert!(receipt["notices"].to_string().contains("No commit status was posted"));
    assert_eq!(receipt["publication"]["status_missing"], true);
    gitlab.state().refuses_statuses = false;
    for _ in 0..2 {
        let again = host.runnerd(&["publish", "last", "--json"]).receipt("published");
        assert!(again["publication"]["status_missing"].is_null());
    }
    let state = gitlab.state();
    assert_eq!((state.statuses.len(), state.merge_requests.len()), (1, 1));
}

#[test]
fn a_revert_gives_a_claim_however_the_request_was_merged() {
    let host = Host::new();
    let gitlab = Gitlab::start(&host, OPEN);
    let run = |task: &str, script: &str| {
        host.runnerd(&["run", "--json", "--repo", &url(), "--task", task, "--", "sh", "-c", script])
    };
    let ways = [
        ("rebase", "git cherry-pick $c; git revert --no-edit HEAD"),
        ("merge", "git merge --no-ff --no-edit $c; git revert --no-edit -m 1 HEAD"),
        (
            "squash",
            "git merge --squash $c; git commit -m \"Other words (#$n)\"; git revert --no-edit HEAD",
        ),
        (
            "gitlab",
            "git merge --no-edit $c; git rm gitlab; git commit -m Undo -m \"This reverts merge request !$n\"",
        ),
        (
            "github",
            "git merge --no-edit $c; git rm github; git commit -m Undo -m \"Reverts tools/app#$n\"",
        ),
        (
            "kept",
            "git merge --no-edit $c; git commit --allow-empty -m Undo -m \"Reverts other/app#$n\" -m \"Reverts #${n}0\"",
        ),
    ];
    for (way, script) in ways {
        let done = &run(way, &format!("echo {way} >{way}")).receipt("published")["publication"];
        gitlab.repo.commit(&[("moves-on", way)]);
        gitlab
            .repo
            .sh(&format!("c={} n={}; {script}", done["commit"], done["pull_request"]["number"]));
    }
    run("Look", "true").receipt("no_change");
    let claims = host.runnerd(&["claims", "--repo", &url(), "list", "--json"]).json();
    let anchors: Vec<_> = claims
        .as_array()
        .unwrap()
        .iter()
        .map(|claim| claim["anchors"][0].as_str().unwrap())
        .collect();
    assert_eq!(anchors, ["github", "gitlab", "squash", "merge", "rebase"]);
}
