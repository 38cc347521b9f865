//! A host in no fleet: its queue is its own, and a lease lasts as long as the daemon.

use std::sync::Arc;

use attempt::{Cancel, Control, Error, Result, Runner};
use evidence::Receipt;
use store::{FleetStatus, HostState, Labels, Taken};

use crate::host::{Host, Mode, host_report};
use crate::work::{self, AFTER_ERROR, job};

pub(crate) struct Single;

impl Mode for Single {
    fn check(&self, runner: &Runner) -> Result<()> {
        Ok(runner.store()?.depth().map(drop)?)
    }

    fn report(&self, _: &Runner, _: u32, _: HostState) -> Result<()> {
        Ok(())
    }

    fn labels(&self) -> Labels {
        Labels::default()
    }

    fn is_distributed(&self) -> bool {
        false
    }

    fn public_keys(&self, host: &Host) -> Result<String> {
        Ok(host.runner().state().keys()?.public_pem()?)
    }

    fn status(&self, host: &Host) -> Result<FleetStatus> {
        let condition = host.state().condition();
        let hosts = vec![host_report(host.runner(), self.labels(), condition)?];
        Ok(FleetStatus { hosts, depth: host.store.depth()? })
    }

    fn work(&self, host: &Arc<Host>, taken: &Taken) {
        let cancel = Cancel::default();
        // Evidence that this disk cannot keep must not keep the result from its caller.
        let keep = |id: &str| {
            let kept = host.runner().keep_evidence(id);
            Ok(kept
                .inspect_err(|error| tracing::warn!(%error, "cannot keep the evidence"))
                .unwrap_or(None))
        };
        let run = || work::conclude(host, taken, &run(host, taken, cancel.clone())?, keep);
        work::hold(host, taken, &cancel, run, || {
            while let Err(store::Error::Storage { .. }) =
                host.store.abandon(&taken.lease, AFTER_ERROR)
                && !host.wait(AFTER_ERROR, |state| state.draining).draining
            {}
        });
    }
}

/// On one host an attempt that has begun never runs again: its evidence so far is its end.
fn run(host: &Host, taken: &Taken, cancel: Cancel) -> Result<Receipt> {
    let id = &taken.attempt.id;
    match taken.abandoned.then(|| host.runner().recover_attempt(id)) {
        // Another process is recovering it.
        Some(Ok(Some(receipt))) if receipt.partial => {
            Err(Error::Failed("its recovery has not finished".into()))
        }
        Some(Ok(Some(receipt))) => Ok(receipt),
        Some(Err(error)) => {
            Ok(Error::Failed(format!("the attempt was interrupted: {error}")).to_receipt(id))
        }
        Some(Ok(None)) | None => {
            job::run(host, taken, u32::MAX, &Control { cancel, ..Control::default() })
        }
    }
}
