//! Public keys, as a reviewer holds them.

use ed25519_dalek::VerifyingKey;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePublicKey, EncodePublicKey};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};

const BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
const END: &str = "-----END PUBLIC KEY-----";

/// One or more Ed25519 public keys: a runner's present and retired ones, or a fleet's.
#[derive(Clone, Debug)]
pub struct PublicKeys(Vec<VerifyingKey>);

impl PublicKeys {
    /// Reads every `PUBLIC KEY` block. Indentation, line ends and text between blocks are ignored.
    pub fn from_pem(text: &str) -> Result<Self> {
        let blocks = text.split(BEGIN).skip(1).enumerate();
        let keys = blocks.map(|(index, block)| {
            parse_block(block)
                .map_err(|cause| Error::Key { what: format!("PEM block {}", index + 1), cause })
        });
        let keys = keys.collect::<Result<Vec<_>>>()?;
        if keys.is_empty() {
            let cause = format!("it has no {BEGIN} line; save the output of `runnerd key`");
            return Err(Error::Key { what: "this text".to_owned(), cause });
        }
        Ok(Self(keys))
    }

    pub(crate) fn find(&self, id: &str) -> Option<&VerifyingKey> {
        self.0.iter().find(|key| key_id(key) == id)
    }
}

fn parse_block(block: &str) -> Result<VerifyingKey, String> {
    let (body, _) = block.split_once(END).ok_or(format!("it has no {END} line"))?;
    let body: String = body.split_whitespace().collect();
    VerifyingKey::from_public_key_pem(&format!("{BEGIN}\n{body}\n{END}\n"))
        .map_err(|error| format!("it is not an Ed25519 public key ({error})"))
}

pub(super) fn to_pem(key: &VerifyingKey) -> Result<String> {
    key.to_public_key_pem(LineEnding::LF)
        .map_err(|error| Error::Key { what: key_id(key), cause: error.to_string() })
}

/// The id that in-toto's and TUF's libraries derive for a key, so they find it unaided.
pub(crate) fn key_id(key: &VerifyingKey) -> String {
    let public = hex::encode(key.as_bytes());
    let description =
        format!(r#"{{"keytype":"ed25519","keyval":{{"public":"{public}"}},"scheme":"ed25519"}}"#);
    hex::encode(Sha256::digest(description))
}
