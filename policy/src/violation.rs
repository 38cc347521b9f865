//! Why a change is refused.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The layer that a rule comes from.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[schema(as = PolicySource)]
pub enum Source {
    Baseline,
    Profile,
    #[serde(rename = "jern.json")]
    JernJson,
    /// A rule of runnerd itself, which no file can lift.
    Runner,
}

/// A rule of the gate.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    EditsWithin,
    ProtectedPaths,
    MaxFilesEdited,
    MaxLinesChanged,
    GitTampered,
    Credential,
    LinkEscapes,
    Unpublishable,
    Tests,
}

/// One way in which a change breaks one rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Violation {
    pub rule: Rule,
    /// The path as [`crate::RepoPath`] displays it, where the rule concerns one.
    pub path: Option<String>,
    pub source: Source,
    pub detail: String,
}

/// The violations of each rule that was broken. What suggests an attack comes before a mistake.
pub fn gravest_first(violations: &[Violation]) -> Vec<Vec<&Violation>> {
    let rank = |violation: &Violation| match violation.rule {
        Rule::Credential => 0,
        Rule::LinkEscapes => 1,
        Rule::GitTampered => 2,
        Rule::ProtectedPaths => 3,
        Rule::Unpublishable => 4,
        Rule::EditsWithin => 5,
        Rule::MaxFilesEdited => 6,
        Rule::MaxLinesChanged => 7,
        Rule::Tests => 8,
    };
    let mut sorted: Vec<_> = violations.iter().collect();
    sorted.sort_by_key(|violation| rank(violation));
    sorted.chunk_by(|a, b| a.rule == b.rule).map(Vec::from).collect()
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{path}: ")?;
        }
        write!(f, "{} ({}, from {})", self.detail, self.rule, self.source)
    }
}
