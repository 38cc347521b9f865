//! Searching this host's audit log, and its copies of the other hosts'.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use evidence::{Action, AuditEvent, Position, Reader, Record};
use jiff::Timestamp;
use rusqlite::{params, params_from_iter};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result, during, if_present};
use crate::filter::{Conditions, words};
use crate::index::{Index, file_stamp, lock, signed};
use crate::{Cursor, Page};

const OWN: &str = "audit.jsonl";
const COPIES: &str = "fleet-copies";

#[derive(Clone, Debug)]
pub struct AuditFile {
    /// From the state directory.
    pub path: String,
    /// `None` for this host's own log.
    pub host: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    /// Words that must each occur in the entry, or in the name of its repository.
    pub text: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

pub struct AuditEntry {
    pub host: Option<String>,
    pub record: Record<AuditEvent>,
    cursor: Cursor,
}

pub struct AuditHealth {
    pub host: Option<String>,
    /// How far its chain holds, and why no further.
    pub end: Position,
    pub fault: Option<String>,
    /// How often its host found that it no longer had its checkpoint.
    pub failed_checkpoints: u64,
}

/// This host's first.
pub fn audit_files(state_dir: &Path) -> Result<Vec<AuditFile>> {
    let (folder, mut files) = (state_dir.join(COPIES), Vec::new());
    for entry in
        if_present(fs::read_dir(&folder)).map_err(during("list", &folder))?.into_iter().flatten()
    {
        let name = entry.map_err(during("list", &folder))?.file_name();
        let Some(id) = name.to_str().and_then(|name| name.strip_suffix(".jsonl")) else { continue };
        let host = fs::read_to_string(folder.join(format!("{id}.name"))).unwrap_or(id.into());
        files.push(AuditFile { path: format!("{COPIES}/{id}.jsonl"), host: Some(host) });
    }
    files.push(AuditFile { path: OWN.into(), host: None });
    files.sort_by(|a, b| a.host.cmp(&b.host));
    Ok(files)
}

impl Index {
    /// Takes in the logs' new lines, checks that the old ones are as they were, and says how each stands.
    pub fn refresh_audit(&mut self) -> Result<Vec<AuditHealth>> {
        let _lock = lock(&self.state_dir)?;
        let transaction = self.db.unchecked_transaction()?;
        let health = self.ingest_audit()?;
        Ok(transaction.commit().map(|()| health)?)
    }

    /// Newest first. `names` has each repository's name by its id.
    pub fn audit(
        &self,
        filter: &AuditFilter,
        names: &BTreeMap<String, String>,
        after: Option<Cursor>,
        size: usize,
    ) -> Result<Page<AuditEntry, Cursor>> {
        let mut conditions = Conditions::default();
        conditions.within("time", filter.since, filter.until);
        if let Some(Cursor { time, key }) = after {
            conditions.add("(time, a.key) < (?, ?)", [time.into(), key.into()]);
        }
        for word in &words(filter.text.as_deref())? {
            let named = names.iter().filter(|(_, name)| name.to_lowercase().contains(word));
            let ids = json!(named.map(|(id, _)| id).collect::<Vec<_>>()).to_string();
            let term = "(instr(words, ?) OR repo_id IN (SELECT value FROM json_each(?)))";
            conditions.add(term, [word.to_owned().into(), ids.into()]);
        }
        let mut statement = self.db.prepare(&format!(
            "SELECT path, start, length, time, a.key FROM audit a INDEXED BY audit_by_time
             CROSS JOIN audit_logs l ON l.key = log WHERE {} ORDER BY time DESC, a.key DESC LIMIT {}",
            conditions.sql(),
            signed(size as u64 + 1)
        ))?;
        let (files, mut items) = (audit_files(&self.state_dir)?, Vec::new());
        let mut rows = statement.query(params_from_iter(conditions.values))?;
        while let Some(row) = rows.next()? {
            let (name, start): (String, u64) = (row.get(0)?, row.get(1)?);
            let (path, mut line) = (self.state_dir.join(&name), vec![0; row.get(2)?]);
            let read = File::open(&path).and_then(|file| file.read_exact_at(&mut line, start));
            let parsed = read.and_then(|()| Ok(serde_json::from_slice(&line)?));
            let mut record: Record<AuditEvent> = parsed.map_err(during("read", &path))?;
            record.event.action.name_repo(names);
            let host = files.iter().find(|file| file.path == name).and_then(|it| it.host.clone());
            let cursor = Cursor { time: row.get(3)?, key: row.get(4)? };
            items.push(AuditEntry { host, record, cursor });
        }
        Ok(Page::cut(items, size, |entry| entry.cursor))
    }

