//! Keeps the agent's output: masked, then capped, then encrypted.

use sha2::Sha256;

use super::stream::Stream;
use super::{AttemptDir, OUTPUT};
use crate::error::Result;
use crate::{Credentials, DataKey, Masker, Output};

/// A frame costs 20 bytes, so output that comes a byte at a time would far outgrow its limit on
/// disk. After this many frames, writes are gathered into blocks.
const PROMPT_FRAMES: u64 = 1 << 16;
const BLOCK_BYTES: usize = 4096;

pub(super) struct OutputWriter {
    stream: Stream,
    pub(super) masker: Masker,
    gathered: Vec<u8>,
    limit: u64,
    totals: Output,
}

impl OutputWriter {
    pub(super) fn new(
        dir: &AttemptDir,
        key: &DataKey,
        credentials: Credentials,
        limit: u64,
    ) -> Self {
        Self {
            stream: Stream::new(dir, OUTPUT, key),
            masker: Masker::new(credentials),
            gathered: Vec::new(),
            limit,
            totals: Output::default(),
        }
    }

    /// Accounts for the output of an earlier process. Whatever comes after it counts as dropped.
    pub(super) fn ended(dir: &AttemptDir, key: &DataKey, totals: Output, digest: Sha256) -> Self {
        let mut ended = Self { totals, ..Self::new(dir, key, Credentials::default(), 0) };
        (ended.stream.digest, ended.stream.length) = (digest, totals.bytes_kept);
        ended
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        let masked = self.masker.push(bytes);
        let prompt = self.stream.sealer.frames() < PROMPT_FRAMES;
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
        self.stream.digest()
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
            let stored = self.stream.write(&block);
            self.totals.bytes_kept = self.stream.length;
            if let Err(error) = stored {
                // Frames after a torn one could not be read, so the rest is only counted.
                self.limit = 0;
                self.totals.bytes_dropped += due - self.totals.bytes_kept;
                return Err(error);
            }
        }
        Ok(masked)
    }
}
