//! Recipes: how to start each agent, as data. `docs/agents.md` describes the keys.

mod leavings;

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};

use policy::Policy;
use serde::Deserialize;

use self::leavings::FinalMessage;
use crate::error::{Result, invalid};
use crate::request::{check_variable, random_hex};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Recipe {
    command: Vec<Words>,
    /// One of these must be configured. Empty for an agent that needs no gateway.
    providers: Vec<String>,
    model: Option<String>,
    env: BTreeMap<String, String>,
    /// By their paths in the agent's home.
    files: BTreeMap<PathBuf, String>,
    scratch_paths: Vec<String>,
    final_message: Option<FinalMessage>,
    /// Files of the workspace to keep as the agent's own account, with one `*` in the last name.
    trace: Option<String>,
    /// How to provide the program.
    hint: Option<String>,
}

/// A group is left out as a whole when one of its placeholders has no value.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
enum Words {
    One(String),
    Group(Vec<String>),
}

/// What an attempt knows.
pub(crate) struct Facts<'a> {
    pub(crate) task: &'a str,
    pub(crate) task_file: &'a str,
    pub(crate) model: Option<&'a str>,
    pub(crate) token_cap: Option<u64>,
    pub(crate) providers: &'a [&'a str],
    pub(crate) policy: &'a Policy,
}

/// A recipe with its placeholders filled, or a plain command.
#[derive(Default)]
pub(crate) struct Launch {
    /// Never empty.
    pub(crate) argv: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) files: BTreeMap<PathBuf, String>,
    recipe: Recipe,
}

pub(crate) fn built_in() -> BTreeMap<String, Recipe> {
    toml::from_str(include_str!("built_in.toml")).expect("the built-in recipes parse")
}

impl Recipe {
    pub(crate) fn check(&self, name: &str) -> Result<()> {
        let wrong = |problem: String| Err(invalid(format!("in [agents.{name:?}]: {problem}")));
        if !matches!(self.command.first(), Some(Words::One(_))) {
            return wrong("command must start with a program".into());
        }
        let stays_home = |path: &&PathBuf| {
            path.file_name().is_some()
                && path.components().all(|part| matches!(part, Component::Normal(_)))
        };
        if let Some(path) = self.files.keys().find(|path| !stays_home(path)) {
            return wrong(format!(
                "the file {path:?} must be a path from the agent's home, with no `..`"
            ));
        }
        if let Some(other) =
            self.providers.iter().find(|name| !["anthropic", "openai"].contains(&name.as_str()))
        {
            return wrong(format!(
                "there is no provider {other:?}; write \"anthropic\" or \"openai\""
            ));
        }
        self.env.iter().try_for_each(|(name, value)| check_variable(name, value))
    }

    pub(crate) fn launch(self, name: &str, facts: &Facts<'_>) -> Result<Launch> {
        let provider =
            self.providers.iter().find(|wanted| facts.providers.contains(&wanted.as_str()));
        if let (None, Some(wanted)) = (provider, self.providers.first()) {
            return Err(invalid(format!(
                "the agent {name} needs a model provider; add a [gateway.{wanted}] table with key_file to the configuration"
            )));
        }
        let model = facts.model.or(self.model.as_deref()).map(check_model).transpose()?;
        let values = Values([
            ("task", Some(facts.task.into())),
            ("task_file", Some(facts.task_file.into())),
            ("model", model.map(Into::into)),
            ("provider", provider.cloned()),
            ("gateway", Some(format!("http://{}", broker::GATEWAY_ADDRESS))),
            ("token_cap", facts.token_cap.map(|cap| cap.to_string())),
            ("capped_run_id", facts.token_cap.map(|_| format!("run_{}", random_hex::<16>()))),
            ("jern_baseline", Some(facts.policy.jern_baseline())),
            ("jern_trust", Some(facts.policy.jern_trust())),
        ]);
        let needed = |text: &String| {
            values.fill(text).map_err(|missing| {
                invalid(format!("the agent {name} needs --{}", missing.replace('_', "-")))
            })
        };
        let mut argv = Vec::new();
        for words in &self.command {
            match words {
                Words::One(word) => argv.push(needed(word)?),
                Words::Group(words) => {
                    argv.extend(
                        words
                            .iter()
                            .map(|word| values.fill(word))
                            .collect::<Result<Vec<_>, _>>()
                            .unwrap_or_default(),
                    );
                }
            }
        }
        let env = self
            .env
            .iter()
            .filter_map(|(name, text)| Some((name.clone(), values.fill(text).ok()?)));
        let files = self.files.iter().map(|(path, text)| Ok((path.clone(), needed(text)?)));
        Ok(Launch {
            argv,
            env: env.collect(),
            files: files.collect::<Result<_>>()?,
            recipe: self.clone(),
        })
    }
}

/// A model's name goes into commands and configuration files as it is.
fn check_model(name: &str) -> Result<&str> {
    let plain =
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/@+[]".contains(&byte));
    match plain && name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        true => Ok(name),
        false => Err(invalid(format!(
            "{name:?} is not a model's name; use letters, digits and -_.:/@+[]"
        ))),
    }
}

struct Values([(&'static str, Option<String>); 9]);

impl Values {
    /// Replaces each `{name}` once, so that a value stays text. The error names one with no value.
    fn fill(&self, text: &str) -> Result<String, &'static str> {
        let mut pieces = text.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let known = self.0.iter().find_map(|(name, value)| {
                Some((*name, value, piece.strip_prefix(name)?.strip_prefix('}')?))
            });
            match known {
                Some((name, value, rest)) => filled.extend([value.as_deref().ok_or(name)?, rest]),
                None => filled.extend(["{", piece]),
            }
        }
        Ok(filled)
    }
}

impl Launch {
    pub(crate) fn plain(command: &[String]) -> Self {
        Self { argv: command.into(), ..Self::default() }
    }

    pub(crate) fn scratch_paths(&self) -> &[String] {
        &self.recipe.scratch_paths
    }

    pub(crate) fn hint(&self) -> Option<&str> {
        self.recipe.hint.as_deref()
    }
}
