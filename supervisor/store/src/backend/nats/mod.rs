//! A fleet's storage: key-value buckets, a work-queue stream and an object store in JetStream.
//!
//! Every read goes to the stream's leader, since a replica's answer can be stale. Every delete names
//! a sequence number: that is a compare-and-swap, it leaves no marker behind, and unlike a filtered
//! purge it is safe for a restarted server to replay.

mod consumers;
mod index;
mod link;
mod locks;
mod setup;
mod tls;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE;
use evidence::DataKey;
use serde_json::{Value, json};

use self::link::{Answer, Failure, Link};
use super::{Backend, Delivery, Order, Revision, Table, Ticket};
use crate::{FleetConfig, Labels, Result};

pub(crate) struct Nats {
    config: FleetConfig,
    key: DataKey,
    /// Made on first use: many commands never need the servers.
    link: Mutex<Option<Arc<Link>>>,
    consumers: consumers::Consumers,
}

/// A stream, and the start of its subjects.
struct Stream {
    stream: String,
    subject: String,
}

impl Nats {
    pub(crate) fn new(config: FleetConfig, key: DataKey) -> Self {
        Self { config, key, link: Mutex::default(), consumers: consumers::Consumers::default() }
    }

    fn link(&self) -> Result<Arc<Link>> {
        let mut link = self.link.lock().unwrap_or_else(PoisonError::into_inner);
        match &*link {
            Some(link) => Ok(link.clone()),
            None => Ok(link.insert(Arc::new(self.connect()?)).clone()),
        }
    }

    fn call<T>(&self, action: &str, work: impl AsyncFnMut(&Link) -> Answer<T>) -> Result<T> {
        self.link()?.persist(action, work)
    }

    fn bucket(&self, table: Table) -> Stream {
        let bucket = format!("{}_{table}", self.config.name);
        Stream { stream: format!("KV_{bucket}"), subject: format!("$KV.{bucket}") }
    }

    fn queue(&self) -> Stream {
        let name = &self.config.name;
        Stream { stream: format!("{name}_queue"), subject: format!("{name}.queue") }
    }

    fn objects(&self) -> Stream {
        let bucket = self.object_bucket();
        Stream { stream: format!("OBJ_{bucket}"), subject: format!("$O.{bucket}") }
    }

    fn object_bucket(&self) -> String {
        format!("{}_evidence", self.config.name)
    }

    /// The subject of an object's chunks, their number, and the sequence number of its description.
    fn describe(&self, name: &str) -> Result<Option<(String, u64, u64)>> {
        let objects = self.objects();
        let key = format!("M.{}", BASE64_URL_SAFE.encode(name));
        self.call("find an object", async |link| {
            let Some((info, sequence)) = link.last(&objects, &key).await? else { return Ok(None) };
            let info: Value = serde_json::from_slice(&info).map_err(Failure::permanent)?;
            let chunks = format!("C.{}", info["nuid"].as_str().unwrap_or_default());
            Ok(Some((chunks, info["chunks"].as_u64().unwrap_or(0), sequence)))
        })
    }

    fn delete_all(&self, place: &Stream, filter: &str) -> Result<()> {
        let mut after = 0;
        while let Some((.., next)) =
            self.call("find a message", async |link| link.next(place, filter, after).await)?
        {
            self.call("delete a message", async |link| link.delete(place, next).await)?;
            after = next;
        }
        Ok(())
    }

    /// In no order.
    fn keys_of(&self, place: &Stream) -> Result<Vec<String>> {
        let Stream { stream, subject } = place;
        let (route, prefix) = (format!("STREAM.INFO.{stream}"), format!("{subject}."));
        let mut keys = Vec::new();
        loop {
            let ask = json!({ "subjects_filter": format!("{prefix}>"), "offset": keys.len() });
            let info = self.call(&format!("list {stream}"), async |link| {
                link.api(&route, ask.clone()).await
            })?;
            let Some(page) = info["state"]["subjects"].as_object().filter(|page| !page.is_empty())
            else {
                break;
            };
            keys.extend(page.keys().map(|subject| subject.trim_start_matches(&prefix).to_owned()));
            if keys.len() as u64 >= info["total"].as_u64().unwrap_or(0) {
                break;
            }
        }
        Ok(keys)
    }

    /// Its `messages` or its `bytes`.
    fn measure(&self, place: &Stream, what: &str) -> Result<u64> {
        let route = format!("STREAM.INFO.{}", place.stream);
        let info = self.call("measure a stream", async |link| link.api(&route, json!({})).await)?;
        Ok(info["state"][what].as_u64().unwrap_or(0))
    }
}

impl Backend for Nats {
    fn get(&self, table: Table, key: &str) -> Result<Option<(Vec<u8>, Revision)>> {
        self.call(&format!("read {table}"), async |link| link.last(&self.bucket(table), key).await)
    }

    fn put(
        &self,
        table: Table,
        key: &str,
        value: &[u8],
        expected: Option<Revision>,
    ) -> Result<bool> {
        let index = self.index(table).filter(|_| expected.is_none());
        let add_to_index = || index.iter().try_for_each(|index| index.add(&[key.into()]));
        add_to_index()?;
        let (bucket, mut tries) = (self.bucket(table), 0);
        let is_written = self.call(&format!("write {table}"), async |link| {
            tries += 1;
            let written = link.write(&bucket, key, value, expected).await?;
            // An earlier try may have been written, and only its answer lost.
            Ok(written
                || tries > 1 && link.last(&bucket, key).await?.is_some_and(|(now, _)| now == value))
        })?;
        // A repair may have removed the key while it had no record.
        add_to_index().map(|()| is_written)
    }

