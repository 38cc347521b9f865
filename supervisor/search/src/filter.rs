//! What a reviewer asks for, and how it becomes SQL. Text only ever travels as a parameter.

use evidence::Phase;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use rusqlite::types::Value;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::index::Index;

const MAX_WORDS: usize = 50;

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
    /// A name in any letter case, a URL, `*.example.com` for every name below one, or `*part*`. What
    /// is no host's name counts as a part, unless it is written [`crate::exactly`].
    pub host: Option<String>,
    pub access: Option<Access>,
    pub phase: Option<Phase>,
    /// Inclusive.
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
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

/// The words of a search for text, in lowercase.
pub(crate) fn words(text: Option<&str>) -> Result<Vec<String>> {
    let words: Vec<_> =
        text.unwrap_or_default().split_whitespace().map(str::to_lowercase).collect();
    (words.len() <= MAX_WORDS).then_some(words).ok_or(Error::TooManyWords(MAX_WORDS))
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

impl EventFilter {
    /// All but the times, over a table `t` that is `events` or `traffic`.
    pub(crate) fn conditions(&self, index: &Index) -> Result<Conditions> {
        let mut conditions = Conditions::default();
        conditions
            .given("t.attempt = (SELECT key FROM attempts WHERE id = ?)", self.attempt.clone());
        conditions.given(
            format!("t.attempt IN (SELECT key FROM attempts WHERE repo_id IN {REPO_IDS})"),
            self.repo.clone(),
        );
        match self
            .host
            .as_deref()
            .map(|host| index.match_hosts(host))
            .transpose()?
            .map(|it| it.names)
        {
            Some(one) if one.len() == 1 => {
                conditions.add("t.host = ?", one.into_iter().map(Into::into))
            }
            Some(names) => conditions.add(
                "t.host IN (SELECT value FROM json_each(?))",
                [serde_json::json!(names).to_string().into()],
            ),
            None => {}
        }
        match self.access {
            Some(Access::Allowed) => conditions.add("t.denied = 0", []),
            Some(Access::Denied) => conditions.add("t.denied = 1", []),
            None => {}
        }
        conditions.given("t.phase = ?", self.phase.map(|phase| phase.as_str().to_owned()));
        Ok(conditions)
    }
}
