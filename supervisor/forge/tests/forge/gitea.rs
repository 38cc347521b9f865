//! A real Gitea. Starting one takes seconds, so each test goes through several steps.

use std::thread;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use runnerd_forge::{GIT_USERNAME, Network, Proposal, Repository};
use sealed::Ca;
use sealed::gitea::{Gitea, HOST, ISSUE_TITLE, REPOSITORY};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{PROPOSAL, assert_fails, assert_has, forges};

struct World {
    gitea: Gitea,
    folder: TempDir,
}

impl World {
    fn new() -> Self {
        sealed::enter();
        let folder = TempDir::new().unwrap();
        Self { gitea: Gitea::named(folder.path(), sealed::address(10), &Ca::generate()), folder }
    }

    fn repository(&self, table: &str) -> Repository {
        let network = Network { ca_file: Some(self.gitea.ca_file()), ..Network::default() };
        let forges = forges(table, self.folder.path(), &network).unwrap();
        forges.find(&self.gitea.repository_url()).unwrap().unwrap()
    }

    /// With `token` for both purposes, and the API at its default place.
    fn repository_as(&self, token: &str) -> Repository {
        let command = format!("token_command = ['echo', '{token}']");
        self.repository(&format!(
            "[forges.'{HOST}']\nkind = 'gitea'\nread_{command}\nwrite_{command}"
        ))
    }

    fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.gitea.api("GET", path, "")).unwrap()
    }

    fn post(&self, path: &str, body: Value) -> Value {
        serde_json::from_str(&self.gitea.api("POST", path, &body.to_string())).unwrap()
    }

    /// Posts to a path from the server's root.
    fn post_with(&self, headers: &[String], path: &str, body: Value) -> Value {
        serde_json::from_str(&self.gitea.request("POST", path, headers, &body.to_string())).unwrap()
    }
}

#[track_caller]
fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "it never happened");
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn issues_are_read_and_one_pull_request_follows_its_branch() {
    let world = World::new();
    let repository = world.repository(&world.gitea.forge_table());
    issues_are_read_across_pages(&world, &repository);
    assert_eq!(world.gitea.tokens_minted(), ["read"]);
    let number = one_pull_request_follows_its_branch(&world, &repository);
    reviews_and_statuses_are_read(&world, &repository, number);
    tokens_do_only_their_part(&world);
}

fn issues_are_read_across_pages(world: &World, repository: &Repository) {
    let label = world.post("/labels", json!({ "name": "bug", "color": "#ff0000" }));
    world.post("/issues/1/labels", json!({ "labels": [label["id"]] }));
    for n in 1..=51 {
        world.post("/issues", json!({ "title": format!("Chore {n}") }));
        world.post("/issues/1/comments", json!({ "body": format!("Remark {n}.") }));
    }
    let text = repository.read_issue(1).unwrap();
    let heading = format!("Issue #1 {ISSUE_TITLE} (open, by acme) [bug]\n  It should say Hello.\n");
    assert_has(&text, &[&heading, "Comments (the first 50; there are more)", "  Remark 1.\n"]);
    assert!(text.ends_with("  Remark 50.\n"), "{text}");
    assert_has(&repository.list_issues().unwrap(), &["Open issues (52)", "Chore 51", ISSUE_TITLE]);
    assert_fails(repository.read_issue(999), &["404"]);
}

fn one_pull_request_follows_its_branch(world: &World, repository: &Repository) -> u64 {
    let token = repository.write_token().unwrap();
    assert_fails(repository.open_or_update(&token, &PROPOSAL), &["404"]);
    world.gitea.push(PROPOSAL.branch, &[("README.md", "Hello\n")]);
    let first = repository.open_or_update(&token, &PROPOSAL).unwrap();
    assert!(first.opened);
    assert_eq!(first.url, format!("https://{HOST}/{REPOSITORY}/pulls/{}", first.number));

    world.gitea.push(PROPOSAL.branch, &[("notes.txt", "a\nb\n")]);
    let body = "A line of the receipt.\n".repeat(4000);
    let long = Proposal { title: "Another", body: &body, ..PROPOSAL };
    assert!(!repository.open_or_update(&token, &long).unwrap().opened);
    let second = repository.open_or_update(&token, &Proposal { body: "Second", ..PROPOSAL });
    assert_eq!(second.unwrap().number, first.number);
    let pulls = world.get("/pulls?state=all");
    let [pull] = &pulls.as_array().unwrap()[..] else { panic!("{pulls}") };
    assert_eq!(pull["title"], PROPOSAL.title);
    assert_eq!((&pull["body"], &pull["base"]["ref"]), (&json!("Second"), &json!("main")));
    assert_has(&repository.list_issues().unwrap(), &["Open issues (52)"]);
    first.number
}

