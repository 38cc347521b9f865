//! Reads a log and checks its chain.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use super::{ChainError, Entry, Link, MAX_LINE_BYTES, Position, Record};
use crate::Event;
use crate::error::{During, Error, Result};

/// Yields each whole line as a checked record, and nothing after an error.
///
/// `None` means that no whole line is there yet. Ask again later to follow a live log.
#[derive(Debug)]
pub struct Reader<E = Event> {
    path: PathBuf,
    file: BufReader<File>,
    position: Position,
    line: Vec<u8>,
    torn_bytes: u64,
    failed: bool,
    entries: PhantomData<fn() -> E>,
}

impl<E: Entry> Reader<E> {
    pub fn open(path: &Path) -> Result<Self> {
        Self::resume(path, Position::default())
    }

    /// Continues where an earlier reader stopped, without reading what came before.
    pub fn resume(path: &Path, position: Position) -> Result<Self> {
        let mut file = File::open(path).during("open", path)?;
        file.seek(SeekFrom::Start(position.bytes)).during("read", path)?;
        Ok(Self {
            path: path.to_owned(),
            file: BufReader::with_capacity(64 << 10, file),
            position,
            line: Vec::new(),
            torn_bytes: 0,
            failed: false,
            entries: PhantomData,
        })
    }

    /// The place after the record last returned.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// The record just returned as it is stored, with its line end and any unknown keys.
    pub fn line(&self) -> &[u8] {
        &self.line
    }

    /// The length of the unfinished line at which reading last stopped.
    pub fn torn_bytes(&self) -> u64 {
        self.torn_bytes
    }

    fn read(&mut self) -> Result<Option<Record<E>>> {
        self.line.clear();
        let mut bounded = self.file.by_ref().take(MAX_LINE_BYTES);
        let length = bounded.read_until(b'\n', &mut self.line).during("read", &self.path)? as u64;
        let broken = |cause| Error::Chain { path: self.path.clone(), cause };
        if let Some(line) = self.line.strip_suffix(b"\n") {
            let record = parse(line, &self.position).map_err(broken)?;
            self.position = self.position.after(line);
            self.torn_bytes = 0;
            return Ok(Some(record));
        }
        if length == MAX_LINE_BYTES {
            return Err(broken(ChainError::malformed(self.position.events + 1, "it is too long")));
        }
        // The writer may yet finish this line, or recovery may replace it: read it afresh.
        self.torn_bytes = length;
        self.file.seek(SeekFrom::Start(self.position.bytes)).during("read", &self.path)?;
        Ok(None)
    }
}

impl<E: Entry> Iterator for Reader<E> {
    type Item = Result<Record<E>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        self.read().inspect_err(|_| self.failed = true).transpose()
    }
}

fn parse<E: Entry>(line: &[u8], before: &Position) -> Result<Record<E>, ChainError> {
    let expected = before.events + 1;
    let link = Link::parse(line, expected)?;
    if link.seq != expected {
        return Err(ChainError::OutOfOrder { expected, found: link.seq });
    }
    if link.prev != before.last_hash {
        return Err(match before.events {
            0 => ChainError::Start,
            event => ChainError::Link { event },
        });
    }
    serde_json::from_slice(line).map_err(|error| ChainError::malformed(expected, error))
}
