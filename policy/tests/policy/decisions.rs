//! Paths, limits, tools and memory, across layers.

use runnerd_policy::{Budget, RepoPath, Rule, Source};
use serde_json::json;

use crate::*;

#[test]
fn edits_within_matches_whole_components() {
    for entry in ["src", "src/", "./src/"] {
        let policy = with_rules(json!({ "edits_within": [entry, "README.md", "app/[...id]/"] }));
        let allowed = ["src/a", "src/b/c", "README.md", "app/[...id]/page.tsx"];
        let refused = ["src2/a", "SRC/a", "a/src/b", "README.md.bak", "app/i/page.tsx", "app"];
        assert_edits(&policy, &allowed, &refused);
    }
}

#[test]
fn a_folder_entry_does_not_allow_a_file_in_its_place() {
    assert_edits(&with_rules(json!({ "edits_within": ["a/", "b"] })), &["b"], &["a"]);
}

#[test]
fn everything_stops_at_the_baseline() {
    for rules in [json!({}), json!({ "edits_within": ["."] }), json!({ "edits_within": ["./"] })] {
        let refused = [".jern/baseline.json", ".JERN/Baseline.json", ".jern"];
        assert_edits(&with_rules(rules), &["a", ".hidden", ".jern/notes"], &refused);
    }
}

#[test]
fn protection_is_a_prefix_in_any_case_and_covers_a_folders_place() {
    let policy = with_rules(json!({ "protected_paths": ["./.env", "ci/keys/", "Été/"] }));
    let allowed = ["a/.env", ".en", "ci/keys2", "ci/other", "c", "ete/a"];
    let refused = [".env.local", ".ENV", "ci/keys/a", "CI/Keys", "ci", "ci/\u{212a}eyſ/a", "éTÉ/a"];
    assert_edits(&policy, &allowed, &refused);
    assert!(!policy.edit_rules().may_edit(&RepoPath::new(*b".env\xff")));
    assert!(policy.edit_rules().may_edit(&RepoPath::new(*b"\xff.env")));
}

#[test]
fn a_path_that_could_lead_elsewhere_is_refused() {
    let policy = with_rules(json!({ "edits_within": ["src"] }));
    assert_edits(&policy, &["src/..a"], &["src/../a", "src//a", "src/./a", "/src/a", ""]);
}

#[test]
fn every_layer_must_allow_a_path_and_each_refusal_names_its_layer() {
    let policy = layered(
        json!({ "policy": { "edits_within": ["src/", "tests/"] } }),
        json!({ "policy": { "edits_within": ["src/", "docs/"], "protected_paths": ["src/gen"] } }),
    );
    let why = |path: &str| -> Vec<_> {
        policy.check_path(&RepoPath::new(path)).iter().map(|v| (v.rule, v.source)).collect()
    };
    let outside = |source| (Rule::EditsWithin, source);
    assert_eq!(why("src/a"), []);
    assert_eq!(why("docs/a"), [outside(Source::Baseline)]);
    assert_eq!(why("tests/a"), [outside(Source::JernJson)]);
    assert_eq!(why("src/gen.rs"), [(Rule::ProtectedPaths, Source::JernJson)]);
    let protected = (Rule::ProtectedPaths, Source::Runner);
    assert_eq!(why(".jern"), [outside(Source::Baseline), outside(Source::JernJson), protected]);
}

#[test]
fn the_smallest_limit_wins_and_one_over_gives_both_numbers() {
    let policy = layered(
        json!({ "policy": { "max_files_edited": 4, "max_lines_changed": 200 } }),
        json!({ "policy": { "max_files_edited": 9, "max_lines_changed": 50 } }),
    );
    assert_eq!((policy.max_files(), policy.max_lines()), (Some(4), Some(50)));
    assert_eq!(policy.check_totals(4, 50), []);
    assert_eq!(
        json!(policy.check_totals(5, 51)),
        json!([
            { "rule": "max_files_edited", "path": null, "source": "baseline",
              "detail": "5 files edited, at most 4 allowed" },
            { "rule": "max_lines_changed", "path": null, "source": "jern.json",
              "detail": "51 lines changed, at most 50 allowed" },
        ])
    );
}

#[test]
fn a_deny_in_jern_json_beats_the_baselines_allow() {
    let baseline = json!({ "policy": { "allow": [START_SERVICE] },
                           "environment": { "services": ["redis:7"] } });
    assert_eq!(layered(baseline.clone(), json!({})).tool(START_SERVICE), Ok(()));
    let policy = layered(baseline, json!({ "policy": { "deny": ["mcp__*"] } }));
    assert_eq!(policy.tool(START_SERVICE).unwrap_err().source, Source::JernJson);
    assert_says(&policy.warnings()[0], "cannot start redis:7");
    assert_says(&policy.warnings()[0], "\"mcp__*\" in policy.deny of jern.json");
    assert_eq!(policy.tool("mcp__jern__check_change"), Ok(()));
}

#[test]
fn tools_match_exactly_or_by_a_trailing_star() {
    let policy = with_rules(json!({ "allow": ["mcp__jern__read_*", "mcp__jern__ask"] }));
    assert_eq!(policy.tool("mcp__jern__read_issue"), Ok(()));
    assert_says(policy.tool("mcp__jern__ask_human").unwrap_err(), "policy.allow of .jern/baseline");
}

#[test]
fn memory_needs_the_baselines_allow_and_no_objection() {
    let memory = |baseline: &str, jern: &str| {
        let document = |word| json!({ "policy": { "memory": word } });
        layered(document(baseline), document(jern)).memory()
    };
    assert!(memory("allow", "allow") && with_rules(json!({ "memory": "allow" })).memory());
    assert!(!memory("allow", "ask") && !memory("allow", "deny") && !memory("ask", "allow"));
}

#[test]
fn jern_json_gives_a_budget_and_no_grants() {
    let policy = layered(
        json!({}),
        json!({ "model": "any", "budget": { "llm_calls": 12 },
                "policy": { "allow": [START_SERVICE], "memory": "allow" },
                "environment": { "network_allow": ["*"] } }),
    );
    assert_eq!(policy.budget(), Budget { llm_calls: Some(12), tokens: None });
    assert!(policy.tool(START_SERVICE).is_err() && !policy.memory() && policy.hosts().is_empty());
    assert_eq!(policy.warnings().len(), 2);
    assert_says(&policy.warnings()[1], "cannot grant mcp__jern__start_service, memory");
}

#[test]
fn the_lock_key_follows_the_path_rules_alone() {
    let key = |rules| with_rules(rules).edit_rules().key();
    let plain = key(json!({ "edits_within": ["a/", "b/"] }));
    assert_eq!(plain, key(json!({ "edits_within": ["b/", "./a/"], "max_files_edited": 1 })));
    assert_ne!(plain, key(json!({ "edits_within": ["a/"], "protected_paths": ["b/"] })));
    let only = |entry| json!({ "policy": { "edits_within": [entry] } });
    assert_ne!(plain, layered(only("a/"), only("b/")).edit_rules().key());
}
