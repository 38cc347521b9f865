//! Repositories take turns, so that one with many attempts holds up no other and cannot fill the queue.
//!
//! Both backends deliver in order of arrival. So an attempt whose turn it is gets taken without a
//! delivery, as for a cancel. Each host keeps its own count of turns.

use std::collections::{BTreeSet, HashMap};
use std::sync::{MutexGuard, PoisonError};

use super::Attempt;
use crate::backend::Table;
use crate::error::{Error, Result};
use crate::{Labels, Store};

#[derive(Default)]
pub(crate) struct Turns {
    /// The attempts in the queue, as they were first read.
    known: HashMap<String, Attempt>,
    /// The number of each repository's last turn, while it has an attempt in the queue.
    last: HashMap<String, u64>,
    count: u64,
}

impl Store {
    /// The attempts that are queued or running.
    pub fn unfinished(&self) -> Result<BTreeSet<String>> {
        Ok(self.records.backend.ticket_ids()?.into_iter().collect())
    }

    pub fn running(&self) -> Result<BTreeSet<String>> {
        Ok(self.records.all_keys(Table::Running)?.into_iter().collect())
    }

    /// The oldest attempt of the repository whose turn it is, unless that is the oldest of all.
    pub(super) fn out_of_order(&self, offered: &Labels) -> Result<Option<Attempt>> {
        let mut waiting = self.waiting()?;
        waiting.retain(|it| it.labels.iter().all(|label| offered.iter().any(|ours| ours == label)));
        let turns = self.turns();
        let next = waiting.iter().enumerate().min_by_key(|(_, it)| turns.last.get(&it.repo));
        Ok(next.filter(|(place, _)| *place > 0).map(|(_, attempt)| attempt.clone()))
    }

    pub(super) fn count_turn(&self, repo: &str) {
        let turns = &mut *self.turns();
        turns.count += 1;
        turns.last.insert(repo.into(), turns.count);
    }

    /// A full queue still takes a tenth as many from each other repository, up to twice its size.
    pub(super) fn check_share(&self, repo: &str, max_queued: u64) -> Result<()> {
        let queued = self.depth()?.queued;
        if queued < max_queued {
            return Ok(());
        }
        let own = self.waiting()?.iter().filter(|attempt| attempt.repo == repo).count() as u64;
        let has_room = own < max_queued.div_ceil(10) && queued < 2 * max_queued;
        has_room.then_some(()).ok_or(Error::QueueFull(queued))
    }

    /// Oldest first.
    fn waiting(&self) -> Result<Vec<Attempt>> {
        let unfinished = self.unfinished()?;
        let running = if unfinished.is_empty() { BTreeSet::new() } else { self.running()? };
        let Turns { known, last, .. } = &mut *self.turns();
        known.retain(|id, _| unfinished.contains(id));
        for id in &unfinished {
            // One whose record is not written yet, or cannot be read, is left to its delivery.
            if !known.contains_key(id)
                && let Ok(Some(attempt)) = self.records.get(Table::Attempts, id)
            {
                known.insert(id.clone(), attempt);
            }
        }
        let repos: BTreeSet<_> = known.values().map(|attempt| &attempt.repo).collect();
        last.retain(|repo, _| repos.contains(repo));
        Ok(unfinished.difference(&running).filter_map(|id| known.get(id).cloned()).collect())
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
