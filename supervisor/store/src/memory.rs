//! An agent's notes on one repository: an object of strings, encrypted at rest.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evidence::Action;
use serde::de::{Deserializer, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::Table;
use crate::error::{Error, Result, invalid, storage};
use crate::names::hashed;
use crate::{Repo, Store};

/// A document that passed every check. The default is the empty one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Memory(BTreeMap<String, String>);

/// All that can be read without the key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryInfo {
    pub size: u32,
    pub digest: String,
}

impl Memory {
    pub const MAX_BYTES: usize = 256 << 10;

    /// Reads a file as an agent or a person left it. An [`Error::Invalid`] gives the reason.
    ///
    /// `holds_credential` sees the file, and each key and value with its JSON escapes undone.
    pub fn parse(file: &[u8], holds_credential: impl Fn(&[u8]) -> bool) -> Result<Self> {
        if file.len() > Self::MAX_BYTES {
            return invalid(format!("the memory is over {} KiB", Self::MAX_BYTES >> 10));
        }
        let text = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
        // The parser's own message would quote a bare string, which may be a secret.
        if !text.trim_ascii_start().starts_with(b"{") {
            return invalid("the memory is not a JSON object; an empty one is {}");
        }
        let Members(members) = serde_json::from_slice(text)
            .map_err(|cause| Error::Invalid(format!("the memory is not valid: {cause}")))?;
        let texts = members.iter().flat_map(|(key, value)| [key.as_bytes(), value.as_bytes()]);
        if texts.chain([file]).any(holds_credential) {
            return invalid("the memory holds a live credential");
        }
        Ok(Self(members))
    }

    pub fn entries(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    /// The canonical form (RFC 8785), as it is restored and digested.
    pub fn to_json(&self) -> String {
        serde_json_canonicalizer::to_string(&self.0).expect("a map of strings is valid JSON")
    }

    /// Its digest, which differs after every change.
    pub fn version(&self) -> String {
        format!("sha256:{}", hashed(self.to_json()))
    }

    /// A note that the step from `given` to `edited` changes, and that has since become a third thing.
    fn clash<'a>(&self, given: &'a Self, edited: &'a Self) -> Option<&'a String> {
        given.0.keys().chain(edited.0.keys()).find(|&key| {
            let [now, given, edited] = [self, given, edited].map(|memory| memory.0.get(key));
            given != edited && now != given && now != edited
        })
    }

    /// Both documents' keys, with the value of `over` where both have one.
    pub(crate) fn beneath(mut self, over: &Self) -> Self {
        self.0.extend(over.0.clone());
        self
    }

    /// Applies the difference from `given` to `returned`. Where two writers set one key the later
    /// wins, but a key that somebody else has changed is not deleted.
    fn merged(&self, given: &Self, returned: &Self) -> Self {
        let mut merged = self.0.clone();
        merged.retain(|key, value| returned.0.contains_key(key) || given.0.get(key) != Some(value));
        let written = returned.0.iter().filter(|&(key, value)| given.0.get(key) != Some(value));
        merged.extend(written.map(|(key, value)| (key.clone(), value.clone())));
        Self(merged)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    info: MemoryInfo,
    /// In base64.
    sealed: String,
}

/// Each repository's memory. Every change is audited.
pub struct Memories<'a>(&'a Store, Option<&'a str>);

impl Store {
    pub fn memories(&self) -> Memories<'_> {
        Memories(self, None)
    }
}

impl<'a> Memories<'a> {
    /// Memory that is then edited or deleted must still have this [`Memory::version`].
    pub fn if_at(self, version: Option<&'a str>) -> Self {
        Self(self.0, version)
    }

    /// The repository's memory, or the empty document.
    pub fn get(&self, repo_id: &str) -> Result<Memory> {
        self.open(repo_id, self.0.records.get(Table::Memory, &hashed(repo_id))?.as_ref())
    }

    pub fn info(&self, repo_id: &str) -> Result<Option<MemoryInfo>> {
        Ok(self.0.records.get::<Stored>(Table::Memory, &hashed(repo_id))?.map(|stored| stored.info))
    }

