//! A policy's rules, so that evidence says what they were after the repository has changed or gone.

use policy::{Hostname, Inputs, Policy, PolicyError, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What each layer states, as `runnerd policy check` lists it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub rules: Vec<StatedRule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatedRule {
    pub key: String,
    /// A string, a number, `true` or a list of strings.
    pub value: Value,
    pub source: Source,
    /// False for what only the agent's own runtime applies.
    pub enforced: bool,
}

impl Rules {
    pub fn of(policy: &Policy) -> Self {
        let rules = policy.rules().into_iter().map(|row| StatedRule {
            key: row.key.to_owned(),
            value: row.value,
            source: row.layer,
            enforced: row.enforced,
        });
        Self { rules: rules.collect() }
    }

    /// A policy that decides as these rules did. `source` is the layer that could grant.
    pub fn to_policy(
        &self,
        source: Source,
        platform_hosts: &[Hostname],
    ) -> Result<Policy, PolicyError> {
        let base = self.document(source);
        Policy::load(Inputs {
            baseline: (source == Source::Baseline).then_some(&base),
            profile: Some(&base),
            jern_json: Some(&self.document(Source::JernJson)),
            catalog: &[],
            platform_hosts,
        })
    }

    /// A document that decides on paths, totals, hosts, tools and memory as this layer did. It is
    /// not the original, and has another digest.
    pub fn document(&self, layer: Source) -> Vec<u8> {
        let mut document = json!({ "policy": {} });
        for rule in self.rules.iter().filter(|rule| rule.source == layer && rule.enforced) {
            let section = match rule.key.as_str() {
                "network_allow" => "environment",
                "edits_within" | "protected_paths" | "max_files_edited" | "max_lines_changed"
                | "allow" | "deny" | "memory" => "policy",
                _ => continue,
            };
            document[section][&rule.key] = rule.value.clone();
        }
        document.to_string().into_bytes()
    }
}
