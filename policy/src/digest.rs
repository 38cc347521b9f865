//! A document's identity, and the check against a pinned one.

use sha2::{Digest, Sha256};

use crate::Source;
use crate::error::file_name;

const PREFIX: &str = "sha256:";

/// Why a pinned digest rejects an attempt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DigestError {
    #[error(
        "the pinned baseline digest {0:?} is malformed; write \"sha256:\" and 64 hex digits, as \
         `runnerd policy check` prints it"
    )]
    Malformed(String),
    #[error(
        "the pinned baseline digest is {pinned}, but {} has the digest {actual}; review the \
         policy with `runnerd policy check`, then pin its digest",
        file_name(*.layer)
    )]
    Mismatch { pinned: String, actual: String, layer: Source },
}

pub(crate) fn sha256_hex(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

pub(crate) fn of(canonical: &str) -> String {
    format!("{PREFIX}{}", sha256_hex(canonical))
}

pub(crate) fn check(written: &str, actual: &str, layer: Source) -> Result<(), DigestError> {
    let pinned = written.trim().to_ascii_lowercase();
    let digits = pinned.strip_prefix(PREFIX).unwrap_or_default();
    if hex::decode_to_slice(digits, &mut [0; 32]).is_err() {
        Err(DigestError::Malformed(written.to_owned()))
    } else if pinned != actual {
        Err(DigestError::Mismatch { pinned, actual: actual.to_owned(), layer })
    } else {
        Ok(())
    }
}
