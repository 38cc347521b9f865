//! The keys of `config.json` and `jern.json`, apart from `policy`.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::str::FromStr;
use std::time::Duration;

use agent_mcp::Server;
use agent_models::Provider;
use policy::Rules;
use serde::{Deserialize, Serialize};

use crate::document::Document;
use crate::error::Result;

/// The keys that run a program, or say where a key is sent.
pub(super) const COMMANDS: [&str; 3] = ["test_command", "mcp_servers", "providers"];
const KEYS: &str = "aliases budget default_model limits mcp_servers policy providers \
                    reasoning_effort test_command thinking_tokens writable_paths";
const BUDGET_KEYS: &str = "llm_calls tokens";
const LIMITS_KEYS: &str = "context_tokens eval_timeout_seconds shell_timeout_seconds";

/// It is not `Debug`, since a server's `env` often holds a token.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub default_model: Option<String>,
    pub thinking_tokens: Option<NonZeroU32>,
    pub reasoning_effort: Option<Effort>,
    pub budget: Budget,
    pub(crate) aliases: BTreeMap<String, String>,
    pub(crate) limits: Limits,
    pub(crate) test_command: Option<String>,
    pub(crate) mcp_servers: BTreeMap<String, Server>,
    pub(crate) providers: BTreeMap<String, Provider>,
    /// As it is written. Only the user's own counts, so [`Self::merge`] leaves it out.
    pub(super) writable_paths: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Budget {
    pub llm_calls: Option<NonZeroU64>,
    pub tokens: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(crate) struct Limits {
    pub(crate) context_tokens: Option<NonZeroU32>,
    eval_timeout_seconds: Option<NonZeroU32>,
    shell_timeout_seconds: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Low,
    Medium,
    High,
}

impl FromStr for Effort {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        serde_json::from_value(text.into())
    }
}

impl Limits {
    pub(crate) fn eval_timeout(self) -> Duration {
        Duration::from_secs(self.eval_timeout_seconds.map_or(30, |it| it.get().into()))
    }

    pub(crate) fn shell_timeout(self) -> Option<Duration> {
        self.shell_timeout_seconds.map(|seconds| Duration::from_secs(seconds.get().into()))
    }
}

impl Settings {
    pub(super) fn parse(document: &Document, warnings: &mut Vec<String>) -> Result<Self> {
        // Left at the top level, a restriction would not apply.
        if let Some(key) = Rules::KEYS.into_iter().find(|key| document.object.contains_key(*key)) {
            let problem = format!("{key:?} is no rule at the top level; move it into \"policy\"");
            warnings.push(document.locate(&[key], problem));
        }
        for (section, known) in
            [(None, KEYS), (Some("budget"), BUDGET_KEYS), (Some("limits"), LIMITS_KEYS)]
        {
            let object = section.map_or(Some(&document.object), |section| {
                document.object.get(section)?.as_object()
            });
            let keys = object.into_iter().flatten().map(|(key, _)| key.as_str());
            for key in keys.filter(|key| !key.starts_with("//") && !Rules::KEYS.contains(key)) {
                if !known.split(' ').any(|known| known == key) {
                    let choices = known.replace(' ', ", ");
                    let problem =
                        format!("unknown key {key:?} has no effect; the keys are {choices}");
                    let path: Vec<_> = section.into_iter().chain([key]).collect();
                    warnings.push(document.locate(&path, problem));
                }
            }
        }
        let settings: Self = document.typed()?;
        // Such an alias would send to another provider what a flag has sent to this one.
        if let Some(alias) = settings.aliases.keys().find(|alias| alias.contains('/')) {
            let problem = format!("the alias {alias:?} looks like a model; name it without \"/\"");
            return Err(document.mistake(&["aliases", alias], problem));
        }
        Ok(settings)
    }

    /// Only what chooses and reaches a model.
    pub(super) fn of_models(&self) -> Self {
        let Self { default_model, aliases, providers, .. } = self.clone();
        Self { default_model, aliases, providers, ..Self::default() }
    }

    pub(super) fn drop_commands(&mut self) {
        (self.test_command, self.mcp_servers, self.providers) = Default::default();
    }

    /// `later` wins for each key, and for each entry of a table.
    pub(super) fn merge(&mut self, later: Self) {
        fn set<T>(earlier: &mut Option<T>, later: Option<T>) {
            *earlier = later.or(earlier.take());
        }
        set(&mut self.default_model, later.default_model);
        set(&mut self.thinking_tokens, later.thinking_tokens);
        set(&mut self.reasoning_effort, later.reasoning_effort);
        set(&mut self.test_command, later.test_command);
        set(&mut self.budget.llm_calls, later.budget.llm_calls);
        set(&mut self.budget.tokens, later.budget.tokens);
        set(&mut self.limits.context_tokens, later.limits.context_tokens);
        set(&mut self.limits.eval_timeout_seconds, later.limits.eval_timeout_seconds);
        set(&mut self.limits.shell_timeout_seconds, later.limits.shell_timeout_seconds);
        self.aliases.extend(later.aliases);
        self.mcp_servers.extend(later.mcp_servers);
        self.providers.extend(later.providers);
    }
}
