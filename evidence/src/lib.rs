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
mod inert;
mod log;
mod patch;
mod receipt;
mod render;
mod secrets;
mod string_enum;

pub use attempt::{
    ARTIFACTS, AttemptDir, AttemptState, Files, GateVerdict, Predicate, RECORDING, Recorder,
    Statement, Subject, SubjectDigest, TRANSCRIPT, Verified, VerifyError, is_artifact_path, verify,
};
pub use audit::{Action, AuditEvent, AuditLog, Checkpoint, ClaimChange, HostCount};
pub use error::{ChainError, Error, Result};
pub use event::*;
pub use flood::FloodFolder;
pub use inert::{
    csv_cell, download_name, markdown_block, markdown_code, terminal_json, terminal_line,
};
pub use log::{Entry, Log, Position, Reader, Record};
pub use patch::{PatchFile, patch_files, patch_gaps};
pub use receipt::{
    AllowedHost, Change, DeniedHost, ForgeReads, MemoryUse, ModelUse, Network, OTHERS,
    PolicySummary, Receipt, Services, ToolUse, UpstreamUse,
};
pub use render::{AUDIT_CSV_HEADER, CSV_HEADER, TerminalFilter, against, wording};
pub use secrets::{
    CommitKey, CredentialError, Credentials, DataKey, Keys, MASK, Masker, PublicKeys,
    StreamPosition, StreamReader, StreamSealer,
};

/// The version of the logs and the receipt. Additions that old readers can ignore keep it.
pub const SCHEMA: u32 = 1;
