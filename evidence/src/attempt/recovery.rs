//! Reads back what an earlier recorder left, so that another can go on from it.
//!
//! Signing again must not bless damage: an altered log is refused, and whatever else is gone or
//! different, as after a power cut, is said on the receipt.

use std::collections::BTreeMap;
use std::fs;

use sha2::{Digest, Sha256};

use super::names::SEALED;
use super::{AttemptDir, EVENTS, OUTPUT, PATCH, RECEIPT, Statement, sha256};
use crate::error::{During, Error, Result};
use crate::{DataKey, Event, Log, Output, Receipt, files};

pub(super) struct Recovered {
    pub(super) log: Log,
    pub(super) log_digest: Sha256,
    pub(super) receipt: Receipt,
    pub(super) output: Output,
    pub(super) output_digest: Sha256,
    /// The SHA-256 of the patch and each extra file.
    pub(super) digests: BTreeMap<String, String>,
    pub(super) losses: Vec<String>,
}

/// The caller holds the folder's lock.
pub(super) fn recover(dir: &AttemptDir, key: &DataKey) -> Result<Recovered> {
    let signed = dir.last_statement()?;
    let output = dir.output(key)?;
    let mut losses = Vec::new();
    let digests = digest_files(dir, key, &mut losses)?;
    let mut recovered = Recovered {
        log: Log::reopen(&dir.events_path(), dir.attempt())?,
        log_digest: Sha256::new(),
        receipt: Receipt::new(dir.attempt()),
        output: Output::default(),
        output_digest: Sha256::new_with_prefix(&output),
        digests,
        losses,
    };
    recovered.replay(dir, signed.as_ref())?;
    recovered.output = Output { bytes_kept: output.len() as u64, ..recovered.receipt.output };
    if let Some(signed) = &signed {
        recovered.compare_files(signed);
    }
    Ok(recovered)
}

fn digest_files(
    dir: &AttemptDir,
    key: &DataKey,
    losses: &mut Vec<String>,
) -> Result<BTreeMap<String, String>> {
    let mut digests = BTreeMap::from([(PATCH.to_owned(), sha256(b""))]);
    for entry in files::list(dir.path())? {
        let Some(name) = entry.strip_suffix(SEALED).filter(|name| *name != OUTPUT) else {
            continue;
        };
        let path = dir.sealed_path(name);
        // A file that was renamed into place but never synced is empty after a power cut.
        if fs::metadata(&path).during("read", &path)?.len() == 0 {
            fs::remove_file(&path).during("remove", &path)?;
            losses.push(format!("{name} was lost in a crash."));
        } else if let Some((name, bytes)) = dir.unseal(name, key)? {
            digests.insert(name, sha256(&bytes));
        }
    }
    Ok(digests)
}

impl Recovered {
    fn replay(&mut self, dir: &AttemptDir, signed: Option<&Statement>) -> Result<()> {
        let signed_end = signed.map(|statement| &statement.predicate.log);
        let mut reached = false;
        let mut reader = dir.events()?;
        while let Some(record) = reader.next() {
            let record = record?;
            self.receipt.apply_record(&record);
            self.log_digest.update(reader.line());
            reached |= signed_end == Some(reader.position());
            let repaired = matches!(record.event, Event::TornLine { .. });
            if signed_end.is_some_and(|end| end.events == record.seq) && !reached && !repaired {
                return Err(Error::Altered(dir.attempt().to_owned()));
            }
        }
        if let Some(end) = signed_end.filter(|_| !reached) {
            self.losses.push(format!(
                "The log had {} events when it was signed, and lost its end.",
                end.events
            ));
        }
        Ok(())
    }

    fn compare_files(&mut self, signed: &Statement) {
        let output = hex::encode(self.output_digest.clone().finalize());
        for subject in &signed.subject {
            let found = match subject.name.as_str() {
                EVENTS | RECEIPT => continue,
                OUTPUT => Some(&output),
                name => self.digests.get(name),
            };
            if found != Some(&subject.digest.sha256) {
                self.losses
                    .push(format!("{} is not as it was when it was first signed.", subject.name));
            }
        }
    }
}
