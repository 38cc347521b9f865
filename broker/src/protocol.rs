//! Everything that the supervisor and the broker say to each other, over one Unix stream socket.
//!
//! The supervisor starts with [`ToBroker::Configure`]. End-of-file in either direction ends the
//! broker. The supervisor must treat what it hears as the agent's word: parsing bounds its size,
//! and the supervisor checks each call against the policy again.

mod frame;
mod supervisor;
mod upstream;

use std::path::PathBuf;
use std::time::Duration;

use evidence::{ConnectionEnded, ConnectionProgress, Egress, Event, ModelCall, UpstreamAccess};
use serde::{Deserialize, Serialize};

pub(crate) use frame::{Frames, encode};
pub use policy::{Text, Tool};
pub use supervisor::{SupervisorReader, SupervisorWriter, supervisor_end};
pub use upstream::{Credential, Destination, Site, Upstream};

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
    /// PEM files with every root that `fetch_page`, upstreams and the gateway trust, as the broker sees them.
    pub ca_files: Vec<PathBuf>,
    /// The granted tools, by their short names. `check_change` is listed whether or not it is here.
    pub tools: Vec<String>,
    pub upstreams: Vec<Upstream>,
    pub gateway: Option<gateway::Settings>,
    /// The gateway answers from a recording, and calls no provider.
    pub is_replay: bool,
    /// The broker exits, and so cuts every tunnel, when a report stays unrecorded for this long.
    pub record_timeout: Duration,
}

/// The only events that the broker can put in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    Egress(Egress),
    ConnectionProgress(ConnectionProgress),
    ConnectionEnded(ConnectionEnded),
    Upstream(UpstreamAccess),
    ModelCall(ModelCall),
    /// The gateway refused something or left it out.
    Notice(Text<1000>),
}

impl From<Report> for Event {
    fn from(report: Report) -> Self {
        match report {
            Report::Egress(egress) => egress.into(),
            Report::ConnectionProgress(progress) => progress.into(),
            Report::ConnectionEnded(ended) => ended.into(),
            Report::Upstream(access) => access.into(),
            Report::ModelCall(call) => call.into(),
            Report::Notice(text) => Self::Notice { text: text.into() },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Tool(Tool),
    /// An unknown tool, or bad arguments. The supervisor refuses it: by the policy if that does not
    /// grant `tool`, and otherwise with `problem`.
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
