//! When to stop waiting for a server.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::error::Problem;

/// A signal handler can set a flag, but cannot wake a thread that waits for something else.
pub(crate) const POLL: Duration = Duration::from_millis(10);

pub(crate) struct Wait<'a> {
    start: Instant,
    limit: Duration,
    cancel: &'a AtomicBool,
}

impl<'a> Wait<'a> {
    pub(crate) fn new(limit: Duration, cancel: &'a AtomicBool) -> Self {
        Self { start: Instant::now(), limit, cancel }
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        if self.cancel.load(Ordering::Relaxed) {
            Err(Problem::Cancelled)
        } else if self.start.elapsed() >= self.limit {
            Err(Problem::TimedOut(self.limit))
        } else {
            Ok(())
        }
    }
}
