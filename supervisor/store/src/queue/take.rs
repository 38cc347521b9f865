//! Taking an attempt out of the queue, to run it or to cancel it.

use std::time::{Duration, Instant};

use evidence::Action;
use jiff::Timestamp;
use serde_json::Value;

use super::{Attempt, Holder, Lease, State, Tokens};
use crate::backend::{Delivery, Table};
use crate::names::random_word;
use crate::{Labels, Result, Store};

const RECHECK: Duration = Duration::from_millis(500);
const AFTER_ERROR: Duration = Duration::from_secs(5);

/// An attempt that its taker must bring to [`Store::finish`].
pub struct Taken {
    pub attempt: Attempt,
    pub request: Value,
    pub lease: Lease,
    /// An earlier holder had it and is gone.
    pub abandoned: bool,
}

/// What a cancel found.
pub enum Cancelled {
    /// It will never run. The caller gives it a receipt and finishes it.
    Queued(Box<Taken>),
    /// Its holder will see the request, and stop it.
    Running,
    Finished,
}

enum Step {
    Take { attempt: Box<Attempt>, abandoned: bool },
    Wait(Duration),
    Settle(Box<Attempt>),
}

impl Store {
    /// An attempt that may run on a host with these labels, if one comes within `wait`. Repositories
    /// take turns, and a session's attempts run one at a time, in order. One that comes when it is no longer `wanted` stays queued.
    pub fn take(
        &self,
        offered: &Labels,
        wait: Duration,
        wanted: impl Fn() -> bool,
    ) -> Result<Option<Taken>> {
        let deadline = Instant::now() + wait;
        let next =
            self.orphan(offered)?.map_or_else(|| self.out_of_order(offered), |it| Ok(Some(it)))?;
        if let Some(attempt) = next.filter(|_| wanted()) {
            // Also if it cannot start, so that it does not keep the turn.
            self.count_turn(&attempt.repo);
            if let Some(taken) = self.take_undelivered(&attempt)? {
                return Ok(Some(taken));
            }
        }
        while let Some(delivery) = self
            .records
            .backend
            .pull(offered, deadline.saturating_duration_since(Instant::now()))?
        {
            if !wanted() {
                return self.records.backend.defer(&delivery.handle, Duration::ZERO).map(|()| None);
            }
            match self.consider(&delivery) {
                Ok(None) if Instant::now() < deadline + RECHECK => {}
                Ok(taken) => return Ok(taken),
                Err(error) => {
                    // One bad ticket must not hold up those behind it.
                    self.records.backend.defer(&delivery.handle, AFTER_ERROR)?;
                    return Err(error);
                }
            }
        }
        Ok(None)
    }

    /// Queues again the attempts that were delivered, and that nobody has held for two leases, as
    /// when a consumer loses track of a delivery in a restart. One host of a fleet does it in each
    /// lease, and for the others this returns at once.
    pub fn requeue_stranded(&self) -> Result<Vec<String>> {
        let Some(lease) = self.lease else { return Ok(Vec::new()) };
        let now = Timestamp::now();
        if !self.take_turn("last-patrol", lease)? {
            return Ok(Vec::new());
        }
        // A mark that arrives after its writer has given up would falsify the queue's depth.
        self.sweep_table(Table::Running)?;
        let is_stranded = |id: &str| {
            let Some(attempt) = self.records.get::<Attempt>(Table::Attempts, id)? else {
                return Ok(true);
            };
            let since =
                attempt.holder.as_ref().and_then(|holder| holder.until).unwrap_or(attempt.accepted);
            Ok(since + 2 * lease < now && self.ahead_of(&attempt)? == 0)
        };
        self.records.backend.requeue(&is_stranded)
    }

    /// Audits the cancel, unless the attempt had finished.
    pub fn cancel(&self, id: &str, author: &str) -> Result<Cancelled> {
        let before = self.attempt(id)?;
        if before.state == State::Finished {
            return Ok(Cancelled::Finished);
        }
        // All that can fail comes first: once the attempt is held, the caller must get it.
        let sealed = self.records.backend.peek(before.ticket())?;
        let ticket = sealed.map(|sealed| self.open_ticket(id, &sealed)).transpose()?;
        self.audit(author, Some(id), Action::Cancelled)?;
        let lease = Lease::new(id, random_word(), None);
        let attempt = self.change_attempt(id, |attempt| {
            attempt.cancel_requested |= attempt.state != State::Finished;
            if attempt.state == State::Queued {
                self.hold(attempt, &lease);
            }
            Ok(attempt.clone())
        })?;
        if attempt.state == State::Finished {
            return Ok(Cancelled::Finished);
        }
        if !lease.holds(&attempt) {
            return Ok(Cancelled::Running);
        }
        self.count_as_running(&attempt);
        let request = ticket.map(|ticket| ticket.request).unwrap_or_default();
        Ok(Cancelled::Queued(Taken { attempt, request, lease, abandoned: false }.into()))
    }

