//! Taking attempts from the queue, and bringing each to a result.

pub(crate) mod job;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use attempt::{Cancel, Error};
use evidence::Receipt;
use store::Taken;

use crate::followers::Progress;
use crate::host::Host;

/// How long one pull waits, and so how long an idle daemon takes to drain.
const PULL: Duration = Duration::from_millis(500);
pub(crate) const AFTER_ERROR: Duration = Duration::from_secs(1);
/// How long a draining daemon tries to store a result. After that, the ticket's next taker does.
const LAST_TRIES: Duration = Duration::from_secs(60);

/// Pulls whenever a slot is free. Returns once the daemon has drained.
pub(crate) fn dispatch(host: &Arc<Host>) {
    let slots = || host.runner().config().limits.attempts;
    let labels = host.mode.labels();
    let mut was_short = false;
    while !host.wait(Duration::MAX, |state| state.draining || state.busy < slots()).draining {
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
        worker.mode.work(&worker, &taken);
        worker.change(|state| state.busy -= 1);
    });
    let Err(error) = spawned else { return true };
    tracing::error!(%error, "cannot start a thread for an attempt");
    let _ = host.store.abandon(&lease, AFTER_ERROR);
    host.change(|state| state.busy -= 1);
    false
}

/// Calls `run` with the attempt registered as this host's. If that fails, `give_up` leaves the
/// attempt to its ticket's next taker.
pub(crate) fn hold(
    host: &Host,
    taken: &Taken,
    cancel: &Cancel,
    run: impl FnOnce() -> attempt::Result<()>,
    give_up: impl FnOnce(),
) {
    let id = &taken.attempt.id;
    let _span = tracing::info_span!("attempt", attempt = id).entered();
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
    let worked = catch_unwind(AssertUnwindSafe(run));
    if let Err(cause) = worked.unwrap_or_else(|_| Err(Error::Failed("the worker panicked".into())))
    {
        tracing::warn!(%cause, "gave the attempt up");
        give_up();
    }
    host.change(|state| drop(state.held.remove(id)));
}

/// Keeps trying through an outage of the store, since the work is done.
pub(crate) fn conclude(
    host: &Host,
    taken: &Taken,
    receipt: &Receipt,
    keep_evidence: impl Fn(&str) -> attempt::Result<Option<String>>,
) -> attempt::Result<()> {
    let (id, since) = (&taken.attempt.id, Instant::now());
    let (result, announce) =
        (host.runner().result_of(receipt), host.runner().config().webhook.is_some());
    let mut evidence = None;
    loop {
        let kept = evidence.take().map_or_else(|| keep_evidence(id), Ok);
        let error = match kept.map(|kept| evidence.insert(kept).clone()) {
            Err(error) => error,
            Ok(blob) => match host.store.finish(&taken.lease, &result, blob.as_deref(), announce) {
                Ok(attempt) => {
                    tracing::info!(outcome = %result.outcome, error = result.error, "finished");
                    host.metrics.finished(&attempt, receipt);
                    host.followers.note(id, Progress::Over);
                    host.finished.send_modify(|count| *count += 1);
                    return Ok(());
                }
                Err(lost @ store::Error::LeaseLost(_)) => {
                    blob.iter().try_for_each(|blob| host.store.blobs().delete(blob))?;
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
