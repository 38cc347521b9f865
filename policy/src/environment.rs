//! The `environment` section.

use crate::section::{Section, join, strings};
use crate::{Declared, Hostname, Source};

/// The most hosts that `network_allow` may list.
pub const MAX_HOSTS: usize = 16;
const MAX_UPSTREAMS: usize = 16;
const MAX_NAME: usize = 32;

/// The keys that grant something.
pub(crate) const GRANTS: [&str; 3] = ["network_allow", "services", "upstreams"];
pub(crate) const KEYS: [&str; 13] = [
    GRANTS[0],
    GRANTS[1],
    GRANTS[2],
    "lock",
    "root_setup",
    "setup",
    "cache_keys",
    "image",
    "env",
    "workdir",
    "artifacts",
    "require_tests",
    "nested_sandboxes",
];

#[derive(Clone, Debug)]
pub(crate) struct Environment {
    pub(crate) hosts: Vec<Hostname>,
    pub(crate) services: Vec<String>,
    pub(crate) upstreams: Vec<String>,
    pub(crate) declared: Declared,
}

impl Environment {
    pub(crate) fn parse(
        source: Source,
        section: Section<'_>,
        catalog: &[(&str, u16)],
        platform_hosts: &[Hostname],
    ) -> Result<Self, String> {
        let hosts = hosts(section, platform_hosts)?;
        let services = services(section, catalog)?;
        if source == Source::Profile && !services.is_empty() {
            return Err("a profile cannot declare environment.services; declare them in the \
                        repository's baseline"
                .into());
        }
        Ok(Self {
            hosts,
            services,
            upstreams: upstreams(section)?,
            declared: Declared::parse(section)?,
        })
    }
}

fn hosts(section: Section<'_>, platform_hosts: &[Hostname]) -> Result<Vec<Hostname>, String> {
    let parse = |text: &str| {
        let host = Hostname::parse(text).map_err(|error| error.to_string())?;
        if platform_hosts.contains(&host) {
            return Err(format!("{text:?} is one of the platform's own hosts; remove it"));
        }
        Ok(host)
    };
    let hosts = section.list("network_allow", parse)?.unwrap_or_default();
    if hosts.len() > MAX_HOSTS {
        let count = hosts.len();
        return Err(format!(
            "environment.network_allow has {count} hosts; list at most {MAX_HOSTS}"
        ));
    }
    Ok(hosts)
}

fn services(section: Section<'_>, catalog: &[(&str, u16)]) -> Result<Vec<String>, String> {
    let look_up = |text: &str| {
        catalog.iter().find(|(name, _)| *name == text).ok_or_else(|| {
            let offered = join(catalog.iter().map(|(name, _)| name));
            format!("{text:?} is not in the service catalog; choose from [{offered}]")
        })
    };
    let services = section.list("services", look_up)?.unwrap_or_default();
    for (index, (name, port)) in services.iter().enumerate() {
        if let Some((other, _)) = services[..index].iter().find(|(_, taken)| taken == port) {
            return Err(format!(
                "environment.services has {other:?} and {name:?}, which both use port {port}; \
                 keep one"
            ));
        }
    }
    Ok(strings(services.iter().map(|(name, _)| name)))
}

fn upstreams(section: Section<'_>) -> Result<Vec<String>, String> {
    let name = |text: &str| match check_name(text) {
        Ok(()) => Ok(text.to_owned()),
        Err(why) => {
            Err(format!("{text:?} is not the name of one of the operator's upstreams: {why}"))
        }
    };
    let mut names = section.list("upstreams", name)?.unwrap_or_default();
    names.sort();
    names.dedup();
    match names.len() {
        ..=MAX_UPSTREAMS => Ok(names),
        count => {
            Err(format!("environment.upstreams has {count} names; list at most {MAX_UPSTREAMS}"))
        }
    }
}

/// For a name that goes into a URL's path, and in capitals into the names of variables.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if is_plain && name.len() <= MAX_NAME && name.starts_with(char::is_alphabetic) {
        return Ok(());
    }
    Err(format!(
        "a name is up to {MAX_NAME} lower-case letters, digits and `-`, with a letter first"
    ))
}
