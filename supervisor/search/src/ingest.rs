//! Reads what one log has gained into the index.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use evidence::{Decision, Event, OTHERS, Outcome, Phase, Position, Record, Via};
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::{Error, Result};
use crate::events::short_hash;
use crate::hosts::Counts;
use crate::index::{Index, json, signed};
use crate::{AttemptSummary, host_key};

/// What is needed to read on from where the last refresh stopped.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    position: Position,
    /// The log's length then, with any torn or damaged end.
    size: u64,
    /// The end of a connection does not repeat its phase.
    open: BTreeMap<u64, Phase>,
    publishing: bool,
    /// Something went wrong after the gate passed, so `runnerd publish` may add to the log.
    retriable: bool,
}

/// What an event says about the network.
struct Traffic {
    host: String,
    phase: Phase,
    denied: bool,
    decides: bool,
    counts: Counts,
}

impl Index {
    pub(crate) fn register(&self, id: &str, inode: Option<i64>) -> Result<()> {
        let sql = "INSERT INTO attempts (id, inode) VALUES (?1, ?2)
            ON CONFLICT (id) DO UPDATE SET inode = ?2 WHERE ?2 IS NOT NULL";
        self.db.prepare_cached(sql)?.execute(params![id, inode])?;
        Ok(())
    }

    pub(crate) fn forget(&self, id: &str) -> Result<()> {
        for sql in [
            "DELETE FROM events WHERE attempt = (SELECT key FROM attempts WHERE id = ?)",
            "DELETE FROM traffic WHERE attempt = (SELECT key FROM attempts WHERE id = ?)",
            "DELETE FROM attempts WHERE id = ?",
        ] {
            self.db.prepare_cached(sql)?.execute([id])?;
        }
        Ok(())
    }

    /// The caller holds the lock and a transaction.
    pub(crate) fn ingest(&self, id: &str) -> Result<()> {
        let Some(size) = self.log_size(id)? else { return Ok(()) };
        let sql = "SELECT progress, summary FROM attempts WHERE id = ? AND progress IS NOT NULL";
        let known: Option<(Progress, AttemptSummary)> = self
            .db
            .prepare_cached(sql)?
            .query_row([id], |row| Ok((json(row, 0)?, json(row, 1)?)))
            .optional()?;
        if let Some((progress, summary)) = known {
            if progress.size == size {
                return Ok(());
            }
            if progress.position.bytes <= size && self.read_on(id, size, progress, summary)? {
                return Ok(());
            }
            // After a power cut a log can lose its end and go on differently. Only a reading from
            // the start tells that from damage.
            self.forget(id)?;
        }
        self.register(id, None)?;
        self.read_on(id, size, Progress::default(), AttemptSummary::new(id)).map(drop)
    }

