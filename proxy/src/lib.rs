//! The only way out of an attempt: a CONNECT proxy, a stub resolver, and a listener on port 443.
//!
//! Each connection goes: parse, allowlist, port 443, resolve once, check the addresses, dial a
//! checked one, match the TLS server name, record, relay. Nothing is decrypted.
//!
//! It trusts its [`Settings`] and the [`Journal`]. It trusts no client, name server or origin.

mod address;
mod connect;
mod connection;
mod dial;
mod direct;
mod hello;
mod interfaces;
mod listen;
mod metered;
pub mod public;
mod rules;
mod state;
mod stub;
mod upstream;

pub use connection::Refusal;
pub use dial::Dialler;
pub use listen::Listeners;
pub use metered::Metered;
pub use state::{Journal, Proxy, Record, Settings};
pub use upstream::{UpstreamProxy, UpstreamProxyError};

/// The one port that may be reached.
pub const HTTPS_PORT: u16 = 443;

/// The usual [`Settings::first_address`].
pub const FIRST_HOST_ADDRESS: std::net::Ipv4Addr = std::net::Ipv4Addr::new(127, 44, 3, 1);

/// How long a client has for its request head, its TLS hello or its DNS query.
const HANDSHAKE_TIME: std::time::Duration = std::time::Duration::from_secs(10);
