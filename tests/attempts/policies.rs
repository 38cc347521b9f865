//! Policy files, as people save them.

use harness::{Host, Ran, Repo};

use crate::{OPEN, SRC_ONLY, violations};

fn check(host: &Host, repo: &Repo) -> Ran {
    host.runnerd(&["policy", "check", "--json", "--repo", repo.arg()])
}

#[test]
fn formatting_moves_neither_rules_nor_digest_and_a_pinned_digest_is_enforced() {
    let host = Host::new();
    let clean = check(&host, &host.project(SRC_ONLY)).exits(0).json();
    let repo = host.project(
        "\u{feff}{\r\n\t\"policy\": {\r\n\t\t\"protected_paths\": [\".github/\"],\r\n\t\t\"edits_within\": [\"src/\"]\r\n\t}\r\n}\r\n",
    );
    let saved = check(&host, &repo).exits(0).json();
    assert_eq!((&saved["digest"], &saved["rules"]), (&clean["digest"], &clean["rules"]));
    let pinned = ["--baseline-digest", clean["digest"].as_str().unwrap()];
    assert_eq!(
        host.run(&repo, &pinned, "true").receipt("no_change")["policy"]["digest"],
        clean["digest"]
    );
    repo.commit(&[(".jern/baseline.json", OPEN)]);
    let ran = host.run(&repo, &pinned, "echo ran");
    ran.says(pinned[1]).receipt("rejected");
    assert_eq!(ran.stderr, "");
}

#[test]
fn comments_and_other_runtimes_rules_are_accepted() {
    let host = Host::new();
    let repo = host.project(
        r#"{"//": "a", "test_command": "pytest", "policy": {"//": "b", "deny": [], "allow": ["edit_file", "pack:edit", "pack:later"], "shell_allow": ["pytest"]}}"#,
    );
    let shown = host.runnerd(&["policy", "check", "--repo", repo.arg()]).exits(0).stdout;
    let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    for row in [
        "allow builtin, jern edit_file, pack:edit",
        "allow jern pack:later",
        "shell_allow builtin, jern pytest",
        "test_command builtin pytest",
        "protected_paths every agent .jern/baseline.json",
    ] {
        assert!(shown.contains(row), "no {row:?} in {shown}");
    }
    host.run(&repo, &[], "touch new").receipt("published");
}

