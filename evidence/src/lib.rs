//! What happened in an attempt, in a form that a reviewer can read, search and verify.
//!
//! It trusts the state directory and its keys. It trusts no text inside an event, since an agent
//! may have written it, and no byte of a bundle before its signature has been checked.

mod event;

pub use event::*;

/// The version of the event log and the receipt. Additions that old readers can ignore keep it.
pub const SCHEMA: u32 = 1;
