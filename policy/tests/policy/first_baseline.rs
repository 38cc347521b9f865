//! What `runnerd init` derives.

use runnerd_policy::{FirstBaseline, PastChange, Project};
use serde_json::json;

use crate::*;

fn derive(
    tracked: &[&str],
    manifests: &[(&str, &str)],
    history: &[PastChange],
) -> (Policy, FirstBaseline) {
    let manifests: Vec<_> = manifests.iter().map(|&(name, text)| (name, text.to_owned())).collect();
    let tracked = paths(tracked);
    let first = Project { tracked: &tracked, manifests: &manifests, history }.first_baseline();
    let policy = load_baseline(&first.json).unwrap();
    assert_eq!(policy.warnings(), [""; 0]);
    assert!(
        tracked.is_empty()
            || policy.unmatched(&tracked).iter().all(|warning| warning.contains("src/"))
    );
    (policy, first)
}

#[test]
fn without_a_history_it_opens_the_source_and_protects_ci_and_secrets_at_any_depth() {
    let source = ["src/lib.rs", "web/a.ts", "main.go", "README.md", "a \"b\"/c"];
    let rest = ["Cargo.toml", "build.rs", "vite.config.ts", ".github/a", "vendor/a", "we*rd/a"];
    let (policy, first) = derive(&[&source[..], &rest[..]].concat(), &[], &[]);
    assert_edits(&policy, &[&source[..], &["new.go", "tests/new.rs"]].concat(), &rest);
    assert_edits(
        &policy,
        &[],
        &["web/.env", "web/.env.local", "src/a.pem", "web/.github/x.yml", "web/Jenkinsfile"],
    );
    assert!(policy.hosts().is_empty() && policy.tool(START_SERVICE).is_err() && !policy.memory());
    assert_eq!((policy.max_files(), policy.max_lines()), (Some(10), Some(400)));
    assert_says(first.fit, "no earlier commits");
}

#[test]
fn the_history_opens_what_people_change_and_sets_the_limits() {
    let change = |names: &[&str], lines| PastChange { paths: paths(names), lines };
    let mut history = vec![change(&["src/a.rs", "Cargo.toml", "scripts/a"], 1234); 97];
    history.extend([
        change(&["deploy/a"], 1),
        change(&["src/a.rs"], 90_000),
        change(&[".github/a"], 1),
    ]);
    let (policy, first) = derive(
        &["src/a.rs", "Cargo.toml", "LICENSE", "scripts/a", "deploy/a", ".github/a"],
        &[],
        &history,
    );
    assert_edits(&policy, &["Cargo.toml", "scripts/b"], &["LICENSE", "deploy/a", ".github/a"]);
    assert_eq!(policy.max_lines(), Some(2500));
    assert_says(
        first.fit,
        "100 commits, 1 changed a protected path. It would have allowed 97 of the other 99 (97%)",
    );
    let reason =
        ["edits_within", "Cargo.toml", "changed by 97 of 99 past commits"].map(String::from);
    assert!(first.reasons.contains(&reason), "{:?}", first.reasons);
}

#[test]
fn the_manifests_give_setup_its_cache_keys_and_the_tests() {
    let node = (
        "package.json",
        "\u{feff}{\"scripts\": {\"test\": \"vitest\"}, \"devDependencies\": {\"a\": \"1\"}}",
    );
    let python = ("pyproject.toml", "[project]\r\n[dependency-groups]\r\ntests = ['a']");
    for (tracked, manifest, setup, keys, test) in [
        (
            &["Cargo.toml", "Cargo.lock"][..],
            None,
            "cargo fetch",
            2,
            "cargo test --offline --workspace",
        ),
        (
            &["go.mod", "Makefile"],
            Some(("Makefile", "test:\n")),
            "go mod download",
            1,
            "go test ./...",
        ),
        (&["package.json", "package-lock.json"], Some(node), "npm ci", 2, "npm test"),
        (&["package.json", "pnpm-lock.yaml"], Some(node), "pnpm install", 2, "pnpm test"),
        (&["pyproject.toml"], Some(python), "-e . --group tests", 1, "python3 -m pytest -q"),
        (&["requirements.txt"], None, "-r requirements.txt", 1, "python3 -m pytest -q"),
        (&["Makefile"], Some(("Makefile", "all:\ncheck: all\n")), "", 0, "make check"),
    ] {
        let (policy, _) = derive(tracked, manifest.as_slice(), &[]);
        assert_says(policy.declared().setup.as_deref().unwrap_or_default(), setup);
        assert_eq!((policy.declared().cache_keys.len(), policy.test_command()), (keys, Some(test)));
    }
    let (policy, _) = derive(&["package.json"], &[("package.json", "{ not json")], &[]);
    assert_eq!((policy.test_command(), &policy.declared().setup), (None, &None));
}

#[test]
fn it_grants_the_edit_tools_and_the_tests_if_there_are_any() {
    let edit = ["edit_file", "edit_symbol", "apply_patch", "write_file"];
    let with_tests = [&edit[..], &["run_tests"]].concat();
    for (marker, allow, shell_allow) in [
        ("go.mod", json!(with_tests), json!(["go test ./..."])),
        // Its command is a chain, which no entry of `shell_allow` can grant.
        ("CMakeLists.txt", json!(with_tests), json!(null)),
        ("README.md", json!(edit), json!(null)),
    ] {
        let (policy, first) = derive(&[marker], &[], &[]);
        let written: serde_json::Value = serde_json::from_str(&first.json).unwrap();
        assert_eq!(written["policy"]["allow"], allow);
        assert_eq!(written["policy"]["shell_allow"], shell_allow);
        assert_eq!(policy.builtin_warning(), None);
    }
}
