//! An attempt's services: declared from the start, and started when asked for.

mod engine;
mod instance;
mod template;

use std::collections::BTreeMap;
use std::path::PathBuf;

use images::{ENGINE, Password, Service};
use monitor_client::{Network, Sandbox};

pub(crate) use self::engine::Engine;
use self::instance::Instance;
use crate::error::{Result, invalid};
use crate::journal::Journal;
use crate::{Control, Runner};

struct Declared {
    service: Service,
    password: Password,
    /// What `/data` starts as.
    template: PathBuf,
    running: Option<Instance>,
}

/// Dropping it destroys them all.
pub(crate) struct Services {
    servers: Vec<Declared>,
    has_engine: bool,
    /// Once it is, each later phase starts with it.
    is_engine_wanted: bool,
}

impl Runner {
    /// Checks that the host can provide a service, and keeps what its first start would prepare.
    pub fn check_service(&self, name: &str, control: &Control) -> Result<()> {
        self.locate(name, control).map(drop)
    }

    pub(crate) fn declares_engine(&self, services: &[String]) -> Result<bool> {
        Ok(services.iter().any(|name| name == ENGINE) && self.config().catalog()?.is_engine(ENGINE))
    }

    fn locate(&self, name: &str, control: &Control) -> Result<(Service, PathBuf)> {
        let service = self.config().catalog()?.locate(name, &self.state().images()?)?;
        let template = template::provide(self, &service, control)?;
        Ok((service, template))
    }
}

impl Services {
    /// Mints each one's password. Nothing listens yet.
    pub(crate) fn declare(
        runner: &Runner,
        names: &[String],
        journal: &Journal,
        control: &Control,
    ) -> Result<Self> {
        let declare = |name: &String| {
            let (service, template) = runner.locate(name, control)?;
            let password = Password::mint()?;
            journal.guard(&format!("the password of {name}"), password.expose())?;
            Ok(Declared { service, password, template, running: None })
        };
        let has_engine = runner.declares_engine(names)?;
        let servers = names.iter().filter(|name| !has_engine || *name != ENGINE).map(declare);
        Ok(Self { servers: servers.collect::<Result<_>>()?, has_engine, is_engine_wanted: false })
    }

    pub(crate) fn variables(&self) -> BTreeMap<String, String> {
        let servers = self.servers.iter().flat_map(|one| one.service.variables(&one.password));
        servers.chain(self.has_engine.then(engine::variables).into_iter().flatten()).collect()
    }

    /// Starts the engine in a phase's sandbox, if it has been asked for.
    pub(crate) fn begin_phase(&self, sandbox: &Sandbox, control: &Control) -> Result<()> {
        if self.is_engine_wanted && sandbox.has_engine() {
            engine::start(sandbox, control)?;
        }
        Ok(())
    }

    /// Returns once the service takes logins on its port in `network`, with words for the agent.
    /// Without a `sandbox`, the engine starts with the next phase.
    pub(crate) fn start(
        &mut self,
        name: &str,
        runner: &Runner,
        (network, sandbox): (&Network, Option<&Sandbox>),
        journal: &Journal,
        control: &Control,
    ) -> Result<String> {
        if self.has_engine && name == ENGINE {
            sandbox.into_iter().try_for_each(|sandbox| engine::start(sandbox, control))?;
            if !std::mem::replace(&mut self.is_engine_wanted, true) {
                record_start(name, runner, journal)?;
            }
            return Ok(format!("{name} is ready, and DOCKER_HOST leads to it."));
        }
        let names = self.servers.iter().map(|one| one.service.name());
        let names: Vec<_> =
            names.chain(self.has_engine.then_some(ENGINE)).map(Into::into).collect();
        let Some(one) = self.servers.iter_mut().find(|one| one.service.name() == name) else {
            return Err(undeclared(name, &names));
        };
        one.note_death(journal)?;
        if one.running.is_none() {
            let Declared { service, password, template, .. } = &one;
            let instance = Instance::start(runner, service, password, template, network, control)?;
            record_start(name, runner, journal)?;
            one.running = Some(instance);
        }
        let variables: Vec<_> = one.service.variables(&one.password).into_keys().collect();
        let (port, variables) = (one.service.port(), variables.join(", "));
        Ok(format!("{name} is ready on 127.0.0.1:{port}. These variables are set: {variables}."))
    }

    /// Their data goes with them, and each can be started anew.
    pub(crate) fn stop(&mut self, journal: &Journal) -> Result<()> {
        self.servers
            .iter_mut()
            .try_for_each(|one| one.note_death(journal).map(|()| one.running = None))
    }
}

impl Declared {
    fn note_death(&mut self, journal: &Journal) -> Result<()> {
        match self.running.take_if(|instance| !instance.is_alive()) {
            Some(_) => journal.notice(format!(
                "The service {} stopped by itself, and its data was lost.",
                self.service.name()
            )),
            None => Ok(()),
        }
    }
}

fn record_start(name: &str, runner: &Runner, journal: &Journal) -> Result<()> {
    journal.append(evidence::Event::ServiceStarted { service: name.into() })?;
    let attempt = journal.recorder().receipt().attempt.clone();
    let started = evidence::Action::ServiceStarted { service: name.into() };
    runner.state().audit()?.append(&attempt, Some(&attempt), started)?;
    Ok(())
}

pub(crate) fn undeclared(name: &str, declared: &[String]) -> crate::Error {
    let declared = if declared.is_empty() { "none".into() } else { declared.join(", ") };
    invalid(format!(
        "the service {name:?} is not in the baseline's environment.services (declared: {declared})"
    ))
}
