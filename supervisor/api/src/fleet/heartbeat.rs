//! Keeping an attempt's lease in a fleet, and stopping the attempt when it is lost.
//!
//! One thread renews, hears of cancels and shares the log. It can be stuck in a call for long, so
//! another watches the clock.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use attempt::Cancel;
use evidence::{Position, Receipt};
use store::{Attempt, Error, Lease, Taken, Tokens};

use crate::host::Host;

/// How soon a cancel on another host is heard, and an event can be followed there.
const TICK: Duration = Duration::from_secs(1);
const PIECE_BYTES: usize = 256 << 10;
/// A flood of events must not hold up the next renewal.
const PIECES_A_TICK: usize = 8;

/// The threads end when it is dropped.
pub(super) struct Heartbeat(Arc<Shared>);

struct Shared {
    host: Arc<Host>,
    attempt: Attempt,
    lease: Lease,
    period: Duration,
    cancel: Cancel,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// When the last renewal that succeeded was sent.
    renewed: Instant,
    sharing: bool,
    lost: bool,
    done: bool,
}

/// How far the log has been shared, and what it has shown so far.
#[derive(Default)]
struct Progress {
    position: Position,
    pieces: u64,
    /// Read, and not yet stored. A piece is never changed between two tries to store it.
    pending: String,
    receipt: Receipt,
}

impl Heartbeat {
    pub(super) fn new(host: &Arc<Host>, taken: &Taken, cancel: &Cancel, period: Duration) -> Self {
        let age = taken
            .attempt
            .started
            .and_then(|time| jiff::Timestamp::now().duration_since(time).try_into().ok());
        let renewed =
            Instant::now().checked_sub(age.unwrap_or_default()).unwrap_or_else(Instant::now);
        let shared = Arc::new(Shared {
            host: host.clone(),
            attempt: taken.attempt.clone(),
            lease: taken.lease.clone(),
            period,
            cancel: cancel.clone(),
            state: Mutex::new(State { renewed, sharing: false, lost: false, done: false }),
            changed: Condvar::new(),
        });
        for task in [Shared::watch_clock, Shared::keep] {
            let thread_shared = shared.clone();
            if thread::Builder::new()
                .name("lease".into())
                .spawn(move || task(&thread_shared))
                .is_err()
            {
                shared.lose("it has no thread to renew it");
            }
        }
        Self(shared)
    }

    /// Says that the attempt's folder is this try's from now on.
    pub(super) fn share_events(&self) {
        self.0.state().sharing = true;
    }

    pub(super) fn has_lost(&self) -> bool {
        self.0.state().lost
    }

    /// A lease cannot stop a push. So the commit is stored, and the right to push it is then taken by
    /// compare-and-swap; whoever holds the attempt afterwards may push that commit and no other.
    pub(super) fn before_push(&self) -> Box<attempt::BeforePush> {
        let shared = self.0.clone();
        Box::new(move |intent| {
            // A host that takes over continues the log from here, with events of its own.
            shared.state().sharing = false;
            let Shared { host, attempt, lease, .. } = &*shared;
            let intent = shared.retry(|| {
                host.runner().share_intent(&attempt.id, intent).map_err(|error| error.to_string())
            })?;
            let may_push = shared.retry(|| {
                let taken = host.store.intend(lease, &intent);
                if let Err(lost @ Error::LeaseLost(_)) = &taken {
                    shared.lose(&lost.to_string());
                }
                taken.map_err(|error| error.to_string())
            })?;
            if may_push {
                return Ok(());
            }
            for blob in [&intent.commit, &intent.evidence] {
                let _ = host.store.blobs().delete(blob);
            }
            Err(attempt::Error::Cancelled.to_string())
        })
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.0.state().done = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sleeps, and says whether the attempt is still being worked on.
    fn sleep(&self, period: Duration) -> bool {
        let waited = self.changed.wait_timeout_while(self.state(), period, |state| !state.done);
        !waited.unwrap_or_else(PoisonError::into_inner).0.done
    }

    fn lose(&self, cause: &str) {
        if !std::mem::replace(&mut self.state().lost, true) {
            tracing::warn!(
                attempt = self.attempt.id,
                cause,
                "lost the lease, and is stopping the attempt"
            );
        }
        self.cancel.cancel();
    }

    /// Tries for a lease. After that the step may have happened or not, so the try is given up.
    fn retry<T>(&self, step: impl Fn() -> Result<T, String>) -> Result<T, String> {
        let since = Instant::now();
        loop {
            match step() {
                Err(_) if !self.state().lost && since.elapsed() < self.period => {
                    thread::sleep(self.period / 10)
                }
                Err(cause) => {
                    self.lose(&cause);
                    return Err(cause);
                }
                done => return done,
            }
        }
    }

    fn watch_clock(&self) {
        loop {
            let remaining = self.period.saturating_sub(self.state().renewed.elapsed());
            if remaining.is_zero() {
                return self.lose("it could not be renewed in time");
            }
            if !self.sleep(remaining) {
                return;
            }
        }
    }

    /// It renews even after the clock has run out, so that a try which had finished can still say so.
    fn keep(&self) {
        let (store, mut progress) = (&self.host.store, Progress::default());
        while self.sleep(TICK.min(self.period / 4)) {
            let (asked, model) = (Instant::now(), &progress.receipt.model);
            let is_due = self.state().renewed.elapsed() >= self.period / 4;
            let spent = Tokens { input: model.input_tokens, output: model.output_tokens };
            match if is_due {
                store.renew(&self.lease, spent)
            } else {
                store.attempt(&self.attempt.id)
            } {
                Ok(now) if self.lease.holds(&now) => {
                    if is_due {
                        self.state().renewed = asked;
                    }
                    if now.cancel_requested {
                        self.cancel.cancel();
                    }
                }
                Ok(_) | Err(Error::LeaseLost(_) | Error::NotFound(_)) => {
                    return self.lose("another host has the attempt");
                }
                Err(error) => {
                    tracing::warn!(attempt = self.attempt.id, %error, "cannot renew the lease");
                    continue;
                }
            }
            if let Err(error) = self.share(&mut progress) {
                tracing::warn!(attempt = self.attempt.id, %error, "cannot share the log");
            }
        }
    }

    fn share(&self, progress: &mut Progress) -> attempt::Result<()> {
        for _ in 0..PIECES_A_TICK {
            if progress.pending.is_empty() {
                let dir = self.host.runner().state().attempt_dir(&self.attempt.id)?;
                // The log is absent until the attempt begins.
                let Ok(mut events) = dir.events_from(progress.position.clone()) else { break };
                while progress.pending.len() < PIECE_BYTES
                    && self.is_sharing()
                    && let Some(record) = events.next()
                {
                    progress.receipt.apply_record(&record?);
                    progress.pending.push_str(&String::from_utf8_lossy(events.line()));
                    progress.position = events.position().clone();
                }
            }
            if progress.pending.is_empty() || !self.is_sharing() {
                break;
            }
            self.host.store.share_events(&self.attempt, progress.pieces, &progress.pending)?;
            progress.pieces += 1;
            progress.pending.clear();
        }
        Ok(())
    }

    fn is_sharing(&self) -> bool {
        let state = self.state();
        state.sharing && !state.lost && !state.done
    }
}
