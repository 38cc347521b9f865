//! A member of a fleet: it reports to the others, and holds each attempt under a lease.

mod heartbeat;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use attempt::{Cancel, Control, Error, Result, Runner};
use evidence::Receipt;
use store::{FleetConfig, FleetStatus, HostState, Labels, Taken};

use self::heartbeat::Heartbeat;
use crate::host::{Host, Mode, host_report};
use crate::work::{self, AFTER_ERROR, job};

/// The least time between two reports of a host whose load keeps changing.
const REPORT_PAUSE: Duration = Duration::from_millis(500);

const SHARE_AUDIT_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Fleet(pub(crate) FleetConfig);

impl Mode for Fleet {
    /// Also leaves no accepted attempt behind in the host's own store.
    fn check(&self, runner: &Runner) -> Result<()> {
        runner.store()?.depth()?;
        let local = runner.local_store()?.map(|store| store.depth()).transpose()?;
        match local.map_or(0, |depth| depth.queued + depth.running) {
            0 => Ok(()),
            waiting => Err(Error::Invalid(format!(
                "{waiting} attempts are still in this host's own queue; run `runnerd fleet move` first"
            ))),
        }
    }

    fn report(&self, runner: &Runner, running: u32, state: HostState) -> Result<()> {
        let report = host_report(runner, self.labels(), (running, state))?;
        Ok(runner.store()?.report_host(&runner.state().host_id()?, &report)?)
    }

    /// Reports at each change of load, and three times in a lease.
    fn maintain(&self, host: &Arc<Host>) {
        let (lease, shared) = (self.0.lease, host.clone());
        // It can take long, and is safe to cut short.
        thread::spawn(move || requeue_stranded(&shared, lease));
        let shared = host.clone();
        thread::spawn(move || {
            let mut bytes = None;
            while shared.sleep(SHARE_AUDIT_EVERY) {
                let log = shared.runner().state().audit().ok();
                let now = log.and_then(|log| Some(log.path().metadata().ok()?.len()));
                if now != bytes && share_audit(&shared) {
                    bytes = now;
                }
            }
        });
        let mut reported = (0, HostState::Active);
        while reported.1 != HostState::Stopped {
            host.sleep(REPORT_PAUSE.min(lease / 6));
            reported = host.wait(lease / 3, |state| state.condition() != reported).condition();
            if let Err(error) = self.report(host.runner(), reported.0, reported.1) {
                tracing::warn!(%error, "cannot report to the fleet");
            }
        }
        share_audit(host);
    }

    fn labels(&self) -> Labels {
        self.0.labels.clone()
    }

    fn is_distributed(&self) -> bool {
        true
    }

    fn public_keys(&self, host: &Host) -> Result<String> {
        Ok(host.store.fleet_keys()?)
    }

    fn status(&self, host: &Host) -> Result<FleetStatus> {
        Ok(host.store.fleet_status()?)
    }

    fn work(&self, host: &Arc<Host>, taken: &Taken) {
        let cancel = &Cancel::default();
        let heartbeat = Heartbeat::new(host, taken, cancel, self.0.lease);
        // It owns the heartbeat, so that renewals end before the attempt is given up.
        let run = move || {
            let receipt = run(host, taken, self.0.max_tries, &heartbeat, cancel.clone())?;
            work::conclude(host, taken, &receipt, |id| host.runner().keep_evidence(id))
        };
        work::hold(host, taken, cancel, run, || {
            host.metrics.leases_lost.inc();
            if let Err(error) = host.runner().state().set_aside(&taken.attempt.id) {
                tracing::warn!(%error, "cannot set the lost try aside");
            }
            // If this fails, the lease runs out by itself.
            let _ = host.store.abandon(&taken.lease, AFTER_ERROR);
        });
    }
}

fn run(
    host: &Host,
    taken: &Taken,
    max_tries: u32,
    heartbeat: &Heartbeat,
    cancel: Cancel,
) -> Result<Receipt> {
    let Taken { attempt, lease, .. } = taken;
    if let Some(intent) = &attempt.intent {
        return host.runner().adopt(attempt, intent, lease);
    }
    host.runner().state().set_aside(&attempt.id)?;
    heartbeat.share_events();
    let control =
        Control { cancel, before_push: Some(heartbeat.before_push()), ..Control::default() };
    match job::run(host, taken, max_tries, &control)? {
        // It was stopped, and that is no result: it must run again.
        receipt if heartbeat.has_lost() && receipt.publishing.is_none() => {
            Err(store::Error::LeaseLost(attempt.id.clone()).into())
        }
        receipt => Ok(receipt),
    }
}

/// Looks for attempts that the queue has stopped delivering.
fn requeue_stranded(host: &Host, lease: Duration) {
    while host.sleep(lease) {
        match host.store.requeue_stranded() {
            Ok(attempts) => attempts
                .iter()
                .for_each(|attempt| tracing::warn!(attempt, "queued a stranded attempt again")),
            Err(error) => tracing::warn!(%error, "cannot look for stranded attempts"),
        }
    }
}

fn share_audit(host: &Host) -> bool {
    let shared = host.runner().share_audit();
    shared.inspect_err(|error| tracing::warn!(%error, "cannot share the audit log")).is_ok()
}
