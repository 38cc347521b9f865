//! The summary by host.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::{Row, params, params_from_iter};
use serde::Serialize;

use crate::EventFilter;
use crate::error::Result;
use crate::filter::Conditions;
use crate::index::{Index, time};

/// One attempt that sends this much to one host stands out: a fetch or an install sends far less.
pub const LARGE_UPLOAD: u64 = 1 << 20;

/// One host's share of the events that a filter passes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HostSummary {
    /// As [`crate::host_key`] spells it.
    pub host: String,
    pub attempts: u64,
    /// Tunnels and fetches that were allowed.
    pub connections: u64,
    pub denials: u64,
    pub bytes_up: u64,
    pub bytes_down: u64,
    /// Connections with no end in the log. With any, the bytes are only those logged so far.
    pub open_connections: u64,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// The most that one attempt sent, and that attempt.
    pub largest_upload: u64,
    pub largest_upload_attempt: String,
    /// When any attempt in the index was first allowed this host, whatever the filter. For a host
    /// that was only denied here, when any was first denied it.
    pub first_ever: Timestamp,
    pub first_ever_attempt: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Counts {
    pub(crate) connections: u64,
    pub(crate) denials: u64,
    pub(crate) bytes_up: u64,
    pub(crate) bytes_down: u64,
    /// Connections that opened, less those that ended.
    pub(crate) opened: i64,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
}

struct Tally {
    counts: Counts,
    allowed: bool,
    /// Each row's attempt, and the bytes that it sent.
    uploads: Vec<(i64, u64)>,
}

impl Index {
    /// The busiest hosts first.
    pub fn hosts(&self, filter: &EventFilter) -> Result<Vec<HostSummary>> {
        let _snapshot = self.db.unchecked_transaction()?;
        let mut tallies = BTreeMap::new();
        let mut whole = filter.conditions(self)?;
        whole.within("t.first", filter.since, None);
        whole.within("t.last", None, filter.until);
        let sql = "SELECT t.host, t.attempt, t.denied, t.connections + t.denials, t.bytes_up,
            t.bytes_down, t.first, t.last, t.opened FROM traffic t";
        self.tally(sql, whole, &mut tallies)?;

        // A total that reaches over either end of the period is counted from its events.
        if filter.since.is_some() || filter.until.is_some() {
            let since = filter.since.map_or(i64::MIN, Timestamp::as_microsecond);
            let until = filter.until.map_or(i64::MAX, Timestamp::as_microsecond);
            let mut edges = filter.conditions(self)?;
            edges.add("(t.first < ? OR t.last >= ?)", [since.into(), until.into()]);
            edges.add("t.last >= ? AND t.first < ?", [since.into(), until.into()]);
            edges.within("e.time", filter.since, filter.until);
            let sql = "SELECT t.host, t.attempt, t.denied, e.connections + e.denials, e.bytes_up,
                e.bytes_down, e.time, e.time, e.opened FROM traffic t
                CROSS JOIN events e INDEXED BY events_by_attempt ON e.attempt = t.attempt
                AND e.host = t.host AND e.phase = t.phase AND e.denied = t.denied";
            self.tally(sql, edges, &mut tallies)?;
        }
        let hosts = tallies.into_iter().map(|(host, tally)| self.summarise(host, tally));
        let mut hosts = hosts.collect::<Result<Vec<_>>>()?;
        hosts.sort_by_key(|host| Reverse(host.connections.saturating_add(host.denials)));
        Ok(hosts)
    }

    fn tally(
        &self,
        select: &str,
        conditions: Conditions,
        tallies: &mut BTreeMap<String, Tally>,
    ) -> Result<()> {
        let mut statement = self.db.prepare(&format!("{select} WHERE {}", conditions.sql()))?;
        let mut rows = statement.query(params_from_iter(conditions.values))?;
        // Rows mostly come host by host, so the last host's tally is kept at hand.
        let mut last: Option<(String, Tally)> = None;
        while let Some(row) = rows.next()? {
            let host = row.get_ref(0)?.as_bytes().map_err(rusqlite::Error::from)?;
            let denied = row.get(2)?;
            let counts = Counts::read(row, denied)?;
            let (_, tally) = match &mut last {
                Some(same) if same.0.as_bytes() == host => same,
                other => {
                    tallies.extend(other.take());
                    let new = || Tally {
                        counts: Counts::at(counts.first),
                        allowed: false,
                        uploads: Vec::new(),
                    };
                    let host: String = row.get(0)?;
                    let tally = tallies.remove(&host).unwrap_or_else(new);
                    other.insert((host, tally))
                }
            };
            tally.counts.add(&counts);
            tally.allowed |= !denied;
            tally.uploads.push((row.get(1)?, counts.bytes_up));
        }
        tallies.extend(last);
        Ok(())
    }

    fn summarise(&self, host: String, tally: Tally) -> Result<HostSummary> {
        let Tally { counts, allowed, mut uploads } = tally;
        uploads.sort_unstable();
        uploads.dedup_by(|next, kept| {
            next.0 == kept.0 && {
                kept.1 = kept.1.saturating_add(next.1);
                true
            }
        });
        let sql = "SELECT first, id FROM traffic CROSS JOIN attempts ON key = attempt
            WHERE host = ? AND denied = ? ORDER BY first LIMIT 1";
        let (first_ever, first_ever_attempt) = self
            .db
            .prepare_cached(sql)?
            .query_row(params![host, !allowed], |row| Ok((time(row, 0)?, row.get(1)?)))?;
        let (largest_upload, sender) =
            uploads.iter().map(|(attempt, sent)| (*sent, *attempt)).max().unwrap_or_default();
        let sql = "SELECT id FROM attempts WHERE key = ?";
        Ok(HostSummary {
            host,
            attempts: uploads.len() as u64,
            connections: counts.connections,
            denials: counts.denials,
            bytes_up: counts.bytes_up,
            bytes_down: counts.bytes_down,
            open_connections: counts.opened.try_into().unwrap_or(0),
            first_seen: counts.first,
            last_seen: counts.last,
            largest_upload,
            largest_upload_attempt: self
                .db
                .prepare_cached(sql)?
                .query_row([sender], |row| row.get(0))?,
            first_ever,
            first_ever_attempt,
        })
    }
}

impl Counts {
    pub(crate) fn at(time: Timestamp) -> Self {
        Self {
            connections: 0,
            denials: 0,
            bytes_up: 0,
            bytes_down: 0,
            opened: 0,
            first: time,
            last: time,
        }
    }

    /// A summary's time goes into reading columns, so it reads none that must be zero.
    fn read(row: &Row<'_>, denied: bool) -> rusqlite::Result<Self> {
        let none = Self { last: time(row, 7)?, ..Self::at(time(row, 6)?) };
        if denied {
            return Ok(Self { denials: row.get(3)?, ..none });
        }
        let (bytes_up, bytes_down) = (row.get(4)?, row.get(5)?);
        Ok(Self { connections: row.get(3)?, bytes_up, bytes_down, opened: row.get(8)?, ..none })
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.connections = self.connections.saturating_add(other.connections);
        self.denials = self.denials.saturating_add(other.denials);
        self.bytes_up = self.bytes_up.saturating_add(other.bytes_up);
        self.bytes_down = self.bytes_down.saturating_add(other.bytes_down);
        self.opened += other.opened;
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
    }
}
