//! Taking attempts from the queue, and bringing each to a result.

mod heartbeat;
mod job;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use attempt::{Cancel, Control, Error};
use evidence::Receipt;
use store::{Labels, Taken};

use self::heartbeat::Heartbeat;
use crate::host::Host;

/// How long one pull waits, and so how long an idle daemon takes to drain.
const PULL: Duration = Duration::from_millis(500);
const AFTER_ERROR: Duration = Duration::from_secs(1);
/// How long a draining daemon tries to store a result. After that, the ticket's next taker does.
const LAST_TRIES: Duration = Duration::from_secs(60);

/// Pulls whenever a slot is free. Returns once the daemon has drained.
pub(crate) fn dispatch(host: &Arc<Host>) {
    let slots = host.runner.config().limits.attempts;
    let labels = host.store.fleet().map_or_else(Labels::default, |fleet| fleet.labels.clone());
    let mut was_short = false;
    while !host.wait(Duration::MAX, |state| state.draining || state.busy < slots).draining {
        let shortage = host.disk_shortage();
        if let Some(cause) = shortage.as_ref().filter(|_| !was_short) {
            tracing::warn!(cause, "no attempt will start");
        }
        was_short = shortage.is_some();
        let wanted = || !host.state().draining;
        let next = if was_short { Ok(None) } else { host.store.take(&labels, PULL, wanted) };
        let pause = match next {
            Ok(Some(taken)) => !start(host, taken),
            Ok(None) => was_short,
            Err(error) => {
                tracing::warn!(%error, "cannot take an attempt");
                true
            }
        };
        if pause {
            drop(host.wait(AFTER_ERROR, |state| state.draining));
        }
    }
    drop(host.wait(Duration::MAX, |state| state.busy == 0 && state.held.is_empty()));
}

/// Whether it got a thread.
fn start(host: &Arc<Host>, taken: Taken) -> bool {
    let (worker, lease) = (host.clone(), taken.lease.clone());
    host.change(|state| state.busy += 1);
    let spawned = thread::Builder::new().name("attempt".into()).spawn(move || {
        work(&worker, &taken);
        worker.change(|state| state.busy -= 1);
    });
    let Err(error) = spawned else { return true };
    tracing::error!(%error, "cannot start a thread for an attempt");
    let _ = host.store.abandon(&lease, AFTER_ERROR);
    host.change(|state| state.busy -= 1);
    false
}

/// Runs, recovers or cancels an attempt, and stores its result.
pub(crate) fn work(host: &Arc<Host>, taken: &Taken) {
    let (id, cancel) = (&taken.attempt.id, Cancel::default());
    let _span = tracing::info_span!("attempt", attempt = id).entered();
    let heartbeat = Heartbeat::new(host, taken, &cancel);
    // An earlier try may still be stopping on this host.
    host.wait(Duration::MAX, |state| !state.held.contains_key(id))
        .held
        .insert(id.clone(), cancel.clone());
    // Read again: a cancel that came since the take could not find the attempt here.
    if taken.attempt.cancel_requested
        || host.store.attempt(id).is_ok_and(|now| now.cancel_requested)
    {
        cancel.cancel();
    }
    tracing::info!(try_number = taken.attempt.tries, abandoned = taken.abandoned, "taken");
    let worked = catch_unwind(AssertUnwindSafe(|| {
        let receipt = match &heartbeat {
            Some(heartbeat) => run_in_fleet(host, taken, heartbeat, cancel),
            None => run_alone(host, taken, cancel),
        };
        receipt.and_then(|receipt| conclude(host, taken, &receipt))
    }));
    drop(heartbeat);
    if let Err(error) = worked.unwrap_or_else(|_| Err(Error::Failed("the worker panicked".into())))
    {
        give_up(host, taken, &error);
    }
    host.change(|state| drop(state.held.remove(id)));
}

