//! Doing two things at once.

use std::thread::{Builder, Scope};

use crate::error::{Context, Result};

/// Starts `work` on a thread of its own, and returns the function that waits for its result.
pub(crate) fn start<'s, A: Send + 's>(
    scope: &'s Scope<'s, '_>,
    work: impl FnOnce() -> Result<A> + Send + 's,
) -> impl FnOnce() -> Result<A> {
    let thread = Builder::new().spawn_scoped(scope, work).context("start a thread");
    || thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs `first` on a thread of its own while `second` runs on this one.
pub(crate) fn in_parallel<A: Send, B>(
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> B,
) -> (Result<A>, B) {
    std::thread::scope(|scope| {
        let (first, second) = (start(scope, first), second());
        (first(), second)
    })
}
