//! Reads what one log has gained into the index.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;

use evidence::{Event, Outcome, Phase, Position, Record};
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::AttemptSummary;
use crate::error::{Error, Result};
use crate::events::short_hash;
use crate::hosts::Counts;
use crate::index::{Index, file_stamp, json, signed};
use crate::integrity::{Integrity, Signers};
use crate::traffic::{Connections, Traffic};

/// What is needed to read on from where the last refresh stopped.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    position: Position,
    /// The log's length then, with any torn or damaged end.
    size: u64,
    /// Why reading stopped before the end.
    fault: Option<String>,
    /// Its signature held when it was last looked at, or at some time.
    is_signed: bool,
    was_signed: bool,
    open: Connections,
    publishing: bool,
    /// Something went wrong after the gate passed, so `runnerd publish` may add to the log.
    retriable: bool,
}

/// An attempt's row.
struct Known {
    key: i64,
    watched: bool,
    stamp: Option<i64>,
    is_damaged: bool,
    read: Option<(Progress, AttemptSummary)>,
}

/// The key of each event that was indexed before, by its number and hash.
type Keys = HashMap<(u64, i64), i64>;

impl Index {
    /// The caller holds the lock and a transaction.
    pub(crate) fn ingest(&self, id: &str, signers: &Signers) -> Result<()> {
        let Some((size, stamp)) = file_stamp(&self.log_path(id))? else {
            return self.note_absent_log(id);
        };
        let Known { key, watched, stamp: seen, is_damaged, read } = self.known(id)?;
        let (is_signed, was_signed) =
            read.as_ref().map_or((false, false), |(it, _)| (it.is_signed, it.was_signed));
        if seen == Some(stamp) && (is_signed || !watched) {
            return Ok(());
        }
        let integrity = self.integrity(id, signers)?;
        let is_intact = matches!(integrity, Integrity::Signed | Integrity::Unfinished);
        let read = match read {
            // What was read while the signature held is the best account that there is.
            Some(read) if was_signed && !is_intact => Some(read),
            Some(_) if is_damaged && is_intact => None,
            Some(read) if read.0.size == size => Some(read),
            Some(read) if read.0.position.bytes <= size && read.0.fault.is_none() => {
                Some(self.read_on(id, (key, size), read, &Keys::new())?)
                    .filter(|(progress, _)| progress.fault.is_none())
            }
            _ => None,
        };
        // After a power cut a log can lose its end and go on differently. Only a reading from the
        // start tells that from damage.
        let (mut progress, summary) = match read {
            Some(read) => read,
            None => {
                let start = (Progress::default(), AttemptSummary::new(id));
                self.read_on(id, (key, size), start, &self.clear(key)?)?
            }
        };
        progress.is_signed = integrity == Integrity::Signed;
        progress.was_signed = was_signed || progress.is_signed;
        let watched = match &integrity {
            Integrity::Signed => progress.retriable,
            Integrity::Altered(_) => self.is_marked_running(id),
            _ => true,
        };
        let damage = match integrity {
            Integrity::Altered(cause) | Integrity::UnknownKey(cause) => Some(cause),
            Integrity::Unsigned if was_signed || summary.outcome.is_some() => {
                Some("its signature is missing".into())
            }
            _ => None,
        };
        let damage = progress.fault.clone().or(damage);
        self.save((key, stamp, watched), &progress, &summary, damage.as_deref())
    }

    fn known(&self, id: &str) -> Result<Known> {
        let sql = "SELECT key, watched, stamp, damage IS NOT NULL, progress, summary
            FROM attempts LEFT JOIN details USING (key) WHERE id = ?";
        let known = self.db.prepare_cached(sql)?.query_row([id], |row| {
            let is_read = row.get_ref(4)?.as_str_or_null()?.is_some();
            Ok(Known {
                key: row.get(0)?,
                watched: row.get(1)?,
                stamp: row.get(2)?,
                is_damaged: row.get(3)?,
                read: if is_read { Some((json(row, 4)?, json(row, 5)?)) } else { None },
            })
        });
        match known.optional()? {
            Some(known) => Ok(known),
            None => self.register(id, None).and_then(|()| self.known(id)),
        }
    }

    /// A folder is made a moment before its log, and the listing deals with one that is gone.
    fn note_absent_log(&self, id: &str) -> Result<()> {
        let folder = self.dir(id).path().to_owned();
        let sql = "UPDATE attempts SET damage = 'its log is gone', stamp = NULL
            WHERE id = ? AND (started IS NOT NULL OR ?)";
        if folder.exists() {
            self.db.execute(sql, params![id, folder.join("receipt.json").exists()])?;
        }
        Ok(())
    }

