//! An attempt's services: declared from the start, and started when asked for.

mod instance;
mod template;

use std::collections::BTreeMap;
use std::path::PathBuf;

use images::{Password, Service};
use monitor_client::Network;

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
pub(crate) struct Services(Vec<Declared>);

impl Runner {
    /// Checks that the host can provide a service, and keeps what its first start would prepare.
    pub fn check_service(&self, name: &str, control: &Control) -> Result<()> {
        self.locate(name, control).map(drop)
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
        names.iter().map(declare).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn variables(&self) -> BTreeMap<String, String> {
        self.0.iter().flat_map(|one| one.service.variables(&one.password)).collect()
    }

    /// Returns once the service takes logins on its port in `network`, with words for the agent.
    pub(crate) fn start(
        &mut self,
        name: &str,
        runner: &Runner,
        network: &Network,
        journal: &Journal,
        control: &Control,
    ) -> Result<String> {
        let names: Vec<_> = self.0.iter().map(|one| one.service.name().to_owned()).collect();
        let Some(one) = self.0.iter_mut().find(|one| one.service.name() == name) else {
            return Err(undeclared(name, &names));
        };
        one.note_death(journal)?;
        if one.running.is_none() {
            let Declared { service, password, template, .. } = &one;
            let instance = Instance::start(runner, service, password, template, network, control)?;
            journal.append(evidence::Event::ServiceStarted { service: name.into() })?;
            let attempt = journal.recorder().receipt().attempt.clone();
            let started = evidence::Action::ServiceStarted { service: name.into() };
            runner.state().audit()?.append(&attempt, Some(&attempt), started)?;
            one.running = Some(instance);
        }
        let variables: Vec<_> = one.service.variables(&one.password).into_keys().collect();
        let (port, variables) = (one.service.port(), variables.join(", "));
        Ok(format!("{name} is ready on 127.0.0.1:{port}. These variables are set: {variables}."))
    }

    /// Their data goes with them, and each can be started anew.
    pub(crate) fn stop(&mut self, journal: &Journal) -> Result<()> {
        self.0.iter_mut().try_for_each(|one| one.note_death(journal).map(|()| one.running = None))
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

pub(crate) fn undeclared(name: &str, declared: &[String]) -> crate::Error {
    let declared = if declared.is_empty() { "none".into() } else { declared.join(", ") };
    invalid(format!(
        "the service {name:?} is not in the baseline's environment.services (declared: {declared})"
    ))
}
