//! Masks a stream, wherever its writes happen to split it.

use super::Credentials;
use super::credentials::replace;

/// Gives the same bytes as [`Credentials::mask`] on the whole stream. It holds back only a tail
/// that may be the beginning of a secret.
pub struct Masker {
    pub(crate) credentials: Credentials,
    held: Vec<u8>,
    /// How many of the held bytes are under a mask that was already given out.
    covered: usize,
}

impl Masker {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, held: Vec::new(), covered: 0 }
    }

    /// Returns what is now safe to show.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend(bytes);
        self.release(self.credentials.undecided_from(&self.held))
    }

    /// Returns what was held back, at the end of the stream.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, end: usize) -> Vec<u8> {
        let spans = self.credentials.spans(&self.held);
        let (masked, covered) = replace(&self.held, &spans, self.covered, end);
        self.covered = covered;
        self.held.drain(..end);
        masked
    }
}
