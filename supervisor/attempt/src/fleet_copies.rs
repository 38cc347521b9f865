//! This host's copies of what the rest of the fleet has recorded, so that a search covers it all.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use evidence::Position;
use serde::{Deserialize, Serialize};
use store::{Attempt, AuditPiece, Feed, Store};

use crate::error::{Context, Result, failed};
use crate::{Runner, State, new_id};

const VERSION: u32 = 1;
const PIECE_BYTES: usize = 128 << 10;
/// A long first copy that is interrupted keeps what it had done.
const SAVE_EVERY: usize = 200;

/// Losing it costs only the time to read everything again.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Progress {
    version: u32,
    feed: Feed,
    /// How much of this host's audit log the fleet has.
    shared: Position,
    /// The id that it is shared under, if not the host's. A log that was cut is shared anew, since
    /// the copies of the old one must keep what it lost.
    log_id: Option<String>,
    /// Attempts whose evidence could not be fetched.
    pending: BTreeSet<String>,
}

impl Runner {
    /// Gives the fleet the new lines of this host's audit log.
    pub fn share_audit(&self) -> Result<()> {
        self.with_progress("sharing.json", |fleet, progress, _| {
            let log = self.state().audit()?;
            let read = "read the audit log";
            let mut lines = BufReader::new(File::open(log.path()).context(read)?);
            if log.position_at(progress.shared.bytes).ok().as_ref() != Some(&progress.shared) {
                progress.log_id = Some(new_id(&self.state().host_id()?));
                progress.shared = Position::default();
            }
            loop {
                let (offset, mut text) = (progress.shared.bytes, Vec::new());
                lines.seek(SeekFrom::Start(offset)).context(read)?;
                while text.len() < PIECE_BYTES
                    && lines.read_until(b'\n', &mut text).context(read)? > 0
                {}
                text.truncate(text.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
                if text.is_empty() {
                    return Ok(());
                }
                let text =
                    String::from_utf8(text).map_err(|_| failed("the audit log is not text"))?;
                let (host_id, host) = (
                    progress.log_id.clone().unwrap_or(self.state().host_id()?),
                    fleet.host().into(),
                );
                let piece = AuditPiece { host_id, host, offset, text };
                let end = log.position_at(offset + piece.text.len() as u64)?;
                fleet.share_audit(&piece)?;
                progress.shared = end;
            }
        })
    }

    /// Copies the lines that other hosts have added to their audit logs since the last call.
    pub fn copy_audit_logs(&self) -> Result<()> {
        self.share_audit()?;
        self.with_progress("audit.json", |fleet, progress, _| {
            let (own, mut feed) = (self.state().host_id()?, progress.feed.clone());
            while let Some(piece) = fleet.next_audit_piece(&mut feed)? {
                if !piece.host_id.starts_with(&own) {
                    add_piece(&self.state().copies()?, &piece).context("copy an audit log")?;
                }
                progress.feed = feed.clone();
            }
            Ok(())
        })
    }

    /// Copies the evidence of the attempts that the fleet has finished since the last call.
    pub fn copy_evidence(&self) -> Result<()> {
        self.with_progress("evidence.json", |fleet, progress, save| {
            let (mut has_keys, mut fault) = (false, None);
            let mut copy = |attempt: &Attempt| -> Result<bool> {
                let Some(blob) = &attempt.evidence else { return Ok(true) };
                if !std::mem::replace(&mut has_keys, true) {
                    self.state().copy_keys()?;
                }
                self.make_room()?;
                let fetched =
                    self.state().fetch_blob(&self.state().attempt_dir(&attempt.id)?, blob);
                Ok(fetched
                    .map_err(|error| fault = Some(format!("{}: {error}", attempt.id)))
                    .is_ok())
            };
            for id in progress.pending.clone() {
                if self.state().in_fleet(&id)?.map_or(Ok(true), |attempt| copy(&attempt))? {
                    progress.pending.remove(&id);
                }
            }
            let mut feed = progress.feed.clone();
            for count in 1.. {
                let Some(attempt) = fleet.next_attempt(&mut feed)? else { break };
                if !copy(&attempt)? {
                    progress.pending.insert(attempt.id);
                }
                progress.feed = feed.clone();
                (count % SAVE_EVERY == 0).then(|| save(progress)).transpose()?;
            }
            fault.map_or(Ok(()), |fault| {
                Err(failed(format!("cannot fetch the evidence of {fault}")))
            })
        })
    }

    /// Outside a fleet it does nothing. One process at a time works on each file.
    fn with_progress(
        &self,
        name: &str,
        work: impl FnOnce(&Store, &mut Progress, &dyn Fn(&Progress) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let Some(fleet) = self.state().fleet() else { return Ok(()) };
        let path = self.state().copies()?.join(name);
        let lock = File::create(path.with_extension("lock"));
        let _lock =
            lock.and_then(|it| it.lock().map(|()| it)).context("lock the fleet's copies")?;
        let before = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let before = before.filter(|it: &Progress| it.version == VERSION).unwrap_or_default();
        let mut progress = before.clone();
        if fleet.resume(&mut progress.feed)? {
            progress = Progress { version: VERSION, feed: progress.feed, ..Progress::default() };
        }
        let save = |progress: &Progress| replace(&path, &serde_json::json!(progress).to_string());
        let worked = work(fleet, &mut progress, &save);
        (progress != before).then(|| save(&progress)).transpose().and(worked)
    }
}

impl State {
    /// Made once for a state directory.
    pub fn host_id(&self) -> Result<String> {
        let open = || {
            let mut file = File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(self.path().join("host-id"))?;
            file.lock()?;
            let mut id = std::io::read_to_string(&file)?;
            if id.is_empty() {
                id = new_id("host");
                file.write_all(id.as_bytes())?;
            }
            file.unlock().map(|()| id)
        };
        open().context("read host-id")
    }

    /// The index checks other hosts' evidence against these.
    pub(crate) fn copy_keys(&self) -> Result<()> {
        let Some(fleet) = self.fleet() else { return Ok(()) };
        let (path, keys) = (self.copies()?.join("keys.pem"), fleet.fleet_keys()?);
        if fs::read_to_string(&path).is_ok_and(|known| known == keys) {
            Ok(())
        } else {
            replace(&path, &keys)
        }
    }

    fn copies(&self) -> Result<PathBuf> {
        let folder = self.path().join("fleet-copies");
        fs::create_dir_all(&folder).context("make fleet-copies/").map(|()| folder)
    }
}

fn replace(path: &Path, text: &str) -> Result<()> {
    let draft = path.with_added_extension(new_id("new"));
    fs::write(&draft, text)
        .and_then(|()| fs::rename(&draft, path))
        .context(format_args!("write {}", path.display()))
}

/// A copy only grows. So it keeps the lines that their host has since lost or changed.
fn add_piece(folder: &Path, piece: &AuditPiece) -> std::io::Result<()> {
    if !piece.host_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(ErrorKind::InvalidFilename.into());
    }
    let path = folder.join(&piece.host_id);
    fs::write(path.with_extension("name"), &piece.host)?;
    let mut copy = File::options().append(true).create(true).open(path.with_extension("jsonl"))?;
    let known = copy.metadata()?.len().checked_sub(piece.offset);
    let known = known.ok_or_else(|| std::io::Error::other("it has a gap; delete fleet-copies/"))?;
    copy.write_all(piece.text.as_bytes().get(known as usize..).unwrap_or_default())?;
    copy.sync_data()
}
