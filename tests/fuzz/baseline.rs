use policy::{BASELINE_PATH, Inputs, Policy, PolicyError, RepoPath};
use serde_json::Value;

use crate::engine::fuzz;

const SAMPLES: [&str; 2] = [
    r#"{"//": "a comment", "test_command": "pytest -q",
"policy": {"edits_within": ["src/", "./README.md", "."], "protected_paths": [".github/", ".env"],
"max_files_edited": 4, "max_lines_changed": 200, "memory": "allow", "shell_allow": ["pytest"],
"allow": ["edit_file", "mcp__jern__start_service", "pack:edit"], "deny": ["mcp__jern__read_*"]},
"environment": {"services": ["postgres:16", "redis:7"], "network_allow": ["docs.example.com"]}}"#,
    r#"{"policy": {"edits_within": ["a/b"], "max_files_edited": 1}, "budget": {"llm_calls": 9, "tokens": 1000}}"#,
];

fn load(baseline: &[u8], jern_json: Option<&[u8]>) -> Result<Policy, PolicyError> {
    let catalog = &[("postgres:16", 5432), ("redis:7", 6379)];
    Policy::load(Inputs { baseline: Some(baseline), jern_json, catalog, ..Inputs::default() })
}

#[test]
fn an_accepted_baseline_is_json_protects_itself_and_keeps_its_digest_when_reformatted() {
    let narrow = br#"{"policy": {"edits_within": ["src/"], "max_files_edited": 2}}"#;
    fuzz("baseline", &SAMPLES.map(Into::into), |input| {
        // As a jern.json, no input may widen a baseline.
        if let Ok(layered) = load(narrow, Some(input)) {
            assert!(layered.hosts().is_empty() && layered.services().is_empty());
            assert!(!layered.edit_rules().may_edit(&RepoPath::new("README.md")));
            assert!(layered.max_files().is_some_and(|most| most <= 2));
        }
        let policy = match load(input, None) {
            Ok(policy) => policy,
            Err(error) => {
                assert!(error.to_string().contains(BASELINE_PATH), "{error}");
                return false;
            }
        };
        assert!(!policy.edit_rules().may_edit(&RepoPath::new(BASELINE_PATH)));
        assert!(!policy.briefing(Default::default()).is_empty());
        let text = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
        let again = serde_json::to_vec_pretty(&serde_json::from_slice::<Value>(text).unwrap());
        assert_eq!(load(&again.unwrap(), None).unwrap().digest(), policy.digest());
        true
    });
}
