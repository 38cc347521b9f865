//! Recipes: how to start each agent, as data. `docs/agents.md` describes the keys.

mod final_message;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use policy::Policy;
use serde::Deserialize;

use self::final_message::FinalMessage;
use crate::error::{Result, invalid};
use crate::request::{BUILTIN, check_variable, random_hex};

const PROVIDERS: [&str; 3] = ["anthropic", "openai", gateway::GEMINI];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Recipe {
    command: Vec<Words>,
    /// One of these must be configured. Empty for an agent that needs no gateway.
    providers: Vec<String>,
    /// By provider, for an attempt that names no model.
    default_model: BTreeMap<String, String>,
    env: BTreeMap<String, String>,
    /// By their paths in the agent's home.
    files: BTreeMap<PathBuf, String>,
    scratch_paths: Vec<String>,
    final_message: Option<FinalMessage>,
    /// Files of the workspace to keep as the agent's own account, with one `*` in the last name.
    trace: Option<String>,
    /// How to provide the program.
    hint: Option<String>,
    /// Whether it starts the built-in agent. An operator's replacement of that recipe does not.
    #[serde(skip)]
    is_builtin: bool,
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
    /// Empty only for a shell.
    pub(crate) argv: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) files: BTreeMap<PathBuf, String>,
    recipe: Recipe,
}

/// The built-in recipes and the operator's. A table with no command amends the built-in one.
/// `further` names the gateway's providers beyond the two that recipes know.
pub(crate) fn all<'a>(
    operators: &BTreeMap<String, Recipe>,
    further: impl Iterator<Item = &'a str>,
) -> BTreeMap<String, Recipe> {
    let mut all: BTreeMap<String, Recipe> =
        toml::from_str(include_str!("built_in.toml")).expect("the built-in recipes parse");
    let builtin = all.get_mut(BUILTIN).expect("the built-in agent has a recipe");
    builtin.is_builtin = true;
    builtin.providers.extend(further.map(Into::into));
    for (name, recipe) in operators.clone() {
        match all.get_mut(&name).filter(|_| recipe.command.is_empty()) {
            Some(built_in) => built_in.amend(recipe),
            None => drop(all.insert(name, recipe)),
        }
    }
    all
}

impl Recipe {
    fn amend(&mut self, more: Self) {
        if !more.providers.is_empty() {
            self.providers = more.providers;
        }
        self.default_model.extend(more.default_model);
        self.env.extend(more.env);
        self.files.extend(more.files);
        self.scratch_paths.extend(more.scratch_paths);
        self.final_message = more.final_message.or(self.final_message.take());
        self.trace = more.trace.or(self.trace.take());
        self.hint = more.hint.or(self.hint.take());
    }

    pub(crate) fn check(&self, name: &str, further: &[&str]) -> Result<()> {
        self.find_mistake(further)
            .map_err(|mistake| invalid(format!("in [agents.{name:?}]: {mistake}")))
    }

    fn find_mistake(&self, further: &[&str]) -> Result<()> {
        if !matches!(self.command.first(), Some(Words::One(_))) {
            return Err(invalid("command must start with a program"));
        }
        let read = self.final_message.iter().flat_map(FinalMessage::file);
        let mut paths = self.files.keys().map(PathBuf::as_path).chain(read.map(Path::new));
        if let Some(path) = paths.find(|path| !stays_inside(path)) {
            return Err(invalid(format!(
                "the file {path:?} must be a path from the agent's home, with no `~` or `..`"
            )));
        }
        if let Some(path) = self.trace.as_ref().filter(|path| !stays_inside(Path::new(path))) {
            return Err(invalid(format!(
                "the trace {path:?} must be a path from the workspace, with no `..`"
            )));
        }
        let mut providers = self.providers.iter().chain(self.default_model.keys());
        let is_known = |name: &str| PROVIDERS.contains(&name) || further.contains(&name);
        if let Some(other) = providers.find(|name| !is_known(name)) {
            return Err(invalid(format!(
                "there is no provider {other:?}; write \"anthropic\", \"openai\", \"gemini\" or a \
                 name from [gateway.providers]"
            )));
        }
        self.final_message.iter().try_for_each(FinalMessage::check)?;
        self.default_model.values().try_for_each(|model| check_model(model).map(drop))?;
        self.env.iter().try_for_each(|(name, value)| check_variable(name, value))
    }

