//! Takes the provider's key out of a reply, however the reply is cut into pieces.

use memchr::memmem;

use crate::settings::Secret;

const MASK: &[u8] = b"[masked]";
/// Local servers take a word such as `ollama` for a key. Masking it would corrupt the code that a
/// model writes, so a shorter key than this is masked in errors only.
const SHORTEST_REAL_KEY: usize = 8;

pub(crate) struct Mask<'a> {
    key: Option<&'a [u8]>,
    held: Vec<u8>,
}

impl<'a> Mask<'a> {
    pub(crate) fn new(key: Option<&'a Secret>, is_error: bool) -> Self {
        let key = key.map(|key| key.0.as_bytes());
        Self { key: key.filter(|key| is_error || key.len() >= SHORTEST_REAL_KEY), held: Vec::new() }
    }

    /// Holds back only an ending that could begin the key. An event ends in a line break, which no
    /// key holds, so no event waits.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let Some(key) = self.key else { return bytes.to_vec() };
        self.held.extend_from_slice(bytes);
        let (mut clean, mut rest) = (Vec::new(), self.held.as_slice());
        while let Some(at) = memmem::find(rest, key) {
            clean.extend_from_slice(&rest[..at]);
            clean.extend_from_slice(MASK);
            rest = &rest[at + key.len()..];
        }
        let doubtful = (1..key.len()).rev().find(|&len| rest.ends_with(&key[..len])).unwrap_or(0);
        let (safe, doubtful) = rest.split_at(rest.len() - doubtful);
        clean.extend_from_slice(safe);
        self.held = doubtful.to_vec();
        clean
    }

    pub(crate) fn finish(self) -> Vec<u8> {
        self.held
    }
}
