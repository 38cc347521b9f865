//! The service catalog: built-in tables, with the operator's on top.

mod locate;
mod service;
mod table;
mod template;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use self::service::{Command, Service};
pub use self::table::ServiceTable;
use self::table::{Definition, Origin};
pub use self::template::Password;
use crate::error::{Error, Result};
use crate::store::Store;

const BUILT_IN: &str = include_str!("catalog.toml");

/// The service that is a container engine, unless the operator defines another of that name.
pub const ENGINE: &str = "docker";

type Tables = BTreeMap<String, ServiceTable>;

/// The services that a baseline may declare.
#[derive(Debug, Clone)]
pub struct Catalog {
    servers: BTreeMap<String, Definition>,
    engine_repos: Option<Vec<String>>,
}

impl Catalog {
    /// The built-in services and the operator's `tables`, whose relative paths start at `folder`.
    pub fn new(tables: &BTreeMap<String, ServiceTable>, folder: &Path) -> Result<Self> {
        let built_in: Tables = toml::from_str(BUILT_IN)
            .map_err(|e| Error::Invalid(format!("cannot parse the built-in services: {e}")))?;
        let mut all = built_in.clone();
        all.extend(tables.clone());
        let engine_repos = tables.get(ENGINE).and_then(ServiceTable::engine_repos).transpose();
        let engine_repos =
            engine_repos.map_err(|problem| Error::Table { service: ENGINE.into(), problem })?;
        all.retain(|name, _| name != ENGINE || engine_repos.is_none());
        let define = |(name, table): (String, ServiceTable)| match check_name(&name)
            .and_then(|()| inherit(&name, table, &built_in))
            .and_then(|table| table.define(folder))
        {
            Ok(definition) => Ok((name, definition)),
            Err(problem) => Err(Error::Table { service: name, problem }),
        };
        Ok(Self { servers: all.into_iter().map(define).collect::<Result<_>>()?, engine_repos })
    }

    pub fn is_engine(&self, name: &str) -> bool {
        name == ENGINE && !self.servers.contains_key(name)
    }

    /// The repositories that the engine is offered to, if it is to any.
    pub fn engine_repos(&self) -> Option<&[String]> {
        self.engine_repos.as_deref()
    }

    /// What a baseline may name, each with its port. The engine has none.
    pub fn declarable(&self) -> impl Iterator<Item = (&str, u16)> {
        self.ports().chain(self.is_engine(ENGINE).then_some((ENGINE, 0)))
    }

    /// Each server's name and port, by name.
    pub fn ports(&self) -> impl Iterator<Item = (&str, u16)> {
        self.servers.iter().map(|(name, definition)| (name.as_str(), definition.port))
    }

    /// The folders of the host in which services' programs are looked for.
    pub fn prefixes(&self) -> impl Iterator<Item = &PathBuf> {
        self.servers.values().flat_map(|definition| match &definition.origin {
            Origin::Prefixes(prefixes) => &prefixes[..],
            Origin::Image(_) => &[],
        })
    }

    /// Finds a service's programs. Their version is still to be checked, in a sandbox.
    pub fn locate(&self, name: &str, store: &Store) -> Result<Service> {
        let definition = self.servers.get(name).ok_or_else(|| Error::Unavailable {
            service: name.into(),
            problem: format!("the catalog has only {:?}", self.servers.keys()),
            fix: format!("Define it as [services.{name:?}] in the configuration"),
        })?;
        let location = locate::find(definition, store)
            .map_err(|problem| unavailable(name, definition, problem))?;
        Ok(Service { name: name.into(), definition: definition.clone(), location })
    }
}

fn check_name(name: &str) -> std::result::Result<(), String> {
    let fits = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-:".contains(c));
    let problem = "start the name with a letter or digit, and use only those and . _ - :";
    if fits { Ok(()) } else { Err(problem.into()) }
}

/// Completes a table from the built-in one that it is `like`, or else from its namesake.
fn inherit(
    name: &str,
    table: ServiceTable,
    built_in: &Tables,
) -> std::result::Result<ServiceTable, String> {
    let base = match (built_in.get(table.like.as_deref().unwrap_or(name)), &table.like) {
        (Some(base), _) => base.clone(),
        (None, None) => return Ok(table),
        (None, Some(like)) => {
            return Err(format!("`like` is {like:?}, not one of {:?}", built_in.keys()));
        }
    };
    let its_base = base.like.as_ref().and_then(|like| built_in.get(like)).cloned();
    Ok(table.over(base).over(its_base.unwrap_or_default()))
}

fn unavailable(name: &str, definition: &Definition, problem: String) -> Error {
    let hint = definition.hint.as_deref().unwrap_or("Install it");
    let fix = format!("{hint}, or set `prefix` or `image` under [services.{name:?}]");
    Error::Unavailable { service: name.into(), problem, fix }
}
