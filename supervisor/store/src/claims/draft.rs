//! What a claim says, and the limits on it. No I/O.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Result, invalid};
use crate::names::hashed;

const MAX_STATEMENT: usize = 2000;
const MAX_SCOPE: usize = 500;
const MAX_EVIDENCE_TEXT: usize = 600;
const MAX_ANCHORS: usize = 32;
const MAX_ANCHOR: usize = 500;
const MAX_EVIDENCE: usize = 16;

evidence::string_enum! {
    /// What sort of thing a claim says.
    Kind {
        Invariant = "invariant",
        Rejected = "rejected",
        Decision = "decision",
        Preference = "preference",
        Fact = "fact",
    }
}

evidence::string_enum! {
    /// What a piece of evidence is.
    Source {
        Quote = "quote",
        PullRequest = "pull_request",
        Session = "session",
    }
}

/// The part of a claim that its author writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Draft {
    pub kind: Kind,
    pub statement: String,
    /// Where it applies, in words. May be empty.
    #[serde(default)]
    pub scope: String,
    /// Files or folders, from the repository's root.
    #[serde(default)]
    pub anchors: Vec<String>,
    #[serde(default)]
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Evidence {
    pub source: Source,
    /// The quote, the pull request's address or the session's id.
    pub text: String,
    #[schema(value_type = String, format = DateTime)]
    pub date: Timestamp,
}

impl Draft {
    /// The draft as it is stored: trimmed, with one kind of line end, and each anchor once.
    pub(super) fn checked(&self) -> Result<Self> {
        at_most(self.anchors.len(), MAX_ANCHORS, "a claim", "anchors")?;
        at_most(self.evidence.len(), MAX_EVIDENCE, "a claim", "pieces of evidence")?;
        let mut draft = Self {
            kind: self.kind,
            statement: filled(&self.statement, MAX_STATEMENT, "the statement")?,
            scope: tidy(&self.scope, MAX_SCOPE, "the scope")?,
            anchors: Vec::new(),
            evidence: Vec::new(),
        };
        for path in &self.anchors {
            let anchor = anchor(path)?;
            if !draft.anchors.contains(&anchor) {
                draft.anchors.push(anchor);
            }
        }
        for evidence in &self.evidence {
            let what = format!("the {}", evidence.source);
            let text = filled(&evidence.text, MAX_EVIDENCE_TEXT, &what)?;
            draft.evidence.push(Evidence { text, ..*evidence });
        }
        Ok(draft)
    }

    /// The same for statements that differ only in letter case, spacing or a closing full stop.
    pub(super) fn fingerprint(&self) -> String {
        hashed(one_line(&self.statement).trim_end_matches('.').to_lowercase())[..32].to_owned()
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &String> {
        let evidence = self.evidence.iter().map(|evidence| &evidence.text);
        [&self.statement, &self.scope].into_iter().chain(&self.anchors).chain(evidence)
    }
}

pub(super) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(super) fn components(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

fn anchor(path: &str) -> Result<String> {
    let path = filled(path, MAX_ANCHOR, "an anchor")?;
    let parts: Vec<_> = components(&path).collect();
    if path.starts_with('/') || parts.is_empty() || parts.contains(&"..") {
        return invalid(format!(
            "the anchor {path:?} is not a path in the repository, like src/db"
        ));
    }
    Ok(parts.join("/"))
}

fn filled(text: &str, limit: usize, what: &str) -> Result<String> {
    match tidy(text, limit, what)? {
        text if text.is_empty() => invalid(format!("{what} is empty")),
        text => Ok(text),
    }
}

fn tidy(text: &str, limit: usize, what: &str) -> Result<String> {
    let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
    at_most(text.chars().count(), limit, what, "characters")?;
    match text.chars().find(|c| c.is_control() && !matches!(c, '\n' | '\t')) {
        Some(control) => invalid(format!("{what} holds the control character {control:?}")),
        None => Ok(text),
    }
}

fn at_most(count: usize, limit: usize, what: &str, units: &str) -> Result<()> {
    if count > limit {
        return invalid(format!("{what} has {count} {units}; the limit is {limit}"));
    }
    Ok(())
}
