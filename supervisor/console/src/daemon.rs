//! What only the daemon can do, when it is the one that serves the console.

use store::FleetStatus;

use crate::{Failure, Viewer};

/// Each call may block.
pub trait Daemon: Send + Sync + 'static {
    fn status(&self) -> Result<FleetStatus, Failure>;
    fn cancel(&self, attempt: &str, by: &Viewer) -> Result<(), Failure>;
    /// Tries a failed push or pull request again.
    fn publish(&self, attempt: &str, by: &Viewer) -> Result<(), Failure>;
    /// Returns the attempt that carries the answer. The same `key` gives the same attempt.
    fn answer(&self, session: &str, text: &str, key: &str, by: &Viewer) -> Result<String, Failure>;
}
