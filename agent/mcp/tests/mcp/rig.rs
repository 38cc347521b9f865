//! What the tests share.

use std::fmt::Debug;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use runnerd_agent_mcp::{Error, Limits};

/// A flag that is never set.
pub(crate) static GO: AtomicBool = AtomicBool::new(false);

pub(crate) fn calls_within(milliseconds: u64) -> Limits {
    Limits { call: Duration::from_millis(milliseconds), ..Limits::default() }
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T, Error>, expected: &str) {
    let error = result.err().expect("an error").to_string();
    assert!(error.contains(expected) && !error.contains(char::is_control), "{error}");
}

#[track_caller]
pub(crate) fn until<T: PartialEq + Debug>(expected: T, mut look: impl FnMut() -> T) {
    let start = Instant::now();
    while look() != expected && start.elapsed() < Duration::from_secs(60) {
        thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(look(), expected);
}
