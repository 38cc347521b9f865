//! One attempt's folder, from its first event to a bundle that verifies.

mod dir;
mod envelope;
mod names;
mod output;
mod recorder;
mod recovery;
mod statement;
mod stream;
mod transfer;
mod verify;

use sha2::{Digest, Sha256};

pub use dir::{AttemptDir, AttemptState};
use names::is_file_name;
pub use names::{ARTIFACTS, is_artifact_path};
pub use recorder::Recorder;
pub use statement::{GateVerdict, Predicate, Statement, Subject, SubjectDigest};
pub use transfer::Files;
pub use verify::{Verified, VerifyError, verify};

const EVENTS: &str = "events.jsonl";
const RECEIPT: &str = "receipt.json";
const ENVELOPE: &str = "receipt.dsse.json";
const PATCH: &str = "change.patch";
const OUTPUT: &str = "output.log";
/// The model's calls, if the attempt was recorded.
pub const RECORDING: &str = "recording.jsonl";
pub const TRANSCRIPT: &str = "transcript.jsonl";
/// The files that can be read while they are written.
const STREAMS: [&str; 3] = [OUTPUT, RECORDING, TRANSCRIPT];
/// What every bundle holds.
const BUNDLE: [&str; 5] = [EVENTS, RECEIPT, ENVELOPE, PATCH, OUTPUT];

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
