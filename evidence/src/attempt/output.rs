//! Keeps the agent's output: masked, then capped, then encrypted.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::{AttemptDir, OUTPUT};
use crate::error::{During, Result};
use crate::secrets::MAX_FRAME_BYTES;
use crate::{Credentials, DataKey, Masker, Output, StreamSealer, files};

/// A frame costs 20 bytes, so output that comes a byte at a time would far outgrow its limit on
/// disk. After this many frames, writes are gathered into blocks.
const PROMPT_FRAMES: u64 = 1 << 16;
const BLOCK_BYTES: usize = 4096;

pub(super) struct OutputWriter {
    path: PathBuf,
    /// Created by the first byte.
    file: Option<File>,
    pub(super) masker: Masker,
    sealer: StreamSealer,
    gathered: Vec<u8>,
    limit: u64,
    totals: Output,
    digest: Sha256,
}

impl OutputWriter {
    pub(super) fn new(
        dir: &AttemptDir,
        key: &DataKey,
        credentials: Credentials,
        limit: u64,
    ) -> Self {
        Self {
            path: dir.sealed_path(OUTPUT),
            file: None,
            masker: Masker::new(credentials),
            sealer: key.seal_stream(&dir.context(OUTPUT)),
            gathered: Vec::new(),
            limit,
            totals: Output::default(),
            digest: Sha256::new(),
        }
    }

    /// Accounts for the output of an earlier process. Whatever comes after it counts as dropped.
    pub(super) fn ended(dir: &AttemptDir, key: &DataKey, totals: Output, digest: Sha256) -> Self {
        Self { totals, digest, ..Self::new(dir, key, Credentials::default(), 0) }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        let masked = self.masker.push(bytes);
        let prompt = self.sealer.frames() < PROMPT_FRAMES;
        self.keep(masked, if prompt { 1 } else { BLOCK_BYTES })
    }

    pub(super) fn flush(&mut self) -> Result<Vec<u8>> {
        let masked = self.masker.finish();
        self.keep(masked, 1)
    }

    pub(super) fn totals(&self) -> Output {
        self.totals
    }

    pub(super) fn digest(&self) -> String {
        hex::encode(self.digest.clone().finalize())
    }

    fn keep(&mut self, mut masked: Vec<u8>, block_bytes: usize) -> Result<Vec<u8>> {
        let room = self.limit.saturating_sub(self.totals.bytes_kept + self.gathered.len() as u64);
        let dropped = (masked.len() as u64).saturating_sub(room);
        masked.truncate(masked.len() - dropped as usize);
        self.totals.bytes_dropped += dropped;
        self.gathered.extend(&masked);
        if self.gathered.len() >= block_bytes {
            let block = std::mem::take(&mut self.gathered);
            let due = self.totals.bytes_kept + block.len() as u64;
            if let Err(error) = self.store(&block) {
                // Frames after a torn one could not be read, so the rest is only counted.
                self.limit = 0;
                self.totals.bytes_dropped += due - self.totals.bytes_kept;
                return Err(error);
            }
        }
        Ok(masked)
    }

    fn store(&mut self, block: &[u8]) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = files::private().write(true).create_new(true).open(&self.path);
                self.file.insert(file.during("create", &self.path)?)
            }
        };
        // One frame a write: one that fails half-way must not leave a whole frame uncounted.
        for chunk in block.chunks(MAX_FRAME_BYTES) {
            file.write_all(&self.sealer.seal(chunk)?).during("write", &self.path)?;
            self.digest.update(chunk);
            self.totals.bytes_kept += chunk.len() as u64;
        }
        Ok(())
    }
}
