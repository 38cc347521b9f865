//! Lists of attempts, and of the repositories that they ran on.

use evidence::{AttemptState, Ended, Event, Outcome, Publication, Record};
use jiff::Timestamp;
use rusqlite::params_from_iter;
use serde::{Deserialize, Serialize};

use crate::Page;
use crate::error::Result;
use crate::filter::{Conditions, REPO_IDS, host_term};
use crate::hosts::Counts;
use crate::index::{Index, json, signed, time};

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
    pub files_edited: u64,
    pub lines_changed: u64,
    pub violations: u64,
    pub connections: u64,
    pub denials: u64,
    pub bytes_up: u64,
    pub bytes_down: u64,
    pub tokens: u64,
    pub publication: Option<Publication>,
    /// What is wrong with the log, if the index has met a fault in it.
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
    /// It reached or was denied this host, written as for an [`crate::EventFilter`].
    pub host: Option<String>,
    pub with_denials: bool,
    /// It got as far as loading its policy.
    pub with_policy: bool,
    /// Words that must each occur in its id, title, repository, agent, caller, branch or commit.
    pub text: Option<String>,
    /// Its start, inclusive.
    pub since: Option<Timestamp>,
    /// Its start, exclusive.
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

/// A log whose events are missing from searches, from the fault on.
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
        let mut conditions = filter.conditions();
        conditions.given("id < ?", after.map(str::to_owned));
        let mut statement = self.db.prepare(&format!(
            "SELECT summary, damage FROM attempts WHERE {} ORDER BY id DESC LIMIT {}",
            conditions.sql(),
            signed((size as u64).saturating_add(1))
        ))?;
        let rows = statement.query_map(params_from_iter(conditions.values), |row| {
            Ok(AttemptSummary { damage: row.get(1)?, ..json(row, 0)? })
        })?;
        let mut items = rows.collect::<Result<Vec<_>, _>>()?;
        for item in items.iter_mut().filter(|item| item.outcome.is_none()) {
            item.running = matches!(self.dir(&item.attempt).state(), Ok(AttemptState::Live));
        }
        Ok(Page::cut(items, size, |item| item.attempt.clone()))
    }

    pub fn totals(&self, filter: &AttemptFilter) -> Result<Totals> {
        let conditions = filter.conditions();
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

    /// The faults met so far. Only `verify` proves that a log has none.
    pub fn damage(&self) -> Result<Vec<Damage>> {
        let sql = "SELECT id, damage FROM attempts WHERE damage IS NOT NULL ORDER BY id";
        let mut statement = self.db.prepare(sql)?;
        let rows = statement
            .query_map([], |row| Ok(Damage { attempt: row.get(0)?, cause: row.get(1)? }))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

impl AttemptFilter {
    fn conditions(&self) -> Conditions {
        let mut conditions = Conditions::default();
        match self.since {
            Some(_) => conditions.within("started", self.since, None),
            None => conditions.add("(started IS NOT NULL OR damage IS NOT NULL)", []),
        }
        conditions.within("started", None, self.until);
        conditions.given(format!("repo_id IN {REPO_IDS}"), self.repo.clone());
        conditions.given("session = ?", self.session.clone());
        match self.status {
            Some(Status::Unfinished) => conditions.add("watched AND outcome IS NULL", []),
            Some(Status::Finished(outcome)) => {
                conditions.add("outcome = ?", [outcome.to_string().into()]);
            }
            None => {}
        }
        if let Some((term, values)) = self.host.as_deref().map(host_term) {
            conditions.add(format!("key IN (SELECT attempt FROM traffic t WHERE {term})"), values);
        }
        if self.with_denials {
            conditions.add("denials > 0", []);
        }
        if self.with_policy {
            conditions.add("has_policy", []);
        }
        if let Some(text) = &self.text {
            let words = serde_json::Value::from_iter(text.to_lowercase().split_whitespace());
            conditions.add(
                "NOT EXISTS (SELECT 1 FROM json_each(?) WHERE NOT instr(words, value))",
                [words.to_string().into()],
            );
        }
        conditions
    }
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

    pub(crate) fn words(&self) -> String {
        let named = [&self.agent, &self.session, &self.caller].into_iter().flatten();
        let pushed = self.publication.iter().flat_map(|done| [&done.branch, &done.commit]);
        let all = [&self.attempt, &self.title, &self.repo].into_iter().chain(named).chain(pushed);
        all.map(|text| text.to_lowercase()).collect::<Vec<_>>().join("\n")
    }
}
