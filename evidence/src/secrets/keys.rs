//! The folder that holds a runner's keys.

use std::fs;
use std::path::{Path, PathBuf};

use chacha20poly1305::aead::OsRng;
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};

use super::DataKey;
use super::signing::{key_id, to_pem};
use crate::error::{During, Error, Result};
use crate::files::{self, Lock};

const SIGNING: &str = "signing.pem";
const DATA: &str = "data.key";
const RETIRED: &str = "retired-";

/// The signing key and the data key. Opening is cheap: do it for each attempt, to see a rotation.
#[derive(Clone, Debug)]
pub struct Keys {
    dir: PathBuf,
    pub(crate) signing: SigningKey,
    data: DataKey,
}

impl Keys {
    /// Creates the folder and the keys on first use. Processes that race get the same keys.
    pub fn open(dir: &Path) -> Result<Self> {
        let pem =
            read_or_create(dir, SIGNING, || private_pem(dir, &SigningKey::generate(&mut OsRng)))?;
        let signing = parse_private(dir, &pem)?;
        let data =
            read_or_create(dir, DATA, || Ok(XChaCha20Poly1305::generate_key(OsRng).to_vec()))?;
        let data =
            data.try_into().map_err(|_| unusable(dir, DATA, "it must hold exactly 32 bytes"))?;
        Ok(Self { dir: dir.to_owned(), signing, data: DataKey::from_bytes(&data) })
    }

    /// Encrypts with a key from elsewhere, such as a fleet's, in place of the folder's own.
    pub fn with_data_key(self, data: DataKey) -> Self {
        Self { data, ..self }
    }

    pub fn data_key(&self) -> &DataKey {
        &self.data
    }

    /// The id by which envelopes name the signing key.
    pub fn key_id(&self) -> String {
        key_id(&self.signing.verifying_key())
    }

    /// The signing key's public half, then those of all retired keys.
    pub fn public_pem(&self) -> Result<String> {
        let mut pem = to_pem(&self.signing.verifying_key())?;
        for name in files::list(&self.dir)? {
            if name.starts_with(RETIRED) && name.ends_with(".pem") {
                let path = self.dir.join(name);
                pem += &fs::read_to_string(&path).during("read", &path)?;
            }
        }
        Ok(pem)
    }

    /// Replaces the signing key. Only the old one's public half is kept.
    pub fn rotate(&mut self) -> Result<()> {
        // Another process may have rotated since this one opened, and its key must be kept too.
        let _lock = Lock::wait(&self.dir)?;
        let path = self.dir.join(SIGNING);
        let old =
            parse_private(&self.dir, &fs::read(&path).during("read", &path)?)?.verifying_key();
        let retired = self.dir.join(format!("{RETIRED}{}.pem", key_id(&old)));
        files::replace_durably(&retired, to_pem(&old)?.as_bytes())?;
        let new = SigningKey::generate(&mut OsRng);
        files::replace_durably(&path, &private_pem(&self.dir, &new)?)?;
        self.signing = new;
        Ok(())
    }
}

fn read_or_create(
    dir: &Path,
    name: &str,
    generate: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let path = dir.join(name);
    if let Some(bytes) = files::read_if_present(&path)? {
        return Ok(bytes);
    }
    files::create_dir(dir)?;
    let _lock = Lock::wait(dir)?;
    if let Some(bytes) = files::read_if_present(&path)? {
        return Ok(bytes);
    }
    let bytes = generate()?;
    files::replace_durably(&path, &bytes)?;
    files::sync_parent(dir)?;
    Ok(bytes)
}

fn parse_private(dir: &Path, pem: &[u8]) -> Result<SigningKey> {
    SigningKey::from_pkcs8_pem(&String::from_utf8_lossy(pem))
        .map_err(|error| unusable(dir, SIGNING, error))
}

/// Without the public half, which makes it the version of PKCS #8 that OpenSSL reads.
fn private_pem(dir: &Path, key: &SigningKey) -> Result<Vec<u8>> {
    let pair = KeypairBytes { secret_key: key.to_bytes(), public_key: None };
    let pem = pair.to_pkcs8_pem(LineEnding::LF).map_err(|error| unusable(dir, SIGNING, error))?;
    Ok(pem.as_bytes().to_vec())
}

fn unusable(dir: &Path, name: &str, cause: impl ToString) -> Error {
    let cause = format!("{}; restore it from a backup", cause.to_string());
    Error::Key { what: dir.join(name).display().to_string(), cause }
}
