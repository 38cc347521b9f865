//! Which hosts a person means, and what a search for them cannot show.

use evidence::wording::count;
use evidence::{OTHERS, terminal_line};
use rusqlite::params_from_iter;

use crate::error::Result;
use crate::index::Index;
use crate::{Access, EventFilter};

/// Steps from each name to the next, however many rows each has.
const ALL_NAMES: &str = "WITH RECURSIVE names (name) AS (
    SELECT min(host) FROM traffic
    UNION ALL SELECT (SELECT min(host) FROM traffic WHERE host > name) FROM names WHERE name IS NOT NULL)
    SELECT name FROM names WHERE instr(name, ?)";

/// The one spelling under which a host is indexed and shown. A denied name is whatever the client
/// sent, so a change of case or a final dot must not hide it from a search.
pub fn host_key(host: &str) -> String {
    let name = host.strip_suffix('.').filter(|name| !name.is_empty()).unwrap_or(host);
    terminal_line(&name.to_ascii_lowercase())
}

/// What finds this [`host_key`] and no other, whatever signs it holds.
pub fn exactly(key: &str) -> String {
    format!("\"{key}\"")
}

#[derive(Default)]
pub(crate) struct HostMatch {
    pub(crate) names: Vec<String>,
    note: Option<String>,
}

impl Index {
    pub(crate) fn match_hosts(&self, text: &str) -> Result<HostMatch> {
        let only = |names| Ok(HostMatch { names, note: None });
        if let Some(key) = text.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            return only(vec![key.into()]);
        }
        let host = host_key(text.trim());
        if let Some(part) = host.strip_prefix('*').and_then(|rest| rest.strip_suffix('*')) {
            return only(self.names_with(part)?);
        }
        if let Some(end) = host.strip_prefix('*').filter(|end| end.starts_with('.')) {
            return only(
                self.names_with(end)?.into_iter().filter(|it| it.ends_with(end)).collect(),
            );
        }
        // A pasted URL or port must not read as a host never reached. A denied request may have been
        // spelled just so, and is found too.
        let rest = host.split_once("://").map_or(&*host, |(_, rest)| rest);
        let name = rest
            .split(['/', ':'])
            .next()
            .map(host_key)
            .filter(|name| name.trim_matches('.').contains('.'));
        let name = name.unwrap_or(host.clone());
        let (names, others): (Vec<_>, Vec<_>) =
            self.names_with(&name)?.into_iter().partition(|it| *it == name || *it == host);
        let hosts = count(others.len() as u64, "host");
        Ok(match (names.is_empty(), others.is_empty()) {
            (_, true) => HostMatch { names, note: None },
            (true, _) => {
                let note =
                    format!("No host is named {name}. This covers {hosts} with that in the name.");
                HostMatch { names: others, note: Some(note) }
            }
            (false, _) => {
                let note = format!(
                    "This leaves out {hosts} with {name} in a longer name. Search for *{name}* to see all."
                );
                HostMatch { names, note: Some(note) }
            }
        })
    }

    /// Sentences on how a filter's host was understood, and on what a search for it may miss.
    pub fn host_notes(&self, filter: &EventFilter) -> Result<Vec<String>> {
        let Some(host) = &filter.host else { return Ok(Vec::new()) };
        let HostMatch { names, note } = self.match_hosts(host)?;
        let folded = EventFilter { host: Some(exactly(OTHERS)), ..filter.clone() };
        let mut conditions = folded.conditions(self)?;
        conditions.within("t.last", filter.since, None);
        conditions.within("t.first", None, filter.until);
        let sql = format!(
            "SELECT count(DISTINCT t.attempt) FROM traffic t WHERE t.denied AND {}",
            conditions.sql()
        );
        let attempts: u64 =
            self.db.query_row(&sql, params_from_iter(conditions.values), |row| row.get(0))?;
        let may_hide = attempts > 0 && filter.access != Some(Access::Allowed) && names != [OTHERS];
        let flood = may_hide.then(|| {
            format!(
                "In {}, more names were denied than a log keeps. They are counted under {OTHERS}, and \
                 this host may be among them.",
                count(attempts, "attempt")
            )
        });
        Ok(note.into_iter().chain(flood).collect())
    }

    fn names_with(&self, part: &str) -> Result<Vec<String>> {
        let mut statement = self.db.prepare_cached(ALL_NAMES)?;
        Ok(statement.query_map([part], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}