    /// Returns whether the chain held.
    fn read_on(
        &self,
        id: &str,
        size: u64,
        mut progress: Progress,
        mut summary: AttemptSummary,
    ) -> Result<bool> {
        let mut reader = match self.dir(id).events_from(progress.position.clone()) {
            Err(evidence::Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
                return Ok(true);
            }
            reader => reader.map_err(Error::Evidence)?,
        };
        let sql = "SELECT key FROM attempts WHERE id = ?";
        let key: i64 = self.db.prepare_cached(sql)?.query_row([id], |row| row.get(0))?;
        let (mut totals, mut damage) = (BTreeMap::<_, Counts>::new(), None);
        while let Some(record) = reader.next() {
            let record = match record {
                Err(evidence::Error::Chain { cause, .. }) => {
                    damage = Some(cause.to_string());
                    break;
                }
                record => record.map_err(Error::Evidence)?,
            };
            let traffic = progress.follow(&record);
            self.insert_event(key, &record, reader.line(), reader.position(), traffic.as_ref())?;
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
        self.save(key, &progress, &summary, damage.as_deref())?;
        Ok(damage.is_none())
    }

    fn insert_event(
        &self,
        attempt: i64,
        record: &Record,
        line: &[u8],
        end: &Position,
        traffic: Option<&Traffic>,
    ) -> Result<()> {
        let sql = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let count = |pick: fn(&Counts) -> u64| traffic.map(|traffic| signed(pick(&traffic.counts)));
        self.db.prepare_cached(sql)?.execute(params![
            attempt,
            record.time.as_microsecond(),
            record.seq,
            end.bytes - line.len() as u64,
            line.len() - 1,
            short_hash(&line[..line.len() - 1]),
            traffic.map(|traffic| &traffic.host),
            traffic.map(|traffic| traffic.phase.as_str()),
            traffic.map(|traffic| traffic.denied),
            traffic.map(|traffic| traffic.decides),
            count(|counts| counts.connections),
            count(|counts| counts.denials),
            count(|counts| counts.bytes_up),
            count(|counts| counts.bytes_down),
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
            "INSERT INTO traffic VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            connections = connections + excluded.connections,
            denials = CAST(denials + excluded.denials AS INTEGER),
            bytes_up = CAST(bytes_up + excluded.bytes_up AS INTEGER),
            bytes_down = CAST(bytes_down + excluded.bytes_down AS INTEGER),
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
        ])?;
        Ok(())
    }

    fn save(
        &self,
        key: i64,
        progress: &Progress,
        summary: &AttemptSummary,
        damage: Option<&str>,
    ) -> Result<()> {
        let sql = "UPDATE attempts SET watched = ?, damage = coalesce(?, damage), started = ?,
            repo_id = ?, repo = ?, session = ?, outcome = ?, denials = ?, has_policy = ?, words = ?,
            summary = ?, progress = ? WHERE key = ?";
        self.db.prepare_cached(sql)?.execute(params![
            summary.outcome.is_none() || progress.retriable,
            damage,
            summary.started_at.map(|time| time.as_microsecond()),
            summary.repo_id,
            summary.repo,
            summary.session,
            summary.outcome.map(Outcome::as_str),
            signed(summary.denials),
            summary.policy_digest.is_some(),
            summary.words(),
            json!(summary).to_string(),
            json!(progress).to_string(),
            key,
        ])?;
        Ok(())
    }
}

impl Progress {
    fn follow(&mut self, record: &Record) -> Option<Traffic> {
        let mut counts = Counts::at(record.time);
        let (host, phase, decision) = match &record.event {
            Event::Egress(egress) => {
                match egress.decision {
                    Decision::Deny { .. } => counts.denials = 1,
                    Decision::Allow { .. } if egress.via == Via::Dns => {}
                    Decision::Allow { .. } => {
                        counts.connections = 1;
                        self.open.extend(egress.connection.map(|number| (number, egress.phase)));
                    }
                }
                (&*egress.host, egress.phase, Some(egress.decision))
            }
            Event::EgressFolded(folded) => {
                if let Decision::Deny { .. } = folded.decision {
                    counts.denials = folded.count;
                }
                (folded.host.as_deref().unwrap_or(OTHERS), folded.phase, Some(folded.decision))
            }
            Event::ConnectionEnded(ended) => {
                (counts.bytes_up, counts.bytes_down) = (ended.bytes_up, ended.bytes_down);
                (&*ended.host, self.open.remove(&ended.connection).unwrap_or(Phase::Agent), None)
            }
            other => {
                self.follow_publication(other);
                return None;
            }
        };
        let denied = matches!(decision, Some(Decision::Deny { .. }));
        Some(Traffic { host: host_key(host), phase, denied, decides: decision.is_some(), counts })
    }

    fn follow_publication(&mut self, event: &Event) {
        match event {
            Event::Publishing(_) => self.publishing = true,
            Event::Published(done) if done.pull_request.is_some() => self.retriable = false,
            Event::Finished { outcome: Outcome::Published, error: None } => {}
            Event::Notice { .. } | Event::Finished { .. } => self.retriable |= self.publishing,
            _ => {}
        }
    }
}
