//! Writes an attempt's evidence, and signs it at the end.

use std::collections::BTreeMap;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::envelope::Envelope;
use super::output::OutputWriter;
use super::recovery::{Recovered, recover};
use super::stream::Stream;
use super::{
    AttemptDir, BUNDLE, ENVELOPE, EVENTS, OUTPUT, PATCH, Predicate, RECEIPT, STREAMS, Statement,
    is_file_name, sha256,
};
use crate::error::{During, Error, Result};
use crate::files::{self, Lock};
use crate::{
    CredentialError, Credentials, Decision, Ended, Event, FloodFolder, Keys, Log, Outcome, Receipt,
    Record,
};

/// The one writer of an attempt's folder. Others see the attempt as live until it is finished or
/// dropped, or its process dies. Nothing is synced unless [`Self::sync`] is called.
pub struct Recorder {
    dir: AttemptDir,
    /// Released by signing, after which nothing more is written.
    lock: Option<Lock>,
    keys: Keys,
    log: Log,
    log_digest: Sha256,
    floods: FloodFolder,
    receipt: Receipt,
    output: OutputWriter,
    /// The SHA-256 of the patch and each extra file.
    digests: BTreeMap<String, String>,
    streams: BTreeMap<&'static str, Stream>,
}

impl Recorder {
    /// Past this many events, allowed connections, model calls and forge reads are refused: they
    /// are never folded, so nothing else bounds them. The attempt can still be finished.
    pub const MAX_EVENTS: u64 = 2_000_000;

    /// Creates the folder if need be, and fails if it already holds a log.
    pub fn create(
        dir: &AttemptDir,
        keys: &Keys,
        credentials: Credentials,
        output_limit: u64,
    ) -> Result<Self> {
        files::create_dir(dir.path())?;
        let lock = lock(dir)?;
        let log = Log::create(&dir.events_path())?;
        Ok(Self::new(
            dir,
            lock,
            keys,
            log,
            OutputWriter::new(dir, keys.data_key(), credentials, output_limit),
        ))
    }

    /// Takes over an interrupted attempt, or a finished one whose push is to be tried again. A
    /// finished attempt stays so until something is appended.
    pub fn reopen(dir: &AttemptDir, keys: &Keys) -> Result<Self> {
        let lock = lock(dir)?;
        let Recovered { log, log_digest, receipt, output, output_digest, digests, losses } =
            recover(dir, keys.data_key())?;
        let output = OutputWriter::ended(dir, keys.data_key(), output, output_digest);
        let mut recorder =
            Self { receipt, log_digest, digests, ..Self::new(dir, lock, keys, log, output) };
        let finished =
            recorder.receipt.outcome.map(|outcome| (outcome, recorder.receipt.error.clone()));
        if !losses.is_empty() {
            // The notices must not turn a known outcome into a partial one.
            let finished = finished.map(|(outcome, error)| Event::Finished { outcome, error });
            recorder.append_all(
                losses.into_iter().map(|text| Event::Notice { text }).chain(finished),
            )?;
        }
        Ok(recorder)
    }

    fn new(dir: &AttemptDir, lock: Lock, keys: &Keys, log: Log, output: OutputWriter) -> Self {
        Self {
            dir: dir.clone(),
            lock: Some(lock),
            keys: keys.clone(),
            log,
            log_digest: Sha256::new(),
            floods: FloodFolder::default(),
            receipt: Receipt::new(dir.attempt()),
            output,
            digests: BTreeMap::from([(PATCH.to_owned(), sha256(b""))]),
            streams: BTreeMap::new(),
        }
    }

