//! The end of a stream. It is masked before it is cut, since a cut could leave a part of a credential.

use std::collections::VecDeque;

use evidence::{Credentials, Masker};

pub(crate) struct Tail {
    masker: Masker,
    bytes: VecDeque<u8>,
    limit: usize,
}

impl Tail {
    pub(crate) fn new(limit: usize, credentials: Credentials) -> Self {
        Self { masker: Masker::new(credentials), bytes: VecDeque::new(), limit }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        if self.limit > 0 {
            self.bytes.extend(self.masker.push(bytes));
            self.bytes.drain(..self.bytes.len().saturating_sub(self.limit));
        }
    }

    pub(crate) fn into_text(mut self) -> String {
        self.bytes.extend(self.masker.finish());
        String::from_utf8_lossy(self.bytes.make_contiguous()).into_owned()
    }
}

pub(crate) fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

impl std::io::Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
