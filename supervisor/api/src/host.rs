//! What the API, the workers and the periodic tasks of one daemon share.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use attempt::{Cancel, Result, Runner};
use jiff::Timestamp;
use rustix::process::{Resource, getrlimit};
use store::{FleetStatus, HostReport, HostState, Labels, Store, Taken};
use tokio::sync::watch;

use crate::access::Access;
use crate::followers::Followers;
use crate::metrics::Metrics;

const MAX_CONNECTIONS: u64 = 2048;

/// All that differs between a single host and a member of a fleet. It is chosen once, at the start.
pub(crate) trait Mode: Send + Sync {
    /// Reaches the store before anything is promised.
    fn check(&self, runner: &Runner) -> Result<()>;
    /// Tells the other hosts, if there are any, how this one is.
    fn report(&self, runner: &Runner, running: u32, state: HostState) -> Result<()>;
    /// Runs until the daemon has stopped.
    fn maintain(&self, _host: &Arc<Host>) {}
    fn labels(&self) -> Labels;
    /// Whether an attempt may run on another host than the one that is asked about it.
    fn is_distributed(&self) -> bool;
    /// As PEM, of every host that may sign evidence.
    fn public_keys(&self, host: &Host) -> Result<String>;
    fn status(&self, host: &Host) -> Result<FleetStatus>;
    /// Runs, recovers or cancels an attempt, and stores its result.
    fn work(&self, host: &Arc<Host>, taken: &Taken);
}

pub(crate) struct Host {
    pub(crate) mode: Box<dyn Mode>,
    /// A reload leaks the old one, which is small, since running attempts go on with it.
    runner: RwLock<&'static Arc<Runner>>,
    access: RwLock<Access>,
    /// For each listener. Callers, who need no token to connect, must leave descriptors for attempts.
    pub(crate) max_connections: usize,
    pub(crate) store: Store,
    pub(crate) metrics: Metrics,
    pub(crate) followers: Followers,
    /// Counts the attempts that this daemon has finished.
    pub(crate) finished: watch::Sender<u64>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(crate) struct State {
    /// Attempts that this daemon holds.
    pub(crate) held: HashMap<String, Cancel>,
    /// Of `limits.attempts`.
    pub(crate) busy: u32,
    /// It accepts and takes no more.
    pub(crate) draining: bool,
    /// It has drained.
    pub(crate) stopped: bool,
}

impl State {
    /// The load and the state, as the fleet is told them.
    pub(crate) fn condition(&self) -> (u32, HostState) {
        match (self.stopped, self.draining) {
            (true, _) => (0, HostState::Stopped),
            (_, true) => (self.busy, HostState::Draining),
            _ => (self.busy, HostState::Active),
        }
    }
}

impl Host {
    pub(crate) fn new(runner: Runner, mode: Box<dyn Mode>) -> Result<Self> {
        let (state, changed) = Default::default();
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Ok(Self {
            mode,
            store: runner.store()?.clone(),
            access: Access::new(&runner.config().api)?.into(),
            max_connections: MAX_CONNECTIONS.min(descriptors / 4) as usize,
            runner: RwLock::new(Box::leak(Box::new(runner.into()))),
            metrics: Metrics::new(),
            followers: Followers::default(),
            finished: watch::Sender::new(0),
            state,
            changed,
        })
    }

    /// With the configuration that is in force now.
    pub(crate) fn runner(&self) -> &'static Arc<Runner> {
        *self.runner.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn access(&self) -> RwLockReadGuard<'_, Access> {
        self.access.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// If it fails, nothing has changed.
    pub(crate) fn reload(&self, file: Option<&Path>) -> Result<()> {
        let runner = self.runner().reload(file)?;
        let access = Access::new(&runner.config().api)?;
        *self.access.write().unwrap_or_else(PoisonError::into_inner) = access;
        *self.runner.write().unwrap_or_else(PoisonError::into_inner) =
            Box::leak(Box::new(runner.into()));
        // There may be more slots now.
        self.change(|_| {});
        Ok(())
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    /// Waits until `ready` holds, for `at_most`.
    pub(crate) fn wait(
        &self,
        at_most: Duration,
        ready: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(self.state(), at_most, |state| !ready(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Sleeps, and says whether the daemon still runs.
    pub(crate) fn sleep(&self, period: Duration) -> bool {
        !self.wait(period, |state| state.stopped).stopped
    }

    pub(crate) fn drain(&self, actor: &str) -> Result<()> {
        let mut was_draining = false;
        self.change(|state| was_draining = std::mem::replace(&mut state.draining, true));
        if !was_draining {
            tracing::info!(by = actor, running = self.state().busy, "draining");
            crate::systemd::notify("STOPPING=1\n");
            self.runner().state().audit()?.append(actor, None, evidence::Action::Drained)?;
        }
        Ok(())
    }

    pub(crate) fn render_metrics(&self) -> String {
        let State { busy, draining, .. } = *self.state();
        self.metrics.render(&self.store, self.runner().config().limits.attempts, busy, draining)
    }

    /// Why the disk cannot take another attempt, if it cannot even once the cache has given way.
    pub(crate) fn disk_shortage(&self) -> Option<String> {
        self.runner().make_room().err().map(|why| why.to_string())
    }
}

pub(crate) fn host_report(
    runner: &Runner,
    labels: Labels,
    (running, state): (u32, HostState),
) -> Result<HostReport> {
    Ok(HostReport {
        name: runner.store()?.host().into(),
        version: env!("CARGO_PKG_VERSION").into(),
        labels,
        slots: runner.config().limits.attempts,
        running,
        state,
        seen: Timestamp::now(),
        public_keys: runner.state().keys()?.public_pem()?,
    })
}
