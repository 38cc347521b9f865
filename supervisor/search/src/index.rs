//! Opens `index.db`, and starts it afresh when it cannot be used.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use evidence::AttemptDir;
use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Row};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result, during, if_present};

/// An index of any other version is emptied and built again. A new schema of evidence counts as
/// one, since logs that could not be read may be readable then.
const VERSION: u32 = 2 << 16 | evidence::SCHEMA;
const FILE: &str = "index.db";

/// One connection to the index of a state directory.
#[derive(Debug)]
pub struct Index {
    pub(crate) db: Connection,
    pub(crate) state_dir: PathBuf,
}

impl Index {
    /// The state directory must exist. Call [`Self::refresh`] before the first question.
    pub fn open(state_dir: &Path) -> Result<Self> {
        let _lock = lock(state_dir)?;
        let db = match connect(state_dir) {
            Err(Error::Database(cause)) if is_damage(&cause) => {
                let path = state_dir.join(FILE);
                fs::remove_file(&path).map_err(during("remove", &path))?;
                connect(state_dir)?
            }
            db => db?,
        };
        Ok(Self { db, state_dir: state_dir.to_owned() })
    }

    /// The folder of an attempt that has a log. `id` may be any text.
    pub fn find(&self, id: &str) -> Result<Option<AttemptDir>> {
        let exists = is_attempt_id(id) && file_stamp(&self.log_path(id))?.is_some();
        Ok(exists.then(|| self.dir(id)))
    }

    pub(crate) fn dir(&self, id: &str) -> AttemptDir {
        AttemptDir::new(self.state_dir.join("attempts").join(id), id)
    }

    pub(crate) fn log_path(&self, id: &str) -> PathBuf {
        self.dir(id).path().join("events.jsonl")
    }
}

/// A file's length, and a number that every write changes.
pub(crate) fn file_stamp(path: &Path) -> Result<Option<(u64, i64)>> {
    let found = if_present(fs::metadata(path)).map_err(during("read", path))?;
    Ok(found.map(|file| {
        let changed = file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec());
        (file.len(), changed.wrapping_add(file.len().cast_signed()))
    }))
}

pub(crate) fn is_attempt_id(name: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    name.strip_prefix("att_")
        .is_some_and(|rest| (1..=64).contains(&rest.len()) && rest.bytes().all(plain))
}

/// Writers wait here in turn, however long a first build takes. It is a file of its own because
/// closing any descriptor of the database would drop SQLite's locks.
pub(crate) fn lock(state_dir: &Path) -> Result<File> {
    let path = state_dir.join("index.lock");
    let file = private().create(true).open(&path).map_err(during("open", &path))?;
    file.lock().map_err(during("lock", &path))?;
    Ok(file)
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.append(true).mode(0o600);
    options
}

fn connect(state_dir: &Path) -> Result<Connection> {
    let path = state_dir.join(FILE);
    if !path.try_exists().map_err(during("read", &path))? {
        // A deleted index may have left these, and a running daemon may still have them open.
        for suffix in ["-wal", "-shm"] {
            let path = state_dir.join(format!("{FILE}{suffix}"));
            if_present(fs::remove_file(&path)).map_err(during("remove", &path))?;
        }
        private().create_new(true).open(&path).map_err(during("create", &path))?;
    }
    let db = Connection::open(&path)?;
    db.busy_timeout(Duration::from_secs(30))?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32768;
         PRAGMA journal_size_limit = 16777216",
    )?;
    if db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? != VERSION {
        let schema = include_str!("schema.sql");
        db.execute_batch(&format!("BEGIN; {schema} PRAGMA user_version = {VERSION}; COMMIT"))?;
    }
    Ok(db)
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

pub(crate) fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|cause| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, cause.into())
    })
}

pub(crate) fn time(row: &Row<'_>, column: usize) -> rusqlite::Result<Timestamp> {
    let micros = row.get(column)?;
    Timestamp::from_microsecond(micros)
        .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(column, micros))
}

/// Counts come from the broker, and SQLite's integers are signed.
pub(crate) fn signed(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
