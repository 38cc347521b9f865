//! What happened in an attempt, in a form that a reviewer can read, search and verify.
//!
//! A [`Recorder`] masks each [`Event`], appends it to a hash chain and folds it into the
//! [`Receipt`], then signs the result. An [`AttemptDir`] reads that back and exports a bundle, which
//! [`verify`] checks offline. `docs/formats.md` describes every file. All calls block.
//!
//! The crate trusts the state directory and its keys. It trusts no text inside an event, since an
//! agent may have written it, and nothing in a bundle that the signature does not cover.

mod attempt;
mod audit;
mod error;
mod event;
mod files;
mod flood;
mod log;
mod receipt;
mod render;
mod secrets;

pub use attempt::*;
pub use audit::{Action, AuditEvent, AuditLog, ClaimChange};
pub use error::{Error, Result};
pub use event::*;
pub use flood::FloodFolder;
pub use log::{ChainError, Entry, Log, Position, Reader, Record};
pub use receipt::*;
pub use render::{
    AUDIT_CSV_HEADER, CSV_HEADER, TerminalFilter, against, csv_cell, markdown_code, terminal_json,
    terminal_line, wording,
};
pub use secrets::*;

/// The version of the logs and the receipt. Additions that old readers can ignore keep it.
pub const SCHEMA: u32 = 1;