    /// The provider and the model. `PROVIDER/MODEL` picks among a recipe's several providers.
    fn choose<'a>(
        &'a self,
        name: &str,
        facts: &Facts<'a>,
    ) -> Result<(Option<&'a str>, Option<&'a str>)> {
        let spoken = self.providers.iter().map(String::as_str);
        let usable: Vec<_> = spoken.clone().filter(|one| facts.providers.contains(one)).collect();
        let picked = facts.model.and_then(|model| model.split_once('/'));
        let picked = picked.filter(|(one, _)| self.providers.len() > 1 && usable.contains(one));
        match (usable.as_slice(), picked, facts.model) {
            ([], _, model) if self.providers.is_empty() => Ok((None, model)),
            ([], ..) => {
                let tables: Vec<_> = spoken.map(|one| format!("[gateway.{one}]")).collect();
                Err(invalid(format!(
                    "the agent {name} needs a model provider; add a {} table with key_file to the \
                     configuration",
                    tables.join(" or ")
                )))
            }
            (_, Some((provider, model)), _) => Ok((Some(provider), Some(model))),
            ([first, ..], _, None) => {
                Ok((Some(first), self.default_model.get(*first).map(String::as_str)))
            }
            ([only], _, model) => Ok((Some(only), model)),
            ([first, second, ..], _, Some(model)) => Err(invalid(format!(
                "the agent {name} can use several providers; write the model as {first}/{model} or \
                 {second}/{model}"
            ))),
        }
    }

    pub(crate) fn launch(self, name: &str, facts: &Facts<'_>) -> Result<Launch> {
        let (provider, model) = self.choose(name, facts)?;
        let model = model.map(check_model).transpose()?;
        let values = Values([
            ("task", Some(facts.task.into())),
            ("task_file", Some(facts.task_file.into())),
            ("model", model.map(Into::into)),
            ("provider", provider.map(Into::into)),
            ("gateway", Some(format!("http://{}", broker::GATEWAY_ADDRESS))),
            ("token_cap", facts.token_cap.map(|cap| cap.to_string())),
            ("capped_run_id", facts.token_cap.map(|_| format!("run_{}", random_hex::<16>()))),
            ("jern_baseline", Some(facts.policy.jern_baseline())),
            ("jern_trust", Some(facts.policy.jern_trust())),
        ]);
        let needed = |text: &String| {
            values.fill(text).map_err(|missing| {
                let wanted = match missing {
                    "model" => "--model",
                    "provider" => "`providers` in its recipe",
                    _ => "--token-cap",
                };
                invalid(format!("the agent {name} needs {wanted}"))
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

fn stays_inside(path: &Path) -> bool {
    let plain = |part| matches!(part, Component::Normal(name) if name != "~");
    path.file_name().is_some() && path.components().all(plain)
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

    pub(crate) fn is_builtin(&self) -> bool {
        self.recipe.is_builtin
    }

    /// Whether its calls of the model say more to a person than its own output does.
    pub(crate) fn is_read_by_steps(&self) -> bool {
        !self.recipe.providers.is_empty() && !self.recipe.is_builtin
    }

    pub(crate) fn scratch_paths(&self) -> &[String] {
        &self.recipe.scratch_paths
    }

    /// What to do about a recipe's missing program.
    pub(crate) fn hint(&self) -> Option<String> {
        let own = self.recipe.hint.as_ref()?.trim_end_matches('.');
        Some(format!(
            "{own}. The sandbox sees a program outside /usr only if its folder and its \
             interpreter's are in sandbox.read_only, and its bin folder in the PATH of sandbox.env"
        ))
    }
}
