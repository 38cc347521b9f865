//! Checks a bundle, with nothing but the runner's public keys.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::envelope::Envelope;
use super::{
    AttemptDir, BUNDLE, ENVELOPE, EVENTS, GateVerdict, Predicate, RECEIPT, Statement, is_file_name,
    sha256,
};
use crate::error::{During, Error};
use crate::files::Lock;
use crate::{
    DataKey, Outcome, Position, PublicKeys, Reader, Receipt, SCHEMA, files, terminal_line,
};

const MAX_ENVELOPE_BYTES: u64 = 32 << 20;
const MAX_RECEIPT_BYTES: u64 = 1 << 30;

/// What a whole, unaltered bundle proves.
#[derive(Clone, Debug)]
pub struct Verified {
    pub statement: Statement,
    pub receipt: Receipt,
    pub key_id: String,
}

/// The first thing wrong with a bundle. Its text is safe for a terminal.
#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    #[error(transparent)]
    Unreadable(#[from] Error),
    #[error("{0} is missing from the bundle")]
    Missing(String),
    #[error("{0} is not a regular file")]
    NotAFile(String),
    #[error("{0} is in the bundle but was not signed; remove it if it was added by accident")]
    Extra(String),
    #[error("{0} was altered: its digest is not the signed one")]
    Altered(String),
    #[error("{ENVELOPE} is not an envelope as runnerd writes it: {0}")]
    Envelope(String),
    #[error(
        "{ENVELOPE} names key {0}, which is not among the given keys; get them with `runnerd key` on the host that ran the attempt, or `runnerd fleet keys`"
    )]
    UnknownKey(String),
    #[error("the signature in {ENVELOPE} does not match its statement")]
    Signature,
    #[error(
        "the bundle has schema {0} and this runnerd reads up to {SCHEMA}; upgrade runnerd to verify it"
    )]
    NewerSchema(u64),
    #[error("{EVENTS} was cut short: it has {found} whole events of the {signed} that were signed")]
    CutShort { found: u64, signed: u64 },
    #[error("{EVENTS} goes on after event {0}, the last that was signed")]
    Appended(u64),
    #[error(
        "{EVENTS} does not end in the signed hash: event {0} was altered, or the chain was rebuilt"
    )]
    LastHash(u64),
    #[error("`{key}` in {what} does not follow from the events")]
    NotDerived { what: &'static str, key: String },
    #[error("{RECEIPT} is not a receipt: {0}")]
    Receipt(String),
    #[error("the signed statement is about another attempt, {0}")]
    OtherAttempt(String),
    #[error("commit {found} is not the one that passed the gate, which is {passed}")]
    OtherCommit { found: String, passed: String },
    #[error("no commit passed the gate in this attempt: its outcome is {0}")]
    NoCommit(&'static str),
    #[error("the runner did not run the tests; have it do so with require_tests")]
    TestsNotRun,
    #[error("the tests did not pass")]
    TestsFailed,
}

/// Checks the signature, the list of files, the chain and each file's digest, in that order, then
/// derives the receipt and the statement again from the events.
pub fn verify(bundle: &Path, keys: &PublicKeys) -> Result<Verified, VerifyError> {
    files::list(bundle)?;
    let envelope = Envelope::parse(&read(bundle, ENVELOPE, MAX_ENVELOPE_BYTES)?)?;
    let statement = envelope.verify(keys)?;
    check_names(bundle, &statement)?;
    check_contents(bundle, statement, envelope.key_id(), |name| digest_file(&bundle.join(name)))
}

fn digest_file(path: &Path) -> Result<String, Error> {
    let mut digest = Sha256::new();
    File::open(path).and_then(|mut file| io::copy(&mut file, &mut digest)).during("read", path)?;
    Ok(hex::encode(digest.finalize()))
}

impl AttemptDir {
    /// What [`verify`] would say of this attempt's bundle, with nothing written in the clear.
    pub fn verify(&self, key: &DataKey, keys: &PublicKeys) -> Result<Verified, VerifyError> {
        let (_lock, envelope, statement) = self.signed_by(keys)?;
        check_contents(self.path(), statement, envelope.key_id(), |name| {
            Ok(sha256(&self.file(name, key)?.unwrap_or_default()))
        })
    }

    /// Whether the log alone is as it was signed, which is much quicker to tell.
    pub fn verify_log(&self, keys: &PublicKeys) -> Result<(), VerifyError> {
        let (_lock, _, statement) = self.signed_by(keys)?;
        check_digest(&statement, EVENTS, &digest_file(&self.events_path())?)
            .or_else(|_| replay(self.path(), &statement).map(drop))
    }

    fn signed_by(&self, keys: &PublicKeys) -> Result<(Lock, Envelope, Statement), VerifyError> {
        let lock =
            Lock::try_shared(self.path())?.ok_or_else(|| Error::Live(self.attempt().to_owned()))?;
        if !self.path().join(ENVELOPE).try_exists().during("read", self.path())? {
            return Err(Error::Unfinished(self.attempt().to_owned()).into());
        }
        let envelope = Envelope::parse(&read(self.path(), ENVELOPE, MAX_ENVELOPE_BYTES)?)?;
        let statement = envelope.verify(keys)?;
        if statement.predicate.attempt != self.attempt() {
            return Err(VerifyError::OtherAttempt(terminal_line(&statement.predicate.attempt)));
        }
        Ok((lock, envelope, statement))
    }
}

impl Verified {
    /// Whether the runner itself ran the tests on the tree that passed the gate, and they passed.
    pub fn check_tests(&self) -> Result<(), VerifyError> {
        let predicate = &self.statement.predicate;
        let is_of = |tests: &&crate::Tests| {
            predicate.publishing.iter().all(|passed| passed.tree == tests.tree)
        };
        let tests = predicate.tests.as_ref().filter(is_of).ok_or(VerifyError::TestsNotRun)?;
        tests.passed.then_some(()).ok_or(VerifyError::TestsFailed)
    }

    /// Whether the commit with this full id is the one that passed the gate. An id fixes the
    /// commit's tree and its parent.
    pub fn check_commit(&self, commit: &str) -> Result<(), VerifyError> {
        let predicate = &self.statement.predicate;
        match (&predicate.publishing, predicate.verdict) {
            (Some(passed), Some(GateVerdict::Passed)) if passed.commit == commit => Ok(()),
            (Some(passed), Some(GateVerdict::Passed)) => Err(VerifyError::OtherCommit {
                found: terminal_line(commit),
                passed: terminal_line(&passed.commit),
            }),
            _ => Err(VerifyError::NoCommit(predicate.outcome.map_or("partial", Outcome::as_str))),
        }
    }
}

/// `digest_of` hashes a file that is encrypted at rest.
fn check_contents(
    folder: &Path,
    statement: Statement,
    key_id: &str,
    digest_of: impl Fn(&str) -> Result<String, Error>,
) -> Result<Verified, VerifyError> {
    let (receipt, end) = replay(folder, &statement)?;
    for name in statement.subject.iter().map(|subject| subject.name.as_str()) {
        if ![EVENTS, RECEIPT].contains(&name) {
            check_digest(&statement, name, &digest_of(name)?)?;
        }
    }
    let stored = read(folder, RECEIPT, MAX_RECEIPT_BYTES)?;
    check_digest(&statement, RECEIPT, &sha256(&stored))?;
    let stored = serde_json::from_slice(&stored)
        .map_err(|error| VerifyError::Receipt(terminal_line(&error.to_string())))?;
    check_derived(RECEIPT, &stored, &receipt)?;
    check_derived("the statement", &statement.predicate, &Predicate::new(&receipt, end))?;
    Ok(Verified { statement, receipt, key_id: key_id.to_owned() })
}

fn check_names(bundle: &Path, statement: &Statement) -> Result<(), VerifyError> {
    let signed: BTreeSet<_> =
        statement.subject.iter().map(|subject| subject.name.as_str()).collect();
    for name in BUNDLE.into_iter().chain(signed.iter().copied()) {
        check_regular(bundle, name)?;
    }
    let above = signed.iter().flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..at]));
    let folders: BTreeSet<_> = above.chain([""]).collect();
    for &folder in &folders {
        if !folder.is_empty() && bundle.join(folder).is_symlink() {
            return Err(VerifyError::NotAFile(terminal_line(folder)));
        }
        for name in files::list(&bundle.join(folder))? {
            let name = if folder.is_empty() { name } else { format!("{folder}/{name}") };
            if name != ENVELOPE && !signed.contains(&*name) && !folders.contains(&*name) {
                return Err(VerifyError::Extra(terminal_line(&name)));
            }
        }
    }
    Ok(())
}

