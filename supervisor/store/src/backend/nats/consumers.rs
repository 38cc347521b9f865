//! The work queue's consumers: one for each set of labels that an attempt has needed.
//!
//! Consumers of a work queue may not overlap, so a host pulls from each whose labels it has.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_nats::Request;
use async_nats::jetstream::ErrorCode;
use serde_json::json;

use super::Nats;
use super::link::{Failure, REQUEST_TIMEOUT};
use crate::backend::{Delivery, Ticket};
use crate::{Labels, Result};

const PLAIN: &str = "any";
const LISTED_FOR: Duration = Duration::from_secs(3);
/// With several consumers, how long a host waits on one before it looks at the others again.
const TURN: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Consumers {
    known: Mutex<Known>,
    turn: AtomicUsize,
}

#[derive(Default)]
struct Known {
    names: BTreeSet<String>,
    listed: Option<Instant>,
}

/// `any`, or such as `any+arm64+gpu`.
fn consumer_name(labels: &Labels) -> String {
    [PLAIN].into_iter().chain(labels.iter()).collect::<Vec<_>>().join("+")
}

pub(super) fn key(ticket: Ticket<'_>) -> String {
    format!("{}.{}", consumer_name(ticket.labels), ticket.attempt)
}

impl Nats {
    fn known_consumers(&self) -> MutexGuard<'_, Known> {
        self.consumers.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ensure_consumer(&self, labels: &Labels) -> Result<()> {
        let (consumer, queue) = (consumer_name(labels), self.queue());
        if self.known_consumers().names.contains(&consumer) {
            return Ok(());
        }
        let definition = json!({
            "stream_name": queue.stream,
            "config": {
                "durable_name": consumer,
                "filter_subject": format!("{}.{consumer}.*", queue.subject),
                "deliver_policy": "all",
                "ack_policy": "explicit",
                "ack_wait": self.config.lease.as_nanos() as u64,
                "max_ack_pending": -1,
                "max_waiting": 100_000,
            },
        });
        let name = format!("{}.{consumer}", queue.stream);
        self.call("open a consumer of the queue", async |link| {
            match link.api(&format!("CONSUMER.INFO.{name}"), json!({})).await {
                Err(Failure { code: Some(ErrorCode::CONSUMER_NOT_FOUND), .. }) => {
                    let made = link
                        .api(&format!("CONSUMER.DURABLE.CREATE.{name}"), definition.clone())
                        .await;
                    made.map_err(|error| Failure { is_transient: true, ..error })
                }
                found => found,
            }
        })?;
        self.known_consumers().names.insert(consumer);
        Ok(())
    }

    pub(super) fn pull_from_consumers(
        &self,
        offered: &Labels,
        wait: Duration,
    ) -> Result<Option<Delivery>> {
        let deadline = Instant::now() + wait;
        loop {
            let mut consumers = self.consumers_for(offered)?;
            let first = self.consumers.turn.fetch_add(1, Ordering::Relaxed) % consumers.len();
            consumers.rotate_left(first);
            for (index, consumer) in consumers.iter().enumerate() {
                let remaining = deadline.saturating_duration_since(Instant::now());
                let wait = match consumers.len() {
                    1 => remaining.min(LISTED_FOR),
                    all if index + 1 == all => remaining.min(TURN),
                    _ => Duration::ZERO,
                };
                if let Some(delivery) = self.pull_from(consumer, wait)? {
                    return Ok(Some(delivery));
                }
            }
            if Instant::now() >= deadline {
                return Ok(None);
            }
        }
    }

    fn consumers_for(&self, offered: &Labels) -> Result<Vec<String>> {
        self.ensure_consumer(&Labels::default())?;
        let is_stale = self.known_consumers().listed.is_none_or(|time| time.elapsed() > LISTED_FOR);
        if is_stale && offered.iter().next().is_some() {
            let names = self.list_consumers()?;
            let mut known = self.known_consumers();
            known.names.extend(names);
            known.listed = Some(Instant::now());
        }
        let fits = |consumer: &&String| {
            let mut parts = consumer.split('+');
            parts.next() == Some(PLAIN)
                && parts.all(|label| offered.iter().any(|ours| ours == label))
        };
        Ok(self.known_consumers().names.iter().filter(fits).cloned().collect())
    }

    fn list_consumers(&self) -> Result<Vec<String>> {
        let (route, mut names) = (format!("CONSUMER.NAMES.{}", self.queue().stream), Vec::new());
        loop {
            let ask = json!({ "offset": names.len() });
            let page =
                self.call("list consumers", async |link| link.api(&route, ask.clone()).await)?;
            let listed = page["consumers"].as_array().map(Vec::as_slice).unwrap_or_default();
            names.extend(listed.iter().map(|name| name.as_str().unwrap_or_default().to_owned()));
            if listed.is_empty() || names.len() as u64 >= page["total"].as_u64().unwrap_or(0) {
                break;
            }
        }
        Ok(names)
    }

    /// A copy at the end of the stream is new to the consumer, whatever became of its old delivery.
    pub(super) fn requeue_in_consumers(
        &self,
        is_stranded: &dyn Fn(&str) -> Result<bool>,
    ) -> Result<Vec<String>> {
        let (queue, mut requeued) = (self.queue(), Vec::new());
        let keys = self.keys_of(&queue)?;
        for consumer in self.list_consumers()? {
            let route = format!("CONSUMER.INFO.{}.{consumer}", queue.stream);
            let info =
                self.call("read a consumer", async |link| link.api(&route, json!({})).await)?;
            let delivered = info["delivered"]["stream_seq"].as_u64().unwrap_or(0);
            for key in &keys {
                let Some((_, attempt)) = key.split_once('.').filter(|(of, _)| *of == consumer)
                else {
                    continue;
                };
                let ticket =
                    self.call("read the queue", async |link| link.last(&queue, key).await)?;
                let Some((body, sequence)) = ticket.filter(|(_, sequence)| *sequence <= delivered)
                else {
                    continue;
                };
                if is_stranded(attempt)?
                    && self.call("queue an attempt again", async |link| {
                        link.write(&queue, key, &body, Some(sequence)).await
                    })?
                {
                    self.call("remove a stranded ticket", async |link| {
                        link.delete(&queue, sequence).await
                    })?;
                    requeued.push(attempt.to_owned());
                }
            }
        }
        Ok(requeued)
    }

    /// A ticket that is sent as this gives up is delivered again after a lease.
    fn pull_from(&self, consumer: &str, wait: Duration) -> Result<Option<Delivery>> {
        let route = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{consumer}", self.queue().stream);
        let ask = match wait.as_nanos() as u64 {
            0 => json!({ "batch": 1, "no_wait": true }),
            expires => json!({ "batch": 1, "expires": expires }),
        };
        let message = self.call("pull from the queue", async |link| {
            // A delivery keeps its own subject, so it needs an inbox of its own.
            let request =
                Request::new().inbox(link.client.new_inbox()).timeout(Some(wait + REQUEST_TIMEOUT));
            link.client
                .send_request(route.clone(), request.payload(ask.to_string().into()))
                .await
                .map_err(Failure::transient)
        })?;
        Ok(message.reply.filter(|_| message.status.is_none()).map(|handle| Delivery {
            attempt: message.subject.rsplit('.').next().unwrap_or_default().to_owned(),
            body: message.payload.into(),
            handle: handle.to_string(),
        }))
    }
}
