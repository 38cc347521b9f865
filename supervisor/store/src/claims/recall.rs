//! Choosing held claims for an agent, and putting them into words.

use std::fmt;

use rusqlite::{Connection, params};

use super::draft::{components, one_line};
use super::{Claim, Claims, Source, Status};
use crate::error::{Result, storage};

const RECALLED: usize = 3;
pub const BRIEFING_CLAIMS: usize = 12;
const BRIEFING_CHARS: usize = 4000;
const BRIEFING_HEADING: &str = "What people who work on this repository hold to be true:\n";
const MAX_WORDS: usize = 200;
const MAX_PATHS: usize = 200;

/// The best matches, best first. It displays as the answer of `recall_claims`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recall(pub Vec<Claim>);

impl Claims<'_> {
    /// `query` is plain text: no word or sign in it is an operator.
    pub fn recall(&self, repo_id: &str, query: &str, paths: &[String]) -> Result<Recall> {
        let matches =
            self.ranked(repo_id, query, paths)?.into_iter().filter(|(score, _)| *score > 0.0);
        Ok(Recall(matches.take(RECALLED).map(|(_, claim)| claim).collect()))
    }

    /// The block that follows a task: the held claims nearest to it, then the newest, each whole.
    pub fn briefing(&self, repo_id: &str, task: &str) -> Result<Option<String>> {
        let mut room = BRIEFING_CHARS - BRIEFING_HEADING.len();
        let lines: String = self
            .ranked(repo_id, task, &[])?
            .iter()
            .map(|(_, claim)| headline(claim))
            .filter(|line| room.checked_sub(line.chars().count()).map(|left| room = left).is_some())
            .take(BRIEFING_CLAIMS)
            .collect();
        Ok((!lines.is_empty()).then(|| format!("{BRIEFING_HEADING}{lines}")))
    }

    fn ranked(&self, repo_id: &str, query: &str, paths: &[String]) -> Result<Vec<(f64, Claim)>> {
        let claims = self.list(repo_id, Some(Status::Held))?;
        let text = text_scores(&claims, query).map_err(|cause| storage("rank claims", cause))?;
        let paths = &paths[..paths.len().min(MAX_PATHS)];
        let scored = text.into_iter().zip(claims);
        let mut ranked: Vec<_> =
            scored.map(|(text, claim)| (text + touched(&claim, paths), claim)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(ranked)
    }
}

/// Whether every task is followed by all of these claims.
pub fn fit_one_briefing(held: &[&Claim]) -> bool {
    let length: usize = held.iter().map(|claim| headline(claim).chars().count()).sum();
    held.len() <= BRIEFING_CLAIMS && length + BRIEFING_HEADING.len() <= BRIEFING_CHARS
}

/// BM25 for each claim, scaled so that the best is 1.
///
/// The index is built for the one query. In a shared index, other repositories' claims and agents'
/// suggestions would move the word counts that BM25 weighs by.
fn text_scores(claims: &[Claim], query: &str) -> rusqlite::Result<Vec<f64>> {
    let mut scores = vec![0.0; claims.len()];
    let is_gap = |c: char| c.is_whitespace() || (c.is_ascii() && !c.is_ascii_alphanumeric());
    let words = query.split(is_gap).filter(|word| !word.is_empty()).take(MAX_WORDS);
    let expression = words.map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" OR ");
    if expression.is_empty() || claims.is_empty() {
        return Ok(scores);
    }
    let db = Connection::open_in_memory()?;
    db.execute_batch(
        "BEGIN; CREATE VIRTUAL TABLE held USING fts5(
            statement, scope, anchors, content = '', tokenize = 'porter unicode61')",
    )?;
    let mut insert =
        db.prepare("INSERT INTO held (rowid, statement, scope, anchors) VALUES (?, ?, ?, ?)")?;
    for (row, Claim { content, .. }) in (0u32..).zip(claims) {
        insert.execute(params![
            row,
            content.statement,
            content.scope,
            content.anchors.join(" ")
        ])?;
    }
    let sql = "SELECT rowid, -bm25(held) FROM held WHERE held MATCH ?";
    let mut select = db.prepare(sql)?;
    let found = select.query_map([expression], |row| row.try_into())?;
    let found: Vec<(u32, f64)> = found.collect::<rusqlite::Result<_>>()?;
    let best = found.iter().map(|(_, score)| *score).fold(f64::MIN_POSITIVE, f64::max);
    for (row, score) in found {
        scores[row as usize] = score / best;
    }
    Ok(scores)
}

/// The share of the claim's anchors that are at, above or below one of `paths`.
fn touched(claim: &Claim, paths: &[String]) -> f64 {
    let touches = |anchor: &str, path: &str| {
        // An agent often gives paths as it sees them.
        let path = path.strip_prefix("/repo/").unwrap_or(path);
        !path.is_empty() && components(anchor).zip(components(path)).all(|(a, b)| a == b)
    };
    let anchors = &claim.content.anchors;
    let count =
        anchors.iter().filter(|anchor| paths.iter().any(|path| touches(anchor, path))).count();
    count as f64 / anchors.len().max(1) as f64
}

/// One line, so that no claim can pose as a second claim or as the task.
fn headline(claim: &Claim) -> String {
    let (content, date) = (&claim.content, claim.created.strftime("%F"));
    let scope = match one_line(&content.scope) {
        scope if scope.is_empty() => scope,
        scope => format!(" (scope: {scope})"),
    };
    format!("- [{}, {date}] {}{scope}\n", content.kind, one_line(&content.statement))
}

impl fmt::Display for Recall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("No held claim matches.\n");
        }
        for claim in &self.0 {
            f.write_str(&headline(claim))?;
            if !claim.content.anchors.is_empty() {
                writeln!(f, "  anchors: {}", one_line(&claim.content.anchors.join(", ")))?;
            }
            for evidence in &claim.content.evidence {
                let source = match evidence.source {
                    Source::PullRequest => "pull request",
                    source => source.as_str(),
                };
                let date = evidence.date.strftime("%F");
                writeln!(f, "  {source}, {date}: {}", one_line(&evidence.text))?;
            }
        }
        Ok(())
    }
}
