//! What one evaluation may use.

use std::time::Duration;

/// The limits of one evaluation. An evaluation that the host starts inside it has its own.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How long it may run.
    pub time: Duration,
    /// Whether the time that the host takes to answer counts towards `time`.
    pub count_host_time: bool,
    /// Bytes that all values on this thread may take, whichever evaluation made them. Give an
    /// untrusted program less than its caller, so that what it keeps cannot starve the caller.
    pub memory: usize,
    /// How many unfinished calls there may be. A tail call adds none.
    pub depth: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(30),
            count_host_time: false,
            memory: 256 << 20,
            depth: 100_000,
        }
    }
}