/// On one host an attempt that has begun never runs again: its evidence so far is its end.
fn run_alone(host: &Host, taken: &Taken, cancel: Cancel) -> attempt::Result<Receipt> {
    let id = &taken.attempt.id;
    match taken.abandoned.then(|| host.runner.recover_attempt(id)) {
        // Another process is recovering it.
        Some(Ok(Some(receipt))) if receipt.partial => {
            Err(Error::Failed("its recovery has not finished".into()))
        }
        Some(Ok(Some(receipt))) => Ok(receipt),
        Some(Err(error)) => {
            Ok(Error::Failed(format!("the attempt was interrupted: {error}")).to_receipt(id))
        }
        Some(Ok(None)) | None => job::run(host, taken, &Control { cancel, ..Control::default() }),
    }
}

fn run_in_fleet(
    host: &Host,
    taken: &Taken,
    heartbeat: &Heartbeat,
    cancel: Cancel,
) -> attempt::Result<Receipt> {
    let Taken { attempt, lease, .. } = taken;
    if let Some(intent) = &attempt.intent {
        return host.runner.adopt(attempt, intent, lease);
    }
    host.runner.state().set_aside(&attempt.id)?;
    heartbeat.share_events();
    let control =
        Control { cancel, before_push: Some(heartbeat.before_push()), ..Control::default() };
    match job::run(host, taken, &control)? {
        // It was stopped, and that is no result: it must run again.
        receipt if heartbeat.has_lost() && receipt.publishing.is_none() => {
            Err(store::Error::LeaseLost(attempt.id.clone()).into())
        }
        receipt => Ok(receipt),
    }
}

/// Keeps trying through an outage of the store, since the work is done.
fn conclude(host: &Host, taken: &Taken, receipt: &Receipt) -> attempt::Result<()> {
    let (id, since) = (&taken.attempt.id, Instant::now());
    let (result, announce) =
        (host.runner.result_of(receipt), host.runner.config().webhook.is_some());
    let mut evidence = None;
    loop {
        let kept = evidence.take().map_or_else(|| host.runner.keep_evidence(id), Ok);
        let error = match kept.map(|kept| evidence.insert(kept).clone()) {
            // Evidence that this disk cannot keep must not keep the result from its caller.
            Err(error) if host.store.fleet().is_none() => {
                evidence = Some(None);
                error
            }
            Err(error) => error,
            Ok(blob) => match host.store.finish(&taken.lease, &result, blob.as_deref(), announce) {
                Ok(attempt) => {
                    tracing::info!(outcome = %result.outcome, error = result.error, "finished");
                    host.metrics.finished(&attempt, receipt);
                    host.finished.send_modify(|count| *count += 1);
                    return Ok(());
                }
                Err(lost @ store::Error::LeaseLost(_)) => {
                    blob.iter().try_for_each(|blob| host.store.delete_files(blob))?;
                    return Err(lost.into());
                }
                Err(error) => error.into(),
            },
        };
        if host.state().draining && since.elapsed() > LAST_TRIES {
            return Err(error);
        }
        tracing::warn!(%error, "cannot store the result yet");
        thread::sleep(AFTER_ERROR);
    }
}

/// Leaves the attempt to its ticket's next taker.
fn give_up(host: &Host, taken: &Taken, cause: &Error) {
    tracing::warn!(%cause, "gave the attempt up");
    if host.store.fleet().is_some() {
        host.metrics.leases_lost.inc();
        if let Err(error) = host.runner.state().set_aside(&taken.attempt.id) {
            tracing::warn!(%error, "cannot set the lost try aside");
        }
    }
    // A fleet's lease runs out by itself. A single host's lasts until the daemon stops.
    while let Err(store::Error::Storage { .. }) = host.store.abandon(&taken.lease, AFTER_ERROR)
        && host.store.fleet().is_none()
        && !host.wait(AFTER_ERROR, |state| state.draining).draining
    {}
}
