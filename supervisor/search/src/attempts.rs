//! Lists of attempts, and of the repositories that they ran on.

use evidence::{AttemptState, Ended, Event, Outcome, Phase, Publication, Record};
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, params_from_iter};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::filter::{Conditions, REPO_IDS, words};
use crate::hosts::Counts;
use crate::index::{Index, json, signed, time};
use crate::{Access, EventFilter, Page};

const MAX_TITLE_CHARS: usize = 200;

/// What a list shows of an attempt. The receipt has the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttemptSummary {
    pub attempt: String,
    pub outcome: Option<Outcome>,
    /// With no outcome and not running, the attempt was cut short.
    pub running: bool,
    pub ended: Option<Ended>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub repo: String,
    pub repo_id: String,
    /// The start of the task's first line, or else of the command.
    pub title: String,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub caller: Option<String>,
    pub policy_digest: Option<String>,
    /// Whether the gate gave a verdict. Without one, the next three say nothing.
    pub judged: bool,
    pub files_edited: u64,
    pub lines_changed: u64,
    pub violations: u64,
    /// The gravest rule that was broken.
    pub gravest: Option<String>,
    pub connections: u64,
    /// With any, the bytes are only those logged so far.
    pub open_connections: u64,
    pub denials: u64,
    pub bytes_up: u64,
    pub bytes_down: u64,
    pub tokens: u64,
    pub publication: Option<Publication>,
    /// What is wrong with the log, if anything. With a fault, no other field can be relied on.
    pub damage: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Running, or cut short and not yet swept.
    Unfinished,
    Finished(Outcome),
}

/// An attempt must pass every part that is set. The default passes all.
#[derive(Clone, Debug, Default)]
pub struct AttemptFilter {
    /// A repository's id, or its name as some attempt has it.
    pub repo: Option<String>,
    pub status: Option<Status>,
    pub session: Option<String>,
    /// One event of its traffic has all of these three. The host is written as for an [`EventFilter`].
    pub host: Option<String>,
    pub access: Option<Access>,
    pub phase: Option<Phase>,
    /// It got as far as loading its policy.
    pub with_policy: bool,
    /// Words that must each occur in its id, title, repository, agent, caller, branch or commit.
    pub text: Option<String>,
    /// Inclusive. With a host it is the time of that event, and otherwise the attempt's start.
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub attempts: u64,
    pub unfinished: u64,
    pub published: u64,
    pub refused: u64,
    pub failed: u64,
    pub with_denials: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepoSummary {
    pub id: String,
    /// As its latest attempt spelled it.
    pub name: String,
    pub attempts: u64,
    pub last_started: Timestamp,
}

/// A log that is not as it was signed, so that searches may lack its events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub attempt: String,
    pub cause: String,
}

impl Index {
    /// Newest first. `after` is the last attempt of the page before.
    pub fn attempts(
        &self,
        filter: &AttemptFilter,
        after: Option<&str>,
        size: usize,
    ) -> Result<Page<AttemptSummary, String>> {
        let mut conditions = filter.conditions(self)?;
        conditions.given("id < ?", after.map(str::to_owned));
        let mut statement = self.db.prepare(&format!(
            "SELECT id, stamp, watched, damage, (SELECT summary FROM details d WHERE d.key = attempts.key)
             FROM attempts WHERE {} ORDER BY id DESC LIMIT {}",
            conditions.sql(),
            signed((size as u64).saturating_add(1))
        ))?;
        let mut ask = |settled: &mut Vec<(String, Option<i64>)>| {
            let rows = statement.query_map(params_from_iter(&conditions.values), |row| {
                let id: String = row.get(0)?;
                settled.extend((!row.get::<_, bool>(2)?).then_some((id.clone(), row.get(1)?)));
                AttemptSummary::read(&id, row, 3)
            })?;
            rows.collect::<Result<Vec<_>, _>>()
        };
        // No row is shown as clean whose log has changed since it was read.
        let mut settled = Vec::new();
        let mut items = ask(&mut settled)?;
        if self.check_logs(settled)? {
            items = ask(&mut Vec::new())?;
        }
        for item in items.iter_mut().filter(|item| item.outcome.is_none()) {
            item.running = matches!(self.dir(&item.attempt).state(), Ok(AttemptState::Live));
        }
        Ok(Page::cut(items, size, |item| item.attempt.clone()))
    }