    fn overwrite(&self, table: Table, key: &str, value: &[u8]) -> Result<()> {
        let bucket = self.bucket(table);
        self.call(&format!("write {table}"), async |link| link.overwrite(&bucket, key, value).await)
    }

    fn delete(&self, table: Table, key: &str, through: Option<Revision>) -> Result<()> {
        let bucket = self.bucket(table);
        self.call(&format!("delete from {table}"), async |link| match through {
            Some(revision) => link.delete(&bucket, revision).await,
            None => link.delete_last(&bucket, key).await,
        })?;
        self.index(table).map_or(Ok(()), |index| index.remove_if_absent(key).map(drop))
    }

    fn delete_under(&self, table: Table, parent: &str) -> Result<()> {
        self.delete_all(&self.bucket(table), &format!("{parent}.>"))
    }

    fn keys(
        &self,
        table: Table,
        order: Order,
        past: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>> {
        if let Some(index) = self.index(table)
            && self.is_index_complete()?
        {
            return index.keys(order, past, limit);
        }
        let mut keys = self.keys_of(&self.bucket(table))?;
        keys.retain(|key| past.is_none_or(|past| order.follows(key, past)));
        order.sort(&mut keys);
        keys.dedup();
        keys.truncate(limit);
        Ok(keys)
    }

    fn count(&self, table: Table) -> Result<u64> {
        self.measure(&self.bucket(table), "messages")
    }

    fn next(
        &self,
        table: Table,
        parent: Option<&str>,
        after: Revision,
    ) -> Result<Option<(String, Vec<u8>, Revision)>> {
        let (bucket, filter) =
            (self.bucket(table), parent.map_or(">".into(), |it| format!("{it}.>")));
        self.call(&format!("follow {table}"), async |link| link.next(&bucket, &filter, after).await)
    }

    fn push(&self, ticket: Ticket<'_>, body: &[u8]) -> Result<()> {
        let (queue, key) = (self.queue(), consumers::key(ticket));
        self.call("queue an attempt", async |link| link.write(&queue, &key, body, None).await)?;
        // Afterwards, since a consumer that has no ticket may be removed.
        self.ensure_consumer(&consumers::name(ticket.labels))
    }

    fn pull(&self, offered: &Labels, wait: Duration) -> Result<Option<Delivery>> {
        self.pull_from_consumers(offered, wait)
    }

    fn extend(&self, handle: &str) -> Result<()> {
        self.call("extend a lease", async |link| link.acknowledge(handle, "+WPI".into()).await)
    }

    fn defer(&self, handle: &str, delay: Duration) -> Result<()> {
        let nak = format!(r#"-NAK {{"delay":{}}}"#, delay.as_nanos());
        self.call("give an attempt back", async |link| link.acknowledge(handle, nak.clone()).await)
    }

    fn peek(&self, ticket: Ticket<'_>) -> Result<Option<Vec<u8>>> {
        let found = self.call("read the queue", async |link| {
            link.last(&self.queue(), &consumers::key(ticket)).await
        })?;
        Ok(found.map(|(body, _)| body))
    }

    fn remove(&self, ticket: Ticket<'_>, handle: Option<&str>) -> Result<()> {
        self.call("remove an attempt from the queue", async |link| {
            link.delete_last(&self.queue(), &consumers::key(ticket)).await?;
            match handle {
                Some(handle) => link.acknowledge(handle, "+ACK".into()).await,
                None => Ok(()),
            }
        })
    }

    fn requeue(&self, is_stranded: &dyn Fn(&str) -> Result<bool>) -> Result<Vec<String>> {
        self.requeue_in_consumers(is_stranded)
    }

    fn ticket_ids(&self) -> Result<Vec<String>> {
        let keys = self.keys_of(&self.queue())?;
        Ok(keys.iter().filter_map(|key| Some(key.split_once('.')?.1.into())).collect())
    }

    fn tickets(&self) -> Result<u64> {
        self.measure(&self.queue(), "messages")
    }

    fn tidy(&self, has_older_hosts: bool) -> Result<()> {
        if has_older_hosts {
            return self.distrust_index();
        }
        self.repair_index()?;
        self.remove_unused_consumers()
    }

    fn blob_bytes(&self) -> Result<u64> {
        self.measure(&self.objects(), "bytes")
    }

    fn put_blob(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let bucket = self.object_bucket();
        self.call("store an object", async |link| {
            let objects =
                link.jetstream.get_object_store(&bucket).await.map_err(Failure::transient)?;
            // Writing over an earlier try that did arrive would purge its chunks.
            if link
                .last(&self.objects(), &format!("M.{}", BASE64_URL_SAFE.encode(name)))
                .await?
                .is_none()
            {
                objects.put(name, &mut &*bytes).await.map_err(Failure::transient)?;
            }
            Ok(())
        })
    }

    /// Chunk by chunk, which unlike the library's reader needs no consumer to be made.
    fn blob(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some((chunks, count, _)) = self.describe(name)? else { return Ok(None) };
        let (objects, mut bytes, mut after) = (self.objects(), Vec::new(), 0);
        for _ in 0..count {
            let next = self
                .call("read an object", async |link| link.next(&objects, &chunks, after).await)?;
            let Some((_, chunk, sequence)) = next else { return Ok(None) };
            bytes.extend(chunk);
            after = sequence;
        }
        Ok(Some(bytes))
    }

    fn delete_blob(&self, name: &str) -> Result<()> {
        let Some((chunks, _, sequence)) = self.describe(name)? else { return Ok(()) };
        self.delete_all(&self.objects(), &chunks)?;
        self.call("delete an object", async |link| link.delete(&self.objects(), sequence).await)
    }
}
