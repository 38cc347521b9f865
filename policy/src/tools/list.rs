//! The one list of tools. Their names, their arguments and what a policy can grant derive from it.
//!
//! The doc comments on the tools are what the model reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{List, Text};

macro_rules! tools {
    ($($(#[doc = $doc:tt])* $variant:ident = $name:tt $arguments:tt,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "name", content = "arguments", deny_unknown_fields)]
        pub enum Tool {
            $($(#[doc = $doc])* #[serde(rename = $name)] $variant $arguments,)*
        }

        impl Tool {
            /// The name without [`TOOL_PREFIX`](crate::TOOL_PREFIX).
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                }
            }
        }

        const FULL_NAMES: [&str; [$($name),*].len()] = [$(concat!("mcp__jern__", $name)),*];
    };
}

/// The tools that runnerd offers when they are granted: all but the first.
pub const OFFERED: [&str; FULL_NAMES.len() - 1] = *FULL_NAMES.last_chunk().unwrap();
/// Shows the gate's verdict and changes nothing, so no layer governs it.
pub(crate) const CHECK_CHANGE: &str = FULL_NAMES[0];

tools! {
    /// Judge your change so far as it will be judged at the end: files and lines against the
    /// limits, and every violation. Call it before you finish; a refused change is not published.
    CheckChange = "check_change" {},
    /// Start a service that the repository declares, and wait until it accepts logins. Its
    /// connection variables, such as DATABASE_URL or REDIS_URL, are already set.
    StartService = "start_service" {
        /// Such as "postgres:16" or "redis:7".
        service: Text<128>,
    },
    /// Ask a person one question. This ends the attempt, and your change so far is judged as it is.
    AskHuman = "ask_human" {
        /// With the context that is needed to answer it.
        question: Text<10_000>,
    },
    /// Read a page on an allowed host as plain text, up to 30,000 characters.
    FetchPage = "fetch_page" {
        /// An https:// URL.
        url: Text<4096>,
    },
    /// Read an issue of this repository: its title, labels, description and first 50 comments.
    ReadIssue = "read_issue" { number: u64 },
    /// List the open issues of this repository.
    ListIssues = "list_issues" {},
    /// Read a pull request of this repository: its files, checks, reviews and comments on the diff.
    ReadPullRequest = "read_pull_request" { number: u64 },
    /// Read the end of a failing check's log, on this session's own pull request.
    ReadCheckLog = "read_check_log" {
        /// The check's name. Without it, up to three failing checks are read.
        check: Option<Text<256>>,
    },
    /// Find what people have confirmed about this repository, with the evidence for it.
    RecallClaims = "recall_claims" {
        /// Words to look for.
        #[serde(default)]
        query: Text<2000>,
        /// Paths that you are working on.
        #[serde(default)]
        paths: List<Text<1024>, 128>,
    },
    /// Suggest something worth remembering about this repository. A person decides whether it holds.
    RecordClaim = "record_claim" {
        kind: ClaimKind,
        statement: Text<2000>,
        /// Where or when it applies.
        #[serde(default)]
        scope: Text<500>,
        /// The paths that it is about.
        #[serde(default)]
        anchors: List<Text<1024>, 32>,
        /// The words that it rests on.
        quote: Option<Text<600>>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClaimKind {
    Invariant,
    Rejected,
    Decision,
    Preference,
    Fact,
}
