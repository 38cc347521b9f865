//! What a daemon does by the clock: retention, and telling the fleet how it is.

use std::fs;
use std::time::Duration;

use attempt::{Result, Runner};
use jiff::Timestamp;
use store::{HostReport, HostState};

use crate::error::cannot;
use crate::host::Host;

const COLLECT_EVERY: Duration = Duration::from_secs(15 * 60);
/// The cache spares a scratch folder for a minute, so a crash's last ones need a second look.
const SETTLED: Duration = Duration::from_secs(65);
/// The least time between two reports of a host whose load keeps changing.
const REPORT_PAUSE: Duration = Duration::from_millis(500);

pub(crate) fn collect(host: &Host) {
    for pause in [SETTLED].into_iter().chain(std::iter::repeat(COLLECT_EVERY)) {
        if let Err(error) = collect_once(host) {
            tracing::warn!(%error, "cannot collect garbage");
        }
        if !host.sleep(pause) {
            return;
        }
    }
}

fn collect_once(host: &Host) -> Result<()> {
    let collected = host.runner.collect_garbage(None, "runnerd")?;
    host.store.sweep()?;
    let mut forgotten = 0;
    if let Some(age) = host.runner.config().retention.evidence_age {
        host.runner.state().remove_lost(age)?;
        forgotten = host.store.forget_before(Timestamp::now() - age)?;
    }
    if collected.bytes_freed > 0 || forgotten > 0 {
        tracing::info!(
            bytes_freed = collected.bytes_freed,
            attempts_forgotten = forgotten,
            "collected garbage"
        );
    }
    Ok(())
}

/// Looks for attempts that the fleet's queue has stopped delivering.
pub(crate) fn requeue_stranded(host: &Host) {
    let Some(fleet) = host.store.fleet() else { return };
    while host.sleep(fleet.lease) {
        match host.store.requeue_stranded() {
            Ok(attempts) => attempts
                .iter()
                .for_each(|attempt| tracing::warn!(attempt, "queued a stranded attempt again")),
            Err(error) => tracing::warn!(%error, "cannot look for stranded attempts"),
        }
    }
}

/// Reports at each change of load, and three times in a lease, until the daemon has stopped.
pub(crate) fn keep_reporting(host: &Host) {
    let Some(fleet) = host.store.fleet() else { return };
    let mut reported = (0, HostState::Active);
    while reported.1 != HostState::Stopped {
        host.sleep(REPORT_PAUSE.min(fleet.lease / 6));
        let now = host.wait(fleet.lease / 3, |state| state.condition() != reported).condition();
        if let Err(error) = report(&host.runner, now.0, now.1) {
            tracing::warn!(%error, "cannot report to the fleet");
        }
        reported = now;
    }
}

/// Does nothing on a single host.
pub(crate) fn report(runner: &Runner, running: u32, state: HostState) -> Result<()> {
    let store = runner.store()?;
    match store.fleet() {
        Some(_) => Ok(store.report_host(&host_id(runner)?, &host_report(runner, running, state)?)?),
        None => Ok(()),
    }
}

pub(crate) fn host_report(runner: &Runner, running: u32, state: HostState) -> Result<HostReport> {
    let store = runner.store()?;
    Ok(HostReport {
        name: store.host().into(),
        version: env!("CARGO_PKG_VERSION").into(),
        labels: store.fleet().map(|fleet| fleet.labels.clone()).unwrap_or_default(),
        slots: runner.config().limits.attempts,
        running,
        state,
        seen: Timestamp::now(),
        public_keys: runner.state().keys()?.public_pem()?,
    })
}

/// Made once for a state directory. The caller holds the daemon's lock.
fn host_id(runner: &Runner) -> Result<String> {
    let path = runner.state().path().join("host-id");
    if let Some(id) = fs::read_to_string(&path).ok().filter(|id| !id.is_empty()) {
        return Ok(id);
    }
    let id = attempt::new_id("host");
    fs::write(&path, &id).map_err(cannot("write host-id")).map(|()| id)
}
