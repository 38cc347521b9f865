//! Searches the logs of every attempt in a state directory.
//!
//! An attempt never writes to the [`Index`]. A reader calls [`Index::refresh`], which takes in what
//! the logs have gained, and then asks. The index holds nothing that the logs do not, so it can be
//! deleted at any time. Every call blocks, and any number of processes may use one index.
//!
//! The crate trusts the state directory. It trusts no text in an event or a filter, and
//! marks an attempt whose log is not as it was signed.

mod attempts;
mod audit;
mod error;
mod events;
mod filter;
mod host_names;
mod hosts;
mod index;
mod ingest;
mod integrity;
mod listing;
mod refresh;
mod traffic;

pub use attempts::{AttemptFilter, AttemptSummary, Damage, RepoSummary, Status, Totals};
pub use audit::{AuditEntry, AuditFile, AuditFilter, AuditHealth, audit_files};
pub use error::{Error, Result};
pub use events::{Cursor, Found, Order};
pub use filter::{Access, EventFilter, parse_time};
pub use host_names::{exactly, host_key};
pub use hosts::{HostSummary, LARGE_UPLOAD};
pub use index::Index;
pub use refresh::CHECK_EVERY;

/// Part of a list.
#[derive(Clone, Debug)]
pub struct Page<T, C> {
    pub items: Vec<T>,
    /// Where the next page starts. Absent on the last.
    pub next: Option<C>,
}

impl<T, C> Page<T, C> {
    /// `items` holds one more than `size` if there is a next page.
    fn cut(mut items: Vec<T>, size: usize, cursor: impl Fn(&T) -> C) -> Self {
        let more = items.len() > size;
        items.truncate(size);
        Self { next: items.last().filter(|_| more).map(cursor), items }
    }
}
