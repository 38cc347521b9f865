//! The configured model.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use agent_models::{Client, Config, Event};
use serde_json::Value;

use crate::config::Configuration;
use crate::error::{Error, Result};
use crate::world::{Model, Output, User};

pub struct Provider {
    client: Client,
    /// A script may never call it, so a missing key is not yet an error.
    model: std::result::Result<agent_models::Model, String>,
    interrupt: Arc<AtomicBool>,
}

impl Provider {
    pub fn new(configuration: &Configuration, interrupt: Arc<AtomicBool>) -> Self {
        let settings = &configuration.settings;
        let client = Client::new(Config {
            aliases: settings.aliases.clone(),
            providers: settings.providers.clone(),
            credentials: configuration.credentials.clone(),
            ..unconfigured()
        });
        let name = settings.default_model.clone().map_or_else(|| client.default_model(), Ok);
        let model = name.and_then(|name| client.model(&name)).map_err(|error| error.to_string());
        Self { client, model, interrupt }
    }

    /// Fails if the model has no name, provider or key.
    pub fn check(&self) -> Result<()> {
        self.model().map(drop)
    }

    /// The variables that hold the providers' keys.
    pub fn key_variables(&self) -> Vec<String> {
        self.client.key_variables()
    }

    fn model(&self) -> Result<&agent_models::Model> {
        self.model.as_ref().map_err(|problem| Error::Invalid(problem.clone()))
    }
}

impl Model for Provider {
    fn name(&self) -> Option<String> {
        self.model.as_ref().ok().map(ToString::to_string)
    }

    fn call(&mut self, request: &Value, user: &mut dyn User) -> Result<Value> {
        let mut show = |event: Event<'_>| match event {
            Event::Text(text) => user.show(Output::Text(text)),
            Event::Thinking(_) => {}
            Event::Retry { wait, cause } => {
                let seconds = wait.as_secs_f32();
                user.show(Output::EndOfReply);
                user.show(Output::Notice(&format!("{cause}; trying again in {seconds:.1} s")));
            }
        };
        let reply = self.client.call(self.model()?, request, &self.interrupt, &mut show);
        reply.map_err(|error| match error {
            agent_models::Error::Cancelled => Error::Interrupted,
            agent_models::Error::ContextFull { .. } => Error::ContextFull(error.to_string()),
            agent_models::Error::Config(problem) => Error::Invalid(problem),
            _ => Error::Failed(error.to_string()),
        })
    }
}

/// What the process's environment alone says of providers.
pub(super) fn unconfigured() -> Config {
    let variables = std::env::vars_os();
    let environment: BTreeMap<_, _> = variables
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    Config { environment, ..Config::default() }
}
