//! The commands of the GitHub Action, against a real Gitea.

use std::fs;
use std::process::Command;

use harness::{Host, Ran, Repo, binary, checkout, clean, finish, tool};
use sealed::gitea::{self, Gitea};
use serde_json::{Value, json};

use crate::assert_has;
use crate::model::Model;
use crate::model::Step::{Call, Say};

const BASELINE: &str = r#"{"policy": {"edits_within": ["src/"], "allow": ["write_file"]}}"#;

fn command(host: &Host, name: &str, variables: &[(&str, &str)]) -> Command {
    let mut command = clean(checkout().join("action").join(name));
    command
        .env("RUNNERD", binary())
        .env("RESULTS", host.path("results"))
        .env("HOME", host.path(""));
    command.envs(variables.iter().copied());
    command
}

fn check(host: &Host, repo: &Repo, base: &str, variables: &[(&str, &str)]) -> Ran {
    let head = repo.sh("git rev-parse HEAD");
    let given = [("BASE", base), ("HEAD", &head), ("BASELINE_PATH", ".jern/baseline.json")];
    finish(command(host, "check", &given).envs(variables.iter().copied()).current_dir(repo.path()))
}

#[test]
fn the_baseline_is_the_base_commits() {
    let host = Host::new();
    let repo = host.repo(&[("greeting.txt", "helo world\n")]);
    let bare = repo.sh("git rev-parse HEAD");
    check(&host, &repo, &bare, &[]).exits(1).says("The base commit has no .jern/baseline.json");
    check(&host, &repo, &bare, &[("BASELINE_PATH", "")]).exits(0).says("4 tests passed");
    repo.sh(&format!(
        "mkdir .jern; cp -r {}/agent/runtime/default/golden .jern",
        checkout().display()
    ));
    let strict = repo.commit(&[(".jern/baseline.json", BASELINE)]);
    check(&host, &repo, &bare, &[]).exits(1).says("exists only in this pull request");
    let open = repo.commit(&[(".jern/baseline.json", r#"{"policy": {}}"#)]);
    let ran = check(&host, &repo, &strict, &[]).exits(1);
    ran.says("| Golden sessions | **failed** |")
        .says("edits are limited to src/")
        .says("changes .jern/baseline.json");

    repo.sh(&format!("{} agent eject", binary().display()));
    repo.commit(&[(
        "agents/default/test/more.ikr",
        "(deftest \"</details>@all\" (assert-true #f))",
    )]);
    let ran = check(&host, &repo, &open, &[]).exits(1);
    ran.says("| Golden sessions | passed |\n| Agent tests | **failed** |")
        .says("\n    FAIL  </details>@all");
    check(&host, &repo, &"0".repeat(40), &[]).exits(1).says("fetch-depth: 0");
    check(&host, &repo, &open, &[("REQUIRE_TESTS", "yes")]).exits(2);
}

#[test]
fn a_dispatch_opens_a_pull_request_whose_bundle_the_check_requires() {
    let host = Host::new();
    let forge = Gitea::named(&host.path(""), sealed::address(10), &host.ca);
    host.names.set(gitea::HOST, [sealed::address(10)]);
    let base = forge.push("main", &[(".jern/baseline.json", BASELINE)]);
    let write = Call("", "write_file", json!({ "path": "src/new", "content": "new\n" }));
    let model = Model::start(&host, &["anthropic"], &[write, Say("Done.")]);
    let issue =
        forge.api("POST", "/issues", r#"{"title": "Add $(touch x) a file", "body": "Please."}"#);
    let issue = serde_json::from_str::<Value>(&issue).unwrap()["number"].to_string();
    let (token, api, ca) = (forge.add_reader("bot"), forge.api_url(), forge.ca_file());
    forge.api("PUT", "/collaborators/bot", r#"{"permission": "write"}"#);
    // The action's configuration is in a folder of its own.
    let mut config = fs::read_to_string(host.path("config.toml")).unwrap();
    for name in ["state", "api.sock", "share", "share/ca.pem", "provider.key"] {
        config = config.replace(&format!("{name:?}"), &format!("{:?}", host.path(name)));
    }
    let action = |name, more: &[(&str, &str)]| {
        let variables = [
            ("GITHUB_SERVER_URL", &*forge.url),
            ("GITHUB_API_URL", &api),
            ("GITHUB_REPOSITORY", gitea::REPOSITORY),
            ("GITHUB_REF", "refs/heads/main"),
            ("CURL_CA_BUNDLE", ca.to_str().unwrap()),
            ("TOKEN", &token),
            ("TOKEN_CAP", "50000"),
            ("CONFIG", &config),
        ];
        finish(&mut command(&host, name, &[&variables, more].concat()))
    };
    action("dispatch", &[]).exits(2).says("give a task or an issue");
    action("dispatch", &[("ISSUE", "1/../2")]).exits(2);
    let ran = action("dispatch", &[("ISSUE", &issue)]).exits(0);
    assert!(
        model.heard(0, "Add $(touch x) a file\n\nPlease.") && !ran.to_string().contains(&token)
    );
    let pulls: Value = serde_json::from_str(&forge.api("GET", "/pulls?sort=newest", "")).unwrap();
    let pull =
        pulls.as_array().unwrap().iter().find(|it| it["title"] == "Add $(touch x) a file").unwrap();

    let repo = host.repo(&[("unrelated", "")]);
    let (url, head) = (forge.repository_url(), pull["head"]["ref"].as_str().unwrap());
    repo.sh(&format!(
        "{}; git fetch -q {url} {head}; git checkout -q FETCH_HEAD",
        forge.login_script()
    ));
    fs::rename(host.path("results"), host.path("evidence")).unwrap();
    let (key, bundles) =
        (fs::read_to_string(host.path("evidence/runner.pem")).unwrap(), host.path("evidence"));
    let requiring = |key: &str, tests| {
        let variables =
            [("RUNNER_KEY", key), ("BUNDLES", bundles.to_str().unwrap()), ("REQUIRE_TESTS", tests)];
        check(&host, &repo, &base, &variables)
    };
    let comments = || {
        action("comment", &[("NUMBER", &pull["number"].to_string())]).exits(0);
        let all = forge.api("GET", &format!("/issues/{}/comments", pull["number"]), "");
        serde_json::from_str::<Vec<Value>>(&all).unwrap()
    };
    let copied = r#"{"body": "<!-- runnerd -->\nAnother's"}"#;
    forge.api("POST", &format!("/issues/{}/comments", pull["number"]), copied);
    requiring(&key, "false").exits(0).says("is the one that passed the gate");
    assert_has(&comments()[1]["body"], "| Evidence | passed |");

    requiring(&key, "true").exits(1).says("does not verify");
    requiring("", "false").exits(1).says("runner-key, which is empty");
    requiring(&Host::in_this_network().runnerd(&["key"]).stdout, "false")
        .exits(1)
        .says("does not verify");
    let added = repo.commit(&[("src/by-hand", "")]);
    requiring(&key, "false").exits(1).says(&format!("No bundle is for commit {added}"));
    let comments = comments();
    assert_eq!(comments.len(), 2);
    assert_has(&comments[0]["body"], "Another's");
    assert_has(&comments[1]["body"], "| Evidence | **failed** |");
}

/// actionlint reads an action only through a workflow that uses it, and does not check its steps.
/// So they are also checked as the steps of a workflow.
#[test]
fn actionlint_accepts_the_action_and_the_workflows_of_its_page() {
    let host = Host::new();
    let read = |name| fs::read_to_string(checkout().join("action").join(name)).unwrap();
    let (page, action) = (read("README.md"), read("action.yml"));
    let examples = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut workflows: Vec<_> =
        examples.map(|it| it.replace("example/runnerd/action@COMMIT", "./action")).collect();
    let (inputs, steps) = action
        .split_once("inputs:\n")
        .unwrap()
        .1
        .split_once("runs:\n  using: composite\n")
        .unwrap();
    let indented =
        |text: &str, by: &str| text.lines().map(|line| format!("{by}{line}\n")).collect::<String>();
    let inputs = inputs.replace("    description", "    type: string\n    description");
    workflows.push(format!(
        "on:\n  workflow_call:\n    inputs:\n{}jobs:\n  action:\n    runs-on: ubuntu-latest\n{}",
        indented(&inputs, "    "),
        indented(steps, "  ")
    ));
    assert_eq!(workflows.len(), 3);
    let repo = host.repo(&[("action/action.yml", &action)]);
    let lint = |workflow: &str| {
        repo.commit(&[(".github/workflows/one.yml", workflow)]);
        finish(clean(tool("actionlint").join("bin/actionlint")).current_dir(repo.path()))
    };
    workflows.iter().for_each(|workflow| _ = lint(workflow).exits(0));
    lint(&workflows[0].replace("baseline-path", "baseline"))
        .exits(1)
        .says("\"baseline\" is not defined");
}
