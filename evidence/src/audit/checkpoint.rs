//! A signed statement of how far the audit log went.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::{Signature, Signer};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Keys, Position, PublicKeys};

const VERSION: u32 = 1;
/// One sector, which a disk replaces whole or not at all.
const FILE_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    version: u32,
    #[serde(flatten)]
    pub end: Position,
    pub time: Timestamp,
    pub key_id: String,
    signature: String,
}

impl Checkpoint {
    pub(super) fn sign(end: Position, keys: &Keys) -> Self {
        let (time, key_id) = (Timestamp::now(), keys.key_id());
        let unsigned = Self { version: VERSION, end, time, key_id, signature: String::new() };
        let signature = keys.signing.sign(unsigned.signed_text().as_bytes());
        Self { signature: STANDARD.encode(signature.to_bytes()), ..unsigned }
    }

    /// The error ends a sentence that starts with "the checkpoint".
    pub(super) fn read(bytes: &[u8], keys: &PublicKeys) -> Result<Self, String> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let read: Self = serde_json::from_slice(bytes).map_err(|_| "cannot be read")?;
        if read.version != VERSION {
            return Err(format!("has version {}; upgrade runnerd", read.version));
        }
        let key = keys.find(&read.key_id).ok_or("is not signed by a key of this host")?;
        let signature = STANDARD.decode(&read.signature).unwrap_or_default();
        Signature::from_slice(&signature)
            .and_then(|signature| key.verify_strict(read.signed_text().as_bytes(), &signature))
            .map_err(|_| "does not match its signature")?;
        Ok(read)
    }

    pub(super) fn to_file(&self) -> String {
        format!("{:1$}\n", serde_json::json!(self).to_string(), FILE_BYTES - 1)
    }

    fn signed_text(&self) -> String {
        let Self { version, end: Position { events, bytes, last_hash }, time, .. } = self;
        format!("runnerd audit checkpoint\n{version}\n{events}\n{bytes}\n{last_hash}\n{time}\n")
    }
}
