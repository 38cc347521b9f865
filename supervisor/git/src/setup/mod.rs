//! What the setup phase leaves: locking it again, and keeping it for later attempts.

mod copy;
mod relock;
mod snapshot;

pub use snapshot::{Saved, SetupResult, Snapshot, SnapshotKey};
