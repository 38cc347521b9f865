//! The policy crate, through its public interface.

mod advice;
mod decisions;
mod documents;
mod first_baseline;
mod names;
mod patterns;
mod properties;

use runnerd_policy::{Hostname, Inputs, Policy, PolicyError, RepoPath};
use serde_json::{Value, json};

const CATALOG: [(&str, u16); 3] = [("postgres:16", 5432), ("postgres:17", 5432), ("redis:7", 6379)];
const START_SERVICE: &str = "mcp__jern__start_service";

fn load(inputs: Inputs<'_>) -> Result<Policy, PolicyError> {
    let platform_hosts = [Hostname::parse("models.example.test").unwrap()];
    Policy::load(Inputs { catalog: &CATALOG, platform_hosts: &platform_hosts, ..inputs })
}

fn load_baseline(text: impl AsRef<[u8]>) -> Result<Policy, PolicyError> {
    load(Inputs { baseline: Some(text.as_ref()), ..Inputs::default() })
}

fn layered(baseline: Value, jern_json: Value) -> Policy {
    let (baseline, jern_json) = (baseline.to_string(), jern_json.to_string());
    let (baseline, jern_json) = (Some(baseline.as_bytes()), Some(jern_json.as_bytes()));
    load(Inputs { baseline, jern_json, ..Inputs::default() }).unwrap()
}

/// A baseline with this `policy` section.
fn with_rules(rules: Value) -> Policy {
    load_baseline(json!({ "policy": rules }).to_string()).unwrap()
}

fn paths(names: &[&str]) -> Vec<RepoPath> {
    names.iter().copied().map(RepoPath::new).collect()
}

#[track_caller]
fn assert_edits(policy: &Policy, allowed: &[&str], refused: &[&str]) {
    for path in paths(allowed) {
        assert!(
            policy.edit_rules().may_edit(&path),
            "{path} is refused: {:?}",
            policy.check_path(&path)
        );
    }
    for path in paths(refused) {
        assert!(!policy.edit_rules().may_edit(&path), "{path} is allowed");
    }
}

#[track_caller]
fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in: {text}");
}
