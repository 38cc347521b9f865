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
