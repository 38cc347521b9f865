//! The texts for people and agents: rules, warnings, the briefing, suggestions.

use runnerd_policy::{ChangedFile, Denied, Inputs, RepoPath, Rule, Source, Violation};
use serde_json::json;

use crate::*;

#[test]
fn rules_show_their_layer_and_whether_they_are_enforced_here() {
    let policy = layered(
        json!({ "policy": { "allow": ["edit_file", "mcp__*"], "shell_allow": ["make", "cc"] } }),
        json!({ "policy": { "max_files_edited": 2, "allow": ["x"] }, "budget": { "tokens": 9 } }),
    );
    let show = |row: &runnerd_policy::RuleRow| {
        format!("{} = {} ({}, {})", row.key, row.value_text(), row.layer, row.enforced)
    };
    let expected = [
        "allow = mcp__* (baseline, true)",
        "allow = edit_file (baseline, false)",
        "shell_allow = make, cc (baseline, false)",
        "max_files_edited = 2 (jern.json, true)",
        "budget.tokens = 9 (jern.json, true)",
        "protected_paths = .jern/baseline.json (runner, true)",
    ];
    assert_eq!(policy.rules().iter().map(show).collect::<Vec<_>>(), expected);
}

#[test]
fn entries_that_match_nothing_earn_a_warning() {
    let policy = with_rules(json!({ "edits_within": ["src", "scr/"], "deny": ["fetch_page"],
                                    "protected_paths": ["SRC/a", "key/", ".github/"] }));
    let warnings = policy.unmatched(&paths(&["src/a", "keys/b"]));
    assert_eq!(warnings.len(), 2);
    assert_says(&warnings[0], "\"scr/\" in policy.edits_within");
    assert_says(&warnings[1], "\"key/\" in policy.protected_paths");
    assert_says(&policy.warnings()[0], "write \"mcp__jern__fetch_page\"");
}

#[test]
fn the_briefing_tells_only_what_every_layer_allows() {
    let baseline = json!({
        "policy": { "edits_within": ["src", "docs/api/", "tests/"], "max_lines_changed": 200,
                    "allow": [START_SERVICE] },
        "environment": { "services": ["redis:7"], "network_allow": ["docs.example.test"] },
    });
    let open = layered(baseline.clone(), json!({})).briefing(Default::default());
    for part in ["src, docs/api/, tests/\n", "200", "redis:7", "docs.example.test", "attempt check"]
    {
        assert_says(&open, part);
    }
    let narrowing = json!({ "policy": { "edits_within": ["src/a/", "docs", "b"], "deny": ["*"] } });
    let narrow = layered(baseline, narrowing).briefing(Default::default());
    assert_says(&narrow, "within: docs/api/, src/a/\n");
    assert!(!narrow.contains("service"), "{narrow}");
}

fn refusals(policy: &Policy, names: &[&str]) -> Vec<Violation> {
    paths(names).iter().flat_map(|path| policy.check_path(path)).collect()
}

#[test]
fn a_suggestion_edits_each_layer_that_stood_in_the_way() {
    let policy = layered(
        json!({ "policy": { "edits_within": ["src/"], "max_lines_changed": 10 } }),
        json!({ "policy": { "deny": ["mcp__*"] } }),
    );
    let text = policy.suggest(&Denied {
        hosts: &[("docs.example.test", "not_allowed")],
        tools: &[START_SERVICE],
        violations: &refusals(&policy, &["docs/a.md"]),
        files: &[ChangedFile { path: "docs/a.md", is_new: false, lines: 11 }],
    });
    let expected = r#"In .jern/baseline.json:
  environment.network_allow: add "docs.example.test"
  policy.allow: add "mcp__jern__start_service"
  policy.edits_within: add "docs/a.md"
  policy.max_lines_changed: raise from 10 to 11

In jern.json:
  policy.deny: remove or narrow "mcp__*"

The agent chose these. Grant only what the task needed.
"#;
    assert_eq!(text, expected);
}

#[test]
fn nothing_that_lifts_a_protection_is_suggested() {
    let policy = with_rules(json!({ "edits_within": ["src/"], "protected_paths": ["keys/"] }));
    let names = [".jern/baseline.json", "keys/a", "leak", "a\u{1b}b", ".github/a", "jern.json"];
    let mut violations = refusals(&policy, &names);
    let (path, detail) = (Some(RepoPath::new("leak").to_string()), String::new());
    violations.push(Violation { rule: Rule::Credential, path, source: Source::Runner, detail });
    let hosts = [
        ("inner.example.test", "not_allowed"),
        ("inner.example.test", "private_address"),
        ("models.example.test", "not_allowed"),
        ("203.0.113.9", "address_literal"),
        ("ssh.example.test", "port"),
    ];
    let denied =
        Denied { hosts: &hosts, violations: &violations, tools: &["*"], ..Denied::default() };
    let text = policy.suggest(&denied);
    let (edits, withheld) = text.split_once("\nNot suggested:\n").unwrap();
    assert_eq!(edits, "No edit to the policy is suggested.\n");
    assert_eq!(withheld.lines().count(), 11, "{withheld}");
    assert!(!text.contains('\u{1b}'));
}

#[test]
fn a_suggestion_stays_within_the_host_limit_and_short() {
    let names: Vec<String> = (0..1000).map(|n| format!("h{n}.example.test")).collect();
    let hosts: Vec<_> = names.iter().map(|name| (name.as_str(), "not_allowed")).collect();
    let policy = load(Inputs::default()).unwrap();
    let text = policy.suggest(&Denied { hosts: &hosts, ..Denied::default() });
    assert_eq!(text.matches("network_allow: add").count(), 16);
    assert_says(&text, "`runnerd init`");
    assert_says(&text, "and 944 more");
}

/// What is suggested for new files of 10 lines each.
fn suggestion(policy: &Policy, names: &[&str]) -> String {
    let files: Vec<_> =
        names.iter().map(|path| ChangedFile { path, is_new: true, lines: 10 }).collect();
    let violations =
        [refusals(policy, names), policy.check_totals(files.len() as u64, 10 * files.len() as u64)]
            .concat();
    policy.suggest(&Denied { violations: &violations, files: &files, ..Denied::default() })
}

#[test]
fn what_a_tool_left_is_to_be_ignored_and_raises_no_limit() {
    let policy = with_rules(
        json!({ "edits_within": ["src/"], "max_files_edited": 1, "protected_paths": ["keys/"] }),
    );
    let stray =
        [".venv/bin/a", ".venv/lib/b", "src/__pycache__/a.pyc", "target/debug/a", "src/b.o"];
    let text = suggestion(&policy, &[&stray[..], &["src/build/a", "docs/a", "keys/a"]].concat());
    for part in [
        ".venv/: generated, so ignore it",
        "__pycache__/:",
        "/target/:",
        "*.o:",
        "raise from 1 to 2\n",
        "add \"docs/a\"",
        "will be refused until",
    ] {
        assert_says(&text, part);
    }
    assert_eq!(text.matches("edits_within").count(), 1, "{text}");
}

#[test]
fn the_suggested_entries_are_enough_however_many_files_there_are() {
    let names: Vec<_> = (0..100).map(|n| format!("docs/{n}.md")).collect();
    let policy = with_rules(json!({ "edits_within": ["src/"] }));
    let text = suggestion(&policy, &names.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(
        text.starts_with("In .jern/baseline.json:\n  policy.edits_within: add \"docs/\"\n\n"),
        "{text}"
    );
    assert_says(suggestion(&policy, &["a*"]), "cannot spell");
}
