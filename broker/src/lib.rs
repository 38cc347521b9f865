//! The unprivileged process that serves one attempt: egress, upstreams, tools and the model gateway.
//!
//! It parses the agent's HTTP, TLS, DNS and MCP so that the supervisor never has to. It trusts the
//! supervisor, at the other end of its control socket, and nothing else. The supervisor does not
//! trust it: see [`protocol`].
//!
//! It runs on one thread and needs no `/proc`. Whatever an attempt may never use, such as the
//! resolver and the roots of trust, is built on first use.

mod command;
mod error;
mod link;
mod logging;
mod models;
pub mod protocol;
mod serve;
mod sockets;
mod tls;
mod tools;
mod upstreams;

pub use command::attempt_main;
pub use error::Error;
pub use serve::serve;
pub use sockets::{
    DIRECT_ADDRESS, DNS_ADDRESS, GATEWAY_ADDRESS, MCP_ADDRESS, MCP_PATH, MCP_SOCKET, PROXY_ADDRESS,
    Sockets, upstream_address,
};
pub use tools::page_for_fuzzing;
