//! A `[services."NAME"]` table, and the checked definition that tables add up to.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::template::Template;

/// A service runs without the capability to listen on a lower port.
const FIRST_PORT: u16 = 1024;

pub(super) type Argv = Vec<Template>;
pub(super) type Variables = BTreeMap<String, Template>;

/// One `[services."NAME"]` table. Each key that is set replaces the built-in service's.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceTable {
    /// Only for the container engine.
    pub(super) repos: Option<Vec<String>>,
    pub(super) like: Option<String>,
    port: Option<NonZeroU16>,
    prefix: Option<PathBuf>,
    image: Option<String>,
    prefixes: Option<Vec<PathBuf>>,
    programs: Option<Vec<String>>,
    version: Option<Argv>,
    version_contains: Option<String>,
    env: Option<Variables>,
    init: Option<Argv>,
    start: Option<Argv>,
    ready: Option<Argv>,
    variables: Option<Variables>,
    hint: Option<String>,
}

/// Where a service's programs are.
#[derive(Debug, Clone)]
pub(super) enum Origin {
    /// In `bin/` of the first of these that has them all.
    Prefixes(Vec<PathBuf>),
    Image(String),
}

#[derive(Debug, Clone)]
pub(super) struct Definition {
    pub(super) port: u16,
    pub(super) origin: Origin,
    pub(super) programs: Vec<String>,
    pub(super) version: Argv,
    pub(super) version_contains: String,
    pub(super) env: Variables,
    pub(super) init: Option<Argv>,
    pub(super) start: Argv,
    pub(super) ready: Argv,
    pub(super) variables: Variables,
    pub(super) hint: Option<String>,
}

impl ServiceTable {
    /// This table, with the keys that it lacks taken from `base`.
    pub(super) fn over(self, base: Self) -> Self {
        Self {
            repos: self.repos,
            like: None,
            port: self.port.or(base.port),
            prefix: self.prefix.or(base.prefix),
            image: self.image.or(base.image),
            prefixes: self.prefixes.or(base.prefixes),
            programs: self.programs.or(base.programs),
            version: self.version.or(base.version),
            version_contains: self.version_contains.or(base.version_contains),
            env: self.env.or(base.env),
            init: self.init.or(base.init),
            start: self.start.or(base.start),
            ready: self.ready.or(base.ready),
            variables: self.variables.or(base.variables),
            hint: self.hint.or(base.hint),
        }
    }

    pub fn engine_for_all() -> Self {
        Self { repos: Some(vec!["*".into()]), ..Self::default() }
    }

    /// The repositories that may have the engine, if this table offers it.
    pub(super) fn engine_repos(&self) -> Option<Result<Vec<String>, String>> {
        let rest = Self { repos: None, ..self.clone() };
        (self.start.is_none() && self.like.is_none()).then(|| match &self.repos {
            _ if rest != Self::default() => {
                Err("it takes only `repos`, unless it has `start` or `like`".into())
            }
            Some(repos) => Ok(repos.clone()),
            None => Err("`repos` is missing; list the repositories that may have containers, or \
                         write [\"*\"] for all"
                .into()),
        })
    }

    /// Checks the table. Relative paths start at `folder`.
    pub(super) fn define(self, folder: &Path) -> Result<Definition, String> {
        if self.repos.is_some() {
            return Err("`repos` is only for [services.docker], with no `start` or `like`".into());
        }
        let origin = match (self.prefix, self.image) {
            (Some(_), Some(_)) => return Err("set `prefix` or `image`, not both".into()),
            (Some(prefix), None) => Origin::Prefixes(vec![folder.join(prefix)]),
            (None, Some(image)) => Origin::Image(image),
            (None, None) => {
                let usual =
                    self.prefixes.unwrap_or_else(|| vec!["/usr/local".into(), "/usr".into()]);
                Origin::Prefixes(usual.iter().map(|prefix| folder.join(prefix)).collect())
            }
        };
        let definition = Definition {
            port: self.port.ok_or_else(|| missing("port"))?.get(),
            origin,
            programs: filled("programs", self.programs)?,
            version: filled("version", self.version)?,
            version_contains: filled("version_contains", self.version_contains)?,
            env: self.env.unwrap_or_default(),
            init: self.init.filter(|argv| !argv.is_empty()),
            start: filled("start", self.start)?,
            ready: filled("ready", self.ready)?,
            variables: self.variables.unwrap_or_default(),
            hint: self.hint,
        };
        definition.check().map(|()| definition)
    }
}

impl Definition {
    fn check(&self) -> Result<(), String> {
        if self.port < FIRST_PORT {
            return Err(format!(
                "`port` must be {FIRST_PORT} or more: services do not run as root"
            ));
        }
        if self.init.iter().flatten().chain(&self.version).any(Template::has_password) {
            return Err("`init` and `version` serve many attempts and cannot use {password}; \
                        set it in `start` or `ready`"
                .into());
        }
        if let Some(path) = self.programs.iter().find(|program| program.contains('/')) {
            return Err(format!("`programs` takes names in bin/, not the path {path:?}"));
        }
        let mut names = self.env.keys().chain(self.variables.keys());
        match names.find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            Some(name) => Err(format!("{name:?} cannot name a variable")),
            None => Ok(()),
        }
    }
}

fn filled<T: Default + PartialEq>(key: &str, value: Option<T>) -> Result<T, String> {
    value.filter(|value| *value != T::default()).ok_or_else(|| missing(key))
}

fn missing(key: &str) -> String {
    format!("`{key}` is missing or empty; set it, or start from a built-in service with `like`")
}
