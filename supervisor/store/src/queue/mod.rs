//! The daemon's attempts, from acceptance to result.
//!
//! An attempt is a ticket in the work queue, which holds its request, and a record, which holds its
//! state. The ticket is written first and removed last. So whatever a crash cuts short, the ticket
//! is delivered again, and its taker completes the rest. Only the record says who may act.

mod accept;
mod lease;
mod retention;
mod take;
mod turns;

use evidence::{Outcome, PolicyInForce, Publication, Publishing};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backend::{Table, Ticket};
use crate::error::{Error, Result, conflict};
use crate::{Labels, Page, Store};
pub use accept::{Accepted, Idempotency, NewAttempt, NewSession};
pub(crate) use accept::{Route, TicketBody};
pub use lease::Lease;
pub use take::{Cancelled, Taken};

evidence::string_enum! {
    /// Where an attempt is in the queue.
    #[derive(Default)]
    State {
        #[default]
        Queued = "queued",
        Running = "running",
        Finished = "finished",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: String,
    pub session: Option<String>,
    pub caller: String,
    pub repo: String,
    pub labels: Labels,
    pub state: State,
    pub accepted: Timestamp,
    /// When its latest try was taken.
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    /// The host that has it, or that finished it.
    pub host: Option<String>,
    /// How often it has been started.
    pub tries: u32,
    /// The hosts that lost it, in order.
    pub lost_by: Vec<String>,
    /// What the lost tries had spent when they last renewed their leases.
    pub lost_tokens: Tokens,
    pub cancel_requested: bool,
    pub intent: Option<Intent>,
    /// Present exactly when it has finished.
    pub result: Option<AttemptResult>,
    /// The blob that holds its evidence, in a fleet.
    pub evidence: Option<String>,
    pub(crate) holder: Option<Holder>,
    /// Whether its end is to be announced by a webhook.
    pub(crate) announce: bool,
    /// The key of its record of idempotency.
    pub(crate) idempotency: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Holder {
    token: String,
    process: String,
    /// Absent on a single host, where a lease lasts as long as its process.
    until: Option<Timestamp>,
    spent: Tokens,
    /// It took the attempt without its ticket's delivery.
    #[serde(default)]
    is_undelivered: bool,
}

/// The one commit that an attempt may ever publish. Once it is set, the attempt never runs again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub publishing: Publishing,
    /// The blob that holds the commit.
    pub commit: String,
    /// The blob that holds the evidence up to the gate's verdict.
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttemptResult {
    pub outcome: Outcome,
    pub error: Option<String>,
    pub tokens: Tokens,
    pub files_edited: u64,
    pub lines_changed: u64,
    pub publication: Option<Publication>,
    /// Whether an agent was given the task, and so the answer to an earlier question.
    pub agent_ran: bool,
    pub question: Option<String>,
    /// Present if it got as far as its policy.
    pub pin: Option<Pin>,
}

/// What a session's first attempt found, which holds for the session's life.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub first_commit: String,
    /// The commit that the policy was read from.
    pub policy_commit: String,
    pub policy: PolicyInForce,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Depth {
    pub queued: u64,
    pub running: u64,
}

impl Store {
    pub fn attempt(&self, id: &str) -> Result<Attempt> {
        self.records.get(Table::Attempts, id)?.ok_or_else(|| missing(id))
    }

    /// A page can be short, or empty, and still have a next.
    pub fn attempts(
        &self,
        after: Option<&str>,
        size: usize,
        wanted: impl Fn(&Attempt) -> bool,
    ) -> Result<Page<Attempt>> {
        self.records.page(Table::Attempts, after, size, |id| {
            Ok(self.records.get(Table::Attempts, id)?.filter(&wanted))
        })
    }

    /// What an attempt was asked, which is kept only until it finishes.
    pub fn request(&self, attempt: &Attempt) -> Result<Option<serde_json::Value>> {
        let sealed = self.records.backend.peek(attempt.ticket())?;
        sealed.map(|sealed| Ok(self.open_ticket(&attempt.id, &sealed)?.request)).transpose()
    }

    pub fn depth(&self) -> Result<Depth> {
        let running = self.records.backend.count(Table::Running)?;
        Ok(Depth { queued: self.records.backend.tickets()?.saturating_sub(running), running })
    }

    /// Replaces the result of a finished attempt whose push or pull request was tried again.
    pub fn amend(&self, id: &str, result: &AttemptResult, evidence: Option<&str>) -> Result<()> {
        let replaced = self.change_attempt(id, |attempt| {
            if attempt.state != State::Finished {
                return conflict(format!("attempt {id} has not finished; wait for it"));
            }
            attempt.result = Some(result.clone());
            Ok(std::mem::replace(&mut attempt.evidence, evidence.map(str::to_owned)))
        })?;
        let unused = replaced.filter(|old| Some(old.as_str()) != evidence);
        unused.map_or(Ok(()), |old| self.records.backend.delete_blob(&old))
    }

    pub(crate) fn change_attempt<T>(
        &self,
        id: &str,
        mut change: impl FnMut(&mut Attempt) -> Result<T>,
    ) -> Result<T> {
        self.records.update(Table::Attempts, id, |attempt| {
            change(attempt.as_mut().ok_or_else(|| missing(id))?)
        })
    }
}

impl Attempt {
    /// Whether the host of a fleet that took it has let its lease run out.
    pub fn has_lost_its_host(&self) -> bool {
        let until = self.holder.as_ref().and_then(|holder| holder.until);
        self.state == State::Running && until.is_some_and(|until| until < Timestamp::now())
    }

    pub(crate) fn ticket(&self) -> Ticket<'_> {
        Ticket { attempt: &self.id, labels: &self.labels }
    }
}

impl Tokens {
    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
        }
    }

    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl AttemptResult {
    /// An attempt that spent, changed and asked nothing.
    pub fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            error: None,
            tokens: Tokens::default(),
            files_edited: 0,
            lines_changed: 0,
            publication: None,
            agent_ran: false,
            question: None,
            pin: None,
        }
    }
}

fn missing(id: &str) -> Error {
    Error::NotFound(format!("attempt {id:?}"))
}
