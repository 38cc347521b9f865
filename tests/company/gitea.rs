//! Signatures, commit statuses and renames, on a real Gitea.

use harness::{Host, Ran, clean, finish};
use sealed::gitea::{self, Gitea};
use serde_json::{Value, json};

use crate::OPEN;

fn start() -> (Host, Gitea) {
    let host = Host::new();
    let gitea = Gitea::named(&host.path(""), sealed::address(10), &host.ca);
    host.names.set(gitea::HOST, [sealed::address(10)]);
    host.configure(&gitea.forge_table());
    gitea.push(
        "main",
        &[
            (".jern/baseline.json", r#"{"policy": {"allow": ["mcp__jern__read_issue"]}}"#),
            (".gitattributes", "large filter=lfs\n"),
        ],
    );
    (host, gitea)
}

fn run(host: &Host, url: &str, script: &str) -> Ran {
    host.runnerd(&["run", "--json", "--repo", url, "--", "sh", "-ec", script])
}

/// Adds the key and verifies it in the user's settings, as a person would.
fn add_signing_key(host: &Host, gitea: &Gitea) {
    let key = host.runnerd(&["key", "--ssh"]).exits(0).stdout;
    let added = gitea.api_root(
        "POST",
        "/user/keys",
        &json!({ "title": "runnerd", "key": key }).to_string(),
    );
    let fingerprint = added.parse::<Value>().unwrap()["fingerprint"].as_str().unwrap().to_owned();
    let browse = |path: &str, fields: &[&str]| {
        let mut curl = clean("curl");
        curl.args(["-fsSL", "--cacert", "share/ca.pem", "-b", "cookies", "-c", "cookies"]);
        curl.args(fields.iter().flat_map(|field| ["--data-urlencode", field]));
        finish(curl.arg(format!("{}{path}", gitea.url)).current_dir(host.path(""))).exits(0).stdout
    };
    let value = |page: &str, before: &str| {
        page.split(before)
            .nth(1)
            .unwrap_or_else(|| panic!("no {before} in {page}"))
            .split('"')
            .next()
            .unwrap()
            .to_owned()
    };
    let csrf = |page: &str| format!("_csrf={}", value(page, r#"name="_csrf" value=""#));
    browse(
        "/user/login",
        &[
            &csrf(&browse("/user/login", &[])),
            "user_name=acme",
            &format!("password={}", gitea::PASSWORD),
        ],
    );
    let page =
        browse(&format!("/user/settings/keys?verify_ssh={}", fingerprint.replace('+', "%2B")), &[]);
    let token = value(&page, r#"<input readonly="" value=""#);
    let signature = host.runnerd(&["key", "--ssh", "--gitea-token", &token]).exits(0).stdout;
    let fields = [
        csrf(&page),
        format!("fingerprint={fingerprint}"),
        format!("content={key}"),
        format!("signature={signature}"),
    ];
    browse(
        "/user/settings/keys",
        &[&["type=verify_ssh", "title=none"], &fields.each_ref().map(String::as_str)[..]].concat(),
    );
}

#[test]
fn a_published_commit_is_shown_as_verified_and_its_status_meets_a_branch_rule() {
    let (host, gitea) = start();
    host.configure("commit = { sign = true, email = 'acme@example.test' }");
    add_signing_key(&host, &gitea);
    let rule = json!({ "rule_name": "main", "enable_status_check": true, "status_check_contexts": ["runnerd/gate"] });
    gitea.api("POST", "/branch_protections", &rule.to_string());
    let receipt = run(&host, &gitea.repository_url(), "echo >new").receipt("published");
    let get = |path: String| gitea.api("GET", &path, "").parse::<Value>().unwrap();
    let commit = receipt["publication"]["commit"].as_str().unwrap();
    let verification = &get(format!("/git/commits/{commit}"))["commit"]["verification"];
    assert_eq!(verification["verified"], true, "{verification:#}");
    let status = &get(format!("/commits/{commit}/status"))["statuses"][0];
    assert_eq!([&status["context"], &status["status"]], ["runnerd/gate", "success"]);

    host.configure(&format!("forges.{:?}.commit_status = false", gitea::HOST));
    let without = run(&host, &gitea.repository_url(), "echo >other").receipt("published");
    let merge = |receipt: &Value| {
        let url = format!(
            "{}/repos/acme/project/pulls/{}/merge",
            gitea.api_url(),
            receipt["publication"]["pull_request"]["number"]
        );
        harness::wait_for("Gitea's check of the pull request", || {
            let mut curl = clean("curl");
            curl.args([
                "-s",
                "-w",
                "%{http_code}",
                "-H",
                &format!("Authorization: token {}", gitea.owner_token),
                "--json",
                r#"{"Do": "merge"}"#,
                "--cacert",
            ]);
            Some(finish(curl.arg(gitea.ca_file()).arg(&url)).stdout)
                .filter(|it| !it.contains("try again"))
        })
    };
    let refusal = merge(&without);
    assert!(refusal.contains("required status checks"), "{refusal}");
    assert_eq!(merge(&receipt), "200");
}

#[test]
fn git_verifies_a_signed_commit_in_either_object_format_and_the_evidence_names_it() {
    let host = Host::new();
    host.configure("commit.sign = true");
    let signers = host
        .write("signers", format!("runnerd@localhost {}", host.runnerd(&["key", "--ssh"]).stdout));
    host.write("key.pem", host.runnerd(&["key", "--rotate"]).exits(0).stdout);
    for format in ["sha1", "sha256"] {
        let repo = host.project(OPEN);
        repo.sh(&format!("rm -rf .git; git init -q -b main --object-format={format}"));
        repo.commit(&[]);
        let receipt = host.run(&repo, &["--task", "Sign é"], "echo >new").receipt("published");
        let commit = receipt["publication"]["commit"].as_str().unwrap();
        let said = repo.sh(&format!("git fsck --strict; git -c gpg.ssh.allowedSignersFile={signers} verify-commit {commit} 2>&1"));
        assert!(said.contains(r#"Good "git" signature for runnerd@localhost"#), "{said}");
        host.runnerd(&["export", "last", format]).exits(0);
        host.runnerd(&[
            "verify",
            format,
            "--key",
            "key.pem",
            "--repo",
            repo.arg(),
            "--commit",
            commit,
        ])
        .exits(0);
    }
}

#[test]
fn a_renamed_repository_is_followed_by_git_lfs_the_tools_and_the_pull_request() {
    let (host, gitea) = start();
    gitea.api("PATCH", "", r#"{"name": "renamed"}"#);
    let ran = run(
        &host,
        &gitea.repository_url(),
        r#"attempt call read_issue '{"number": 1}'; echo content >large"#,
    );
    let receipt = ran.says(gitea::ISSUE_TITLE).receipt("published");
    assert!(
        receipt["publication"]["pull_request"]["url"]
            .as_str()
            .unwrap()
            .contains("/acme/renamed/pulls/")
    );
    let branch = receipt["publication"]["branch"].as_str().unwrap();
    assert_eq!(
        gitea.api_root("GET", &format!("/repos/acme/renamed/media/large?ref={branch}"), ""),
        "content"
    );
    assert_eq!(receipt["notices"], json!([]));
}