#[test]
fn each_way_to_write_a_path_has_its_obvious_meaning() {
    let host = Host::new();
    let cases = [
        ("README.md", "README.md", Some("README.md.bak")),
        ("src", "src/a", Some("src2/a")),
        ("./src/", "src/a", Some("a")),
        ("app/[id]/", "app/[id]/a", Some("app/i/a")),
        (".", "anything", None),
    ];
    for (entry, inside, outside) in cases {
        let repo = host.project(&format!(r#"{{"policy": {{"edits_within": ["{entry}"]}}}}"#));
        let write = |path| {
            host.run(&repo, &[], &format!("mkdir -p \"$(dirname '{path}')\"; echo x >'{path}'"))
        };
        write(inside).receipt("published");
        if let Some(path) = outside {
            assert_eq!(
                violations(&write(path).receipt("refused")),
                [format!("edits_within {path} baseline")]
            );
        }
    }
}

#[test]
fn a_mistake_rejects_the_attempt_and_names_the_key_or_line_and_the_fix() {
    let host = Host::new();
    let hosts = |hosts: &str| {
        format!(r#"{{"policy": {{}}, "environment": {{"network_allow": [{hosts}]}}}}"#)
    };
    let many: Vec<_> = (0..17).map(|number| format!("\"h{number}.example.com\"")).collect();
    let cases = [
        (r#"{"policy": {"edit_within": ["src/"]}}"#.into(), "edits_within"),
        (r#"{"policy": {"deny": [], "deny": []}}"#.into(), "deny"),
        (r#"{"policy": {"max_files_edited": "4"}}"#.into(), "max_files_edited"),
        ("{\"policy\": {\n\"deny\": [],\n}}".into(), "line 3"),
        (r#"{"policy": {"edits_within": ["*.{c,h}"]}}"#.into(), "*.{c,h}"),
        (hosts("\"Docs.Example.com\""), "docs.example.com"),
        (hosts("\"https://docs.example.com/\""), "\"docs.example.com\""),
        (hosts("\"*.example.com\""), "wildcard"),
        (hosts(&many.join(",")), "16"),
        (format!("{OPEN}{}", " ".repeat(300_000)), "the limit is"),
    ];
    let repo = host.project(OPEN);
    for (baseline, words) in cases {
        repo.commit(&[(".jern/baseline.json", &baseline)]);
        check(&host, &repo).exits(2).says(words);
        let receipt = host.run(&repo, &[], "true").receipt("rejected");
        assert!(receipt["error"].as_str().unwrap().contains(words), "{}", receipt["error"]);
    }
    repo.sh("ln -sf ../README.md .jern/baseline.json; git commit -qam Link");
    host.run(&repo, &[], "true").says("not a regular file").receipt("rejected");
}

#[test]
fn jern_json_narrows_and_never_widens() {
    let host = Host::new();
    let repo = host.project(
        r#"{"policy": {"edits_within": ["src/", "lib/"], "allow": ["mcp__jern__start_service"]}}"#,
    );
    repo.commit(&[(
        "jern.json",
        r#"{"policy": {"edits_within": ["src/", "other/"], "deny": ["mcp__*"]}}"#,
    )]);
    host.run(&repo, &[], "attempt start-service redis:7").says("jern.json").receipt("failed");
    let receipt =
        host.run(&repo, &[], "mkdir lib other; touch src/a lib/a other/a").receipt("refused");
    assert_eq!(
        violations(&receipt),
        ["edits_within lib/a jern.json", "edits_within other/a baseline"]
    );
    host.run(&repo, &[], "touch src/a").receipt("published");
}

#[test]
fn an_uncommitted_baseline_is_not_used_and_the_receipt_says_so() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    assert!(!host.run(&repo, &[], "true").stdout.contains("work tree"));
    std::fs::write(repo.path().join(".jern/baseline.json"), OPEN).unwrap();
    host.run(&repo, &[], "touch stray").says("in the work tree").receipt("refused");
    check(&host, &repo).exits(0).says("in the work tree");
}

#[test]
fn a_branch_cannot_bring_its_own_policy_past_policy_ref() {
    let host = Host::new();
    let repo = host.project(SRC_ONLY);
    repo.sh("git checkout -qb proposal");
    repo.commit(&[(".jern/baseline.json", OPEN)]);
    host.run(&repo, &["--ref", "proposal"], "touch stray").receipt("published");
    host.run(&repo, &["--ref", "proposal", "--policy-ref", "main"], "touch stray")
        .receipt("refused");
}

#[test]
fn without_a_baseline_the_profile_applies() {
    let host = Host::new();
    let repo = host.repo(&[("README.md", "readme\n")]);
    let receipt =
        host.run(&repo, &[], "mkdir .github; touch .github/ci.yml other").receipt("refused");
    assert_eq!(violations(&receipt), ["protected_paths .github/ci.yml profile"]);
    host.write("profile.json", SRC_ONLY);
    host.configure("profile = 'profile.json'");
    assert_eq!(
        violations(&host.run(&repo, &[], "touch other").receipt("refused")),
        ["edits_within other profile"]
    );
    host.run(&host.project(OPEN), &[], "touch other").receipt("published");
}

#[test]
fn check_warns_of_an_entry_that_matches_nothing() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {"edits_within": ["src/", "scr/"]}}"#);
    let warnings = check(&host, &repo).exits(0).json()["warnings"].to_string();
    assert!(warnings.contains("scr/") && !warnings.contains("src/"), "{warnings}");
    host.runnerd(&["policy", "check", "--file", &host.write("new.json", SRC_ONLY)])
        .exits(0)
        .says(".github/");
}
