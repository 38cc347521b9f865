//! The table of rules that `runnerd policy check` shows.

use serde::Serialize;
use serde_json::{Value, json};

use crate::layer::Layer;
use crate::section::{join, strings};
use crate::tools::ToolPattern;
use crate::{Declared, Policy, RepoPath, Source, Workdir};

/// One key of one layer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RuleRow {
    pub key: &'static str,
    /// A string, a number, `true` or a list of strings.
    pub value: Value,
    pub layer: Source,
    /// False for what only the agent's own runtime applies.
    pub enforced: bool,
    /// The agents whose runtimes apply it. `None` where runnerd does, for every agent.
    pub agents: Agents,
}

type Agents = Option<&'static [&'static str]>;

const EVERY_AGENT: Agents = None;
const BUILTIN: Agents = Some(&["builtin"]);
const BUILTIN_AND_JERN: Agents = Some(&["builtin", "jern"]);
const JERN: Agents = Some(&["jern"]);

impl RuleRow {
    /// The value on one line, safe for a terminal.
    pub fn value_text(&self) -> String {
        match &self.value {
            Value::Array(items) => join(items.iter().filter_map(Value::as_str).map(RepoPath::new)),
            Value::String(text) => RepoPath::new(text.as_str()).to_string(),
            other => other.to_string(),
        }
    }
}

impl Policy {
    /// What each layer states, in layer order. The grants of `jern.json` count for nothing and are
    /// left out.
    pub fn rules(&self) -> Vec<RuleRow> {
        let base = &self.base.layer;
        let mut rows = restrictions(base);
        rows.extend(tool_rows("allow", &base.allow, base.source));
        rows.extend([
            row(
                "memory",
                json!((base.memory == Some(true)).then_some("allow")),
                base.source,
                EVERY_AGENT,
            ),
            row("network_allow", json!(self.hosts()), base.source, EVERY_AGENT),
            row("services", json!(self.services()), base.source, EVERY_AGENT),
            row("upstreams", json!(self.upstreams()), base.source, EVERY_AGENT),
            row("shell_allow", json!(base.shell_allow), base.source, BUILTIN_AND_JERN),
            row(
                "test_command",
                json!(self.test_command()),
                base.source,
                if self.declared().require_tests { EVERY_AGENT } else { BUILTIN },
            ),
        ]);
        rows.extend(declarations(self.declared(), base.source));
        if let Some(narrowing) = &self.narrowing {
            rows.extend(restrictions(&narrowing.layer));
            rows.extend([
                row(
                    "budget.llm_calls",
                    json!(narrowing.budget.llm_calls),
                    Source::JernJson,
                    EVERY_AGENT,
                ),
                row("budget.tokens", json!(narrowing.budget.tokens), Source::JernJson, EVERY_AGENT),
            ]);
        }
        rows.extend(restrictions(&self.runner));
        rows.retain(|row| !row.value.is_null() && row.value != json!([]));
        rows
    }
}

fn declarations(declared: &Declared, layer: Source) -> [RuleRow; 10] {
    let variable = |(name, value): (&String, &Option<String>)| match value {
        Some(value) => format!("{name}={value}"),
        None => format!("{name} (unset)"),
    };
    let values = [
        ("lock", json!(declared.lock)),
        ("root_setup", json!(declared.root_setup)),
        ("setup", json!(declared.setup)),
        ("cache_keys", json!(declared.cache_keys)),
        ("image", json!(declared.image)),
        ("env", json!(strings(declared.env.iter().map(variable)))),
        ("workdir", json!(declared.workdir.as_ref().map(Workdir::as_str))),
        ("artifacts", json!(declared.artifacts)),
        ("require_tests", json!(declared.require_tests.then_some(true))),
        ("nested_sandboxes", json!(declared.nested_sandboxes.then_some(true))),
    ];
    values.map(|(key, value)| row(key, value, layer, EVERY_AGENT))
}

fn restrictions(layer: &Layer) -> Vec<RuleRow> {
    let values = [
        ("edits_within", json!(layer.edits_within.as_ref().map(strings))),
        ("protected_paths", json!(strings(&layer.protected_paths))),
        ("max_files_edited", json!(layer.max_files)),
        ("max_lines_changed", json!(layer.max_lines)),
        ("memory", json!((layer.memory == Some(false)).then_some("deny"))),
    ];
    let rows = values.into_iter().map(|(key, value)| row(key, value, layer.source, EVERY_AGENT));
    rows.chain(tool_rows("deny", &layer.deny, layer.source)).collect()
}

fn tool_rows(key: &'static str, patterns: &[ToolPattern], layer: Source) -> [RuleRow; 3] {
    let agents_of = |pattern: &ToolPattern| match pattern {
        _ if pattern.is_enforced_here() => EVERY_AGENT,
        _ if pattern.is_unknown_pack() => JERN,
        _ => BUILTIN_AND_JERN,
    };
    [EVERY_AGENT, BUILTIN_AND_JERN, JERN].map(|agents| {
        let patterns = patterns.iter().filter(|pattern| agents_of(pattern) == agents);
        row(key, json!(strings(patterns)), layer, agents)
    })
}

fn row(key: &'static str, value: Value, layer: Source, agents: Agents) -> RuleRow {
    RuleRow { key, value, layer, enforced: agents.is_none(), agents }
}
