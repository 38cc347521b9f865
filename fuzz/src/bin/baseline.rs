//! An accepted baseline protects itself, and keeps its digest when it is reformatted.
#![no_main]

use policy::{BASELINE_PATH, Inputs, Policy, PolicyError, RepoPath};
use serde_json::Value;

runnerd_fuzz::target!(accepts);

fn load(baseline: &[u8], jern_json: Option<&[u8]>) -> Result<Policy, PolicyError> {
    let catalog = &[("postgres:16", 5432), ("redis:7", 6379)];
    Policy::load(Inputs { baseline: Some(baseline), jern_json, catalog, ..Inputs::default() })
}

fn accepts(input: &[u8]) -> bool {
    let narrow = br#"{"policy": {"edits_within": ["src/"], "max_files_edited": 2}}"#;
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
}