    /// As it was last read.
    pub fn summary(&self, id: &str) -> Result<Option<AttemptSummary>> {
        let sql = "SELECT damage, summary FROM attempts LEFT JOIN details USING (key)
            WHERE id = ? AND (started IS NOT NULL OR damage IS NOT NULL)";
        let found =
            self.db.prepare_cached(sql)?.query_row([id], |row| AttemptSummary::read(id, row, 0));
        Ok(found.optional()?)
    }

    /// The length of the list that the filter gives.
    pub fn count(&self, filter: &AttemptFilter) -> Result<u64> {
        let conditions = filter.conditions(self)?;
        let sql = format!("SELECT count(*) FROM attempts WHERE {}", conditions.sql());
        Ok(self.db.query_row(&sql, params_from_iter(conditions.values), |row| row.get(0))?)
    }

    /// Each is the length of the list that the filter gives, with that further condition.
    pub fn totals(&self, filter: &AttemptFilter) -> Result<Totals> {
        let conditions = filter.conditions(self)?;
        let sql = format!(
            "SELECT count(*), count(*) FILTER (WHERE outcome IS NULL),
                count(*) FILTER (WHERE outcome = 'published'),
                count(*) FILTER (WHERE outcome = 'refused'),
                count(*) FILTER (WHERE outcome = 'failed'), count(*) FILTER (WHERE denials > 0)
             FROM attempts WHERE {}",
            conditions.sql()
        );
        Ok(self.db.query_row(&sql, params_from_iter(conditions.values), |row| {
            Ok(Totals {
                attempts: row.get(0)?,
                unfinished: row.get(1)?,
                published: row.get(2)?,
                refused: row.get(3)?,
                failed: row.get(4)?,
                with_denials: row.get(5)?,
            })
        })?)
    }

