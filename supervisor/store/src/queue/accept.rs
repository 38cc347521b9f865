//! Taking an attempt in, once.

use std::sync::PoisonError;

use evidence::Action;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Attempt, State};
use crate::backend::Table;
use crate::error::{Result, conflict, invalid};
use crate::names::{hashed, is_word};
use crate::records::{decode, encode};
use crate::{Labels, Store};

const MAX_IDEMPOTENCY_KEY: usize = 255;
/// Each set of labels has a consumer, whose name holds them all.
const MAX_LABELS: usize = 8;

#[derive(Clone, Copy)]
pub struct NewAttempt<'a> {
    /// Sorts by time.
    pub id: &'a str,
    pub caller: &'a str,
    pub repo: &'a str,
    pub labels: &'a Labels,
    /// Opaque here. It is sealed, and erased when the attempt finishes.
    pub request: &'a Value,
    pub idempotency: Option<Idempotency<'a>>,
    /// It is refused if this many are queued already, unless its repository has few of them.
    pub max_queued: u64,
}

#[derive(Clone, Copy)]
pub struct Idempotency<'a> {
    pub key: &'a str,
    /// What the caller sent, without anything generated for this request, such as an id.
    pub body: &'a [u8],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewSession {
    /// Sorts by time.
    pub id: String,
    /// The default is `runnerd/` and the session's id.
    pub branch: Option<String>,
    pub token_cap: Option<u64>,
}

/// The ids to answer with: those of the first request, if this one repeats it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    pub attempt: String,
    pub session: Option<String>,
}

pub(crate) enum Route<'a> {
    Attempt,
    Session(&'a NewSession),
    Message { session: &'a str },
}

/// A ticket's body: enough to write the attempt's record and its session's.
#[derive(Serialize, Deserialize)]
pub(crate) struct TicketBody {
    pub(crate) attempt: Attempt,
    pub(crate) request: Value,
    pub(crate) starts: Option<NewSession>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct IdempotencyRecord {
    fingerprint: String,
    accepted: Accepted,
}

impl Store {
    /// Accepts an attempt of no session, and audits the dispatch. On return it is durable.
    pub fn enqueue(&self, attempt: &NewAttempt<'_>) -> Result<Accepted> {
        self.accept(attempt, &Route::Attempt)
    }

    pub(crate) fn accept(&self, new: &NewAttempt<'_>, route: &Route<'_>) -> Result<Accepted> {
        let (session, purpose) = match route {
            Route::Attempt => (None, "attempt"),
            Route::Session(session) => (Some(session.id.clone()), "session"),
            Route::Message { session } => (Some((*session).to_owned()), *session),
        };
        let mut accepted = Accepted { attempt: new.id.to_owned(), session };
        let keyed = check(new, &accepted)?.map(|Idempotency { key, body }| {
            (
                hashed(format!("{}\n{key}", new.caller)),
                hashed([purpose.as_bytes(), body].join(&b'\n')),
            )
        });
        let admission = self.admission.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((key, fingerprint)) = &keyed {
            accepted = self.records.update(
                Table::Idempotency,
                key,
                |record: &mut Option<IdempotencyRecord>| match record {
                    Some(earlier) if earlier.fingerprint == *fingerprint => {
                        Ok(earlier.accepted.clone())
                    }
                    Some(earlier) => conflict(format!(
                        "the idempotency key was used for another request ({}); use a new key",
                        earlier.accepted.attempt
                    )),
                    None => {
                        self.check_room(new, route)?;
                        *record = Some(IdempotencyRecord {
                            fingerprint: fingerprint.clone(),
                            accepted: accepted.clone(),
                        });
                        Ok(accepted.clone())
                    }
                },
            )?;
        } else {
            self.check_room(new, route)?;
        }
        let ticket = ticket_body(new, route, &accepted, keyed.map(|(key, _)| key));
        // The first request with this key may have died at any step, so a repeat takes them again.
        let is_new = accepted.attempt == new.id
            || self.records.backend.get(Table::Attempts, &accepted.attempt)?.is_none();
        if is_new {
            // First, so that nothing runs which the audit log lacks.
            let action =
                Action::Dispatched { repo: new.repo.to_owned(), session: accepted.session.clone() };
            self.audit(new.caller, Some(&accepted.attempt), action)?;
            self.push(&ticket)?;
        }
        drop(admission);
        self.write_records(&ticket)?;
        Ok(accepted)
    }

    pub(crate) fn push(&self, ticket: &TicketBody) -> Result<()> {
        let sealed = self.records.key.seal(&context(&ticket.attempt.id), &encode(ticket)?)?;
        self.records.backend.push(ticket.attempt.ticket(), &sealed)
    }

    pub(crate) fn open_ticket(&self, attempt: &str, sealed: &[u8]) -> Result<TicketBody> {
        decode(&context(attempt), &self.records.key.open(&context(attempt), sealed)?)
    }

    /// Both the acceptor and the taker call it, and the second changes nothing.
    pub(super) fn write_records(&self, ticket: &TicketBody) -> Result<Attempt> {
        let attempt = self.records.update(Table::Attempts, &ticket.attempt.id, |record| {
            Ok(record.get_or_insert_with(|| ticket.attempt.clone()).clone())
        })?;
        self.join_session(ticket)?;
        Ok(attempt)
    }

    fn check_room(&self, new: &NewAttempt<'_>, route: &Route<'_>) -> Result<()> {
        if let Route::Message { session } = route {
            self.check_session_room(session)?;
        }
        if self.records.backend.tickets()? < new.max_queued {
            return Ok(());
        }
        self.check_share(new.repo, new.max_queued)
    }
}

fn check<'a>(new: &NewAttempt<'a>, ids: &Accepted) -> Result<Option<Idempotency<'a>>> {
    if let Some(id) = ids.session.iter().chain([&ids.attempt]).find(|id| !is_word(id)) {
        return invalid(format!("{id:?} is not an id"));
    }
    if new.labels.iter().count() > MAX_LABELS {
        return invalid(format!("an attempt can need at most {MAX_LABELS} labels"));
    }
    if new.idempotency.is_some_and(|given| !(1..=MAX_IDEMPOTENCY_KEY).contains(&given.key.len())) {
        return invalid(format!("an idempotency key has 1 to {MAX_IDEMPOTENCY_KEY} bytes"));
    }
    Ok(new.idempotency)
}

fn ticket_body(
    new: &NewAttempt<'_>,
    route: &Route<'_>,
    ids: &Accepted,
    idempotency: Option<String>,
) -> TicketBody {
    let attempt = Attempt {
        id: ids.attempt.clone(),
        session: ids.session.clone(),
        caller: new.caller.to_owned(),
        repo: new.repo.to_owned(),
        labels: new.labels.clone(),
        state: State::Queued,
        accepted: Timestamp::now(),
        idempotency,
        ..Attempt::default()
    };
    let starts = match route {
        Route::Session(session) => Some((*session).clone()),
        _ => None,
    };
    TicketBody { attempt, request: new.request.clone(), starts }
}

fn context(attempt: &str) -> String {
    format!("queue/{attempt}")
}