    /// Removes what is known of a log. Events that come back keep their keys, so that no follower
    /// gets them twice.
    pub(crate) fn clear(&self, key: i64) -> Result<Keys> {
        self.db.prepare_cached("DELETE FROM traffic WHERE attempt = ?")?.execute([key])?;
        let sql = "DELETE FROM events WHERE attempt = ? RETURNING seq, hash, key";
        let mut statement = self.db.prepare_cached(sql)?;
        let rows =
            statement.query_map([key], |row| Ok(((row.get(0)?, row.get(1)?), row.get(2)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn read_on(
        &self,
        id: &str,
        (key, size): (i64, u64),
        (mut progress, mut summary): (Progress, AttemptSummary),
        keys: &Keys,
    ) -> Result<(Progress, AttemptSummary)> {
        let mut reader = match self.dir(id).events_from(progress.position.clone()) {
            Err(evidence::Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
                return Ok((progress, summary));
            }
            reader => reader.map_err(Error::Evidence)?,
        };
        let mut totals = BTreeMap::<_, Counts>::new();
        while let Some(record) = reader.next() {
            let record = match record {
                Err(evidence::Error::Chain { cause, .. }) => {
                    progress.fault = Some(cause.to_string());
                    break;
                }
                record => record.map_err(Error::Evidence)?,
            };
            progress.follow_publication(&record.event);
            let traffic = progress.open.follow(&record);
            let place = (reader.line(), reader.position());
            self.insert_event(key, &record, place, traffic.as_ref(), keys)?;
            summary.apply(&record, traffic.as_ref().map(|traffic| &traffic.counts));
            if let Some(Traffic { host, phase, denied, counts, .. }) = traffic {
                totals
                    .entry((host, phase, denied))
                    .and_modify(|total| total.add(&counts))
                    .or_insert(counts);
            }
        }
        for ((host, phase, denied), counts) in totals {
            self.add_traffic(key, &host, phase, denied, &counts)?;
        }
        progress.position = reader.position().clone();
        progress.size = size.max(progress.position.bytes);
        Ok((progress, summary))
    }

    fn insert_event(
        &self,
        attempt: i64,
        record: &Record,
        (line, end): (&[u8], &Position),
        traffic: Option<&Traffic>,
        keys: &Keys,
    ) -> Result<()> {
        let sql = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let count = |pick: fn(&Counts) -> u64| traffic.map(|traffic| signed(pick(&traffic.counts)));
        let hash = short_hash(&line[..line.len() - 1]);
        self.db.prepare_cached(sql)?.execute(params![
            keys.get(&(record.seq, hash)),
            attempt,
            record.time.as_microsecond(),
            record.seq,
            end.bytes - line.len() as u64,
            line.len() - 1,
            hash,
            traffic.map(|traffic| &traffic.host),
            traffic.map(|traffic| traffic.phase.as_str()),
            traffic.map(|traffic| traffic.denied),
            traffic.map(|traffic| traffic.decides),
            count(|counts| counts.connections),
            count(|counts| counts.denials),
            count(|counts| counts.bytes_up),
            count(|counts| counts.bytes_down),
            traffic.map(|traffic| traffic.counts.opened),
        ])?;
        Ok(())
    }

    fn add_traffic(
        &self,
        attempt: i64,
        host: &str,
        phase: Phase,
        denied: bool,
        counts: &Counts,
    ) -> Result<()> {
        // A sum that overflows becomes a float, and the cast brings it back to the largest integer.
        let sql =
            "INSERT INTO traffic VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            connections = connections + excluded.connections,
            denials = CAST(denials + excluded.denials AS INTEGER),
            bytes_up = CAST(bytes_up + excluded.bytes_up AS INTEGER),
            bytes_down = CAST(bytes_down + excluded.bytes_down AS INTEGER),
            opened = opened + excluded.opened,
            first = min(first, excluded.first), last = max(last, excluded.last)";
        self.db.prepare_cached(sql)?.execute(params![
            host,
            attempt,
            phase.as_str(),
            denied,
            signed(counts.connections),
            signed(counts.denials),
            signed(counts.bytes_up),
            signed(counts.bytes_down),
            counts.first.as_microsecond(),
            counts.last.as_microsecond(),
            counts.opened,
        ])?;
        Ok(())
    }

    fn save(
        &self,
        (key, stamp, watched): (i64, i64, bool),
        progress: &Progress,
        summary: &AttemptSummary,
        damage: Option<&str>,
    ) -> Result<()> {
        let texts = [json!(summary), json!(progress)].map(|value| value.to_string());
        let sql = "REPLACE INTO details VALUES (?, ?, ?)";
        self.db.prepare_cached(sql)?.execute(params![key, texts[0], texts[1]])?;
        let sql = "UPDATE attempts SET watched = ?, stamp = ?, damage = ?, started = ?, repo_id = ?,
            repo = ?, session = ?, outcome = ?, denials = ?, has_policy = ?, words = ? WHERE key = ?";
        self.db.prepare_cached(sql)?.execute(params![
            watched,
            stamp,
            damage,
            summary.started_at.map(|time| time.as_microsecond()),
            summary.repo_id,
            summary.repo,
            summary.session,
            summary.outcome.map(Outcome::as_str),
            signed(summary.denials),
            summary.policy_digest.is_some(),
            summary.words(),
            key,
        ])?;
        Ok(())
    }
}

impl Progress {
    fn follow_publication(&mut self, event: &Event) {
        match event {
            Event::Publishing(_) => self.publishing = true,
            Event::Published(done) if done.is_complete() => self.retriable = false,
            Event::Finished { outcome: Outcome::Published, error: None } => {}
            Event::Notice { .. } | Event::Finished { .. } => self.retriable |= self.publishing,
            _ => {}
        }
    }
}
