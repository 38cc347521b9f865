//! Forgetting finished attempts, with their idempotency keys and blobs.

use jiff::Timestamp;

use super::Attempt;
use crate::backend::{Order, Table};
use crate::{Result, Store};

const FIRST_BATCH: usize = 16;

impl Store {
    /// Forgets the attempts that finished before `cutoff`. A session goes whole, once all its
    /// attempts are that old. Returns their number.
    pub fn forget_before(&self, cutoff: Timestamp) -> Result<usize> {
        self.forget_oldest(
            |next| Ok(next.accepted < cutoff),
            |attempt, _| attempt.finished.is_some_and(|time| time < cutoff),
        )
    }

    /// Forgets the oldest attempts that finished before `cutoff`, until the blobs fit in `bytes`. A
    /// session goes whole, in its last attempt's turn. Returns their number.
    pub fn forget_beyond(&self, bytes: u64, cutoff: Timestamp) -> Result<usize> {
        let is_over = || self.records.backend.blob_bytes().map(|used| used > bytes);
        let forgotten = self.forget_oldest(
            |next| Ok(next.accepted < cutoff && is_over()?),
            |it, reached| it.finished.is_some_and(|time| time < cutoff) && it.id <= reached.id,
        )?;
        if is_over()? {
            tracing::warn!("the shared evidence is still larger than fleet.evidence_size");
        }
        Ok(forgotten)
    }

    /// `is_old` gets an attempt, and the one that the search has reached.
    fn forget_oldest(
        &self,
        goes_on: impl Fn(&Attempt) -> Result<bool>,
        is_old: impl Fn(&Attempt, &Attempt) -> bool,
    ) -> Result<usize> {
        let mut forgotten = 0;
        for id in self.records.keys(Table::Attempts, Order::Ascending, None, FIRST_BATCH) {
            let Some(next) = self.records.get::<Attempt>(Table::Attempts, &id?)? else { continue };
            if !goes_on(&next)? {
                break;
            }
            if !is_old(&next, &next) {
                continue;
            }
            let members = match &next.session {
                Some(session) => self.forget_session(session, |it| is_old(it, &next))?,
                None => Some(Vec::new()),
            };
            let Some(members) = members else { continue };
            for attempt in members.iter().filter(|it| it.id != next.id).chain([&next]) {
                self.forget(attempt)?;
                forgotten += 1;
            }
        }
        Ok(forgotten)
    }

    fn forget(&self, attempt: &Attempt) -> Result<()> {
        // A ticket or a key that outlived the record would bring the attempt back.
        self.records.backend.remove(attempt.ticket(), None)?;
        if let Some(key) = &attempt.idempotency {
            self.records.backend.delete(Table::Idempotency, key, None)?;
        }
        let intent = attempt.intent.iter().flat_map(|intent| [&intent.commit, &intent.evidence]);
        intent
            .chain(&attempt.evidence)
            .try_for_each(|blob| self.records.backend.delete_blob(blob))?;
        self.records.backend.delete(Table::Attempts, &attempt.id, None)
    }
}