fn reviews_and_statuses_are_read(world: &World, repository: &Repository, number: u64) {
    let read = || repository.read_pull_request(number).unwrap();
    eventually(|| read().contains("Files (2)").then_some(()));
    let head = world.gitea.git(&["rev-parse", "HEAD"]);
    let status = json!({ "context": "ci/test", "state": "failure", "description": "2 failed" });
    world.post(&format!("/statuses/{head}"), status);
    let review = |body| world.post(&format!("/pulls/{number}/reviews"), body);
    let on_line = json!({ "path": "notes.txt", "new_position": 2, "body": "Why b?" });
    review(json!({ "event": "COMMENT", "body": "See below.", "comments": [on_line] }));
    assert_has(
        &read(),
        &[
            &format!("from runnerd/one at {head} into main\n  Second\n"),
            "README.md +1 -1\nadded notes.txt +2 -0\n",
            "Statuses (1)\nfailure: ci/test\n  2 failed\n",
            "Reviews (1)\nacme: COMMENT\n  See below.\n",
            "Comments on the diff (1)\nacme on notes.txt, line 2:\n  Why b?\n",
        ],
    );

    // These two lists come in pages, yet not every Gitea sends a link to the next.
    for n in 1..=50 {
        review(json!({ "event": "COMMENT", "body": "More." }));
        world.post(
            &format!("/statuses/{head}"),
            json!({ "context": n.to_string(), "state": "success" }),
        );
    }
    assert_has(&read(), &["Reviews (the first 50; there are more)", "Statuses (51)"]);
}

fn tokens_do_only_their_part(world: &World) {
    let reader = world.repository_as(&world.gitea.read_token);
    assert_fails(reader.open_or_update(&reader.write_token().unwrap(), &PROPOSAL), &["403"]);
    let unknown = "0123456789abcdef0123456789abcdef01234567";
    assert!(!assert_fails(world.repository_as(unknown).read_issue(1), &["401"]).contains(unknown));

    let login = BASE64_STANDARD.encode(format!("{GIT_USERNAME}:{}", world.gitea.read_token));
    let path = format!("/{REPOSITORY}.git/info/refs?service=git-upload-pack");
    let refs = world.gitea.request("GET", &path, &[format!("Authorization: Basic {login}")], "");
    assert_has(&refs, &["refs/heads/runnerd/one"]);
}

const WORKFLOW: &str =
    "name: CI\non: push\njobs:\n  test:\n    runs-on: any\n    steps:\n      - run: make\n";

/// Plays an Actions runner, whose one job fails after printing `line`.
fn fail_a_job(world: &World, line: &str) {
    let call = |headers: &[String], method: &str, body| {
        world.post_with(headers, &format!("/api/actions/runner.v1.RunnerService/{method}"), body)
    };
    let token = &world.post("/actions/runners/registration-token", json!({}))["token"];
    let runner = call(&[], "Register", json!({ "name": "r", "token": token, "labels": ["any"] }));
    let login = ["uuid", "token"]
        .map(|key| format!("x-runner-{key}: {}", runner["runner"][key].as_str().unwrap()));
    let id = eventually(|| call(&login, "FetchTask", json!({})).pointer("/task/id").cloned());
    let rows = json!([{ "time": "2026-01-02T03:04:05Z", "content": line }]);
    call(&login, "UpdateLog", json!({ "taskId": id, "rows": rows, "noMore": true }));
    call(&login, "UpdateTask", json!({ "state": { "id": id, "result": "RESULT_FAILURE" } }));
}

#[test]
fn the_log_of_a_failed_actions_job_is_read() {
    let world = World::new();
    let repository = world.repository(&world.gitea.forge_table());
    let log = |check| repository.read_check_log(PROPOSAL.branch, check).unwrap();
    assert_has(&log(None), &["no open pull request"]);
    world.gitea.push(PROPOSAL.branch, &[(".gitea/workflows/ci.yml", WORKFLOW)]);
    repository.open_or_update(&repository.write_token().unwrap(), &PROPOSAL).unwrap();
    assert_has(&log(None), &["No job has failed"]);

    fail_a_job(&world, "make: 2 tests failed");
    let shown = "CI / test (push)";
    assert_has(&log(Some("lint")), &["No job of that name", &format!("failure: {shown}")]);
    for check in [None, Some("test"), Some(shown)] {
        assert_has(&log(check), &["the failed job test:\n", "make: 2 tests failed\n"]);
    }

    // Whether a reader may list runs depends on Gitea's version. Either way it learns what failed.
    let reader = world.repository_as(&world.gitea.add_reader("reader"));
    let text = reader.read_check_log(PROPOSAL.branch, None).unwrap();
    let is_told = text.contains("may not see the jobs") && text.contains(shown);
    assert!(is_told || text.contains("2 tests failed"), "{text}");
}
