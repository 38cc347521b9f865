//! What the proxy decided, and how each allowed connection ended.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::string_enum;

string_enum! {
    /// Whose processes were running.
    Phase {
        Setup = "setup",
        Agent = "agent",
        Tests = "tests",
    }
}

string_enum! {
    /// How a request reached the broker.
    Via {
        Connect = "connect",
        Direct = "direct",
        Dns = "dns",
        FetchPage = "fetch_page",
    }
}

string_enum! {
    /// Why a request was denied.
    Reason {
        NotAllowed = "not_allowed",
        Port = "port",
        AddressLiteral = "address_literal",
        PrivateAddress = "private_address",
        SniMismatch = "sni_mismatch",
        NotTls = "not_tls",
        Method = "method",
        Malformed = "malformed",
        Limit = "limit",
    }
}

impl Reason {
    /// The reason in words, to follow a host's name.
    pub const fn explain(self) -> &'static str {
        match self {
            Self::NotAllowed => "not in network_allow",
            Self::Port => "only port 443 is allowed",
            Self::AddressLiteral => "an address, not a host name",
            Self::PrivateAddress => "resolves to no public address",
            Self::SniMismatch => "the TLS server name did not match",
            Self::NotTls => "did not speak TLS",
            Self::Method => "only HTTPS through CONNECT is allowed",
            Self::Malformed => "the request was malformed",
            Self::Limit => "over a connection limit",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Decision {
    /// There is no address when the lookup led nowhere.
    Allow {
        address: Option<IpAddr>,
    },
    Deny {
        reason: Reason,
    },
}

/// One decision. An allowed one by `connect` or `direct` counts as a connection, by `fetch_page`
/// as a fetch, and by `dns` as neither.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Egress {
    /// Ties an allowed connection or fetch to its [`ConnectionEnded`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<u64>,
    pub phase: Phase,
    pub via: Via,
    /// The canonical name if allowed; whatever the client sent if denied.
    pub host: String,
    /// Absent for DNS, and where the request held no valid port.
    pub port: Option<u16>,
    #[serde(flatten)]
    pub decision: Decision,
}

string_enum! {
    /// How an allowed connection ended.
    Ending {
        /// Both sides finished.
        Closed = "closed",
        /// One side failed or was reset.
        Reset = "reset",
        /// The runner cut it, as it does when a phase ends.
        Cut = "cut",
        LookupFailed = "lookup_failed",
        DialFailed = "dial_failed",
    }
}

impl Ending {
    /// Whether the host was never reached.
    pub const fn led_nowhere(self) -> bool {
        matches!(self, Self::LookupFailed | Self::DialFailed)
    }
}

/// Follows the allowed [`Egress`] with the same number, also when the lookup or the dial failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConnectionEnded {
    pub connection: u64,
    pub host: String,
    pub bytes_up: u64,
    pub bytes_down: u64,
    pub ending: Ending,
}

/// What a connection that is still open has carried since it began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ConnectionProgress {
    pub connection: u64,
    pub host: String,
    pub bytes_up: u64,
    pub bytes_down: u64,
}

/// Denials or DNS answers that were counted but not written one by one. Counts add up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EgressFolded {
    pub phase: Phase,
    pub via: Via,
    /// Absent for names beyond those that the log keeps apart.
    pub host: Option<String>,
    #[serde(flatten)]
    pub decision: Decision,
    pub count: u64,
}