    /// By name.
    pub fn repos(&self) -> Result<Vec<RepoSummary>> {
        // Beside a single max(), SQLite takes the other columns from the row that holds it.
        let mut statement = self.db.prepare(
            "SELECT repo_id, repo, count(*), max(started) FROM attempts
             WHERE repo_id != '' AND started IS NOT NULL GROUP BY repo_id ORDER BY repo",
        )?;
        let rows = statement.query_map([], |row| {
            Ok(RepoSummary {
                id: row.get(0)?,
                name: row.get(1)?,
                attempts: row.get(2)?,
                last_started: time(row, 3)?,
            })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// The ids and names of [`Self::repos`], in a time that does not grow with the attempts.
    pub fn repo_names(&self) -> Result<Vec<(String, String)>> {
        let mut statement = self.db.prepare(
            "WITH RECURSIVE ids (one) AS (SELECT '' UNION ALL
                SELECT (SELECT min(repo_id) FROM attempts WHERE repo_id > one) FROM ids WHERE one NOT NULL)
             SELECT one, (SELECT repo FROM attempts WHERE repo_id = one ORDER BY id DESC LIMIT 1)
             FROM ids WHERE one != '' ORDER BY 2",
        )?;
        Ok(statement.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// The faults met so far.
    pub fn damage(&self) -> Result<Vec<Damage>> {
        let sql = "SELECT id, damage FROM attempts WHERE damage IS NOT NULL ORDER BY id";
        let mut statement = self.db.prepare(sql)?;
        let rows = statement
            .query_map([], |row| Ok(Damage { attempt: row.get(0)?, cause: row.get(1)? }))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

impl AttemptFilter {
    /// The events of traffic that it asks an attempt to have.
    pub fn traffic(&self) -> EventFilter {
        let Self { repo, host, access, phase, since, until, .. } = self.clone();
        let (since, until) = if host.is_some() { (since, until) } else { (None, None) };
        EventFilter { attempt: None, repo, host, access, phase, since, until }
    }

    fn conditions(&self, index: &Index) -> Result<Conditions> {
        let mut conditions = Conditions::default();
        let (since, until) =
            if self.host.is_some() { (None, None) } else { (self.since, self.until) };
        if since.is_none() {
            conditions.add("(started IS NOT NULL OR damage IS NOT NULL)", []);
        }
        conditions.within("started", since, until);
        conditions.given(format!("repo_id IN {REPO_IDS}"), self.repo.clone());
        conditions.given("session = ?", self.session.clone());
        match self.status {
            Some(Status::Unfinished) => conditions.add("outcome IS NULL", []),
            Some(Status::Finished(outcome)) => {
                conditions.add("outcome = ?", [outcome.to_string().into()]);
            }
            None => {}
        }
        match (&self.host, self.access, self.phase) {
            (None, None, None) => {}
            (None, Some(Access::Denied), None) => conditions.add("denials > 0", []),
            _ => {
                let traffic =
                    traffic_conditions(EventFilter { repo: None, ..self.traffic() }, index)?;
                let term =
                    format!("key IN (SELECT attempt FROM traffic t WHERE {})", traffic.sql());
                conditions.add(term, traffic.values);
            }
        }
        if self.with_policy {
            conditions.add("has_policy", []);
        }
        words(self.text.as_deref())?
            .into_iter()
            .for_each(|it| conditions.add("instr(words, ?)", [it.into()]));
        Ok(conditions)
    }
}

/// Over the table `traffic`, for rows that add up an event within the filter's period.
fn traffic_conditions(filter: EventFilter, index: &Index) -> Result<Conditions> {
    let mut conditions = filter.conditions(index)?;
    conditions.within("t.last", filter.since, None);
    conditions.within("t.first", None, filter.until);
    if let Some((since, until)) = filter.since.zip(filter.until) {
        let [since, until] = [since, until].map(Timestamp::as_microsecond);
        let term = "(t.first >= ? AND t.last < ? OR EXISTS (
            SELECT 1 FROM events e INDEXED BY events_by_attempt WHERE e.attempt = t.attempt
            AND e.host = t.host AND e.phase = t.phase AND e.denied = t.denied AND e.time >= ? AND e.time < ?))";
        conditions.add(term, [since, until, since, until].map(Into::into));
    }
    Ok(conditions)
}

impl AttemptSummary {
    pub(crate) fn new(id: &str) -> Self {
        Self { attempt: id.to_owned(), ..Self::default() }
    }

    pub(crate) fn apply(&mut self, record: &Record, traffic: Option<&Counts>) {
        self.started_at.get_or_insert(record.time);
        if !matches!(record.event, Event::Unknown | Event::TornLine { .. }) {
            (self.outcome, self.finished_at) = (None, None);
        }
        if let Some(counts) = traffic {
            self.connections = self.connections.saturating_add(counts.connections);
            self.open_connections = self.open_connections.saturating_add_signed(counts.opened);
            self.denials = self.denials.saturating_add(counts.denials);
            self.bytes_up = self.bytes_up.saturating_add(counts.bytes_up);
            self.bytes_down = self.bytes_down.saturating_add(counts.bytes_down);
        }
        match &record.event {
            Event::Started(started) => {
                self.repo.clone_from(&started.repo);
                self.repo_id.clone_from(&started.repo_id);
                self.title = started.title(MAX_TITLE_CHARS);
                self.agent.clone_from(&started.agent);
                self.session.clone_from(&started.session);
                self.caller.clone_from(&started.caller);
            }
            Event::Policy(policy) => self.policy_digest = Some(policy.digest.clone()),
            Event::ModelCall(call) => {
                let tokens = call.input_tokens.saturating_add(call.output_tokens);
                self.tokens = self.tokens.saturating_add(tokens);
            }
            Event::AgentEnded { ended, .. } => self.ended = Some(*ended),
            Event::Verdict(verdict) => {
                let kinds = policy::gravest_first(&verdict.violations);
                (self.judged, self.gravest) =
                    (true, kinds.first().map(|it| it[0].rule.to_string()));
                self.files_edited = verdict.files_edited;
                self.lines_changed = verdict.lines_changed;
                self.violations = verdict.violations.len() as u64;
            }
            Event::Published(publication) => self.publication = Some(publication.clone()),
            Event::Finished { outcome, .. } => {
                (self.outcome, self.finished_at) = (Some(*outcome), Some(record.time));
            }
            _ => {}
        }
    }

    /// Whether it stopped before its end was logged, so that its counts are lower bounds.
    pub fn is_cut_short(&self) -> bool {
        self.ended == Some(Ended::Interrupted) || self.outcome.is_none() && !self.running
    }

    /// From the column that has its damage, and the next.
    fn read(id: &str, row: &Row<'_>, column: usize) -> rusqlite::Result<Self> {
        let is_read = row.get_ref(column + 1)?.as_str().is_ok();
        let summary = if is_read { json(row, column + 1)? } else { Self::new(id) };
        Ok(Self { damage: row.get(column)?, ..summary })
    }

    pub(crate) fn words(&self) -> String {
        let named = [&self.agent, &self.session, &self.caller].into_iter().flatten();
        let pushed = self.publication.iter().flat_map(|done| [&done.branch, &done.commit]);
        let all = [&self.attempt, &self.title, &self.repo].into_iter().chain(named).chain(pushed);
        all.map(|text| text.to_lowercase()).collect::<Vec<_>>().join("\n")
    }
}