    /// The caller holds the lock and a transaction.
    pub(crate) fn ingest_audit(&self) -> Result<Vec<AuditHealth>> {
        let files = audit_files(&self.state_dir)?;
        let paths = json!(files.iter().map(|file| &file.path).collect::<Vec<_>>()).to_string();
        let sql = "DELETE FROM audit_logs WHERE path NOT IN (SELECT value FROM json_each(?))";
        if self.db.execute(sql, [paths])? > 0 {
            self.db
                .execute("DELETE FROM audit WHERE log NOT IN (SELECT key FROM audit_logs)", [])?;
        }
        files.into_iter().map(|file| self.ingest_audit_file(file)).collect()
    }

    fn ingest_audit_file(&self, AuditFile { path: name, host }: AuditFile) -> Result<AuditHealth> {
        let sql = "INSERT OR IGNORE INTO audit_logs (path, position) VALUES (?, ?)";
        self.db.prepare_cached(sql)?.execute([&name, &json!(Position::default()).to_string()])?;
        let sql = "SELECT key, stamp, position, digest, fault FROM audit_logs WHERE path = ?";
        let (key, seen, mut end, known, mut fault): (
            i64,
            Option<i64>,
            Position,
            Option<Vec<u8>>,
            _,
        ) = self.db.prepare_cached(sql)?.query_row([&name], |row| {
            Ok((row.get(0)?, row.get(1)?, crate::index::json(row, 2)?, row.get(3)?, row.get(4)?))
        })?;
        let path = self.state_dir.join(name);
        let stamp = file_stamp(&path)?.map(|(_, stamp)| stamp);
        if stamp != seen {
            // Hashing what was read before is many times quicker than checking its chain again.
            let mut digest = Sha256::new();
            let old = File::open(&path)
                .map(|file| io::BufReader::with_capacity(1 << 18, file.take(end.bytes)));
            if_present(old.and_then(|mut old| io::copy(&mut old, &mut digest)))
                .map_err(during("read", &path))?;
            if known.is_some_and(|known| known[..] != digest.clone().finalize()[..]) {
                self.db.execute("DELETE FROM audit WHERE log = ?", [key])?;
                (digest, end) = (Sha256::new(), Position::default());
            }
            fault =
                stamp.map_or(Ok(None), |_| self.read_audit(key, &path, &mut end, &mut digest))?;
            let sql = "UPDATE audit_logs SET stamp = ?, position = ?, digest = ?, fault = ? WHERE key = ?";
            let (position, digest) = (json!(end).to_string(), digest.finalize().to_vec());
            self.db.execute(sql, params![stamp, position, digest, fault, key])?;
        }
        let sql = "SELECT count(*) FROM audit WHERE log = ? AND is_alarm";
        let failed_checkpoints = self.db.prepare_cached(sql)?.query_row([key], |row| row.get(0))?;
        Ok(AuditHealth { host, end, fault, failed_checkpoints })
    }

    /// Returns where the chain broke, if it did.
    fn read_audit(
        &self,
        log: i64,
        path: &Path,
        end: &mut Position,
        digest: &mut Sha256,
    ) -> Result<Option<String>> {
        let mut reader =
            Reader::<AuditEvent>::resume(path, end.clone()).map_err(Error::Evidence)?;
        let sql = "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)";
        while let Some(record) = reader.next() {
            let mut record = match record {
                Err(evidence::Error::Chain { cause, .. }) => return Ok(Some(cause.to_string())),
                record => record.map_err(Error::Evidence)?,
            };
            let words = record.to_line().to_lowercase();
            let action = &mut record.event.action;
            self.db.prepare_cached(sql)?.execute(params![
                log,
                record.time.as_microsecond(),
                end.bytes,
                reader.line().len(),
                (*action == Action::EvidenceRemoved).then_some(&record.attempt),
                matches!(action, Action::CheckpointFailed { .. }),
                action.repo_id().cloned(),
                words,
            ])?;
            digest.update(reader.line());
            end.clone_from(reader.position());
        }
        Ok(None)
    }
}
