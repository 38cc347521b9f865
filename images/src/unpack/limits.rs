//! How much an image may cost.

use std::cell::Cell;
use std::io::{self, Read};

/// The most that one image may hold, in all its layers together.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    /// Bytes, packed and again unpacked.
    pub bytes: u64,
    /// Files, folders, links and whiteouts.
    pub entries: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: 32 << 30, entries: 2_000_000 }
    }
}

/// What is left of one limit.
pub(super) struct Allowance {
    spent: u64,
    limit: u64,
    unit: &'static str,
}

impl Allowance {
    pub(super) fn new(limit: u64, unit: &'static str) -> Self {
        Self { spent: 0, limit, unit }
    }

    pub(super) fn spend(&mut self, amount: u64) -> io::Result<()> {
        self.spent = self.spent.saturating_add(amount);
        if self.spent > self.limit {
            let Self { limit, unit, .. } = self;
            return Err(io::Error::other(format!("the image is past the limit of {limit} {unit}")));
        }
        Ok(())
    }
}

/// A reader that fails when its ration, which its owner renews, is used up.
pub(super) struct Rationed<'a, R> {
    pub(super) inner: R,
    pub(super) ration: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.ration.get().checked_sub(count as u64);
        self.ration.set(left.ok_or_else(|| io::Error::other("an entry's header is too long"))?);
        Ok(count)
    }
}
