//! Whether a log is as it was signed.

use std::cell::OnceCell;
use std::fs;

use evidence::{Error as Evidence, Keys, PublicKeys, VerifyError};

use crate::error::{Error, Result, during, if_present};
use crate::index::Index;

/// Read when the first log needs them, and once for each refresh, to see a rotation.
pub(crate) type Signers = OnceCell<PublicKeys>;

#[derive(PartialEq)]
pub(crate) enum Integrity {
    Signed,
    /// It is being written, or waits for its recovery.
    Unfinished,
    Unsigned,
    /// The host that signed it may not have reported its new key yet.
    UnknownKey(String),
    Altered(String),
}

impl Index {
    pub(crate) fn integrity(&self, id: &str, signers: &Signers) -> Result<Integrity> {
        let keys = match signers.get() {
            Some(keys) => keys,
            None => self.read_keys().map(|keys| signers.get_or_init(|| keys))?,
        };
        Ok(match self.dir(id).verify_log(keys) {
            Ok(()) => Integrity::Signed,
            Err(VerifyError::Unreadable(Evidence::Live(_))) => Integrity::Unfinished,
            Err(VerifyError::Unreadable(Evidence::Unfinished(_)) | VerifyError::Appended(_))
                if self.is_marked_running(id) =>
            {
                Integrity::Unfinished
            }
            Err(VerifyError::Unreadable(Evidence::Unfinished(_))) => Integrity::Unsigned,
            Err(VerifyError::UnknownKey(key)) => {
                Integrity::UnknownKey(format!("it is signed by key {key}, which is not known here"))
            }
            Err(VerifyError::Unreadable(Evidence::Chain { cause, .. })) => {
                Integrity::Altered(cause.to_string())
            }
            Err(other) => Integrity::Altered(other.to_string()),
        })
    }

    pub(crate) fn is_marked_running(&self, id: &str) -> bool {
        self.state_dir.join("running").join(id).exists()
    }

    fn read_keys(&self) -> Result<PublicKeys> {
        let path = self.state_dir.join("fleet-copies/keys.pem");
        let fleet = if_present(fs::read_to_string(&path)).map_err(during("read", &path))?;
        let own = Keys::open(&self.state_dir.join("keys")).and_then(|keys| keys.public_pem());
        own.and_then(|own| PublicKeys::from_pem(&(own + &fleet.unwrap_or_default())))
            .map_err(Error::Evidence)
    }
}
