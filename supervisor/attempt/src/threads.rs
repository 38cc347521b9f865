//! Doing two things at once.

use crate::error::{Context, Result};

/// Runs `first` on a thread of its own while `second` runs on this one.
pub(crate) fn in_parallel<A: Send, B>(
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> B,
) -> (Result<A>, B) {
    std::thread::scope(|scope| {
        let first =
            std::thread::Builder::new().spawn_scoped(scope, first).context("start a thread");
        let second = second();
        let join = |thread: std::thread::ScopedJoinHandle<'_, _>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        (first.and_then(join), second)
    })
}
