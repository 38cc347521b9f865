//! A series of attempts on one branch, under one policy and one token cap.
//!
//! What changes from attempt to attempt is derived from their results, so nothing is counted twice.

use evidence::{Outcome, PullRequest, SessionTotals};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::Table;
use crate::error::{Error, Result, conflict};
use crate::queue::{Route, TicketBody};
use crate::{Accepted, Attempt, NewAttempt, NewSession, Page, Pin, State, Store, Tokens};

const MAX_ATTEMPTS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Session {
    pub id: String,
    pub repo: String,
    pub caller: String,
    pub branch: String,
    pub created: Timestamp,
    pub token_cap: Option<u64>,
    /// The first attempt's, which later attempts take their options and secrets from.
    pub request: Value,
    pub pin: Option<Pin>,
    pub last_commit: Option<String>,
    pub pull_request: Option<PullRequest>,
    /// Pending until a later attempt has run.
    pub question: Option<String>,
    /// Of the attempts with a result, and of lost tries. Files and lines count where published.
    pub totals: SessionTotals,
    /// In order.
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    repo: String,
    caller: String,
    branch: String,
    created: Timestamp,
    token_cap: Option<u64>,
    request: Value,
    attempts: Vec<String>,
}

impl Store {
    /// Creates the session and queues its first attempt.
    pub fn start_session(
        &self,
        session: &NewSession,
        attempt: &NewAttempt<'_>,
    ) -> Result<Accepted> {
        self.accept(attempt, &Route::Session(session))
    }

    /// Queues the session's next attempt.
    pub fn continue_session(&self, id: &str, attempt: &NewAttempt<'_>) -> Result<Accepted> {
        self.accept(attempt, &Route::Message { session: id })
    }

    pub fn session(&self, id: &str) -> Result<Session> {
        self.find_session(id)?.ok_or_else(|| missing(id))
    }

    pub fn sessions(&self, after: Option<&str>, size: usize) -> Result<Page<Session>> {
        self.records.page(Table::Sessions, after, size, |id| self.find_session(id))
    }

    pub(crate) fn check_session_room(&self, id: &str) -> Result<()> {
        let record: Record = self.records.get(Table::Sessions, id)?.ok_or_else(|| missing(id))?;
        if record.attempts.len() >= MAX_ATTEMPTS {
            return conflict(format!(
                "session {id} has had {MAX_ATTEMPTS} attempts; start a new one"
            ));
        }
        Ok(())
    }

    pub(crate) fn join_session(&self, ticket: &TicketBody) -> Result<()> {
        let TicketBody { attempt, request, starts } = ticket;
        let Some(id) = &attempt.session else { return Ok(()) };
        self.records.update(Table::Sessions, id, |record| {
            if let Some(new) = starts {
                record.get_or_insert_with(|| Record {
                    repo: attempt.repo.clone(),
                    caller: attempt.caller.clone(),
                    branch: new.branch.clone().unwrap_or_else(|| format!("runnerd/{id}")),
                    created: attempt.accepted,
                    token_cap: new.token_cap,
                    request: request.clone(),
                    attempts: Vec::new(),
                });
            }
            if let Some(record) =
                record.as_mut().filter(|record| !record.attempts.contains(&attempt.id))
            {
                record.attempts.push(attempt.id.clone());
            }
            Ok(())
        })
    }

    /// How many earlier attempts of its session have yet to finish.
    pub fn ahead_of(&self, attempt: &Attempt) -> Result<u32> {
        let Some(id) = &attempt.session else { return Ok(0) };
        let Some(record) = self.records.get::<Record>(Table::Sessions, id)? else { return Ok(0) };
        let mut ahead = 0;
        for earlier in record.attempts.iter().rev().skip_while(|id| **id != attempt.id).skip(1) {
            match self.attempt(earlier)? {
                // One that was cancelled may have finished out of turn.
                Attempt { state: State::Finished, cancel_requested: true, .. } => {}
                Attempt { state: State::Finished, .. } => break,
                _ => ahead += 1,
            }
        }
        Ok(ahead)
    }

    /// Forgets a session if all its attempts are old. Once it is gone, returns those attempts.
    pub(crate) fn forget_session(
        &self,
        id: &str,
        is_old: impl Fn(&Attempt) -> bool,
    ) -> Result<Option<Vec<Attempt>>> {
        let mut members = Vec::new();
        let Some((record, revision)) = self.records.get_revision::<Record>(Table::Sessions, id)?
        else {
            return Ok(Some(members));
        };
        for attempt in record.attempts.iter().rev() {
            match self.records.get(Table::Attempts, attempt)? {
                Some(attempt) if !is_old(&attempt) => return Ok(None),
                attempt => members.extend(attempt),
            }
        }
        self.records.backend.delete(Table::Sessions, id, Some(revision))?;
        Ok(self.records.backend.get(Table::Sessions, id)?.is_none().then_some(members))
    }

    fn find_session(&self, id: &str) -> Result<Option<Session>> {
        let Some(record) = self.records.get::<Record>(Table::Sessions, id)? else {
            return Ok(None);
        };
        let Record { repo, caller, branch, created, token_cap, request, attempts } = record;
        let mut session = Session {
            id: id.to_owned(),
            repo,
            caller,
            branch,
            created,
            token_cap,
            request,
            ..Session::default()
        };
        for id in attempts {
            session.count(self.attempt(&id)?);
        }
        Ok(Some(session))
    }
}

impl Session {
    pub fn tokens_spent(&self) -> u64 {
        self.totals.input_tokens.saturating_add(self.totals.output_tokens)
    }

    fn count(&mut self, attempt: Attempt) {
        self.spend(attempt.lost_tokens);
        if let Some(result) = &attempt.result {
            self.spend(result.tokens);
            let totals = &mut self.totals;
            totals.attempts += 1;
            if let Some(publication) = &result.publication {
                totals.files_edited = totals.files_edited.saturating_add(result.files_edited);
                totals.lines_changed = totals.lines_changed.saturating_add(result.lines_changed);
                self.last_commit = Some(publication.commit.clone());
                self.pull_request = publication.pull_request.clone().or(self.pull_request.take());
            }
            // A rejected attempt pins nothing.
            if result.outcome != Outcome::Rejected && result.pin.is_some() {
                self.pin = self.pin.take().or_else(|| result.pin.clone());
            }
            if result.agent_ran {
                self.question.clone_from(&result.question);
            }
        }
        self.attempts.push(attempt);
    }

    fn spend(&mut self, tokens: Tokens) {
        self.totals.input_tokens = self.totals.input_tokens.saturating_add(tokens.input);
        self.totals.output_tokens = self.totals.output_tokens.saturating_add(tokens.output);
    }
}

fn missing(id: &str) -> Error {
    Error::NotFound(format!("session {id:?}"))
}
