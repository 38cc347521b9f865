//! Reads an attempt's folder, whether it is live, interrupted or finished.

use std::fs;
use std::path::{Path, PathBuf};

use super::envelope::Envelope;
use super::names::{ARTIFACTS, HASHED, SEALED, stem};
use super::{
    ENVELOPE, EVENTS, OUTPUT, PATCH, RECEIPT, STREAMS, Statement, VerifyError, is_file_name, sha256,
};
use crate::error::{During, Error, Result};
use crate::files::{self, Lock};
use crate::{DataKey, Position, Reader, Receipt, StreamPosition, StreamReader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptState {
    /// There is no log.
    Absent,
    /// A process holds its [`crate::Recorder`].
    Live,
    /// Nobody records it, and no signature covers the log as it stands.
    Interrupted,
    Finished,
}

/// Where an attempt's evidence is. Making one touches nothing.
#[derive(Clone, Debug)]
pub struct AttemptDir {
    path: PathBuf,
    attempt: String,
}

impl AttemptDir {
    pub fn new(path: impl Into<PathBuf>, attempt: &str) -> Self {
        Self { path: path.into(), attempt: attempt.to_owned() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn attempt(&self) -> &str {
        &self.attempt
    }

    pub fn state(&self) -> Result<AttemptState> {
        if !self.events_path().try_exists().during("read", &self.path)? {
            return Ok(AttemptState::Absent);
        }
        // A recorder locks the folder before it creates the log, so the log comes first here.
        let Some(_lock) = Lock::try_shared(&self.path)? else { return Ok(AttemptState::Live) };
        Ok(if self.signed()?.is_some() {
            AttemptState::Finished
        } else {
            AttemptState::Interrupted
        })
    }

    pub fn events(&self) -> Result<Reader> {
        self.events_from(Position::default())
    }

    pub fn events_from(&self, position: Position) -> Result<Reader> {
        Reader::resume(&self.events_path(), position)
    }

    /// The signed receipt, or else the one that follows from the events so far.
    pub fn receipt(&self) -> Result<Receipt> {
        if let Some((_, stored)) = self.signed()? {
            return serde_json::from_slice(&stored).during("read", &self.path.join(RECEIPT));
        }
        let mut receipt = Receipt::new(&self.attempt);
        for record in self.events()? {
            receipt.apply_record(&record?);
        }
        Ok(receipt)
    }

    /// Empty if there was no change.
    pub fn patch(&self, key: &DataKey) -> Result<Vec<u8>> {
        Ok(self.file(PATCH, key)?.unwrap_or_default())
    }

    /// The output so far.
    pub fn output(&self, key: &DataKey) -> Result<Vec<u8>> {
        Ok(self.file(OUTPUT, key)?.unwrap_or_default())
    }

    /// For a reader who must not hold all of the output. `None` if there was none.
    pub fn output_reader(&self, key: &DataKey) -> Result<Option<StreamReader>> {
        let path = self.sealed_path(OUTPUT);
        let file =
            self.has(OUTPUT).then(|| fs::File::open(&path)).transpose().during("read", &path)?;
        Ok(file.map(|file| StreamReader::new(file, key, &self.context(OUTPUT))))
    }

    /// How long the log is, which is quick to ask.
    pub fn log_bytes(&self) -> u64 {
        fs::metadata(self.events_path()).map_or(0, |found| found.len())
    }

    /// An encrypted file, by its name in the bundle.
    pub fn file(&self, name: &str, key: &DataKey) -> Result<Option<Vec<u8>>> {
        if !is_file_name(name) {
            return Err(Error::FileName(name.to_owned()));
        }
        Ok(self.unseal(&stem(name), key)?.map(|(_, bytes)| bytes))
    }

    /// Whether it has an encrypted file of this name.
    pub fn has(&self, name: &str) -> bool {
        self.sealed_path(&stem(name)).exists()
    }

    /// The output that has come since the last call with this `position`.
    pub fn more_output(&self, key: &DataKey, position: &mut StreamPosition) -> Result<Vec<u8>> {
        self.more(OUTPUT, key, position)
    }

    /// What has been added to the recording or the transcript since the last call with `position`.
    pub fn more(
        &self,
        name: &str,
        key: &DataKey,
        position: &mut StreamPosition,
    ) -> Result<Vec<u8>> {
        let path = self.sealed_path(name);
        match fs::File::open(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            file => {
                let unread =
                    file.and_then(|file| position.unread(&file, u64::MAX)).during("read", &path)?;
                key.open_frames(&self.context(name), &unread, position)
            }
        }
    }

    /// The name in the bundle and the content of the encrypted file with this stem.
    pub(super) fn unseal(&self, stem: &str, key: &DataKey) -> Result<Option<(String, Vec<u8>)>> {
        let Some(sealed) = files::read_if_present(&self.sealed_path(stem))? else {
            return Ok(None);
        };
        let open = if STREAMS.contains(&stem) { DataKey::open_stream } else { DataKey::open };
        let mut bytes = open(key, &self.context(stem), &sealed)?;
        if !stem.starts_with(HASHED) {
            return Ok(Some((stem.into(), bytes)));
        }
        let name: Vec<_> = bytes
            .drain(
                ..=bytes
                    .iter()
                    .position(|&byte| byte == 0)
                    .ok_or_else(|| Error::Decrypt(self.context(stem)))?,
            )
            .collect();
        Ok(Some((String::from_utf8_lossy(&name[..name.len() - 1]).into(), bytes)))
    }

    /// Encrypts a file of the bundle, and gives its name in the folder too.
    pub(super) fn seal(
        &self,
        name: &str,
        bytes: &[u8],
        key: &DataKey,
    ) -> Result<(String, Vec<u8>)> {
        let context = self.context(&stem(name));
        let sealed = match name {
            _ if STREAMS.contains(&name) => key.seal_stream(&context).seal(bytes),
            _ if name.starts_with(ARTIFACTS) => {
                key.seal(&context, &[name.as_bytes(), bytes].join(&0))
            }
            _ => key.seal(&context, bytes),
        };
        Ok((stem(name) + SEALED, sealed?))
    }

    /// The statement last signed. Nothing is synced on the way, so a power cut can leave an
    /// unreadable envelope, which counts as none.
    pub(super) fn last_statement(&self) -> Result<Option<Statement>> {
        let Some(bytes) = files::read_if_present(&self.path.join(ENVELOPE))? else {
            return Ok(None);
        };
        match Envelope::parse(&bytes).and_then(|envelope| envelope.unverified_statement()) {
            Err(VerifyError::NewerSchema(found)) => {
                let what = format!("the evidence of attempt {}", self.attempt);
                Err(Error::NewerVersion { what, found })
            }
            statement => Ok(statement.ok()),
        }
    }

    /// The statement and the stored receipt, if the log still ends where the statement says.
    fn signed(&self) -> Result<Option<(Statement, Vec<u8>)>> {
        let Some(statement) = self.last_statement()? else { return Ok(None) };
        let log_bytes = fs::metadata(self.events_path()).during("read", &self.events_path())?.len();
        let receipt = files::read_if_present(&self.path.join(RECEIPT))?.unwrap_or_default();
        let current = statement.predicate.log.bytes == log_bytes
            && statement.digest_of(RECEIPT) == Some(&sha256(&receipt));
        Ok(current.then_some((statement, receipt)))
    }

    pub(super) fn events_path(&self) -> PathBuf {
        self.path.join(EVENTS)
    }

    pub(super) fn sealed_path(&self, stem: &str) -> PathBuf {
        self.path.join(format!("{stem}{SEALED}"))
    }

    pub(super) fn context(&self, name: &str) -> String {
        format!("attempt/{}/{name}", self.attempt)
    }
}
