//! Finds the logs that have changed, mostly without looking at the others.

use std::time::Duration;

use crate::error::Result;
use crate::index::{Index, file_stamp, is_attempt_id, lock};
use crate::integrity::Signers;
use crate::listing::list;

/// How often a process that keeps running should call [`Index::check_every_log`].
pub const CHECK_EVERY: Duration = Duration::from_secs(60);
/// A first build that is interrupted keeps what it had committed.
const ATTEMPTS_PER_COMMIT: usize = 1000;
/// Looking at this many logs takes a few milliseconds.
const FEW_ATTEMPTS: usize = 2000;

impl Index {
    /// Takes in new attempts and new events, and forgets the attempts that retention has removed.
    ///
    /// Among many attempts, a log is looked at only if it is new, unfinished, marked as running, or
    /// ends in a push that can be tried again. Returns whether it looked at all of them.
    pub fn refresh(&mut self) -> Result<bool> {
        let lock = lock(&self.state_dir)?;
        let are_few = self.follow_listing()? <= FEW_ATTEMPTS;
        let mut watched: Vec<String> =
            (self.db.prepare("SELECT id FROM attempts WHERE watched")?)
                .query_map([], |row| row.get(0))?
                .collect::<Result<_, _>>()?;
        watched.extend(list(&self.state_dir.join("running"))?.into_iter().map(|(id, _)| id));
        watched.sort();
        watched.dedup();
        self.ingest_all(&watched)?;
        drop(lock);
        are_few.then(|| self.check_every_log()).transpose().map(|_| are_few)
    }

    /// Finds the logs that have been edited, cut or deleted since they were read.
    pub fn check_every_log(&self) -> Result<()> {
        let logs = (self.db.prepare("SELECT id, stamp FROM attempts WHERE NOT watched")?)
            .query_map([], |row| row.try_into())?
            .collect::<Result<Vec<_>, _>>()?;
        self.check_logs(logs).map(drop)
    }

    /// [`Self::refresh`] for one attempt alone.
    pub fn refresh_attempt(&mut self, id: &str) -> Result<()> {
        let _lock = lock(&self.state_dir)?;
        self.ingest_all(Vec::from_iter(is_attempt_id(id).then(|| id.to_owned())).as_slice())
    }

    /// Reads the logs that no longer have these stamps, and says whether there were any.
    pub(crate) fn check_logs(&self, logs: Vec<(String, Option<i64>)>) -> Result<bool> {
        let mut changed = Vec::new();
        for (id, stamp) in logs {
            if file_stamp(&self.log_path(&id))?.map(|(_, now)| now) != stamp {
                changed.push(id);
            }
        }
        if changed.is_empty() {
            return Ok(false);
        }
        let _lock = lock(&self.state_dir)?;
        self.ingest_all(&changed).map(|()| true)
    }

    fn ingest_all(&self, ids: &[String]) -> Result<()> {
        let signers = Signers::new();
        for batch in ids.chunks(ATTEMPTS_PER_COMMIT) {
            let transaction = self.db.unchecked_transaction()?;
            batch.iter().try_for_each(|id| self.ingest(id, &signers))?;
            transaction.commit()?;
        }
        Ok(())
    }
}
