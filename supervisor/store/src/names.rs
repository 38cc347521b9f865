//! The words that a record's key is made of.

use sha2::{Digest, Sha256};

pub(crate) fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
}

/// A word that stands for any text.
pub(crate) fn hashed(text: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(text))
}

/// 128 random bits.
pub(crate) fn random_word() -> String {
    let mut bytes = [0; 16];
    let filled = rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty());
    assert_eq!(filled, Ok(bytes.len()), "getrandom(2) fills any buffer of up to 256 bytes");
    hex::encode(bytes)
}
