//! Everything that root and the broker say to each other, over one Unix stream socket.
//!
//! Root starts with [`ToBroker::Configure`]. End-of-file in either direction ends the broker.
//! Root must treat what it hears as the agent's word: parsing bounds its size, and root checks each
//! call against the policy again.

mod frame;
mod root;
mod text;

use std::path::PathBuf;
use std::time::Duration;

use evidence::{ConnectionEnded, Egress, Event, ModelCall};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use frame::{Frames, encode};
pub use root::{RootReader, RootWriter, root_end};
pub use text::{List, Text};

/// For one attempt, so that an agent cannot flood the operator's log.
pub const MAX_LOG_LINES: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToBroker {
    /// The first message, sent once. Clients that connect before it wait.
    Configure(Box<Config>),
    /// This many more [`FromBroker::Report`]s, oldest first, are in the log.
    Recorded(usize),
    /// One for each [`FromBroker::Call`], in any order.
    Answer { id: u64, answer: Answer },
    /// Close setup's tunnels, end the wider list and open the gateway.
    BeginAgentPhase,
    /// Close all tunnels, give model calls this long to settle, report both, and exit.
    Stop { grace: Duration },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromBroker {
    /// To be logged, then counted in [`ToBroker::Recorded`]. A client waits for that.
    Report(Report),
    Call {
        id: u64,
        call: Call,
    },
    /// The gateway refused a call at a cap, so the agent should be ended.
    CapReached(gateway::Cap),
    /// Every report about the setup phase came before this.
    AgentPhaseBegun,
    /// The last message: every report was recorded. Without it, the log may lack some endings.
    Stopped,
    /// For the operator's log, not the attempt's. It may quote the agent.
    Log {
        warning: bool,
        text: Text<2000>,
    },
    /// The last message of a broker that failed or panicked.
    Fatal(Text<2000>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub egress: proxy::Settings,
    /// PEM files with every root that `fetch_page` and the gateway trust, as the broker sees them.
    pub ca_files: Vec<PathBuf>,
    /// The granted tools, by their short names. `check_change` is listed whether or not it is here.
    pub tools: Vec<String>,
    pub gateway: Option<gateway::Settings>,
    /// The broker exits, and so cuts every tunnel, when a report stays unrecorded for this long.
    pub record_timeout: Duration,
}

/// The only events that the broker can put in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    Egress(Egress),
    ConnectionEnded(ConnectionEnded),
    ModelCall(ModelCall),
    /// The gateway refused something or left it out.
    Notice(Text<1000>),
}

impl From<Report> for Event {
    fn from(report: Report) -> Self {
        match report {
            Report::Egress(egress) => egress.into(),
            Report::ConnectionEnded(ended) => ended.into(),
            Report::ModelCall(call) => call.into(),
            Report::Notice(text) => Self::Notice { text: text.into() },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Tool(Tool),
    /// An unknown tool, or bad arguments. Root refuses it: by the policy if that does not grant
    /// `tool`, and otherwise with `problem`.
    Invalid {
        tool: Text<128>,
        problem: Text<1000>,
    },
}

impl Call {
    /// The name without `mcp__jern__`. That of an invalid call is any text.
    pub fn name(&self) -> &str {
        match self {
            Self::Tool(tool) => tool.name(),
            Self::Invalid { tool, .. } => tool,
        }
    }
}

// The doc comments in `Tool` are what the model reads: the tool list is derived from this type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum Tool {
    /// Judge your change so far as it will be judged at the end: files and lines against the
    /// limits, and every violation. Call it before you finish; a refused change is not published.
    CheckChange {},
    /// Start a service that the repository declares, and wait until it accepts logins. Its
    /// connection variables, such as DATABASE_URL or REDIS_URL, are already set.
    StartService {
        /// Such as "postgres:16" or "redis:7".
        service: Text<128>,
    },
    /// Ask a person one question. This ends the attempt, and your change so far is judged as it is.
    AskHuman {
        /// With the context that is needed to answer it.
        question: Text<10_000>,
    },
    /// Read a page on an allowed host as plain text, up to 30,000 characters.
    FetchPage {
        /// An https:// URL.
        url: Text<4096>,
    },
    /// Read an issue of this repository: its title, labels, description and first 50 comments.
    ReadIssue { number: u64 },
    /// List the open issues of this repository.
    ListIssues {},
    /// Read a pull request of this repository: its files, checks, reviews and comments on the diff.
    ReadPullRequest { number: u64 },
    /// Read the end of a failing check's log, on this session's own pull request.
    ReadCheckLog {
        /// The check's name. Without it, up to three failing checks are read.
        check: Option<Text<256>>,
    },
    /// Find what people have confirmed about this repository, with the evidence for it.
    RecallClaims {
        /// Words to look for.
        #[serde(default)]
        query: Text<2000>,
        /// Paths that you are working on.
        #[serde(default)]
        paths: List<Text<1024>, 128>,
    },
    /// Suggest something worth remembering about this repository. A person decides whether it holds.
    RecordClaim {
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

impl Tool {
    pub fn name(&self) -> &'static str {
        match self {
            Self::CheckChange {} => "check_change",
            Self::StartService { .. } => "start_service",
            Self::AskHuman { .. } => "ask_human",
            Self::FetchPage { .. } => "fetch_page",
            Self::ReadIssue { .. } => "read_issue",
            Self::ListIssues {} => "list_issues",
            Self::ReadPullRequest { .. } => "read_pull_request",
            Self::ReadCheckLog { .. } => "read_check_log",
            Self::RecallClaims { .. } => "recall_claims",
            Self::RecordClaim { .. } => "record_claim",
        }
    }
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Text(String),
    /// `check_change` worked, and the gate would refuse the change.
    WouldRefuse(String),
    /// The call was refused or failed.
    Refused(String),
    /// `fetch_page` is granted and recorded; the broker does the work.
    GoAhead,
}
