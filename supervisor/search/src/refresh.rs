//! Finds the logs that are new, longer or gone, without looking at the others.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::error::{Result, during, if_present};
use crate::index::{Index, is_attempt_id, lock};

/// File times are coarse: a folder that changed this recently may change again and keep its time.
const SETTLING: Duration = Duration::from_secs(2);
/// A first build that is interrupted keeps what it had committed.
const ATTEMPTS_PER_COMMIT: usize = 1000;

impl Index {
    /// Takes in new attempts and new events, and forgets the attempts that were deleted.
    ///
    /// The folder of attempts is listed only if it has changed, and a log is looked at only if it is
    /// new, unfinished, marked as running, or ends in a push that can be tried again.
    pub fn refresh(&mut self) -> Result<()> {
        let _lock = lock(&self.state_dir)?;
        self.follow_listing()?;
        let mut watched = self.watched()?;
        watched.extend(list(&self.state_dir.join("running"))?.into_keys());
        watched.sort();
        watched.dedup();
        for batch in watched.chunks(ATTEMPTS_PER_COMMIT) {
            let transaction = self.db.unchecked_transaction()?;
            batch.iter().try_for_each(|id| self.ingest(id))?;
            transaction.commit()?;
        }
        Ok(())
    }

    /// [`Self::refresh`] for one attempt alone.
    pub fn refresh_attempt(&mut self, id: &str) -> Result<()> {
        if !is_attempt_id(id) {
            return Ok(());
        }
        let _lock = lock(&self.state_dir)?;
        let transaction = self.db.unchecked_transaction()?;
        self.ingest(id)?;
        Ok(transaction.commit()?)
    }

    fn follow_listing(&self) -> Result<()> {
        let folder = self.state_dir.join("attempts");
        let changed = fs::metadata(&folder).and_then(|folder| folder.modified());
        let changed = if_present(changed).map_err(during("read", &folder))?;
        let stamp = changed
            .filter(|time| time.elapsed().is_ok_and(|age| age > SETTLING))
            .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok())
            .map(|time| time.as_nanos().to_string());
        let listed: Option<String> =
            self.db.query_row("SELECT changed FROM listing", [], |row| row.get(0))?;
        if stamp.is_some() && stamp == listed {
            return Ok(());
        }
        let mut present = list(&folder)?;
        let transaction = self.db.unchecked_transaction()?;
        let mut gone = Vec::new();
        let mut statement = self.db.prepare("SELECT id, inode FROM attempts")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let (id, inode): (String, Option<i64>) = (row.get(0)?, row.get(1)?);
            match (present.get(&id), inode) {
                (Some(&now), Some(inode)) if now == inode => drop(present.remove(&id)),
                (Some(_), None) => {}
                _ => gone.push(id),
            }
        }
        gone.iter().try_for_each(|id| self.forget(id))?;
        let mut new = Vec::from_iter(present);
        new.sort();
        new.iter().try_for_each(|(id, inode)| self.register(id, Some(*inode)))?;
        self.db.execute("UPDATE listing SET changed = ?1 WHERE changed IS NOT ?1", [stamp])?;
        Ok(transaction.commit()?)
    }

    fn watched(&self) -> Result<Vec<String>> {
        let mut statement = self.db.prepare("SELECT id FROM attempts WHERE watched")?;
        Ok(statement.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}

/// Each attempt with its inode, which changes when a fleet replaces the folder with another try's.
fn list(folder: &Path) -> Result<HashMap<String, i64>> {
    let mut attempts = HashMap::new();
    let entries = if_present(fs::read_dir(folder)).map_err(during("list", folder))?;
    for entry in entries.into_iter().flatten() {
        let entry = entry.map_err(during("list", folder))?;
        let id = entry.file_name().into_string().ok().filter(|name| is_attempt_id(name));
        attempts.extend(id.map(|id| (id, entry.ino().cast_signed())));
    }
    Ok(attempts)
}
