//! Typed, versioned records over a backend's bytes.

use std::sync::Arc;

use evidence::DataKey;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Page;
use crate::backend::{Backend, Order, Revision, Table};
use crate::error::{Error, Result, storage};
use crate::names::is_word;

const VERSION: u32 = 1;
const MAX_PAGE: usize = 500;
/// A filtered page gives up after this many records, and hands back its place.
const MAX_SCANNED: usize = 2000;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    value: T,
}

impl Table {
    /// Claims are plain text, and memory encrypts its own content. Any other record is encrypted
    /// whole and bound to its key, so whoever can write the backend cannot forge one.
    fn is_sealed(self) -> bool {
        !matches!(self, Self::Repos | Self::Claims | Self::Memory)
    }
}

#[derive(Clone)]
pub(crate) struct Records {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) key: DataKey,
}

impl Records {
    pub(crate) fn get<T: DeserializeOwned>(&self, table: Table, key: &str) -> Result<Option<T>> {
        Ok(self.get_revision(table, key)?.map(|(value, _)| value))
    }

    /// A key that no record can have, such as one from a URL, is absent.
    pub(crate) fn get_revision<T: DeserializeOwned>(
        &self,
        table: Table,
        key: &str,
    ) -> Result<Option<(T, Revision)>> {
        if !key.split('.').all(is_word) || key.len() > 200 {
            return Ok(None);
        }
        let Some((bytes, revision)) = self.backend.get(table, key)? else { return Ok(None) };
        Ok(Some((self.open(table, key, bytes)?, revision)))
    }

    /// The next record that was written after `seen`, which then moves on to it.
    pub(crate) fn next<T: DeserializeOwned>(
        &self,
        table: Table,
        parent: Option<&str>,
        seen: &mut Revision,
    ) -> Result<Option<T>> {
        let Some((key, bytes, revision)) = self.backend.next(table, parent, *seen)? else {
            return Ok(None);
        };
        let value = self.open(table, &key, bytes)?;
        *seen = revision;
        Ok(Some(value))
    }

    fn open<T: DeserializeOwned>(&self, table: Table, key: &str, bytes: Vec<u8>) -> Result<T> {
        let place = format!("{table}/{key}");
        decode(&place, &if table.is_sealed() { self.key.open(&place, &bytes)? } else { bytes })
    }

    fn seal(&self, table: Table, key: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        let (place, bytes) = (format!("{table}/{key}"), encode(value)?);
        Ok(if table.is_sealed() { self.key.seal(&place, &bytes)? } else { bytes })
    }

    /// Compare-and-swap. `None` creates.
    pub(crate) fn put(
        &self,
        table: Table,
        key: &str,
        value: &impl Serialize,
        expected: Option<Revision>,
    ) -> Result<bool> {
        self.backend.put(table, key, &self.seal(table, key, value)?, expected)
    }

    /// See [`Backend::overwrite`].
    pub(crate) fn overwrite(&self, table: Table, key: &str, value: &impl Serialize) -> Result<()> {
        self.backend.overwrite(table, key, &self.seal(table, key, value)?)
    }

    /// Reads, changes and writes a record, again and again until no other writer came between.
    /// Nothing is written if `change` fails or leaves the record as it was.
    pub(crate) fn update<T, R>(
        &self,
        table: Table,
        key: &str,
        mut change: impl FnMut(&mut Option<T>) -> Result<R>,
    ) -> Result<R>
    where
        T: Clone + PartialEq + Serialize + DeserializeOwned,
    {
        loop {
            let (before, revision) = self.get_revision::<T>(table, key)?.unzip();
            let mut after = before.clone();
            let answer = change(&mut after)?;
            match after {
                Some(value) if before.as_ref() != Some(&value) => {
                    if self.put(table, key, &value, revision)? {
                        return Ok(answer);
                    }
                }
                _ => return Ok(answer),
            }
        }
    }

    pub(crate) fn all_keys(&self, table: Table) -> Result<Vec<String>> {
        self.backend.keys(table, Order::Descending, None, usize::MAX)
    }

    /// The keys after `past`, read as they are needed: `first` of them, then twice as many, and so on.
    pub(crate) fn keys(
        &self,
        table: Table,
        order: Order,
        past: Option<&str>,
        first: usize,
    ) -> impl Iterator<Item = Result<String>> {
        let mut next = Some((past.map(str::to_owned), first));
        let batch = move || {
            let (past, size) = next.take()?;
            let keys = match self.backend.keys(table, order, past.as_deref(), size) {
                Ok(keys) => keys,
                Err(error) => return Some(vec![Err(error)]),
            };
            next = keys.get(size - 1).map(|last| (Some(last.clone()), size * 2));
            Some(keys.into_iter().map(Ok).collect())
        };
        std::iter::from_fn(batch).flatten()
    }

    /// Ids start with their time, so the greatest key is the newest.
    pub(crate) fn page<T>(
        &self,
        table: Table,
        after: Option<&str>,
        size: usize,
        load: impl Fn(&str) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let (size, mut items, mut last) = (size.clamp(1, MAX_PAGE), Vec::new(), None);
        for (scanned, key) in self.keys(table, Order::Descending, after, size + 1).enumerate() {
            let key = key?;
            if items.len() == size || scanned == MAX_SCANNED {
                return Ok(Page { items, next: last });
            }
            items.extend(load(&key)?);
            last = Some(key);
        }
        Ok(Page { items, next: None })
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let record = Versioned { version: VERSION, value };
    serde_json::to_vec(&record).map_err(|cause| storage("encode a record", cause))
}

pub(crate) fn decode<T: DeserializeOwned>(place: &str, bytes: &[u8]) -> Result<T> {
    let damaged = |cause| storage(format!("read the record {place}"), cause);
    let record: Versioned<serde_json::Value> = serde_json::from_slice(bytes).map_err(damaged)?;
    if record.version > VERSION {
        let what = format!("the record {place}");
        return Err(Error::NewerVersion { what, found: record.version, known: VERSION });
    }
    serde_json::from_value(record.value).map_err(damaged)
}
