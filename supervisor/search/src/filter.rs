//! What a reviewer asks for, and how it becomes SQL. Text only ever travels as a parameter.

use evidence::{Phase, terminal_line};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use rusqlite::types::Value;
use serde::Deserialize;

use crate::error::{Error, Result};

/// The proxy's decision, whatever its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Allowed,
    Denied,
}

/// An event must pass every part that is set. The default passes all.
#[derive(Clone, Debug, Default)]
pub struct EventFilter {
    pub attempt: Option<String>,
    /// A repository's id, or its name as some attempt has it.
    pub repo: Option<String>,
    /// A name in any letter case, a URL, or `*.example.com` for every name below one.
    pub host: Option<String>,
    pub access: Option<Access>,
    pub phase: Option<Phase>,
    /// Inclusive.
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
}

/// The one spelling under which a host is indexed and shown. A denied name is whatever the client
/// sent, so a change of case or a final dot must not hide it from a search.
pub fn host_key(host: &str) -> String {
    let name = host.strip_suffix('.').filter(|name| !name.is_empty()).unwrap_or(host);
    terminal_line(&name.to_ascii_lowercase())
}

/// Reads an age (`90m`, `24h`, `7d`), a date or a moment. A time with no offset is in UTC.
pub fn parse_time(text: &str, now: Timestamp) -> Result<Timestamp> {
    let trimmed = text.trim();
    let moment = trimmed.parse::<Timestamp>();
    let in_utc = |_| TimeZone::UTC.to_timestamp(trimmed.parse::<DateTime>()?);
    let age =
        |_| Ok(now.to_zoned(TimeZone::UTC).checked_sub(trimmed.parse::<Span>()?.abs())?.into());
    moment.or_else(in_utc).or_else(age).map_err(|_: jiff::Error| Error::Time(text.to_owned()))
}

/// The terms of a `WHERE` clause, and their parameters in order.
#[derive(Clone, Default)]
pub(crate) struct Conditions {
    terms: Vec<String>,
    pub(crate) values: Vec<Value>,
}

impl Conditions {
    pub(crate) fn add(&mut self, term: impl Into<String>, values: impl IntoIterator<Item = Value>) {
        self.terms.push(term.into());
        self.values.extend(values);
    }

    /// Adds a term with one parameter, if there is a value for it.
    pub(crate) fn given(&mut self, term: impl Into<String>, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.add(term, [value.into()]);
        }
    }

    pub(crate) fn within(
        &mut self,
        column: &str,
        since: Option<Timestamp>,
        until: Option<Timestamp>,
    ) {
        self.given(format!("{column} >= ?"), since.map(Timestamp::as_microsecond));
        self.given(format!("{column} < ?"), until.map(Timestamp::as_microsecond));
    }

    pub(crate) fn sql(&self) -> String {
        if self.terms.is_empty() { "1".to_owned() } else { self.terms.join(" AND ") }
    }
}

/// The ids that the parameter stands for. Every spelling of a repository finds all its attempts.
pub(crate) const REPO_IDS: &str = "(WITH asked (name) AS (SELECT ?) SELECT name FROM asked UNION SELECT repo_id FROM attempts, asked WHERE repo = name)";

/// A term over `t.host`, and its parameters.
pub(crate) fn host_term(host: &str) -> (String, Vec<Value>) {
    let host = host_key(host.trim());
    if let Some(parent) = host.strip_prefix("*.") {
        let length = parent.chars().count() + 1;
        let names = format!("SELECT DISTINCT host FROM traffic WHERE substr(host, -{length}) = ?");
        return (format!("t.host IN ({names})"), vec![format!(".{parent}").into()]);
    }
    // A pasted URL or port must not read as a host never reached. A denied request may have been
    // spelled just so, and is found too.
    let rest = host.split_once("://").map_or(&*host, |(_, rest)| rest);
    match rest.split(['/', ':']).next().map(host_key).filter(|name| *name != host) {
        Some(name) if name.contains('.') => {
            ("t.host IN (?, ?)".to_owned(), vec![host.into(), name.into()])
        }
        _ => ("t.host = ?".to_owned(), vec![host.into()]),
    }
}

impl EventFilter {
    /// All but the times, over a table `t` that is `events` or `traffic`.
    pub(crate) fn conditions(&self) -> Conditions {
        let mut conditions = Conditions::default();
        conditions
            .given("t.attempt = (SELECT key FROM attempts WHERE id = ?)", self.attempt.clone());
        conditions.given(
            format!("t.attempt IN (SELECT key FROM attempts WHERE repo_id IN {REPO_IDS})"),
            self.repo.clone(),
        );
        if let Some((term, values)) = self.host.as_deref().map(host_term) {
            conditions.add(term, values);
        }
        match self.access {
            Some(Access::Allowed) => conditions.add("t.denied = 0", []),
            Some(Access::Denied) => conditions.add("t.denied = 1", []),
            None => {}
        }
        conditions.given("t.phase = ?", self.phase.map(|phase| phase.as_str().to_owned()));
        conditions
    }
}
