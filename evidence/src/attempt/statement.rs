//! What the runner signs: an in-toto Statement, version 1.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::string_enum;
use crate::{Image, OtherRepo, Outcome, Position, Publishing, Receipt, Tests};

pub(super) const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
pub(super) const PREDICATE_TYPE: &str = "urn:runnerd:attempt:v1";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    #[serde(rename = "_type")]
    pub statement_type: String,
    /// Every file of the bundle but the envelope.
    pub subject: Vec<Subject>,
    #[serde(rename = "predicateType")]
    pub predicate_type: String,
    pub predicate: Predicate,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub name: String,
    pub digest: SubjectDigest,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubjectDigest {
    pub sha256: String,
}

string_enum! {
    /// Whether the change broke a rule.
    GateVerdict {
        Passed = "passed",
        Refused = "refused",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Predicate {
    pub schema: u32,
    pub attempt: String,
    pub repo: Option<String>,
    pub base_commit: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<OtherRepo>,
    pub policy_digest: Option<String>,
    pub image: Option<Image>,
    pub outcome: Option<Outcome>,
    /// Absent if the gate never ran.
    pub verdict: Option<GateVerdict>,
    /// The commit and tree that passed the gate.
    pub publishing: Option<Publishing>,
    pub published_commit: Option<String>,
    /// Absent unless the runner ran them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<Tests>,
    /// Where the log ends.
    pub log: Position,
}

impl Statement {
    pub(super) fn new(digests: BTreeMap<String, String>, predicate: Predicate) -> Self {
        let subject = digests
            .into_iter()
            .map(|(name, sha256)| Subject { name, digest: SubjectDigest { sha256 } });
        Self {
            statement_type: STATEMENT_TYPE.to_owned(),
            subject: subject.collect(),
            predicate_type: PREDICATE_TYPE.to_owned(),
            predicate,
        }
    }

    /// The signed SHA-256 of a file of the bundle, in hex.
    pub fn digest_of(&self, name: &str) -> Option<&str> {
        let subject = self.subject.iter().find(|subject| subject.name == name)?;
        Some(&subject.digest.sha256)
    }
}

impl Predicate {
    pub(super) fn new(receipt: &Receipt, log: Position) -> Self {
        let verdict =
            if receipt.violations.is_empty() { GateVerdict::Passed } else { GateVerdict::Refused };
        Self {
            schema: receipt.schema,
            attempt: receipt.attempt.clone(),
            repo: receipt.repo.clone(),
            base_commit: receipt.base_commit.clone(),
            with: receipt.with.clone(),
            policy_digest: receipt.policy.digest.clone(),
            image: receipt.image.clone(),
            outcome: receipt.outcome,
            verdict: receipt.change.judged.then_some(verdict),
            publishing: receipt.publishing.clone(),
            published_commit: receipt
                .publication
                .as_ref()
                .map(|publication| publication.commit.clone()),
            tests: receipt.tests.clone(),
            log,
        }
    }
}
