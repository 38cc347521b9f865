//! One host's storage: `runnerd.db`. Every write is on disk when it returns.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::{Connection, OptionalExtension, Params, params};
use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::{Backend, Delivery, Order, Revision, Table, Ticket};
use crate::Labels;
use crate::error::{Error, Result, storage};

const MIGRATIONS: &[&str] = &[include_str!("001_first.sql")];
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Sqlite {
    path: PathBuf,
    db: Mutex<Connection>,
    /// Delivered tickets, and until when a deferred one waits. One process takes from the queue, so
    /// keeping this in memory makes its death the end of its leases.
    hidden: Mutex<HashMap<String, Option<Instant>>>,
    changed: Condvar,
}

impl Sqlite {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let failed =
            |cause: &dyn ToString| storage(format!("open {}", path.display()), cause.to_string());
        // The switch to WAL fails at once when another process is opening the same new file.
        let lock = File::create(path.with_extension("db.lock")).map_err(|cause| failed(&cause))?;
        lock.lock().map_err(|cause| failed(&cause))?;
        // Not by opening it: closing any descriptor drops all of this process's locks on a file.
        match mknodat(CWD, path, FileType::RegularFile, Mode::RUSR | Mode::WUSR, 0) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => {}
            Err(cause) => return Err(failed(&cause)),
        }
        let (mut db, found) = connect(path).map_err(|cause| failed(&cause))?;
        let known = MIGRATIONS.len() as u32;
        if found > known {
            return Err(Error::NewerVersion { what: path.display().to_string(), found, known });
        }
        migrate(&mut db, found).map_err(|cause| failed(&cause))?;
        // A child that another thread forked meanwhile shares the lock until it executes.
        lock.unlock().map_err(|cause| failed(&cause))?;
        let (hidden, changed) = Default::default();
        Ok(Self { path: path.to_owned(), db: Mutex::new(db), hidden, changed })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&locked(&self.db))
            .map_err(|cause| storage(format!("use {}", self.path.display()), cause))
    }

    /// Whether any row changed.
    fn execute(&self, sql: &str, params: impl Params) -> Result<bool> {
        self.with(|db| Ok(db.prepare_cached(sql)?.execute(params)? > 0))
    }

    fn value<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Option<T>> {
        self.with(|db| db.prepare_cached(sql)?.query_row(params, |row| row.get(0)).optional())
    }

    fn texts(&self, sql: &str, params: impl Params) -> Result<Vec<String>> {
        self.with(|db| db.prepare_cached(sql)?.query_map(params, |row| row.get(0))?.collect())
    }

    fn body(&self, attempt: &str) -> Result<Option<Vec<u8>>> {
        self.value("SELECT body FROM queue WHERE attempt = ?", [attempt])
    }
}

fn connect(path: &Path) -> rusqlite::Result<(Connection, u32)> {
    let db = Connection::open(path)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST",
    )?;
    let version = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok((db, version))
}

