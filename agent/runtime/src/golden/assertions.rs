//! What a sidecar asserts of its recording.

use policy::{RepoPath, Rules};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::receipt::Receipt;
use crate::rules::{plain_path, rules_of, tool_names};

/// A misspelt key is an error, since it would assert nothing.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Assertions {
    #[serde(deserialize_with = "edits_within")]
    edits_within: Option<Rules>,
    #[serde(deserialize_with = "no_tools")]
    no_tools: Option<Rules>,
    max_files_edited: Option<u64>,
    max_llm_calls: Option<u64>,
}

impl Assertions {
    pub(super) fn len(&self) -> usize {
        let rules = [&self.edits_within, &self.no_tools].into_iter().flatten();
        rules.count() + [self.max_files_edited, self.max_llm_calls].into_iter().flatten().count()
    }

    pub(super) fn broken_by(&self, receipt: &Receipt) -> Vec<String> {
        let mut broken = Vec::new();
        for file in &receipt.files_touched {
            let path = plain_path(file).unwrap_or_else(|| RepoPath::new(file.as_str()));
            let violations = self.edits_within.iter().flat_map(|rules| rules.check_path(&path));
            broken.extend(
                violations.take(1).map(|it| format!("edits_within: {file}: {}", it.detail)),
            );
        }
        for tool in receipt.tools.keys() {
            let is_named = self.no_tools.as_ref().is_some_and(|it| it.denying(tool).is_some());
            broken.extend(is_named.then(|| format!("no_tools: {tool} was called")));
        }
        let counts = [
            ("max_files_edited", self.max_files_edited, receipt.files_touched.len() as u64),
            ("max_llm_calls", self.max_llm_calls, receipt.llm_calls),
        ];
        for (key, limit, count) in counts {
            let passed = limit.filter(|&limit| count > limit);
            broken.extend(passed.map(|limit| format!("{key}: {count}, at most {limit} allowed")));
        }
        broken
    }
}

fn edits_within<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Rules>, D::Error> {
    as_rule("edits_within", input)
}

fn no_tools<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Rules>, D::Error> {
    let rules = as_rule("deny", input)?;
    let mut idle = rules.iter().flat_map(|rules| rules.idle_denials(&tool_names()));
    let unknown = idle.find(|entry| !entry.starts_with("mcp")).map(|entry| entry.to_string());
    drop(idle);
    match unknown {
        Some(entry) => Err(serde::de::Error::custom(format!("{entry:?} matches no tool"))),
        None => Ok(rules),
    }
}

/// The entries mean what they mean in a policy.
fn as_rule<'de, D: serde::Deserializer<'de>>(
    key: &str,
    input: D,
) -> Result<Option<Rules>, D::Error> {
    let entries: Value = Vec::<String>::deserialize(input)?.into();
    rules_of(json!({key: entries})).map(Some).map_err(serde::de::Error::custom)
}