/// A link could lead out of the bundle, and a FIFO would never answer.
fn check_regular(bundle: &Path, name: &str) -> Result<(), VerifyError> {
    let path = bundle.join(name);
    match fs::symlink_metadata(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(VerifyError::Missing(terminal_line(name)))
        }
        metadata => match metadata.during("read", &path)?.is_file() && is_file_name(name) {
            true => Ok(()),
            false => Err(VerifyError::NotAFile(terminal_line(name))),
        },
    }
}

/// Reads at most `limit` bytes: a longer file then fails its own check.
fn read(bundle: &Path, name: &str, limit: u64) -> Result<Vec<u8>, VerifyError> {
    check_regular(bundle, name)?;
    let (path, mut bytes) = (bundle.join(name), Vec::new());
    File::open(&path)
        .and_then(|file| file.take(limit).read_to_end(&mut bytes))
        .during("read", &path)?;
    Ok(bytes)
}

fn replay(bundle: &Path, statement: &Statement) -> Result<(Receipt, Position), VerifyError> {
    let signed = &statement.predicate.log;
    let mut reader = Reader::open(&bundle.join(EVENTS))?;
    let (mut receipt, mut digest) = (Receipt::new(&statement.predicate.attempt), Sha256::new());
    while reader.position().events < signed.events {
        let Some(record) = reader.next() else {
            return Err(VerifyError::CutShort {
                found: reader.position().events,
                signed: signed.events,
            });
        };
        receipt.apply_record(&record?);
        digest.update(reader.line());
    }
    let end = reader.position().clone();
    if end.last_hash != signed.last_hash {
        return Err(VerifyError::LastHash(signed.events));
    }
    if reader.next().is_some() || reader.torn_bytes() > 0 {
        return Err(VerifyError::Appended(signed.events));
    }
    check_digest(statement, EVENTS, &hex::encode(digest.finalize()))?;
    Ok((receipt, end))
}

fn check_digest(statement: &Statement, name: &str, found: &str) -> Result<(), VerifyError> {
    if statement.digest_of(name) == Some(found) {
        Ok(())
    } else {
        Err(VerifyError::Altered(name.to_owned()))
    }
}

fn check_derived<T: Serialize>(
    what: &'static str,
    stored: &T,
    derived: &T,
) -> Result<(), VerifyError> {
    let (stored, derived) = (json!(stored), json!(derived));
    match derived.as_object().into_iter().flatten().find(|(key, value)| stored[key] != **value) {
        Some((key, _)) => Err(VerifyError::NotDerived { what, key: key.clone() }),
        None => Ok(()),
    }
}