/// A file's version is the number of migrations that it has had.
fn migrate(db: &mut Connection, found: u32) -> rusqlite::Result<()> {
    for (version, sql) in (1..).zip(MIGRATIONS).skip(found as usize) {
        let step = db.transaction()?;
        step.execute_batch(sql)?;
        step.pragma_update(None, "user_version", version)?;
        step.commit()?;
    }
    Ok(())
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Backend for Sqlite {
    fn get(&self, table: Table, key: &str) -> Result<Option<(Vec<u8>, Revision)>> {
        let sql = "SELECT value, revision FROM records WHERE kind = ? AND key = ?";
        let key = [table.as_str(), key];
        self.with(|db| db.prepare_cached(sql)?.query_row(key, |row| row.try_into()).optional())
    }

    fn put(
        &self,
        table: Table,
        key: &str,
        value: &[u8],
        expected: Option<Revision>,
    ) -> Result<bool> {
        let sql = "REPLACE INTO records (kind, key, value) SELECT ?1, ?2, ?3
            WHERE (SELECT revision FROM records WHERE kind = ?1 AND key = ?2) IS ?4";
        self.execute(sql, params![table.as_str(), key, value, expected])
    }

    fn overwrite(&self, table: Table, key: &str, value: &[u8]) -> Result<()> {
        let sql = "REPLACE INTO records (kind, key, value) VALUES (?, ?, ?)";
        self.execute(sql, params![table.as_str(), key, value]).map(drop)
    }

    fn delete(&self, table: Table, key: &str, through: Option<Revision>) -> Result<()> {
        let sql =
            "DELETE FROM records WHERE kind = ? AND key = ? AND revision <= ifnull(?, revision)";
        self.execute(sql, params![table.as_str(), key, through]).map(drop)
    }

    fn delete_under(&self, table: Table, parent: &str) -> Result<()> {
        let sql = "DELETE FROM records WHERE kind = ?1 AND key > ?2 || '.' AND key < ?2 || '/'";
        self.execute(sql, [table.as_str(), parent]).map(drop)
    }

    fn keys(
        &self,
        table: Table,
        order: Order,
        past: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>> {
        let (condition, start) = match order {
            Order::Ascending => ("key > ? ORDER BY key", ""),
            Order::Descending => ("key < ? ORDER BY key DESC", "~"),
        };
        let sql = format!("SELECT key FROM records WHERE kind = ? AND {condition} LIMIT ?");
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        self.texts(&sql, params![table.as_str(), past.unwrap_or(start), limit])
    }

    fn count(&self, table: Table) -> Result<u64> {
        let sql = "SELECT count(*) FROM records WHERE kind = ?";
        Ok(self.value(sql, [table.as_str()])?.unwrap_or(0))
    }

    fn next(
        &self,
        table: Table,
        parent: Option<&str>,
        after: Revision,
    ) -> Result<Option<(String, Vec<u8>, Revision)>> {
        let sql = "SELECT key, value, revision FROM records WHERE kind = ? AND revision > ?
            AND key GLOB ifnull(? || '.*', '*') ORDER BY revision LIMIT 1";
        let values = params![table.as_str(), after, parent];
        self.with(|db| db.prepare_cached(sql)?.query_row(values, |row| row.try_into()).optional())
    }

    fn push(&self, ticket: Ticket<'_>, body: &[u8]) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO queue (attempt, body) VALUES (?, ?)";
        self.execute(sql, params![ticket.attempt, body])?;
        let _hidden = locked(&self.hidden);
        self.changed.notify_all();
        Ok(())
    }

    /// Labels play no part: the one host accepts only what it can run.
    fn pull(&self, _: &Labels, wait: Duration) -> Result<Option<Delivery>> {
        let deadline = Instant::now() + wait;
        let mut hidden = locked(&self.hidden);
        loop {
            let now = Instant::now();
            hidden.retain(|_, until| until.is_none_or(|until| until > now));
            let oldest =
                self.texts("SELECT attempt FROM queue ORDER BY place LIMIT ?", [hidden.len() + 1])?;
            if let Some(attempt) = oldest.into_iter().find(|attempt| !hidden.contains_key(attempt))
            {
                let Some(body) = self.body(&attempt)? else { continue };
                hidden.insert(attempt.clone(), None);
                return Ok(Some(Delivery { handle: attempt.clone(), attempt, body }));
            }
            if now >= deadline {
                return Ok(None);
            }
            let next = hidden.values().flatten().copied().fold(deadline, Instant::min);
            let woken = self.changed.wait_timeout(hidden, next - now);
            hidden = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn extend(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn defer(&self, handle: &str, delay: Duration) -> Result<()> {
        locked(&self.hidden).insert(handle.to_owned(), Some(Instant::now() + delay));
        self.changed.notify_all();
        Ok(())
    }

    fn peek(&self, ticket: Ticket<'_>) -> Result<Option<Vec<u8>>> {
        self.body(ticket.attempt)
    }

    fn remove(&self, ticket: Ticket<'_>, _: Option<&str>) -> Result<()> {
        self.execute("DELETE FROM queue WHERE attempt = ?", [ticket.attempt])?;
        // A deferred ticket may have been waiting for this one.
        locked(&self.hidden).retain(|attempt, until| until.is_none() && attempt != ticket.attempt);
        self.changed.notify_all();
        Ok(())
    }

    /// Deliveries are forgotten with their process, so none is ever stranded.
    fn requeue(&self, _: &dyn Fn(&str) -> Result<bool>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn ticket_ids(&self) -> Result<Vec<String>> {
        self.texts("SELECT attempt FROM queue", [])
    }

    fn tickets(&self) -> Result<u64> {
        Ok(self.value("SELECT count(*) FROM queue", [])?.unwrap_or(0))
    }

    fn tidy(&self, _: bool) -> Result<()> {
        Ok(())
    }

    fn blob_bytes(&self) -> Result<u64> {
        Ok(self.value("SELECT ifnull(sum(length(bytes)), 0) FROM blobs", [])?.unwrap_or(0))
    }

    fn put_blob(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.execute("REPLACE INTO blobs VALUES (?, ?)", params![name, bytes]).map(drop)
    }

    fn blob(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.value("SELECT bytes FROM blobs WHERE name = ?", [name])
    }

    fn delete_blob(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM blobs WHERE name = ?", [name]).map(drop)
    }
}