    /// The receipt so far.
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }

    pub fn credentials(&self) -> &Credentials {
        &self.output.masker.credentials
    }

    /// Masks one more secret from now on, such as a token that was obtained late.
    pub fn add_credential(
        &mut self,
        name: &str,
        value: impl AsRef<[u8]>,
    ) -> Result<(), CredentialError> {
        self.output.masker.credentials.add(name, value)
    }

    /// Returns the lines that were written, which in a flood may be none. After an error, the
    /// caller must not let happen what the event announced.
    pub fn append(&mut self, event: impl Into<Event>) -> Result<Vec<Record>> {
        self.append_all([event.into()])
    }

    /// [`Self::append`] for several events, with one write.
    pub fn append_all(&mut self, events: impl IntoIterator<Item = Event>) -> Result<Vec<Record>> {
        self.check_open()?;
        let events: Vec<_> = events.into_iter().collect();
        if self.log.position().events >= Self::MAX_EVENTS && events.iter().any(is_unbounded) {
            return Err(Error::Unrecordable(format!(
                "an attempt may log {} events",
                Self::MAX_EVENTS
            )));
        }
        let events = events.into_iter().flat_map(|event| self.floods.push(event));
        let (records, lines) =
            self.log.append_lines(self.dir.attempt(), events, &self.output.masker.credentials)?;
        self.log_digest.update(lines);
        records.iter().for_each(|record| self.receipt.apply_record(record));
        Ok(records)
    }

    /// Stores a piece of output. Returns what may be shown: masked, and within the limit.
    pub fn write_output(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        self.check_open()?;
        let kept = self.output.write(bytes)?;
        // Said at once, so that even an interrupted attempt shows that its output is not whole.
        if self.output.totals().bytes_dropped > 0 && self.receipt.output.bytes_dropped == 0 {
            self.append(self.output.totals())?;
        }
        Ok(kept)
    }

    /// Stores and returns the output that masking held back. Call it when a phase's output ends.
    pub fn flush_output(&mut self) -> Result<Vec<u8>> {
        self.check_open()?;
        self.output.flush()
    }

    /// Stores the patch, masked and encrypted.
    pub fn write_patch(&mut self, patch: &[u8]) -> Result<()> {
        if patch.is_empty() && self.digests[PATCH] == sha256(b"") {
            Ok(())
        } else {
            self.store(PATCH, patch)
        }
    }

    /// Stores another file for the bundle, such as an artifact or the agent's own trace, masked and encrypted.
    pub fn write_file(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        if !is_file_name(name) || BUNDLE.contains(&name) || STREAMS.contains(&name) {
            return Err(Error::FileName(name.to_owned()));
        }
        self.store(name, bytes)
    }

    /// Adds to the recording or the transcript. The caller masks the lines, with
    /// [`Credentials::mask_json`], and adds nothing more after an error.
    pub fn write_lines(&mut self, name: &'static str, lines: &[u8]) -> Result<()> {
        self.check_open()?;
        let new = || Stream::new(&self.dir, name, self.keys.data_key());
        self.streams.entry(name).or_insert_with(new).write(lines)
    }

    /// Makes everything written so far survive a power cut.
    pub fn sync(&mut self) -> Result<()> {
        self.log.sync()?;
        self.dir.sync()
    }

    /// Appends `output` and `finished`, signs, and releases the folder.
    pub fn finish(&mut self, outcome: Outcome, error: Option<String>) -> Result<Receipt> {
        self.check_open()?;
        self.output.finish()?;
        let output = Some(self.output.totals()).filter(|totals| *totals != self.receipt.output);
        self.append_all(
            output.map(Event::Output).into_iter().chain([Event::Finished { outcome, error }]),
        )?;
        self.sign()
    }

    /// Finishes a reopened attempt with what its log shows. If the receipt has `publishing` and no
    /// `publication`, only the branch knows the truth: read it and call [`Self::finish`] instead.
    pub fn finish_interrupted(&mut self) -> Result<Receipt> {
        self.check_open()?;
        if !self.receipt.partial {
            return self.sign();
        }
        if self.receipt.publication.is_some() {
            return self.finish(Outcome::Published, None);
        }
        self.append(Event::AgentEnded {
            ended: Ended::Interrupted,
            exit_code: self.receipt.exit_code,
        })?;
        self.finish(
            Outcome::Failed,
            Some("the runner stopped before the attempt finished".to_owned()),
        )
    }

    fn sign(&mut self) -> Result<Receipt> {
        let path = self.dir.path().join(RECEIPT);
        let receipt = serde_json::to_string_pretty(&self.receipt).during("write", &path)? + "\n";
        let mut digests = self.digests.clone();
        digests.insert(OUTPUT.to_owned(), self.output.digest());
        digests.extend(self.streams.iter().map(|(&name, stream)| (name.into(), stream.digest())));
        digests.insert(EVENTS.to_owned(), hex::encode(self.log_digest.clone().finalize()));
        digests.insert(RECEIPT.to_owned(), sha256(receipt.as_bytes()));
        let statement =
            Statement::new(digests, Predicate::new(&self.receipt, self.log.position().clone()));
        files::replace(&path, receipt.as_bytes())?;
        files::replace(
            &self.dir.path().join(ENVELOPE),
            &Envelope::sign(&statement, &self.keys.signing).to_bytes(),
        )?;
        self.lock = None;
        Ok(self.receipt.clone())
    }

    fn store(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.check_open()?;
        let masked = self.credentials().mask(bytes);
        let (entry, sealed) = self.dir.seal(name, &masked, self.keys.data_key())?;
        files::replace(&self.dir.path().join(entry), &sealed)?;
        self.digests.insert(name.to_owned(), sha256(&masked));
        Ok(())
    }

    fn check_open(&self) -> Result<()> {
        self.lock.as_ref().map(drop).ok_or_else(|| Error::Finished(self.dir.attempt().to_owned()))
    }
}

/// Only a recorder holds the lock exclusively. Readers share it briefly, and are waited for.
fn lock(dir: &AttemptDir) -> Result<Lock> {
    loop {
        if let Some(lock) = Lock::try_exclusive(dir.path())? {
            return Ok(lock);
        }
        if Lock::try_shared(dir.path())?.is_none() {
            return Err(Error::Live(dir.attempt().to_owned()));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn is_unbounded(event: &Event) -> bool {
    match event {
        Event::Egress(egress) => matches!(egress.decision, Decision::Allow { .. }),
        Event::ConnectionProgress(_) | Event::ModelCall(_) | Event::ForgeRead(_) => true,
        Event::Upstream(_) => true,
        _ => false,
    }
}
