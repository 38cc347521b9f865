//! Appends to a log.

use std::fs::File;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::{Timestamp, Unit};

use super::scrub::scrub;
use super::{ChainError, Entry, Link, MAX_LINE_BYTES, Position, Record};
use crate::error::{During, Error, Result};
use crate::{Credentials, Event, files};

/// The one writer of a log. Callers keep others out with a lock.
#[derive(Debug)]
pub struct Log<E = Event> {
    path: PathBuf,
    file: File,
    end: Position,
    failed: bool,
    entries: PhantomData<fn(E)>,
}

impl<E: Entry> Log<E> {
    /// Starts a log, and fails if the file exists.
    pub fn create(path: &Path) -> Result<Self> {
        let file = files::private().append(true).create_new(true).open(path);
        Ok(Self::at(path, file.during("create", path)?, Position::default()))
    }

    /// Continues a log from its last whole line, which is all that is read. Half a line after it
    /// is removed, and an entry under the name of `attempt` says so.
    pub fn reopen(path: &Path, attempt: &str) -> Result<Self> {
        let file = files::private().read(true).append(true).open(path).during("open", path)?;
        let length = file.metadata().during("read", path)?.len();
        let end = find_end(path, &file, length)?;
        let torn_bytes = length - end.bytes;
        let mut log = Self::at(path, file, end);
        if torn_bytes > 0 {
            log.file.set_len(log.end.bytes).during("repair", path)?;
            log.append(attempt, [E::torn_line(torn_bytes)], &Credentials::default())?;
        }
        Ok(log)
    }

    fn at(path: &Path, file: File, end: Position) -> Self {
        Self { path: path.to_owned(), file, end, failed: false, entries: PhantomData }
    }

    /// Masks the entries and appends them with one write. Returns them as a reader will see them.
    /// After a failed write, every later call fails.
    pub fn append(
        &mut self,
        attempt: &str,
        entries: impl IntoIterator<Item = E>,
        credentials: &Credentials,
    ) -> Result<Vec<Record<E>>> {
        Ok(self.append_lines(attempt, entries, credentials)?.0)
    }

    /// [`Self::append`], which also returns the bytes that it wrote.
    pub(crate) fn append_lines(
        &mut self,
        attempt: &str,
        entries: impl IntoIterator<Item = E>,
        credentials: &Credentials,
    ) -> Result<(Vec<Record<E>>, Vec<u8>)> {
        if self.failed {
            return Err(Error::LogFailed(self.path.clone()));
        }
        let time = Timestamp::now().round(Unit::Microsecond).map_err(unrecordable)?;
        let (mut records, mut lines, mut end) = (Vec::new(), Vec::new(), self.end.clone());
        for entry in entries {
            let record = Record {
                seq: end.events.saturating_add(1),
                time,
                attempt: attempt.to_owned(),
                event: scrub(entry, credentials).map_err(unrecordable)?,
                prev: end.last_hash.clone(),
            };
            let line = serde_json::to_vec(&record).map_err(unrecordable)?;
            debug_assert!(
                serde_json::from_slice::<Record<E>>(&line).is_ok(),
                "an event's field has the name of one of the record's"
            );
            if line.len() as u64 >= MAX_LINE_BYTES {
                return Err(unrecordable(format!("it is over {} MiB", MAX_LINE_BYTES >> 20)));
            }
            end = end.after(&line);
            lines.extend(line);
            lines.push(b'\n');
            records.push(record);
        }
        self.file
            .write_all(&lines)
            .inspect_err(|_| self.failed = true)
            .during("append to", &self.path)?;
        self.end = end;
        Ok((records, lines))
    }

    /// Makes what has been appended survive a power cut.
    pub fn sync(&mut self) -> Result<()> {
        self.file.sync_data().inspect_err(|_| self.failed = true).during("sync", &self.path)
    }

    pub fn position(&self) -> &Position {
        &self.end
    }
}

fn unrecordable(cause: impl ToString) -> Error {
    Error::Unrecordable(cause.to_string())
}

/// The end of the last whole line within the first `bytes` of a log.
pub(crate) fn position_before(path: &Path, bytes: u64) -> Result<Position> {
    let file = File::open(path).during("open", path)?;
    find_end(path, &file, bytes.min(file.metadata().during("read", path)?.len()))
}

fn find_end(path: &Path, file: &File, length: u64) -> Result<Position> {
    let Some(line_end) = line_start(file, length).during("read", path)?.checked_sub(1) else {
        return Ok(Position::default());
    };
    let start = line_start(file, line_end).during("read", path)?;
    let mut line = vec![0; (line_end - start).min(MAX_LINE_BYTES) as usize];
    file.read_exact_at(&mut line, start).during("read", path)?;
    match Link::parse(&line, 0) {
        Ok(link) => {
            let events = link.seq.saturating_sub(1);
            Ok(Position { events, bytes: start, last_hash: link.prev }.after(&line))
        }
        Err(ChainError::Malformed { cause, .. }) => {
            let cause = format!("its last line is malformed ({cause}); move the file aside");
            Err(io::Error::other(cause)).during("continue", path)
        }
        Err(cause) => Err(Error::Chain { path: path.to_owned(), cause }),
    }
}

/// The offset after the last line end before `end`.
fn line_start(file: &File, mut end: u64) -> io::Result<u64> {
    let mut buffer = [0; 4096];
    while end > 0 {
        let start = end.saturating_sub(buffer.len() as u64);
        let block = &mut buffer[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(index) = block.iter().rposition(|&byte| byte == b'\n') {
            return Ok(start + index as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
