//! Repositories take turns, so that one with many attempts holds up no other and cannot fill the queue.
//!
//! Both backends deliver in order of arrival. So an attempt whose turn it is gets taken without a
//! delivery, as for a cancel. Each host keeps its own count of turns.

use std::collections::BTreeSet;
use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Attempt, Holder};
use crate::backend::Table;
use crate::error::{Error, Result};
use crate::turns::{Turns, Unfinished};
use crate::{Labels, Store};

const SEARCH_EVERY: Duration = Duration::from_secs(5);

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
        let (mut unfinished, running) = self.look()?;
        let mut sessions = BTreeSet::new();
        unfinished.retain(|it| {
            let is_first = it.session.clone().is_none_or(|session| sessions.insert(session));
            is_first && !running.contains(&it.id) && it.labels.are_among(offered)
        });
        let turns = self.turns();
        let next = unfinished.iter().enumerate().min_by_key(|(_, it)| turns.last.get(&it.repo));
        let id = next.filter(|(place, _)| *place > 0).map(|(_, attempt)| &attempt.id);
        id.map_or(Ok(None), |id| self.records.get(Table::Attempts, id))
    }

    /// An attempt that was taken without a delivery, and whose holder is gone. Its ticket may be far
    /// back in the queue. It reads every running attempt, so it does nothing for a while if it finds none.
    pub(super) fn orphan(&self, offered: &Labels) -> Result<Option<Attempt>> {
        if self.turns().searched.is_some_and(|then| then.elapsed() < SEARCH_EVERY) {
            return Ok(None);
        }
        let is_gone = |holder: &Holder| match holder.until {
            Some(until) => until < Timestamp::now(),
            None => *holder.process != *self.process,
        };
        for id in self.running()? {
            if let Ok(attempt) = self.attempt(&id)
                && attempt.result.is_none()
                && attempt.holder.as_ref().is_some_and(|it| it.is_undelivered && is_gone(it))
                && attempt.labels.are_among(offered)
                && self.records.backend.peek(attempt.ticket())?.is_some()
            {
                return Ok(Some(attempt));
            }
        }
        self.turns().searched = Some(Instant::now());
        Ok(None)
    }

    pub(super) fn count_turn(&self, repo: &str) {
        let turns = &mut *self.turns();
        turns.count += 2;
        turns.last.insert(repo.into(), turns.count);
    }

    /// A full queue still takes a tenth as many from each other repository, up to twice its size.
    pub(super) fn check_share(&self, repo: &str, max_queued: u64) -> Result<()> {
        let queued = self.depth()?.queued;
        if queued < max_queued {
            return Ok(());
        }
        let (unfinished, running) = self.look()?;
        let own =
            unfinished.iter().filter(|it| it.repo == repo && !running.contains(&it.id)).count()
                as u64;
        let has_room = own < max_queued.div_ceil(10) && queued < 2 * max_queued;
        has_room.then_some(()).ok_or(Error::QueueFull(queued))
    }

    /// The attempts in the queue, oldest first, and those of them that are running.
    fn look(&self) -> Result<(Vec<Unfinished>, BTreeSet<String>)> {
        let unfinished = self.unfinished()?;
        let running = if unfinished.is_empty() { BTreeSet::new() } else { self.running()? };
        let Turns { known, last, count, .. } = &mut *self.turns();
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
        // A newcomer goes before the one that was served last, and after all that have waited longer.
        repos.into_iter().for_each(|repo| _ = last.entry(repo.clone()).or_insert(*count - 1));
        Ok((unfinished.iter().filter_map(|id| known.get(id).cloned()).collect(), running))
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
