//! What outlives an attempt: memory, claims, the queue, sessions, API tokens and webhooks.
//!
//! A [`Store`] keeps them in SQLite on one host, or in NATS JetStream for a fleet. Both give only
//! what `backend` lists: records that change by compare-and-swap, a work queue, and blobs. Every
//! rule is written once, above that line. Every call blocks, and several processes may share a
//! store, of which one on each host takes attempts.
//!
//! It trusts its key, and its caller to name the right repository and author. It trusts no text that
//! it is given to keep or to search for.

mod backend;
mod blobs;
mod claims;
mod config;
mod error;
mod feed;
mod fleet;
mod memory;
mod moving;
mod names;
mod queue;
mod records;
mod repos;
mod sessions;
mod store;
mod tokens;
mod turns;
mod webhooks;

pub use blobs::Blobs;
pub use claims::{
    BRIEFING_CLAIMS, Claim, ClaimEdit, Claims, Draft, Evidence, Kind, Recall, Source, Status,
    Suggested, fit_one_briefing,
};
pub use config::{FleetConfig, Labels};
pub use error::{Error, Result};
pub use feed::{AuditPiece, Feed};
pub use fleet::{FleetStatus, HostReport, HostState};
pub use memory::{Memories, Memory, MemoryInfo};
pub use moving::Moved;
pub use queue::{
    Accepted, Attempt, AttemptResult, Cancelled, Depth, Idempotency, Intent, Lease, NewAttempt,
    NewSession, Pin, State, Taken, Tokens,
};
pub use repos::Repo;
pub use sessions::Session;
pub use store::Store;
pub use tokens::{ApiTokens, Role, Token};
pub use webhooks::{Outbox, Webhook};

/// Part of a list, newest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. Absent on the last.
    pub next: Option<String>,
}
