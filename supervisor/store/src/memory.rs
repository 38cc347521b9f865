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
pub struct Memories<'a>(&'a Store);

impl Store {
    pub fn memories(&self) -> Memories<'_> {
        Memories(self)
    }
}

impl Memories<'_> {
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
        self.merge(repo, given, returned, author, action)
    }

    /// The same for a person, whose edit may overlap an attempt too.
    pub fn edit(
        &self,
        repo: &Repo,
        given: &Memory,
        edited: &Memory,
        author: &str,
    ) -> Result<Option<MemoryInfo>> {
        let action = |repo, bytes, digest| Action::MemoryEdited { repo, bytes, digest };
        self.merge(repo, given, edited, author, action)
    }

    /// Whether there was any. Memory that no longer opens can be deleted too.
    pub fn delete(&self, repo_id: &str, author: &str) -> Result<bool> {
        let key = hashed(repo_id);
        let Some((_, revision)) = self.0.records.backend.get(Table::Memory, &key)? else {
            return Ok(false);
        };
        self.0.records.backend.delete(Table::Memory, &key, Some(revision))?;
        self.0.audit(author, None, Action::MemoryDeleted { repo: repo_id.to_owned() })?;
        Ok(true)
    }

    fn merge(
        &self,
        repo: &Repo,
        given: &Memory,
        returned: &Memory,
        author: &str,
        action: fn(String, u64, String) -> Action,
    ) -> Result<Option<MemoryInfo>> {
        let info = self.0.records.update(Table::Memory, &hashed(&repo.id), |record| {
            let stored = self.open(&repo.id, record.as_ref())?;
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
            let info = MemoryInfo {
                size: document.len() as u32,
                digest: format!("sha256:{}", hashed(&document)),
            };
            let sealed = BASE64_STANDARD
                .encode(self.0.records.key.seal(&context(&repo.id), document.as_bytes())?);
            self.0.remember(repo)?;
            *record = Some(Stored { info: info.clone(), sealed });
            Ok(Some(info))
        })?;
        if let Some(MemoryInfo { size, digest }) = info.clone() {
            self.0.audit(author, None, action(repo.id.clone(), size.into(), digest))?;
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
