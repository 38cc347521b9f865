//! Reaching the repositories that submodules and `.lfsconfig` name.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::Ipv4Addr;
use std::os::fd::AsFd;

use git::{Access, Fetch, Origin, repo_list};
use monitor_client::{Endpoint, Group, Jail, Limits, Network, Role};
use proxy::public::{Fault, Settings};

use super::Attempt;
use crate::error::{Context, Error, Result, failed};
use crate::{Runner, rootfs};

const PORT: u16 = 3128;
const PROXY_LIMITS: Limits = Limits { memory: 256 << 20, pids: 16, cpus: 1.0 };

pub(super) struct Fetcher<'a> {
    attempt: &'a Attempt<'a>,
    /// Started by the first fetch that needs it.
    proxy: RefCell<Option<PublicProxy>>,
    /// A hundred submodules on a host that is out of reach cost one wait.
    unreachable: RefCell<HashMap<String, String>>,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(attempt: &'a Attempt<'a>) -> Self {
        Self { attempt, proxy: RefCell::default(), unreachable: RefCell::default() }
    }

    /// What the caller lists, and what the operator does for this repository.
    pub(super) fn allowed(&self, origin: &Origin) -> Result<Vec<String>> {
        let mut allowed = self.attempt.job.request.fetch_allow.clone();
        for table in &self.attempt.runner.config().fetch_allow {
            if repo_list::find(&table.repos, &origin.location())?.is_some() {
                allowed.extend(table.from.iter().cloned());
            }
        }
        allowed.sort_unstable();
        allowed.dedup();
        Ok(allowed)
    }

    fn through_proxy(&self, host: &str, fetch: Fetch<'_>) -> Result<()> {
        if let Some(why) = self.unreachable.borrow().get(host) {
            return Err(failed(why));
        }
        let runner = self.attempt.runner;
        let mut proxy = self.proxy.borrow_mut();
        let started = proxy.take().map_or_else(|| PublicProxy::start(runner), Ok)?;
        let proxy = proxy.insert(started);
        let access = Access {
            anonymous: true,
            ca_file: runner.config().egress.ca_file.clone(),
            proxy: Some(format!("http://{}:{PORT}", Ipv4Addr::LOCALHOST)),
            network: Some(proxy.network.id()),
            ..Access::default()
        };
        match (fetch(&access), proxy.first_fault()) {
            (Ok(()), _) => Ok(()),
            (Err(git::Error::Cancelled), _) => Err(Error::Cancelled),
            (Err(_), Some(Fault { host, reason })) => {
                let why = format!("{host:?} was not reached: {reason}");
                self.unreachable.borrow_mut().insert(host, why.clone());
                Err(failed(why))
            }
            (Err(error), None) => Err(failed(format!(
                "{error}. No credentials were sent; if it is private, list it in --fetch-allow or \
                 the operator's fetch_allow"
            ))),
        }
    }
}

impl git::Fetcher for Fetcher<'_> {
    fn access(&self, origin: &Origin) -> git::Result<Access> {
        self.attempt.source(origin).map(|source| source.access).map_err(for_workspace)
    }

    fn anonymously(&self, host: &str, fetch: Fetch<'_>) -> git::Result<()> {
        self.through_proxy(host, fetch).map_err(for_workspace)
    }
}

fn for_workspace(error: Error) -> git::Error {
    match error {
        Error::Cancelled => git::Error::Cancelled,
        other => git::Error::Invalid(other.to_string()),
    }
}

/// A jailed proxy to any public host, and a network namespace in which nothing else listens.
struct PublicProxy {
    jail: Jail,
    network: Network,
}

impl PublicProxy {
    fn start(runner: &Runner) -> Result<Self> {
        let (group, network) = (Group::new(PROXY_LIMITS, &[])?, Network::new(None)?);
        let listener = network.sockets(vec![Endpoint::Tcp((Ipv4Addr::LOCALHOST, PORT).into())]);
        let (listener, mounts) =
            (listener.context("listen for git")?, rootfs::host_resolver_files());
        let jail =
            Jail::start(Role::PublicProxy, &group, (None, None), mounts, &[listener[0].as_fd()])?;
        Jail::wait_until_confined(jail.control())?;
        let egress = &runner.config().egress;
        let settings = Settings {
            nameservers: egress.nameservers.clone(),
            allow_ranges: egress.allow_ranges.clone(),
            upstream_proxy: egress.upstream_proxy.clone(),
        };
        let mut control = jail.control();
        writeln!(control, "{}", serde_json::json!(settings))
            .and_then(|()| control.set_nonblocking(true))
            .context("start the proxy for submodules and LFS files")?;
        Ok(Self { jail, network })
    }

    /// The first host that the proxy has refused or failed to reach since the last call.
    fn first_fault(&self) -> Option<Fault> {
        let mut lines = Vec::new();
        // It ends with `WouldBlock`, and keeps what it has read.
        let _ = self.jail.control().take(1 << 20).read_to_end(&mut lines);
        serde_json::Deserializer::from_slice(&lines).into_iter().next()?.ok()
    }
}
