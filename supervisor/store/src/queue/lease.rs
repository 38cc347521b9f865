//! What only an attempt's holder may do. Each step is a compare-and-swap that names the lease.

use std::time::Duration;

use jiff::Timestamp;

use super::{Attempt, AttemptResult, Intent, State, Tokens};
use crate::Store;
use crate::backend::Table;
use crate::error::{Error, Result, conflict};

/// The right to run one try of an attempt.
#[derive(Clone, Debug)]
pub struct Lease {
    attempt: String,
    pub(super) token: String,
    pub(super) handle: Option<String>,
}

impl Lease {
    pub(super) fn new(attempt: &str, token: String, handle: Option<String>) -> Self {
        Self { attempt: attempt.to_owned(), token, handle }
    }

    /// Whether the record still names this lease.
    pub fn holds(&self, attempt: &Attempt) -> bool {
        attempt.holder.as_ref().is_some_and(|holder| holder.token == self.token)
    }
}

impl Store {
    /// Makes the lease last for another period, and notes what the try has spent.
    pub fn renew(&self, lease: &Lease, spent: Tokens) -> Result<Attempt> {
        let attempt = self.change_held(lease, |attempt| {
            if let Some(holder) =
                attempt.holder.as_mut().filter(|_| attempt.state == State::Running)
            {
                (holder.until, holder.spent) = (self.lease_end(), spent);
            }
            Ok(())
        })?;
        lease.handle.as_ref().map_or(Ok(()), |handle| self.records.backend.extend(handle))?;
        Ok(attempt)
    }

    /// Takes the right to push. It is given once for an attempt, and never to a holder that has
    /// been replaced. Store the intent's blobs first. `false` means that a cancel came before it.
    pub fn intend(&self, lease: &Lease, intent: &Intent) -> Result<bool> {
        self.change_held(lease, |attempt| {
            if attempt.cancel_requested && attempt.intent.is_none() {
                return Ok(());
            }
            match attempt.intent.get_or_insert_with(|| intent.clone()) {
                taken if taken == intent => Ok(()),
                taken => conflict(format!(
                    "attempt {} is publishing {} already",
                    lease.attempt, taken.publishing.commit
                )),
            }
        })
        .map(|attempt| attempt.intent.is_some())
    }

    /// Records the result, queues a webhook if `announce`, and erases the request. It is safe to
    /// call again after an error.
    pub fn finish(
        &self,
        lease: &Lease,
        result: &AttemptResult,
        evidence: Option<&str>,
        announce: bool,
    ) -> Result<Attempt> {
        let attempt = self.change_held(lease, |attempt| {
            if attempt.state != State::Finished {
                (attempt.state, attempt.finished) = (State::Finished, Some(Timestamp::now()));
                (attempt.result, attempt.announce) = (Some(result.clone()), announce);
                attempt.evidence = evidence.map(str::to_owned);
            }
            Ok(())
        })?;
        self.settle(&attempt, lease.handle.as_deref())?;
        Ok(attempt)
    }

    /// Gives the ticket back after a failure of this host's own, for another try after `delay`.
    pub fn abandon(&self, lease: &Lease, delay: Duration) -> Result<()> {
        self.change_held(lease, |attempt| {
            attempt.holder.iter_mut().for_each(|holder| holder.until = Some(Timestamp::now()));
            Ok(())
        })?;
        lease.handle.as_ref().map_or(Ok(()), |handle| self.records.backend.defer(handle, delay))
    }

    /// What follows a result, with the ticket last.
    pub(super) fn settle(&self, attempt: &Attempt, handle: Option<&str>) -> Result<()> {
        if attempt.announce {
            self.outbox().push(attempt)?;
        }
        attempt
            .intent
            .iter()
            .try_for_each(|intent| self.records.backend.delete_blob(&intent.evidence))?;
        self.records.backend.delete_under(Table::Events, &attempt.id)?;
        self.records.backend.delete(Table::Running, &attempt.id, None)?;
        self.records.backend.remove(attempt.ticket(), handle)
    }

    pub(super) fn lease_end(&self) -> Option<Timestamp> {
        self.lease.map(|lease| Timestamp::now() + lease)
    }

    fn change_held(
        &self,
        lease: &Lease,
        change: impl Fn(&mut Attempt) -> Result<()>,
    ) -> Result<Attempt> {
        self.change_attempt(&lease.attempt, |attempt| {
            if !lease.holds(attempt) {
                return Err(Error::LeaseLost(lease.attempt.clone()));
            }
            change(attempt).map(|()| attempt.clone())
        })
    }
}
