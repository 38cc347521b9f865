//! The decisions that need no network: what was asked for, and whether the list allows it.

use std::net::{IpAddr, Ipv4Addr};

use evidence::{Phase, Reason};
use policy::{Hostname, WireError};

use crate::HTTPS_PORT;

/// The longest DNS name with its last dot. More of a denied one is not recorded.
const MAX_RECORDED: usize = 254;

/// A host and port as a client asked for them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Target {
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
}

impl Target {
    /// A well-formed name is made canonical, so that its spellings are counted together.
    pub(crate) fn new(host: &str, port: Option<u16>) -> Self {
        let host = match Hostname::from_wire(host) {
            Ok(name) => name.to_string(),
            Err(_) => host[..host.floor_char_boundary(MAX_RECORDED)].to_owned(),
        };
        Self { host, port }
    }

    /// Reads CONNECT's `host:port`. User info stays in the host, which makes that malformed.
    pub(crate) fn from_authority(authority: &str) -> Self {
        match authority.rsplit_once(':') {
            Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => {
                Self::new(host, port.parse().ok())
            }
            _ => Self::new(authority, None),
        }
    }
}

/// The hosts of both phases.
pub(crate) struct Allowlist {
    pub(crate) setup: Vec<Hostname>,
    pub(crate) agent: Vec<Hostname>,
    pub(crate) first_address: Ipv4Addr,
    /// Only for [`crate::public`], which no agent reaches.
    pub(crate) any_name: bool,
}

impl Allowlist {
    pub(crate) fn name(&self, phase: Phase, host: &str) -> Result<Hostname, Reason> {
        let host = Hostname::from_wire(host).map_err(|error| match error {
            WireError::AddressLiteral => Reason::AddressLiteral,
            WireError::Malformed => Reason::Malformed,
        })?;
        let allowed = match phase {
            Phase::Setup => &self.setup,
            Phase::Agent | Phase::Tests => &self.agent,
        };
        (self.any_name || allowed.contains(&host)).then_some(host).ok_or(Reason::NotAllowed)
    }

    pub(crate) fn target(&self, phase: Phase, target: &Target) -> Result<Hostname, Reason> {
        let host = self.name(phase, &target.host)?;
        match target.port {
            Some(HTTPS_PORT) => Ok(host),
            Some(_) => Err(Reason::Port),
            None => Err(Reason::Malformed),
        }
    }

    /// The loopback address that stands for `host` inside the attempt, in both phases.
    pub(crate) fn local_address(&self, host: &Hostname) -> Option<Ipv4Addr> {
        self.locals().find(|(_, known)| *known == host).map(|(address, _)| address)
    }

    pub(crate) fn host_at(&self, local: IpAddr) -> Option<&Hostname> {
        self.locals().find(|(address, _)| *address == local).map(|(_, host)| host)
    }

    fn locals(&self) -> impl Iterator<Item = (Ipv4Addr, &Hostname)> {
        let addresses = (self.first_address.to_bits()..).map(Ipv4Addr::from_bits);
        addresses.zip(self.agent.iter().chain(&self.setup))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn decide(authority: &str) -> Result<Hostname, Reason> {
        let list = Allowlist {
            setup: vec![],
            agent: vec!["docs.example.test".parse().unwrap()],
            first_address: crate::FIRST_HOST_ADDRESS,
            any_name: false,
        };
        list.target(Phase::Agent, &Target::from_authority(authority))
    }

    #[test]
    fn each_target_that_is_not_the_listed_one_has_its_reason() {
        assert_eq!(decide("DOCS.Example.Test.:443").unwrap().to_string(), "docs.example.test");
        for (authority, reason) in [
            ("example.test:443", Reason::NotAllowed),
            ("a.docs.example.test:443", Reason::NotAllowed),
            ("docs.example.testing:443", Reason::NotAllowed),
            ("docs.example.test:8443", Reason::Port),
            ("docs.example.test:65979", Reason::Malformed),
            ("docs.example.test..:443", Reason::Malformed),
            ("docs.example.test\0.example.test:443", Reason::Malformed),
            ("docs.example.test:443@other.example.test:443", Reason::Malformed),
            ("d\u{43e}cs.example.test:443", Reason::Malformed),
            (":443", Reason::Malformed),
            ("127.1:443", Reason::AddressLiteral),
            ("[::1]:443", Reason::AddressLiteral),
        ] {
            assert_eq!(decide(authority), Err(reason), "{authority:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2048, rng_seed: RngSeed::Fixed(443), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn only_spellings_of_the_exact_target_are_allowed(
            before in "[a.@:/ é]{0,2}", name in "(?i-u)docs\\.example\\.test", after in "[a.@:#]{0,2}", port in "443|80|65979|\\+443|"
        ) {
            let exact = before.is_empty() && ["", "."].contains(&after.as_str()) && port == "443";
            prop_assert_eq!(decide(&format!("{before}{name}{after}:{port}")).is_ok(), exact);
        }

        #[test]
        fn an_address_in_any_spelling_is_an_address(v4: Ipv4Addr, v6: std::net::Ipv6Addr) {
            let ([a, b, c, d], bits) = (v4.octets(), v4.to_bits());
            for host in [
                format!("{v4}"),
                format!("{v4}."),
                format!("{bits}"),
                format!("{bits:#x}"),
                format!("0{a:o}.0{b:o}.{c:#x}.{d:#X}"),
                format!("{a}.{}", bits & 0xff_ffff),
                format!("[{}]", v4.to_ipv6_mapped()),
                format!("[{v6}]"),
            ] {
                prop_assert_eq!(decide(&format!("{host}:443")), Err(Reason::AddressLiteral), "{}", host);
            }
        }

        #[test]
        fn any_text_is_recorded_within_bounds(text in ".{0,400}") {
            prop_assert!(Target::from_authority(&text).host.len() <= MAX_RECORDED);
        }
    }
}
