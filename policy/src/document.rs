//! Whole documents: a baseline or profile, and `jern.json`.

use serde::Serialize;
use serde_json::Value;

use crate::environment::{self, Environment};
use crate::json::{self, Object};
use crate::layer::{self, Layer};
use crate::section::{Section, choices};
use crate::{Hostname, Source, digest};

const TOP_KEYS: [&str; 3] = ["policy", "environment", "test_command"];
const BUDGET_KEYS: [&str; 2] = ["llm_calls", "tokens"];

/// The documents of a policy, and what the operator offers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    /// [`crate::BASELINE_PATH`] at the pinned commit.
    pub baseline: Option<&'a [u8]>,
    /// The operator's profile, for a repository with no baseline. `None` is the built-in one.
    pub profile: Option<&'a [u8]>,
    /// [`crate::JERN_JSON_PATH`] at the pinned commit.
    pub jern_json: Option<&'a [u8]>,
    /// The services that a baseline may declare, each with its port.
    pub catalog: &'a [(&'a str, u16)],
    /// The hosts that no policy may allow.
    pub platform_hosts: &'a [Hostname],
}

/// A baseline or a profile: the one document that can grant.
#[derive(Clone, Debug)]
pub(crate) struct Base {
    pub(crate) layer: Layer,
    pub(crate) environment: Environment,
    pub(crate) test_command: Option<String>,
    pub(crate) digest: String,
    /// The `policy` section in the form that the jern runtime hashes.
    pub(crate) jern_policy: String,
    /// The same section, without comments and empty lists.
    pub(crate) stated: Object,
    pub(crate) warnings: Vec<String>,
}

/// The parts of `jern.json` that can narrow.
#[derive(Clone, Debug)]
pub(crate) struct Narrowing {
    pub(crate) layer: Layer,
    pub(crate) budget: Budget,
    /// The whole file, for the built-in agent.
    pub(crate) document: Object,
    pub(crate) warnings: Vec<String>,
}

/// What `jern.json` lets one attempt spend on the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Budget {
    pub llm_calls: Option<u64>,
    pub tokens: Option<u64>,
}

impl Base {
    pub(crate) fn parse(source: Source, bytes: &[u8], inputs: &Inputs<'_>) -> Result<Self, String> {
        let Inputs { catalog, platform_hosts, .. } = inputs;
        let object = json::parse(bytes)?;
        let root = Section::root(&object);
        let (policy, environment) = (root.section("policy")?, root.section("environment")?);
        let mut warnings = unknown_top_keys(root, policy)?;
        warnings.extend(ignored_keys(environment, &environment::KEYS));
        let stated = stated_rules(policy);
        let base = Self {
            layer: Layer::parse(source, policy)?,
            environment: Environment::parse(source, environment, catalog, platform_hosts)?,
            test_command: root.text("test_command")?.map(str::to_owned),
            digest: digest::of(&json::canonical(&object)?),
            jern_policy: json::canonical(&stated)?,
            stated,
            warnings,
        };
        let has_command = base.test_command.as_ref().is_some_and(|text| !text.trim().is_empty());
        if base.environment.declared.require_tests && !has_command {
            return Err(
                "environment.require_tests has nothing to run; add \"test_command\" at the \
                        top level"
                    .into(),
            );
        }
        Ok(base)
    }
}

impl Narrowing {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let object = json::parse(bytes)?;
        let root = Section::root(&object);
        let budget = root.section("budget")?;
        let mut warnings = ignored_keys(budget, &BUDGET_KEYS);
        for key in object.keys().filter(|key| layer::KEYS.contains(&key.as_str())) {
            warnings.push(format!("{key:?} is no rule at the top level; move it into \"policy\""));
        }
        if object.contains_key("environment") {
            warnings.push("\"environment\" grants nothing here; move it to the baseline".into());
        }
        Ok(Self {
            layer: Layer::parse(Source::JernJson, root.section("policy")?)?,
            budget: Budget {
                llm_calls: budget.limit("llm_calls")?,
                tokens: budget.limit("tokens")?,
            },
            warnings,
            document: object,
        })
    }
}

/// Warns of each unknown key, unless it looks like a restriction that would silently not apply.
fn unknown_top_keys(root: Section<'_>, policy: Section<'_>) -> Result<Vec<String>, String> {
    for key in root.unknown(&TOP_KEYS) {
        // Baselines that other programs read too have such keys as "env" or "image" here.
        let is_rule = layer::KEYS.contains(&key)
            || environment::GRANTS.contains(&key)
            || key == "require_tests";
        if let Some(home) = home_of(key).filter(|_| is_rule || policy.object.is_none()) {
            return Err(format!("{key:?} is at the top level; move it into {home:?}"));
        }
        if policy.object.is_none() {
            let advice = choices(key, &TOP_KEYS);
            return Err(format!("unknown key {key:?}, and no \"policy\"; {advice}"));
        }
    }
    Ok(ignored_keys(root, &TOP_KEYS))
}

fn ignored_keys(section: Section<'_>, known: &[&str]) -> Vec<String> {
    let warning = |key| {
        let advice = match home_of(key) {
            Some(home) => format!("move it into {home:?}"),
            None => choices(key, known),
        };
        format!("unknown key {:?} has no effect; {advice}", section.path(key))
    };
    section.unknown(known).map(warning).collect()
}

fn home_of(key: &str) -> Option<&'static str> {
    let homes = [("policy", &layer::KEYS[..]), ("environment", &environment::KEYS[..])];
    homes.into_iter().find(|(_, keys)| keys.contains(&key)).map(|(home, _)| home)
}

/// The section without comments and empty lists.
pub(crate) fn stated_rules(policy: Section<'_>) -> Object {
    let mut rules = policy.object.cloned().unwrap_or_default();
    rules.retain(|key, value| !json::is_comment(key) && *value != Value::Array(Vec::new()));
    rules
}
