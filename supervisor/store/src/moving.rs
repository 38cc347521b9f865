//! Moving one host's store into a fleet's. It only adds, so a move that was cut short can be repeated.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::backend::Table;
use crate::error::{Result, conflict};
use crate::{Attempt, Labels, State, Store};

/// How much the host had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Moved {
    pub repos: usize,
    pub tokens: usize,
    pub sessions: usize,
    pub attempts: usize,
    pub queued: usize,
}

impl Store {
    /// `evidence` stores a finished attempt's evidence in the fleet, if there is any, and names the
    /// blob. Queued attempts leave this store. Where both have a memory key or a claim, the fleet's stays.
    pub fn move_into(
        &self,
        fleet: &Self,
        author: &str,
        evidence: impl Fn(&str) -> Result<Option<String>>,
    ) -> Result<Moved> {
        self.check_at_rest()?;
        let (tokens, repos) = (self.api_tokens().by_hash()?, self.repos()?);
        tokens.iter().try_for_each(|(hash, token)| fleet.api_tokens().add(hash, token))?;
        for repo in &repos {
            let theirs = fleet.memories().get(&repo.id)?;
            fleet.memories().edit(
                repo,
                &theirs,
                &self.memories().get(&repo.id)?.beneath(&theirs),
                author,
            )?;
            fleet.claims().adopt(repo, &self.claims().list(&repo.id, None)?, author)?;
        }
        let attempts = self.records.all_keys(Table::Attempts)?;
        for id in &attempts {
            let mut attempt = self.attempt(id)?;
            if fleet.records.get::<Attempt>(Table::Attempts, id)?.is_none() {
                attempt.evidence =
                    if attempt.state == State::Finished { evidence(id)? } else { None };
                fleet.records.put(Table::Attempts, id, &attempt, None)?;
            }
        }
        let sessions = self.copy(Table::Sessions, fleet)?;
        self.copy(Table::Idempotency, fleet)?;
        self.copy(Table::Webhooks, fleet)?;
        self.records
            .all_keys(Table::Webhooks)?
            .iter()
            .try_for_each(|key| self.records.backend.delete(Table::Webhooks, key, None))?;

        // Last, since the fleet starts on them at once.
        let mut queued = 0;
        while let Some(delivery) = self.records.backend.pull(&Labels::default(), Duration::ZERO)? {
            let ticket = self.open_ticket(&delivery.attempt, &delivery.body)?;
            fleet.push(&ticket)?;
            self.records.backend.remove(ticket.attempt.ticket(), Some(&delivery.handle))?;
            queued += 1;
        }
        Ok(Moved {
            repos: repos.len(),
            tokens: tokens.len(),
            sessions,
            attempts: attempts.len(),
            queued,
        })
    }

    /// Only the daemon that ran an attempt can finish it.
    pub fn check_at_rest(&self) -> Result<()> {
        if let running @ 1.. = self.depth()?.running {
            return conflict(format!(
                "{running} attempts were running when the daemon stopped; start it without [fleet], \
                 run `runnerd drain`, and move again"
            ));
        }
        Ok(())
    }

    fn copy(&self, table: Table, fleet: &Self) -> Result<usize> {
        let keys = self.records.all_keys(table)?;
        for key in &keys {
            if let Some(record) = self.records.get::<Value>(table, key)? {
                fleet.records.put(table, key, &record, None)?;
            }
        }
        Ok(keys.len())
    }
}