    /// Stores what an attempt changed between `given` and `returned`. `None` if nothing.
    pub fn write(
        &self,
        repo: &Repo,
        given: &Memory,
        returned: &Memory,
        author: &str,
    ) -> Result<Option<MemoryInfo>> {
        let action = |repo, bytes, digest| Action::MemoryWritten { repo, bytes, digest };
        self.merge(repo, given, returned, author, action, |_| Ok(()))
    }

    /// The same for a person, who must have seen each note that they change.
    pub fn edit(
        &self,
        repo: &Repo,
        given: &Memory,
        edited: &Memory,
        author: &str,
    ) -> Result<Option<MemoryInfo>> {
        let action = |repo, bytes, digest| Action::MemoryEdited { repo, bytes, digest };
        self.merge(repo, given, edited, author, action, |stored| {
            self.check_version(&stored.version())?;
            let clash = stored.clash(given, edited);
            clash.map_or(Ok(()), |key| Err(Error::Changed(format!("the note {key:?}"))))
        })
    }

    /// Whether there was any. Memory that no longer opens can be deleted too.
    pub fn delete(&self, repo_id: &str, author: &str) -> Result<bool> {
        let key = hashed(repo_id);
        let backend = &self.0.records.backend;
        let revision = || Ok::<_, Error>(backend.get(Table::Memory, &key)?.map(|(_, now)| now));
        loop {
            let before = revision()?;
            if self.1.is_some() {
                let info = self.info(repo_id)?;
                self.check_version(&info.map_or(Memory::default().version(), |it| it.digest))?;
            }
            if before.is_none() {
                return Ok(false);
            }
            // It leaves a later revision in place.
            backend.delete(Table::Memory, &key, before)?;
            if self.1.is_none() || revision()?.is_none() {
                break;
            }
        }
        self.0.audit_change(author, Action::MemoryDeleted { repo: repo_id.to_owned() })?;
        Ok(true)
    }

    fn check_version(&self, now: &str) -> Result<()> {
        let is_seen = self.1.is_none_or(|seen| seen == now);
        is_seen.then_some(()).ok_or_else(|| Error::Changed("the memory".into()))
    }

    fn merge(
        &self,
        repo: &Repo,
        given: &Memory,
        returned: &Memory,
        author: &str,
        action: fn(String, u64, String) -> Action,
        check: impl Fn(&Memory) -> Result<()>,
    ) -> Result<Option<MemoryInfo>> {
        let info = self.0.records.update(Table::Memory, &hashed(&repo.id), |record| {
            let stored = self.open(&repo.id, record.as_ref())?;
            check(&stored)?;
            let merged = stored.merged(given, returned);
            if merged == stored {
                return Ok(None);
            }
            let document = merged.to_json();
            if document.len() > Memory::MAX_BYTES {
                let limit = Memory::MAX_BYTES >> 10;
                return invalid(format!(
                    "with what was stored meanwhile, the memory is over {limit} KiB"
                ));
            }
            let info = MemoryInfo { size: document.len() as u32, digest: merged.version() };
            let sealed = BASE64_STANDARD
                .encode(self.0.records.key.seal(&context(&repo.id), document.as_bytes())?);
            self.0.remember(repo)?;
            *record = Some(Stored { info: info.clone(), sealed });
            Ok(Some(info))
        })?;
        if let Some(MemoryInfo { size, digest }) = info.clone() {
            self.0.audit_change(author, action(repo.id.clone(), size.into(), digest))?;
        }
        Ok(info)
    }

    fn open(&self, repo_id: &str, stored: Option<&Stored>) -> Result<Memory> {
        let Some(stored) = stored else { return Ok(Memory::default()) };
        let sealed = BASE64_STANDARD
            .decode(&stored.sealed)
            .map_err(|cause| storage("read the memory", cause))?;
        Memory::parse(&self.0.records.key.open(&context(repo_id), &sealed)?, |_| false)
    }
}

fn context(repo_id: &str) -> String {
    format!("the memory of {repo_id}")
}

/// Errors give a position and never a key or value: they go on the receipt, and memory is private.
struct Members(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_map(Self(BTreeMap::new()))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            let Value::String(value) = value else {
                return Err(A::Error::custom("a value is not a string"));
            };
            if self.0.insert(key, value).is_some() {
                return Err(A::Error::custom("a key appears twice"));
            }
        }
        Ok(self)
    }
}
