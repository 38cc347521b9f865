//! Finds the attempts' folders that are new, replaced or gone.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::DirEntryExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rusqlite::params;
use serde_json::json;

use crate::error::{Result, during, if_present};
use crate::index::{Index, is_attempt_id, json};

/// File times are coarse: a folder that changed this recently may change again and keep its time.
const SETTLING: Duration = Duration::from_secs(2);
const GONE: &str =
    "its folder is gone, and the audit log has no removal; if that was meant, delete index.db";

/// Each attempt with its inode, which changes when a fleet replaces the folder with another try's.
type Folders = Vec<(String, i64)>;

impl Index {
    /// Returns how many attempts there are. The caller holds the lock.
    ///
    /// Ids fall into buckets by their last two characters, and only a bucket whose sum has changed is
    /// compared with its rows.
    pub(crate) fn follow_listing(&self) -> Result<usize> {
        let folder = self.state_dir.join("attempts");
        let changed = fs::metadata(&folder).and_then(|folder| folder.modified());
        let changed = if_present(changed).map_err(during("read", &folder))?;
        let stamp = changed
            .filter(|time| time.elapsed().is_ok_and(|age| age > SETTLING))
            .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok())
            .map(|time| time.as_nanos().to_string());
        let (listed, count, mut before): (Option<String>, usize, BTreeMap<String, u64>) =
            self.db.query_row("SELECT changed, attempts, sums FROM listing", [], |row| {
                Ok((row.get(0)?, row.get(1)?, json(row, 2)?))
            })?;
        if stamp.is_some() && stamp == listed {
            return Ok(count);
        }
        let all = list(&folder)?;
        let mut buckets = HashMap::<&str, (u64, Vec<&(String, i64)>)>::new();
        for entry in &all {
            let (sum, entries) = buckets.entry(&entry.0[entry.0.len() - 2..]).or_default();
            *sum = sum.wrapping_add(BuildHasherDefault::<DefaultHasher>::default().hash_one(entry));
            entries.push(entry);
        }
        let transaction = self.db.unchecked_transaction()?;
        let mut gone = Vec::new();
        for (bucket, (sum, entries)) in &buckets {
            if before.remove(*bucket) != Some(*sum) {
                gone.extend(self.compare(bucket, entries)?);
            }
        }
        for bucket in before.keys() {
            gone.extend(self.compare(bucket, &[])?);
        }
        self.forget(&gone)?;
        let sums: BTreeMap<_, _> = buckets.iter().map(|(bucket, (sum, _))| (bucket, sum)).collect();
        let sql = "UPDATE listing SET changed = ?, attempts = ?, sums = ?";
        self.db.execute(sql, params![stamp, all.len(), json!(sums).to_string()])?;
        Ok(transaction.commit().map(|()| all.len())?)
    }

    pub(crate) fn register(&self, id: &str, inode: Option<i64>) -> Result<()> {
        let sql = "INSERT INTO attempts (id, inode) VALUES (?1, ?2)
            ON CONFLICT (id) DO UPDATE SET inode = ?2 WHERE ?2 IS NOT NULL";
        self.db.prepare_cached(sql)?.execute(params![id, inode])?;
        Ok(())
    }

    /// Registers what is new in a bucket, and returns the keys of what is gone.
    fn compare(&self, bucket: &str, entries: &[&(String, i64)]) -> Result<Vec<i64>> {
        let sql = "SELECT id, key, inode FROM attempts WHERE substr(id, -2) = ?";
        let mut rows: HashMap<String, (i64, Option<i64>)> = (self.db.prepare_cached(sql)?)
            .query_map([bucket], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))))?
            .collect::<Result<_, _>>()?;
        for (id, inode) in entries {
            match rows.remove(id) {
                Some((_, Some(known))) if known == *inode => continue,
                Some((key, Some(_))) => {
                    self.db.execute("DELETE FROM details WHERE key = ?", [key])?;
                    self.db.execute(
                        "UPDATE attempts SET watched = 1, stamp = NULL WHERE key = ?",
                        [key],
                    )?;
                }
                _ => {}
            }
            self.register(id, Some(*inode))?;
        }
        Ok(rows.into_values().map(|(key, _)| key).collect())
    }

    /// An attempt that ran stays listed, as damaged, unless the runner itself removed it.
    fn forget(&self, gone: &[i64]) -> Result<()> {
        if gone.is_empty() {
            return Ok(());
        }
        self.ingest_audit()?;
        let set_aside = fs::read_dir(self.state_dir.join("lost")).into_iter().flatten().flatten();
        let set_aside: Vec<_> =
            set_aside.flat_map(|entry| entry.file_name().into_string()).collect();
        for &key in gone {
            let sql = "SELECT id, has_policy IS TRUE AND NOT EXISTS (SELECT 1 FROM audit WHERE removed = id)
                FROM attempts WHERE key = ?";
            let (id, is_missed): (String, bool) =
                self.db.prepare_cached(sql)?.query_row([key], |row| row.try_into())?;
            if is_missed && !set_aside.iter().any(|name| name.starts_with(&id)) {
                // No folder has that inode, so one that comes back is read afresh.
                let sql = "UPDATE attempts SET damage = ?, watched = 0, inode = 0, stamp = NULL WHERE key = ?";
                self.db.execute(sql, params![GONE, key])?;
                continue;
            }
            self.clear(key)?;
            for sql in ["DELETE FROM details WHERE key = ?", "DELETE FROM attempts WHERE key = ?"] {
                self.db.prepare_cached(sql)?.execute([key])?;
            }
        }
        Ok(())
    }
}

pub(crate) fn list(folder: &Path) -> Result<Folders> {
    let mut attempts = Vec::new();
    let entries = if_present(fs::read_dir(folder)).map_err(during("list", folder))?;
    for entry in entries.into_iter().flatten() {
        let entry = entry.map_err(during("list", folder))?;
        let id = entry.file_name().into_string().ok().filter(|name| is_attempt_id(name));
        attempts.extend(id.map(|id| (id, entry.ino().cast_signed())));
    }
    Ok(attempts)
}
