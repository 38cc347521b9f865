//! The keys of attempts and sessions in order, since NATS can list only all of a bucket's keys.
//!
//! The index is a tree of records in the settings bucket. A node holds the prefixes of the keys
//! beneath it, and a leaf holds keys. A key is added before its record and removed after it, so the
//! index may name a record that is absent, but lacks none.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Nats;
use crate::backend::{Backend, Order, Revision, Table};
use crate::error::{Result, storage};

/// The length of a node's prefix at each depth. An id starts with its time, so beneath the root a
/// node covers 3 days, then 17 minutes, then 4 seconds.
const PREFIXES: [usize; 4] = [0, 9, 11, 13];
const LEAF: usize = PREFIXES.len() - 1;
const AFTER_CONFLICT: Duration = Duration::from_millis(2);
/// Present while every host that writes records also writes the index.
const COMPLETE: &str = "index-v1.complete";
pub(super) const INDEXED: [Table; 2] = [Table::Attempts, Table::Sessions];

pub(super) struct Index<'a> {
    nats: &'a Nats,
    table: Table,
}

impl Nats {
    pub(super) fn index(&self, table: Table) -> Option<Index<'_>> {
        INDEXED.contains(&table).then_some(Index { nats: self, table })
    }

    pub(super) fn is_index_complete(&self) -> Result<bool> {
        Ok(self.get(Table::Settings, COMPLETE)?.is_some())
    }

    pub(super) fn distrust_index(&self) -> Result<()> {
        self.delete(Table::Settings, COMPLETE, None)
    }

    /// Builds the index unless it is complete, and drops the oldest keys that have no record.
    pub(super) fn repair_index(&self) -> Result<()> {
        let is_complete = self.is_index_complete()?;
        for index in INDEXED.map(|table| Index { nats: self, table }) {
            if !is_complete {
                let mut keys = self.keys_of(&self.bucket(index.table))?;
                keys.sort_unstable();
                let mut leaves = keys.chunk_by(|a, b| prefix(a, LEAF) == prefix(b, LEAF));
                leaves.try_for_each(|keys| index.add(keys))?;
            }
            while let Some(oldest) = index.keys(Order::Ascending, None, 1)?.pop()
                && index.remove_if_absent(&oldest)?
            {}
        }
        self.put(Table::Settings, COMPLETE, b"1", None).map(drop)
    }
}

impl Index<'_> {
    /// The keys must belong to one leaf.
    pub(super) fn add(&self, keys: &[String]) -> Result<()> {
        self.change(LEAF, &keys[0], |children| children.extend(keys.iter().cloned()))?;
        self.link(LEAF, &keys[0])
    }

    /// The greatest key always stays, so that no node is deleted while new keys come to it.
    pub(super) fn remove_if_absent(&self, key: &str) -> Result<bool> {
        if self.nats.get(self.table, key)?.is_some()
            || self.keys(Order::Ascending, Some(key), 1)?.is_empty()
        {
            return Ok(false);
        }
        self.change(LEAF, key, |children| _ = children.remove(key))?;
        // Its record may have been on its way. If that comes even later, its writer adds it again.
        if self.nats.get(self.table, key)?.is_some() {
            return self.add(&[key.into()]).map(|()| false);
        }
        for depth in (1..=LEAF).rev() {
            let (children, revision) = self.read(depth, key)?;
            if !children.is_empty() {
                break;
            }
            if revision.is_some() {
                self.nats.delete(Table::Settings, &self.name(depth, key), revision)?;
            }
            self.change(depth - 1, key, |children| _ = children.remove(prefix(key, depth)))?;
            // Another host may have added to it meanwhile.
            if self.read(depth, key)?.1.is_some() {
                return self.link(depth, key).map(|()| true);
            }
        }
        Ok(true)
    }

    pub(super) fn keys(
        &self,
        order: Order,
        past: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>> {
        let (mut keys, mut pending) = (Vec::new(), vec![(0, String::new())]);
        while keys.len() < limit
            && let Some((depth, name)) = pending.pop()
        {
            let is_past = |past| order.follows(&name, past);
            if depth > LEAF {
                keys.extend(past.is_none_or(is_past).then_some(name));
            } else if past.is_none_or(|past| is_past(past) || past.starts_with(&name)) {
                let mut children = Vec::from_iter(self.read(depth, &name)?.0);
                order.sort(&mut children);
                pending.extend(children.into_iter().rev().map(|child| (depth + 1, child)));
            }
        }
        Ok(keys)
    }

    /// Makes the node of `key` at `depth` reachable from the root.
    fn link(&self, depth: usize, key: &str) -> Result<()> {
        (1..=depth).rev().try_for_each(|depth| {
            self.change(depth - 1, key, |children| _ = children.insert(prefix(key, depth).into()))
        })
    }

    fn name(&self, depth: usize, key: &str) -> String {
        format!("index-v1.{}.{depth}-{}", self.table, prefix(key, depth))
    }

    fn read(&self, depth: usize, key: &str) -> Result<(BTreeSet<String>, Option<Revision>)> {
        let name = self.name(depth, key);
        let (bytes, revision) = self.nats.get(Table::Settings, &name)?.unzip();
        let children = bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        let children = children.map_err(|cause| storage(format!("read {name}"), cause))?;
        Ok((children.unwrap_or_default(), revision))
    }

    fn change(&self, depth: usize, key: &str, edit: impl Fn(&mut BTreeSet<String>)) -> Result<()> {
        let (name, bucket) = (self.name(depth, key), self.nats.bucket(Table::Settings));
        loop {
            let (before, revision) = self.read(depth, key)?;
            let mut after = before.clone();
            edit(&mut after);
            let value = serde_json::json!(after).to_string();
            if after == before
                || self.nats.call("write the index", async |link| {
                    link.write(&bucket, &name, value.as_bytes(), revision).await
                })?
            {
                return Ok(());
            }
            std::thread::sleep(AFTER_CONFLICT);
        }
    }
}

fn prefix(key: &str, depth: usize) -> &str {
    key.get(..PREFIXES[depth]).unwrap_or(key)
}
