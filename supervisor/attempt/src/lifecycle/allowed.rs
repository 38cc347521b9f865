//! The supervisor's own check of what a broker says that it let through.

use std::collections::BTreeMap;

use broker::protocol::{Report, Upstream};
use evidence::{Decision, Phase};
use policy::Hostname;

use crate::error::{Result, failed};

pub(super) struct Allowed {
    pub(super) phase: Phase,
    setup_hosts: Vec<Hostname>,
    agent_hosts: Vec<Hostname>,
    /// Each name, and whether it is for setup only.
    upstreams: BTreeMap<String, bool>,
}

impl Allowed {
    pub(super) fn new(egress: &proxy::Settings, upstreams: &[Upstream]) -> Self {
        Self {
            phase: egress.phase,
            setup_hosts: egress.setup_hosts.clone(),
            agent_hosts: egress.agent_hosts.clone(),
            upstreams: upstreams.iter().map(|it| (it.name.clone(), it.setup_only)).collect(),
        }
    }

    pub(super) fn check(&self, report: &Report) -> Result<()> {
        match report {
            Report::Upstream(access) => {
                let is_late = access.refused.is_none() && self.phase != Phase::Setup;
                match self.upstreams.get(&access.upstream) {
                    Some(setup_only) if !(*setup_only && is_late) => Ok(()),
                    _ => Err(failed("the broker served an upstream that the attempt may not use")),
                }
            }
            Report::Egress(egress) if matches!(egress.decision, Decision::Allow { .. }) => {
                let hosts = match (self.phase, egress.phase) {
                    (Phase::Setup, Phase::Setup) => &self.setup_hosts,
                    _ => &self.agent_hosts,
                };
                match hosts.iter().any(|host| host.as_str() == egress.host) {
                    true => Ok(()),
                    false => Err(failed(format!(
                        "the broker allowed {:?}, which the policy does not",
                        egress.host
                    ))),
                }
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use evidence::{Egress, Reason, UpstreamAccess, UpstreamRefusal, Via};

    use super::*;

    /// Whether a report passes during setup, and after it.
    fn passes(report: Report) -> [bool; 2] {
        [Phase::Setup, Phase::Agent].map(|phase| {
            let allowed = Allowed {
                phase,
                setup_hosts: vec!["early.example.com".parse().unwrap()],
                agent_hosts: vec!["late.example.com".parse().unwrap()],
                upstreams: [("early".into(), true), ("always".into(), false)].into(),
            };
            allowed.check(&report).is_ok()
        })
    }

    #[test]
    fn a_broker_cannot_allow_a_host_off_the_list_or_claim_that_setup_goes_on() {
        let egress = |phase, host: &str, decision| {
            let (host, via, port) = (host.into(), Via::Connect, Some(443));
            passes(Report::Egress(Egress { connection: None, phase, via, host, port, decision }))
        };
        let allow = |phase, host| egress(phase, host, Decision::Allow { address: None });
        assert_eq!(allow(Phase::Setup, "early.example.com"), [true, false]);
        assert_eq!(allow(Phase::Agent, "early.example.com"), [false, false]);
        assert_eq!(allow(Phase::Agent, "late.example.com"), [true, true]);
        assert_eq!(allow(Phase::Setup, "example.com"), [false, false]);
        let denial = Decision::Deny { reason: Reason::NotAllowed };
        assert_eq!(egress(Phase::Agent, "example.com", denial), [true, true]);
    }

    #[test]
    fn a_broker_cannot_serve_an_undeclared_upstream_or_setups_after_setup() {
        let access = |upstream: &str, refused| {
            let (phase, upstream) = (Phase::Setup, upstream.into());
            let access = UpstreamAccess { phase, upstream, method: None, path: None, refused };
            passes(Report::Upstream(access))
        };
        assert_eq!(access("always", None), [true, true]);
        assert_eq!(access("early", None), [true, false]);
        assert_eq!(access("early", Some(UpstreamRefusal::SetupOnly)), [true, true]);
        assert_eq!(access("other", None), [false, false]);
    }
}
