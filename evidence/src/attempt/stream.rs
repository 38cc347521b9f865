//! An encrypted file that grows, and can be read meanwhile.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::AttemptDir;
use crate::error::{During, Result};
use crate::secrets::MAX_FRAME_BYTES;
use crate::{DataKey, StreamSealer, files};

pub(super) struct Stream {
    path: PathBuf,
    /// Created by the first byte.
    file: Option<File>,
    pub(super) sealer: StreamSealer,
    pub(super) digest: Sha256,
    /// How many bytes are in whole frames.
    pub(super) length: u64,
}

impl Stream {
    pub(super) fn new(dir: &AttemptDir, name: &str, key: &DataKey) -> Self {
        let (path, sealer) = (dir.sealed_path(name), key.seal_stream(&dir.context(name)));
        Self { path, file: None, sealer, digest: Sha256::new(), length: 0 }
    }

    /// Write nothing more after an error: frames after a torn one cannot be read.
    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = files::private().write(true).create_new(true).open(&self.path);
                self.file.insert(file.during("create", &self.path)?)
            }
        };
        // One frame a write: one that fails half-way must not leave a whole frame uncounted.
        for chunk in bytes.chunks(MAX_FRAME_BYTES) {
            file.write_all(&self.sealer.seal(chunk)?).during("write", &self.path)?;
            self.digest.update(chunk);
            self.length += chunk.len() as u64;
        }
        Ok(())
    }

    pub(super) fn digest(&self) -> String {
        hex::encode(self.digest.clone().finalize())
    }
}
