//! Looking for an attempt's live credentials.

use std::io::{self, Read};

use aho_corasick::AhoCorasick;

use crate::{Error, Result};

pub(crate) struct Credentials(AhoCorasick);

impl Credentials {
    pub(crate) fn new(patterns: &[Vec<u8>]) -> Result<Self> {
        let searcher = AhoCorasick::new(patterns.iter().filter(|pattern| !pattern.is_empty()));
        searcher.map(Self).map_err(|error| {
            Error::Invalid(format!("the secrets are too large to search for: {error}"))
        })
    }

    pub(crate) fn in_bytes(&self, bytes: &[u8]) -> bool {
        self.0.patterns_len() > 0 && self.0.is_match(bytes)
    }

    pub(crate) fn in_stream(&self, stream: impl Read) -> io::Result<bool> {
        Ok(self.0.patterns_len() > 0
            && self.0.stream_find_iter(stream).next().transpose()?.is_some())
    }
}
