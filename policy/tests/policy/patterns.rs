//! Entries with a `*`.

use serde_json::json;

use crate::*;

#[test]
fn an_entry_with_a_star_matches_as_in_gitignore() {
    for (entry, allowed, refused) in [
        ("*.go", &["a.go", "x/y/a.go", "x.go/inner"][..], &["a.goo", "a.GO", "go"][..]),
        ("/*.go", &["a.go"], &["x/a.go"]),
        ("./*.go", &["a.go"], &["x/a.go"]),
        ("src/*.rs", &["src/a.rs"], &["src/x/a.rs", "x/src/a.rs"]),
        ("src/**", &["src/a", "src/x/a"], &["src", "srcs/a"]),
        ("a/**/b?.[ch]", &["a/b1.c", "a/x/y/b2.h"], &["a/b.c", "a/b1.o"]),
        ("**/tests/", &["tests/a", "x/tests/y/a"], &["tests", "x/tests", "tests2/a"]),
        ("a?[b]", &["a?[b]"], &["axb"]),
    ] {
        assert_edits(&with_rules(json!({ "edits_within": [entry] })), allowed, refused);
    }
}

#[test]
fn a_protected_pattern_ignores_case_and_lets_no_link_stand_for_its_folders() {
    let policy = with_rules(
        json!({ "protected_paths": ["**/.env", "**/keys/", "**/.ci/jobs/*.yml", "pkg/*/secret"] }),
    );
    let refused = [
        ".env",
        "web/.ENV",
        ".env/a",
        "x/Keys/a",
        "x/keys",
        "x/.ci",
        ".ci/jobs",
        ".ci/jobs/a.yml",
        "pkg",
        "pkg/a/secret",
    ];
    assert_edits(
        &policy,
        &["a.env", ".envy", "monkeys/a", ".ci/jobs/a.md", "pkg/a", "pkg/a/open"],
        &refused,
    );
    let links = paths(&["pkg/a", "pkg/a/open", "web"]);
    assert_eq!(
        links.iter().map(|path| policy.check_link(path).len()).collect::<Vec<_>>(),
        [1, 0, 0]
    );
}

#[test]
fn a_pattern_that_would_not_do_what_it_seems_to_is_an_error() {
    for (entry, advice) in [
        ("!*.go", "undo"),
        ("*.{js,ts}", "list each choice"),
        ("[a*", "never closed"),
        ("../*", "\"..\""),
        ("src\\*", "backslash"),
        ("**/a/**/b/**/c/**/d/**", "simpler"),
    ] {
        let baseline = json!({ "policy": { "protected_paths": [entry] } });
        assert_says(load_baseline(baseline.to_string()).unwrap_err(), advice);
    }
}

#[test]
fn the_briefing_gives_both_lists_where_patterns_narrow_each_other() {
    let policy = layered(
        json!({ "policy": { "edits_within": ["*.go"] } }),
        json!({ "policy": { "edits_within": ["src/"] } }),
    );
    assert_edits(&policy, &["src/a.go"], &["a.go", "src/a.rs"]);
    assert_says(policy.briefing(Default::default()), "within: *.go; and also within: src/");
}

#[test]
fn bad_artifacts_and_required_tests_name_their_key() {
    for (environment, advice) in [
        (json!({ "artifacts": "out/" }), "environment.artifacts must be a list"),
        (json!({ "artifacts": ["../out"] }), "environment.artifacts[0]"),
        (json!({ "require_tests": "true" }), "environment.require_tests must be true or false"),
        (json!({ "require_tests": true }), "add \"test_command\""),
    ] {
        let baseline = json!({ "policy": {}, "environment": environment });
        assert_says(load_baseline(baseline.to_string()).unwrap_err(), advice);
    }
    assert_says(
        load_baseline(r#"{"policy": {}, "require_tests": true}"#).unwrap_err(),
        "move it into",
    );
}
