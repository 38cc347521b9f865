//! One attempt's folder, from its first event to a bundle that verifies.

mod dir;
mod envelope;
mod output;
mod recorder;
mod recovery;
mod statement;
mod transfer;
mod verify;

use sha2::{Digest, Sha256};

pub use dir::{AttemptDir, AttemptState};
pub use recorder::Recorder;
pub use statement::{GateVerdict, Predicate, Statement, Subject, SubjectDigest};
pub use transfer::Files;
pub use verify::{Verified, VerifyError, verify};

const EVENTS: &str = "events.jsonl";
const RECEIPT: &str = "receipt.json";
const ENVELOPE: &str = "receipt.dsse.json";
const PATCH: &str = "change.patch";
const OUTPUT: &str = "output.log";
/// What every bundle holds.
const BUNDLE: [&str; 5] = [EVENTS, RECEIPT, ENVELOPE, PATCH, OUTPUT];
/// Follows the name of an encrypted file in the attempt's folder.
const SEALED: &str = ".enc";

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Whether a bundle may hold a file of this name, which rules out any path.
fn is_file_name(name: &str) -> bool {
    let allowed =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"._-".contains(&byte);
    (1..=100).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(allowed)
}
