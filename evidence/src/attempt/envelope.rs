//! The DSSE envelope around a statement.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::{Signature, Signer, SigningKey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::statement::{PREDICATE_TYPE, STATEMENT_TYPE};
use super::{Statement, VerifyError};
use crate::secrets::key_id;
use crate::{PublicKeys, SCHEMA, terminal_line};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Envelope {
    payload: String,
    payload_type: String,
    signatures: [Signed; 1],
}

#[derive(Serialize, Deserialize)]
struct Signed {
    keyid: String,
    sig: String,
}

impl Envelope {
    pub(super) fn sign(statement: &Statement, key: &SigningKey) -> Self {
        let payload = json!(statement).to_string().into_bytes();
        let sig = STANDARD.encode(key.sign(&signed_bytes(&payload)).to_bytes());
        let signatures = [Signed { keyid: key_id(&key.verifying_key()), sig }];
        Self {
            payload: STANDARD.encode(payload),
            payload_type: PAYLOAD_TYPE.to_owned(),
            signatures,
        }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        format!("{}\n", json!(self)).into_bytes()
    }

    /// No signature covers the envelope's own spelling, so only one spelling is accepted.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, VerifyError> {
        let envelope: Self = serde_json::from_slice(bytes).map_err(malformed)?;
        if envelope.payload_type != PAYLOAD_TYPE {
            return Err(malformed(format!("its payloadType is not {PAYLOAD_TYPE}")));
        }
        if envelope.to_bytes() != bytes {
            return Err(malformed("it has been reformatted or added to"));
        }
        Ok(envelope)
    }

    pub(super) fn key_id(&self) -> &str {
        &self.signatures[0].keyid
    }

    pub(super) fn verify(&self, keys: &PublicKeys) -> Result<Statement, VerifyError> {
        let key = keys
            .find(self.key_id())
            .ok_or_else(|| VerifyError::UnknownKey(terminal_line(self.key_id())))?;
        let payload = STANDARD.decode(&self.payload).map_err(malformed)?;
        let signature = STANDARD.decode(&self.signatures[0].sig).map_err(malformed)?;
        Signature::from_slice(&signature)
            .and_then(|signature| key.verify_strict(&signed_bytes(&payload), &signature))
            .map_err(|_| VerifyError::Signature)?;
        parse_statement(&payload)
    }

    /// For the runner's own folders, which it trusts.
    pub(super) fn unverified_statement(&self) -> Result<Statement, VerifyError> {
        parse_statement(&STANDARD.decode(&self.payload).map_err(malformed)?)
    }
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    let head = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len());
    [head.as_bytes(), payload].concat()
}

fn parse_statement(payload: &[u8]) -> Result<Statement, VerifyError> {
    let json: Value = serde_json::from_slice(payload).map_err(malformed)?;
    if let Some(schema) =
        json["predicate"]["schema"].as_u64().filter(|&schema| schema > SCHEMA.into())
    {
        return Err(VerifyError::NewerSchema(schema));
    }
    if json["_type"] != STATEMENT_TYPE || json["predicateType"] != PREDICATE_TYPE {
        return Err(malformed("its statement is not about an attempt"));
    }
    serde_json::from_value(json).map_err(malformed)
}

fn malformed(cause: impl ToString) -> VerifyError {
    VerifyError::Envelope(terminal_line(&cause.to_string()))
}
