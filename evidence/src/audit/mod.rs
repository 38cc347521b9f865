//! The chained log of what people, callers and attempts did.

mod checkpoint;
mod event;

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub use self::checkpoint::Checkpoint;
pub use self::event::{Action, AuditEvent, ClaimChange, HostCount};
use crate::error::{During, Error, Result};
use crate::files::{self, Lock};
use crate::{Credentials, Keys, Log, Position, PublicKeys, Reader, log};

const LOG: &str = "audit.jsonl";
const CHECKPOINT: &str = "audit.checkpoint";

/// A log that any number of threads and processes append to, each under an flock.
///
/// A chain shows no change to its last lines, so its end is signed after each one.
#[derive(Clone, Debug)]
pub struct AuditLog {
    path: PathBuf,
}

impl AuditLog {
    /// The log of a state directory, signed by that directory's keys. It is created if it is absent.
    pub fn open(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(LOG);
        files::private().append(true).create(true).open(&path).during("open", &path)?;
        Ok(Self { path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// On return the line survives a power cut.
    pub fn append(&self, actor: &str, attempt: Option<&str>, action: Action) -> Result<()> {
        let (_lock, keys) = (Lock::wait(&self.path)?, self.keys()?);
        let checked = self.last_checkpoint(&keys);
        let (file, credentials) = (self.path.with_file_name(CHECKPOINT), Credentials::default());
        if let Ok(None) = checked {
            let end = self.position_at(u64::MAX)?;
            files::sync(&self.path)?;
            files::replace_durably(&file, Checkpoint::sign(end, &keys).to_file().as_bytes())?;
        }
        let mut log = Log::reopen(&self.path, "")?;
        // The next checkpoint must not bless a cut.
        if let Err(Error::Checkpoint(cause)) = &checked {
            let action = Action::CheckpointFailed { cause: cause.clone() };
            log.append("", [AuditEvent::new("runnerd", action)], &credentials)?;
        } else {
            checked?;
        }
        log.append(attempt.unwrap_or_default(), [AuditEvent::new(actor, action)], &credentials)?;
        // First, so that no power cut leaves a checkpoint beyond the log's end.
        log.sync()?;
        let text = Checkpoint::sign(log.position().clone(), &keys).to_file();
        let file_of = files::private().write(true).create(true).truncate(false).open(&file);
        file_of
            .and_then(|it| it.write_all_at(text.as_bytes(), 0).and(it.set_len(text.len() as u64)))
            .during("write", &file)
    }

    pub fn read(&self) -> Result<Reader<AuditEvent>> {
        Reader::open(&self.path)
    }

    /// The end of the last whole line within its first `bytes`.
    pub fn position_at(&self, bytes: u64) -> Result<Position> {
        log::position_before(&self.path, bytes)
    }

    /// The last checkpoint, which the log still has. A log of the first release has none.
    pub fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        let _lock = Lock::wait(&self.path)?;
        self.last_checkpoint(&self.keys()?)
    }

    /// Fails unless the log has the line that a checkpoint, as it was saved, ends in.
    pub fn check_against(&self, saved: &[u8]) -> Result<Checkpoint> {
        self.check(saved, &self.keys()?)
    }

    fn keys(&self) -> Result<Keys> {
        Keys::open(&self.path.with_file_name("keys"))
    }

    fn last_checkpoint(&self, keys: &Keys) -> Result<Option<Checkpoint>> {
        match files::read_if_present(&self.path.with_file_name(CHECKPOINT))? {
            Some(bytes) => self.check(&bytes, keys).map(Some),
            None if self.read()?.flatten().any(|record| record.event.checkpointed) => {
                Err(Error::Checkpoint(format!("{CHECKPOINT} is gone")))
            }
            None => Ok(None),
        }
    }

    fn check(&self, bytes: &[u8], keys: &Keys) -> Result<Checkpoint> {
        let checkpoint = Checkpoint::read(bytes, &PublicKeys::from_pem(&keys.public_pem()?)?)
            .map_err(|fault| Error::Checkpoint(format!("the checkpoint {fault}")))?;
        let Checkpoint { end, time, .. } = &checkpoint;
        match self.position_at(end.bytes) {
            Ok(found) if found == *end => Ok(checkpoint),
            _ => Err(Error::Checkpoint(format!(
                "it had {} events when it was signed at {time:.0}, and no longer has the last",
                end.events
            ))),
        }
    }
}
