//! Keeps the agent's output: masked, then capped, then encrypted. Of output past the limit it keeps
//! the start and the end.

use std::collections::VecDeque;

use sha2::Sha256;

use super::stream::Stream;
use super::{AttemptDir, OUTPUT};
use crate::error::Result;
use crate::{Credentials, DataKey, Masker, Output};

/// A frame costs 20 bytes, so output that comes a byte at a time would far outgrow its limit on
/// disk. After this many frames, writes are gathered into blocks.
const PROMPT_FRAMES: u64 = 1 << 16;
const BLOCK_BYTES: usize = 4096;
/// The end takes a quarter of the limit, up to this. It waits in memory until the attempt is over.
const MAX_END_BYTES: u64 = 1 << 20;
const GAP: &[u8] = b"\n[runnerd: output was left out here]\n";

pub(super) struct OutputWriter {
    stream: Stream,
    pub(super) masker: Masker,
    gathered: Vec<u8>,
    /// The latest of what came after the start.
    end: VecDeque<u8>,
    limit: u64,
    /// How much has come, once masked.
    seen: u64,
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
            end: VecDeque::new(),
            limit,
            seen: 0,
            totals: Output::default(),
        }
    }

    /// Accounts for the output of an earlier process. Whatever comes after it counts as dropped.
    pub(super) fn ended(dir: &AttemptDir, key: &DataKey, totals: Output, digest: Sha256) -> Self {
        let mut ended = Self { totals, ..Self::new(dir, key, Credentials::default(), 0) };
        (ended.stream.digest, ended.stream.length) = (digest, totals.bytes_kept);
        ended
    }

    /// Returns what may be shown: masked, and within the limit.
    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        let masked = self.masker.push(bytes);
        let prompt = self.stream.sealer.frames() < PROMPT_FRAMES;
        self.keep(masked, if prompt { 1 } else { BLOCK_BYTES })
    }

    pub(super) fn flush(&mut self) -> Result<Vec<u8>> {
        let masked = self.masker.finish();
        self.keep(masked, 1)
    }

    /// Stores the end. The line that marks a gap takes the place of the end's first bytes.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.flush()?;
        self.gathered = std::mem::take(&mut self.end).into();
        if let Some(first) = self.gathered.get_mut(..GAP.len()).filter(|_| self.seen > self.limit) {
            first.copy_from_slice(GAP);
            self.totals.bytes_dropped += GAP.len() as u64;
        }
        self.store(1)
    }

    pub(super) fn totals(&self) -> Output {
        self.totals
    }

    pub(super) fn digest(&self) -> String {
        self.stream.digest()
    }

    fn keep(&mut self, mut masked: Vec<u8>, block_bytes: usize) -> Result<Vec<u8>> {
        let end_bytes = (self.limit / 4).min(MAX_END_BYTES);
        let within = |bound: u64| bound.saturating_sub(self.seen).min(masked.len() as u64) as usize;
        let (start, shown) = (within(self.limit - end_bytes), within(self.limit));
        self.seen += masked.len() as u64;
        self.gathered.extend(&masked[..start]);
        self.end.extend(&masked[start..]);
        let dropped = self.end.len().saturating_sub(end_bytes as usize);
        self.end.drain(..dropped);
        self.totals.bytes_dropped += dropped as u64;
        masked.truncate(shown);
        self.store(block_bytes).map(|()| masked)
    }

    fn store(&mut self, block_bytes: usize) -> Result<()> {
        if self.gathered.len() < block_bytes {
            return Ok(());
        }
        let block = std::mem::take(&mut self.gathered);
        let due = self.totals.bytes_kept + block.len() as u64;
        let stored = self.stream.write(&block);
        self.totals.bytes_kept = self.stream.length;
        if stored.is_err() {
            // Frames after a torn one could not be read, so the rest is only counted.
            self.limit = 0;
            self.totals.bytes_dropped += due - self.totals.bytes_kept;
        }
        stored
    }
}
