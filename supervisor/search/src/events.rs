//! Finds events in the index, and reads each from its log.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::str::FromStr;

use evidence::Record;
use rusqlite::{Row, params_from_iter};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result, during, if_present};
use crate::filter::Conditions;
use crate::index::{Index, lock};
use crate::{EventFilter, Page};

/// By time; the events of a single attempt keep the order of its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
    /// As they were indexed, which is the one order that a late event cannot disturb.
    Arrival,
}

/// An event's place in a list. Its text form is opaque. The default is before every event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub(crate) time: i64,
    pub(crate) key: i64,
}

#[derive(Clone, Debug)]
pub struct Found {
    pub record: Record,
    /// The JSON as it is stored, with any keys from a later version, and no line end.
    pub line: String,
    pub cursor: Cursor,
    /// The log that it is from is not as it was signed.
    pub is_damaged: bool,
}

impl Index {
    pub fn events(
        &self,
        filter: &EventFilter,
        order: Order,
        after: Option<Cursor>,
        size: usize,
    ) -> Result<Page<Found, Cursor>> {
        let mut conditions = Conditions::default();
        if let Some(Cursor { time, key }) = after {
            let sign = if order == Order::NewestFirst { '<' } else { '>' };
            match is_by_key(filter, order) {
                true => conditions.add(format!("t.key {sign} ?"), [key.into()]),
                false => conditions
                    .add(format!("(t.time, t.key) {sign} (?, ?)"), [time.into(), key.into()]),
            }
        }
        let mut items = Vec::new();
        let _stopped = self.scan(filter, conditions, best_index(filter), order, |found| {
            items.push(found);
            if items.len() > size { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(Page::cut(items, size, |found| found.cursor))
    }

    /// Visits the events that were indexed since `seen`, and moves `seen` past them.
    /// Calling it after each refresh follows the logs, and gives no event twice.
    pub fn new_events<B>(
        &self,
        filter: &EventFilter,
        order: Order,
        seen: &mut Cursor,
        visit: impl FnMut(Found) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        let sql = "SELECT coalesce(max(key), 0) FROM events";
        let last: i64 = self.db.query_row(sql, [], |row| row.get(0))?;
        let mut conditions = Conditions::default();
        conditions.add("t.key > ? AND t.key <= ?", [seen.key.into(), last.into()]);
        let is_narrow = order != Order::Arrival || filter.attempt.is_some();
        let index = if seen.key == 0 && is_narrow { best_index(filter) } else { "NOT INDEXED" };
        seen.key = seen.key.max(last);
        self.scan(filter, conditions, index, order, visit)
    }

    /// Tells this index from any that is built later, in which a cursor would mean another event.
    pub fn generation(&self) -> Result<String> {
        Ok(self.db.query_row("SELECT generation FROM listing", [], |row| row.get(0))?)
    }

    /// Reads what [`Cursor::to_resume_at`] wrote.
    pub fn resume(&self, text: &str) -> Result<Cursor> {
        let key =
            text.trim().strip_prefix(&(self.generation()? + "-")).and_then(|it| it.parse().ok());
        key.map(|key| Cursor { time: 0, key }).ok_or_else(|| Error::ForeignCursor(text.into()))
    }

    fn scan<B>(
        &self,
        filter: &EventFilter,
        range: Conditions,
        index: &str,
        order: Order,
        mut visit: impl FnMut(Found) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        let mut conditions = filter.conditions(self)?;
        conditions.within("t.time", filter.since, filter.until);
        conditions.add(range.sql(), range.values);
        if filter.access.is_some() {
            conditions.add("t.decides", []);
        }
        let way = if order == Order::NewestFirst { "DESC" } else { "ASC" };
        let by_time =
            if is_by_key(filter, order) { String::new() } else { format!("t.time {way},") };
        let mut statement = self.db.prepare(&format!(
            "SELECT a.id, t.seq, t.start, t.length, t.hash, t.time, t.key, a.damage IS NOT NULL
             FROM events t {index} CROSS JOIN attempts a ON a.key = t.attempt
             WHERE {} ORDER BY {by_time} t.key {way}",
            conditions.sql()
        ))?;
        let mut rows = statement.query(params_from_iter(conditions.values))?;
        let mut logs = Logs { index: self, open: None, changed: BTreeMap::new() };
        let mut flow = ControlFlow::Continue(());
        while flow.is_continue()
            && let Some(row) = rows.next()?
        {
            flow = logs.read(row)?.map_or(ControlFlow::Continue(()), &mut visit);
        }
        drop(rows);
        for (id, seq) in logs.changed {
            let _lock = lock(&self.state_dir)?;
            let damage = format!("event {seq} is no longer as it was first read");
            let sql = "UPDATE attempts SET damage = coalesce(damage, ?) WHERE id = ?";
            self.db.execute(sql, [damage, id])?;
        }
        Ok(flow)
    }
}

fn is_by_key(filter: &EventFilter, order: Order) -> bool {
    filter.attempt.is_some() || order == Order::Arrival
}

/// SQLite has no statistics here, and the right order of preference is known.
fn best_index(filter: &EventFilter) -> &'static str {
    match filter {
        EventFilter { attempt: Some(_), .. } => "INDEXED BY events_by_attempt",
        EventFilter { host: Some(_), .. } => "INDEXED BY events_by_host",
        EventFilter { access: Some(crate::Access::Denied), .. } => "INDEXED BY events_denied",
        _ => "INDEXED BY events_by_time",
    }
}

struct Logs<'a> {
    index: &'a Index,
    open: Option<(String, Option<File>)>,
    /// For each attempt, the first event found to differ from the one that was indexed.
    changed: BTreeMap<String, u64>,
}

impl Logs<'_> {
    fn read(&mut self, row: &Row<'_>) -> Result<Option<Found>> {
        let id: String = row.get(0)?;
        if self.open.as_ref().is_none_or(|(open, _)| *open != id) {
            let path = self.index.log_path(&id);
            let file = if_present(File::open(&path)).map_err(during("open", &path))?;
            self.open = Some((id.clone(), file));
        }
        let Some((_, Some(file))) = &self.open else { return Ok(None) };
        let mut line = vec![0; row.get(3)?];
        match file.read_exact_at(&mut line, row.get(2)?) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => line.clear(),
            result => result.map_err(|cause| during("read", &self.index.log_path(&id))(cause))?,
        }
        let same = short_hash(&line) == row.get::<_, i64>(4)?;
        let line = String::from_utf8_lossy(&line).into_owned();
        match serde_json::from_str(&line) {
            Ok(record) if same => {
                let cursor = Cursor { time: row.get(5)?, key: row.get(6)? };
                Ok(Some(Found { record, line, cursor, is_damaged: row.get(7)? }))
            }
            _ => {
                self.changed.entry(id).or_insert(row.get(1)?);
                Ok(None)
            }
        }
    }
}

pub(crate) fn short_hash(line: &[u8]) -> i64 {
    Sha256::digest(line)[..8].iter().fold(0, |hash, &byte| hash << 8 | i64::from(byte))
}

impl Cursor {
    /// For a follower in [`Order::Arrival`] to keep.
    pub fn to_resume_at(self, generation: &str) -> String {
        format!("{generation}-{}", self.key)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.time, self.key)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.split_once('.');
        parts
            .and_then(|(time, key)| Some(Self { time: time.parse().ok()?, key: key.parse().ok()? }))
            .ok_or_else(|| Error::Cursor(text.to_owned()))
    }
}