    /// Its ticket is delivered all the same, and then waits for the result or takes over.
    fn take_undelivered(&self, attempt: &Attempt) -> Result<Option<Taken>> {
        let Some(sealed) = self.records.backend.peek(attempt.ticket())? else { return Ok(None) };
        let ticket = self.open_ticket(&attempt.id, &sealed)?;
        if self.ahead_of(&self.write_records(&ticket)?)? > 0 {
            return Ok(None);
        }
        let lease = Lease::new(&attempt.id, random_word(), None);
        let step = self.change_attempt(&attempt.id, |attempt| Ok(self.step(attempt, &lease)))?;
        let Step::Take { attempt, abandoned } = step else { return Ok(None) };
        self.count_as_running(&attempt);
        Ok(Some(Taken { attempt: *attempt, request: ticket.request, lease, abandoned }))
    }

    fn consider(&self, delivery: &Delivery) -> Result<Option<Taken>> {
        let ticket = self.open_ticket(&delivery.attempt, &delivery.body)?;
        let recorded = self.write_records(&ticket)?;
        let ahead = if recorded.state == State::Queued { self.ahead_of(&recorded)? } else { 0 };
        let lease = Lease::new(&delivery.attempt, random_word(), Some(delivery.handle.clone()));
        let step = match ahead {
            0 => {
                self.change_attempt(&delivery.attempt, |attempt| Ok(self.step(attempt, &lease)))?
            }
            ahead => Step::Wait(RECHECK * ahead.min(10)),
        };
        match step {
            Step::Wait(delay) => self.records.backend.defer(&delivery.handle, delay).map(|()| None),
            Step::Settle(attempt) => self.settle(&attempt, Some(&delivery.handle)).map(|()| None),
            Step::Take { attempt, abandoned } => {
                self.count_as_running(&attempt);
                self.count_turn(&attempt.repo);
                Ok(Some(Taken { attempt: *attempt, request: ticket.request, lease, abandoned }))
            }
        }
    }

    /// The attempt is held already, and the mark serves only to count it.
    fn count_as_running(&self, attempt: &Attempt) {
        let mut marked = self.records.overwrite(Table::Running, &attempt.id, &());
        // Over a link that was cut, the mark can arrive after another host has finished the attempt.
        if attempt.has_lost_its_host() {
            marked = marked.and_then(|()| self.sweep_table(Table::Running));
        }
        if let Err(error) = marked {
            tracing::warn!(attempt = attempt.id, %error, "the attempt may be miscounted");
        }
    }

    fn step(&self, attempt: &mut Attempt, lease: &Lease) -> Step {
        if attempt.state == State::Finished {
            return Step::Settle(attempt.clone().into());
        }
        // A ticket can be delivered again while its holder is well, as when NATS elects a leader.
        match attempt.holder.as_ref().filter(|_| !lease.holds(attempt)) {
            Some(Holder { until: Some(until), .. }) if *until > Timestamp::now() => {
                return Step::Wait(until.duration_since(Timestamp::now()).unsigned_abs());
            }
            Some(Holder { until: None, process, .. }) if **process == *self.process => {
                return Step::Wait(RECHECK);
            }
            _ => {}
        }
        let abandoned = attempt.holder.is_some() && !lease.holds(attempt);
        if !lease.holds(attempt) {
            if let Some(lost) = attempt.holder.take().filter(|_| self.lease.is_some()) {
                attempt.lost_by.extend(attempt.host.take());
                if attempt.intent.is_none() {
                    attempt.lost_tokens = attempt.lost_tokens.plus(lost.spent);
                    attempt.tries += 1;
                }
            }
            attempt.tries = attempt.tries.max(1);
            self.hold(attempt, lease);
        }
        Step::Take { attempt: attempt.clone().into(), abandoned }
    }

    fn hold(&self, attempt: &mut Attempt, lease: &Lease) {
        attempt.state = State::Running;
        attempt.started = Some(Timestamp::now());
        attempt.host = Some(self.host.to_string());
        attempt.holder = Some(Holder {
            token: lease.token.clone(),
            process: self.process.to_string(),
            until: self.lease_end(),
            spent: Tokens::default(),
            is_undelivered: lease.handle.is_none(),
        });
    }
}
