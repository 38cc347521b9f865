//! The events of one attempt. Logs, counts and receipts all derive from these.

mod account;
mod artifacts;
mod change;
mod egress;
mod lifecycle;
mod rules;
mod upstream;
mod usage;

use serde::{Deserialize, Serialize};

pub use account::{AgentAccount, AgentDenial, MemoryAccess, MemoryOperation};
pub use artifacts::{Artifact, Artifacts, Withheld};
pub use change::{
    FileChange, FileStatus, Publication, Publishing, PullRequest, StartingChange, Tests, Verdict,
};
pub use egress::{
    ConnectionEnded, ConnectionProgress, Decision, Egress, EgressFolded, Ending, Phase, Reason, Via,
};
pub use lifecycle::{
    Ended, Image, KernelAccess, OtherRepo, Outcome, PolicyInForce, Setup, Started,
};
pub use rules::{Rules, StatedRule};
pub use upstream::{UpstreamAccess, UpstreamRefusal};
pub use usage::{
    ForgeRead, MemoryAction, ModelCall, Output, Recording, Resources, SessionTotals, ToolCall,
};

/// One thing that happened. In JSON its kind is the `event` key, beside its own fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Started(Started),
    Pinned {
        base_commit: String,
        policy_commit: String,
        /// The commit that setup runs on, if an agent may have written `base_commit`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        setup_commit: Option<String>,
    },
    Policy(PolicyInForce),
    Rules(Rules),
    /// Text for the receipt, such as a policy warning.
    Notice {
        text: String,
    },
    Image(Image),
    OtherRepo(OtherRepo),
    KernelAccess {
        features: Vec<KernelAccess>,
    },
    Setup(Setup),
    StartingChange(StartingChange),
    /// A person got a terminal in the sandbox.
    Attached {
        person: String,
    },
    Egress(Egress),
    ConnectionProgress(ConnectionProgress),
    ConnectionEnded(ConnectionEnded),
    EgressFolded(EgressFolded),
    Upstream(UpstreamAccess),
    ToolCall(ToolCall),
    /// Tool calls that were counted but not written one by one. No `tool` stands for several.
    ToolCallsFolded {
        tool: Option<String>,
        ok: bool,
        count: u64,
    },
    ServiceStarted {
        service: String,
    },
    Question {
        text: String,
    },
    ForgeRead(ForgeRead),
    ModelCall(ModelCall),
    Resources(Resources),
    /// The recording ended, with all that crossed the gateway in it.
    Recording(Recording),
    FinalMessage {
        text: String,
    },
    AgentAccount(AgentAccount),
    /// `detail` says why memory was not stored.
    Memory {
        action: MemoryAction,
        detail: Option<String>,
    },
    Output(Output),
    AgentEnded {
        ended: Ended,
        exit_code: Option<i32>,
    },
    Artifacts(Artifacts),
    Tests(Tests),
    Verdict(Verdict),
    Publishing(Publishing),
    Published(Publication),
    SessionTotals(SessionTotals),
    /// A retried push or pull request appends after this, and finishes again.
    Finished {
        outcome: Outcome,
        error: Option<String>,
    },
    /// A crash left half a line at the end of the log, and it was removed.
    TornLine {
        bytes: u64,
    },
    /// A kind from a later version: part of the chain, and otherwise ignored.
    #[serde(other)]
    Unknown,
}

macro_rules! events_from {
    ($($kind:ident($fields:ty)),* $(,)?) => {$(
        impl From<$fields> for Event {
            fn from(fields: $fields) -> Self {
                Self::$kind(fields)
            }
        }
    )*};
}

events_from! {
    Started(Started),
    Policy(PolicyInForce),
    Rules(Rules),
    Image(Image),
    Setup(Setup),
    Egress(Egress),
    ConnectionProgress(ConnectionProgress),
    ConnectionEnded(ConnectionEnded),
    EgressFolded(EgressFolded),
    Upstream(UpstreamAccess),
    OtherRepo(OtherRepo),
    ToolCall(ToolCall),
    ForgeRead(ForgeRead),
    ModelCall(ModelCall),
    Recording(Recording),
    Resources(Resources),
    Output(Output),
    Verdict(Verdict),
    Publishing(Publishing),
    Published(Publication),
    SessionTotals(SessionTotals),
    StartingChange(StartingChange),
    Artifacts(Artifacts),
    Tests(Tests),
    AgentAccount(AgentAccount),
}
