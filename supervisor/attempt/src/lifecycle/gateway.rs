//! The gateway's settings for one attempt, and the variables that lead to it.

use std::collections::BTreeMap;

use gateway::{Caps, GEMINI, Provider};

use super::Attempt;
use super::pin::Pinned;
use super::variables::Variables;
use crate::error::{Result, invalid};
use crate::request::random_hex;

/// A name that never resolves. A replay's gateway dials nothing in any case.
const NOWHERE: &str = "http://replay.invalid";

impl Attempt<'_> {
    /// The operator's, or in a replay those of the recording, which have no address or key.
    pub(super) fn providers(&self) -> Result<BTreeMap<String, Provider>> {
        let (config, mut providers) = (&self.runner.config().gateway, BTreeMap::new());
        if let Some(replay) = &self.job.replay {
            for (name, screening) in replay.started.providers.clone() {
                policy::check_variable_name(&name)
                    .map_err(|why| invalid(format!("{name:?} {why}")))?;
                let allow =
                    screening.allow.into_iter().flat_map(|it| serde_json::from_value(it.into()));
                let (models, allow, pass) = (screening.models, allow.collect(), screening.pass);
                providers.insert(
                    name,
                    Provider {
                        base_url: NOWHERE.into(),
                        models,
                        allow,
                        pass,
                        ..Provider::default()
                    },
                );
            }
            return Ok(providers);
        }
        for name in config.providers() {
            if let Some(provider) = config.provider(name)? {
                for secret in provider.secrets().map_err(invalid)? {
                    self.journal.guard(&format!("the {name} key"), &secret)?;
                }
                providers.insert(name.into(), provider);
            }
        }
        Ok(providers)
    }

    pub(super) fn gateway(
        &self,
        pinned: &Pinned,
        mut providers: BTreeMap<String, Provider>,
    ) -> Result<(Option<gateway::Settings>, Variables)> {
        if providers.is_empty() {
            return Ok((None, Variables::new()));
        }
        let (token, mut env) = (format!("rnd-{}", random_hex::<24>()), Variables::new());
        self.journal.guard("the attempt's gateway token", &token)?;
        let address = format!("http://{}", broker::GATEWAY_ADDRESS);
        for name in providers.keys() {
            let url = match name.as_str() {
                "anthropic" => address.clone(),
                "openai" => format!("{address}/v1"),
                _ => format!("{address}/providers/{name}/v1"),
            };
            let prefix = name.to_uppercase().replace('-', "_");
            env.insert(format!("{prefix}_BASE_URL"), url);
            env.insert(format!("{prefix}_API_KEY"), token.clone());
        }
        env.extend(providers.get(GEMINI).map(|_| ("GOOGLE_GEMINI_BASE_URL".into(), address)));
        let (anthropic, openai) = (providers.remove("anthropic"), providers.remove("openai"));
        if !providers.is_empty() {
            let names: Vec<_> = providers.keys().map(String::as_str).collect();
            env.insert("RUNNERD_PROVIDERS".into(), names.join(","));
        }
        let before = self.job.session.as_ref().map(|session| session.totals).unwrap_or_default();
        let budget = pinned.policy.budget();
        let caps = Caps {
            token_cap: self.job.request.token_cap,
            spent: before.input_tokens.saturating_add(before.output_tokens),
            llm_calls: budget.llm_calls,
            tokens: budget.tokens,
        };
        let token = token.into();
        Ok((Some(gateway::Settings { token, anthropic, openai, providers, caps }), env))
    }
}
