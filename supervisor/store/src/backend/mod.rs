//! The storage boundary: all that SQLite and NATS each have to provide.
//!
//! Nothing here is atomic across two keys. The code above orders its writes so that a crash between
//! any two leaves a state that the next reader completes.

mod nats;
mod sqlite;

use std::time::Duration;

pub(crate) use nats::Nats;
pub(crate) use sqlite::Sqlite;

use crate::{Labels, Result};

pub(crate) use table::Table;

#[allow(unreachable_pub, dead_code)]
mod table {
    evidence::string_enum! {
        /// A set of records; in NATS, a key-value bucket.
        Table {
            Repos = "repos",
            Memory = "memory",
            Claims = "claims",
            Sessions = "sessions",
            Attempts = "attempts",
            Running = "running",
            Idempotency = "idempotency",
            Settings = "settings",
            Webhooks = "webhooks",
            Hosts = "hosts",
            Events = "events",
        }
    }
}

/// Changes at every write of a key, and never comes back.
pub(crate) type Revision = u64;

#[derive(Clone, Copy)]
pub(crate) enum Order {
    Ascending,
    Descending,
}

impl Order {
    fn follows(self, key: &str, other: &str) -> bool {
        match self {
            Self::Ascending => key > other,
            Self::Descending => key < other,
        }
    }

    fn sort(self, keys: &mut [String]) {
        keys.sort_unstable();
        if matches!(self, Self::Descending) {
            keys.reverse();
        }
    }
}

/// An attempt's place in the work queue. It stays there until it is removed.
#[derive(Clone, Copy)]
pub(crate) struct Ticket<'a> {
    pub(crate) attempt: &'a str,
    pub(crate) labels: &'a Labels,
}

/// A ticket, hidden from other takers for now.
pub(crate) struct Delivery {
    pub(crate) attempt: String,
    pub(crate) body: Vec<u8>,
    /// Names this delivery to the backend that made it.
    pub(crate) handle: String,
}

/// A key is words of letters, digits, `-` and `_`, joined by dots.
pub(crate) trait Backend: Send + Sync {
    fn get(&self, table: Table, key: &str) -> Result<Option<(Vec<u8>, Revision)>>;
    /// Writes only if the key is at `expected`, or absent for `None`, and says whether it was.
    fn put(
        &self,
        table: Table,
        key: &str,
        value: &[u8],
        expected: Option<Revision>,
    ) -> Result<bool>;
    /// For a key whose every writer gives it the same value. Not for attempts or sessions, whose
    /// keys [`Self::put`] adds to an index.
    fn overwrite(&self, table: Table, key: &str, value: &[u8]) -> Result<()>;
    /// Leaves a revision later than `through` in place.
    fn delete(&self, table: Table, key: &str, through: Option<Revision>) -> Result<()>;
    /// Deletes every key that starts with `parent` and a dot.
    fn delete_under(&self, table: Table, parent: &str) -> Result<()>;
    /// The first keys that come after `past` in this order. One may have no record.
    fn keys(
        &self,
        table: Table,
        order: Order,
        past: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>>;
    fn count(&self, table: Table) -> Result<u64>;
    /// The record that was written first after a revision, with its key, among those under `parent`.
    fn next(
        &self,
        table: Table,
        parent: Option<&str>,
        after: Revision,
    ) -> Result<Option<(String, Vec<u8>, Revision)>>;

    /// A second push of one attempt may deliver it twice.
    fn push(&self, ticket: Ticket<'_>, body: &[u8]) -> Result<()>;
    /// An old ticket that needs no more than `offered`. It is delivered again once its taker has
    /// died or has not extended it for a lease.
    fn pull(&self, offered: &Labels, wait: Duration) -> Result<Option<Delivery>>;
    fn extend(&self, handle: &str) -> Result<()>;
    /// Gives a ticket back, to be delivered again in about `delay`.
    fn defer(&self, handle: &str, delay: Duration) -> Result<()>;
    fn peek(&self, ticket: Ticket<'_>) -> Result<Option<Vec<u8>>>;
    fn remove(&self, ticket: Ticket<'_>, handle: Option<&str>) -> Result<()>;
    /// Queues again each ticket that has been delivered and that `is_stranded` picks by its attempt.
    fn requeue(&self, is_stranded: &dyn Fn(&str) -> Result<bool>) -> Result<Vec<String>>;
    /// Each ticket's attempt, delivered or not, in no order.
    fn ticket_ids(&self) -> Result<Vec<String>>;
    /// Delivered or not.
    fn tickets(&self) -> Result<u64>;

    /// Repairs and removes what the backend keeps for itself. Hosts of an older release neither
    /// write the index nor expect a consumer to go.
    fn tidy(&self, has_older_hosts: bool) -> Result<()>;

    fn blob_bytes(&self) -> Result<u64>;
    fn put_blob(&self, name: &str, bytes: &[u8]) -> Result<()>;
    fn blob(&self, name: &str) -> Result<Option<Vec<u8>>>;
    fn delete_blob(&self, name: &str) -> Result<()>;
}
