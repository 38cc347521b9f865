//! The upstreams that a baseline declares, and the variables that lead to them.

use broker::protocol::{Destination, Upstream};
use broker::upstream_address;
use evidence::Phase;

use super::Attempt;
use super::pin::Pinned;
use super::variables::Variables;
use crate::error::{Result, invalid};

/// In the order of their ports.
#[derive(Default)]
pub(super) struct Upstreams {
    pub(super) settings: Vec<Upstream>,
    variables: Vec<Variables>,
}

impl Attempt<'_> {
    pub(super) fn upstreams(&self, pinned: &Pinned) -> Result<Upstreams> {
        let (config, mut all) = (self.runner.config(), Upstreams::default());
        for (index, name) in pinned.policy.upstreams().iter().enumerate() {
            // One message for both faults, so that a baseline cannot learn which names exist.
            let table = config.upstreams.get(name);
            let table =
                table.filter(|table| config.is_listed(&table.repos, pinned.source.origin()));
            let table = table.ok_or_else(|| {
                invalid(format!(
                    "environment.upstreams: this runner does not offer {name} to this repository; ask \
                     its operator for an [upstreams.{name}] table with the repository in `repos`"
                ))
            })?;
            let (upstream, local) = (table.read(name)?, upstream_address(index));
            let place = match &upstream.destination {
                Destination::Tcp { .. } => local.to_string(),
                Destination::Http(site) => {
                    for secret in site.credential.iter().flat_map(|it| it.secrets()) {
                        self.journal
                            .guard(&format!("the credential of the upstream {name}"), &secret)?;
                    }
                    format!("http://{local}{}", site.url.path())
                }
            };
            let mut variables: Variables = table.variables(&place, local.port()).collect();
            variables.insert(
                format!("RUNNERD_UPSTREAM_{}", name.to_uppercase().replace('-', "_")),
                place,
            );
            all.settings.push(upstream);
            all.variables.push(variables);
        }
        Ok(all)
    }
}

impl Upstreams {
    pub(super) fn variables(&self, phase: Phase) -> impl Iterator<Item = (String, String)> {
        let all = self.settings.iter().zip(&self.variables);
        all.filter(move |(upstream, _)| phase == Phase::Setup || !upstream.setup_only)
            .flat_map(|(_, variables)| variables.clone())
    }

    /// What may change the result of setup, if there is anything. It has no credential.
    pub(super) fn shaping(&self) -> Option<String> {
        let places = self.settings.iter().map(|upstream| match &upstream.destination {
            Destination::Http(site) => site.url.to_string(),
            Destination::Tcp { address, port } => format!("{address} {port}"),
        });
        (!self.settings.is_empty())
            .then(|| format!("{:?}", (Vec::from_iter(places), &self.variables)))
    }
}
