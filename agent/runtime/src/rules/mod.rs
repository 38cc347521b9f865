//! The layers of a policy together. A base rule decides first, a trusted grant can turn its
//! question into a yes, and a restriction of any layer has the last word.

mod compiled;
mod decision;
mod helpers;
mod layer;
mod script;

use std::path::Path;

use agent_kernel::Value as Kernel;
use serde_json::{Value, json};

pub(crate) use self::decision::{Decision, Verdict, tool_names};
pub(crate) use self::helpers::{define_helpers, is_served, plain_path};
pub(crate) use self::layer::{Layer, rules_of};
use self::script::{MEMORY_HOOK, TOOL_HOOK};
pub(crate) use self::script::{POLICY_TEMPLATE, Script};
use crate::error::Result;
use crate::world::{Call, Plan, edit_tools};

const BUILT_IN: &str = "built-in";

pub struct Policy {
    pub(crate) layers: Vec<Layer>,
    pub(crate) script: Option<Script>,
    /// An attempt keeps the memory only if its baseline grants that.
    pub(crate) memory_needs_grant: bool,
}

impl Policy {
    pub(crate) fn new(
        layers: Vec<Layer>,
        script: Option<Script>,
        memory_needs_grant: bool,
    ) -> Self {
        Self { layers, script, memory_needs_grant }
    }

    /// Writes a first `.jern/policy.ikr`, and returns its name.
    pub fn init(root: &Path) -> Result<String> {
        Script::write_template(root)
    }

    /// The layers that JSON states, as Kernel source that decides alike.
    pub fn compiled(&self) -> String {
        compiled::source(&self.layers)
    }

    /// Each layer's `source`, `digest`, `grants`, `protected` and, for one in JSON, `rules`.
    pub fn layers(&self) -> Vec<Value> {
        let stated = self.layers.iter().map(|layer| {
            json!({
                "source": layer.source,
                "digest": layer.digest,
                "grants": layer.has_grants,
                "protected": matches!(layer.source, Layer::BASELINE | Layer::RUNNER),
                "rules": layer.rules.stated(),
            })
        });
        let script = self.script.iter().map(|Script { digest, .. }| {
            json!({"source": Script::SOURCE, "digest": digest, "grants": true, "protected": false})
        });
        stated.chain(script).collect()
    }

    /// The smallest `max_files_edited` and `max_lines_changed`.
    pub(crate) fn limits(&self) -> (Option<u64>, Option<u64>) {
        let rules = || self.layers.iter().map(|layer| &layer.rules);
        (
            rules().filter_map(|it| it.max_files()).min(),
            rules().filter_map(|it| it.max_lines()).min(),
        )
    }

    /// Whether a `shell_allow` covers a command line, and no rule denies it to `shell`.
    pub(crate) fn lets_shell_run(&self, line: &str) -> bool {
        let call = Call { name: "shell".into(), input: json!({"command": line}) };
        self.granting_line(line).is_some()
            && self.decide_call(&call, None).verdict == Verdict::Allow
    }

    fn granting_line(&self, line: &str) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.grants_line(line))
    }

    /// Without a plan, as when the input is incomplete, the call is judged as it is written.
    pub(crate) fn decide_call(&self, call: &Call, plan: Option<&Plan>) -> Decision {
        let plan = plan.cloned().unwrap_or_else(|| Plan {
            path: call.input["path"].as_str().and_then(helpers::plain_path),
            command: call.input["command"]
                .as_str()
                .filter(|_| call.name == "shell")
                .map(Into::into),
            ..Plan::default()
        });
        let edited = plan.path.as_ref().filter(|_| edit_tools().any(|tool| tool == call.name));
        let refusal = self
            .denial(|layer| layer.refuse_tool(&call.name))
            .or_else(|| self.denial(|layer| layer.refuse_path(edited?)))
            .or_else(|| self.denial(|layer| layer.refuse_growth(plan.growth?)));
        refusal.unwrap_or_else(|| {
            let scripted = self.script.as_ref();
            let base = scripted.and_then(|it| it.decide(TOOL_HOOK, vec![resolved(call, &plan)]));
            let by_name = self.layers.iter().find(|layer| layer.grants_tool(&call.name));
            let grant = by_name.or_else(|| self.granting_line(plan.command.as_ref()?));
            relax(base, Verdict::built_in(&call.name), grant)
        })
    }

    /// `op` is `remember` or `recall`. Denying its tool denies it too, since the model's programs
    /// can perform the effect itself.
    pub(crate) fn decide_memory(&self, op: &str, key: &str) -> Decision {
        let says = |layer: &Layer, word| layer.rules.memory() == Some(word);
        let tool = if op == "remember" { "memory_write" } else { "memory_read" };
        let refusal = self.denial(|layer| {
            let is_off = says(layer, "deny");
            let off = is_off.then(|| layer.reason("the memory is off".into(), "memory"));
            off.or_else(|| layer.refuse_tool(tool))
        });
        refusal.unwrap_or_else(|| {
            let scripted = self.script.as_ref();
            let base = scripted.and_then(|it| it.decide(MEMORY_HOOK, vec![op.into(), key.into()]));
            let built_in = if self.memory_needs_grant { Verdict::Ask } else { Verdict::Allow };
            let grant = self.layers.iter().find(|layer| layer.has_grants && says(layer, "allow"));
            match (relax(base, built_in, grant), self.layers.iter().find(|it| says(it, "ask"))) {
                (Decision { verdict: Verdict::Allow, .. }, Some(layer)) => {
                    Decision { verdict: Verdict::Ask, by: layer.source }
                }
                (decision, _) => decision,
            }
        })
    }

    fn denial(&self, refuse: impl Fn(&Layer) -> Option<String>) -> Option<Decision> {
        let mut layers = self.layers.iter();
        layers.find_map(|it| Some(Decision { verdict: Verdict::Deny(refuse(it)?), by: it.source }))
    }
}

fn relax(scripted: Option<Decision>, built_in: Verdict, grant: Option<&Layer>) -> Decision {
    match (scripted.unwrap_or(Decision { verdict: built_in, by: BUILT_IN }), grant) {
        (Decision { verdict: Verdict::Ask, .. }, Some(layer)) => {
            Decision { verdict: Verdict::Allow, by: layer.source }
        }
        (base, _) => base,
    }
}

/// The call as a rule sees it: with the path that it really reaches, and the line that it runs.
/// A `path` or `command` that the tool would not use is left out.
fn resolved(call: &Call, plan: &Plan) -> Kernel {
    let mut input = call.input.as_object().cloned().unwrap_or_default();
    let path = plan.path.as_ref().map(|path| String::from_utf8_lossy(path.as_bytes()).into_owned());
    for (key, value) in [("path", path), ("command", plan.command.clone())] {
        match value {
            Some(value) => _ = input.insert(key.into(), value.into()),
            None if is_served(&call.name) => {}
            None => _ = input.remove(key),
        }
    }
    Kernel::from_json(&json!({"name": call.name, "input": input}))
}
