//! The SSH key that signs published commits.

use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

use super::DataKey;
use crate::error::{Error, Result};

/// It is derived from the data key, so that every host of a fleet has the same one.
pub struct CommitKey(PrivateKey);

impl CommitKey {
    pub fn of(data: &DataKey) -> Self {
        Self(Ed25519Keypair::from_seed(&data.commit_seed).into())
    }

    /// As in an `authorized_keys` file.
    pub fn public(&self) -> Result<String> {
        Ok(self.0.public_key().to_openssh().map_err(unusable)? + " runnerd")
    }

    /// What `ssh-keygen -Y sign -n NAMESPACE` prints.
    pub fn sign(&self, namespace: &str, message: &[u8]) -> Result<String> {
        let signature = self.0.sign(namespace, HashAlg::Sha512, message).map_err(unusable)?;
        signature.to_pem(LineEnding::LF).map_err(unusable)
    }
}

fn unusable(cause: ssh_key::Error) -> Error {
    Error::Key { what: "the key for commits".into(), cause: cause.to_string() }
}
