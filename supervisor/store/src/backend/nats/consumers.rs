//! The work queue's consumers: one for each set of labels that a queued attempt needs.
//!
//! Consumers of a work queue may not overlap, so a host pulls from each whose labels it has.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_nats::Request;
use async_nats::jetstream::ErrorCode;
use serde_json::{Value, json};

use super::Nats;
use super::link::{Answer, Failure, Link, REQUEST_TIMEOUT};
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
pub(super) fn name(labels: &Labels) -> String {
    [PLAIN].into_iter().chain(labels.iter()).collect::<Vec<_>>().join("+")
}

pub(super) fn key(ticket: Ticket<'_>) -> String {
    format!("{}.{}", name(ticket.labels), ticket.attempt)
}

impl Nats {
    fn known_consumers(&self) -> MutexGuard<'_, Known> {
        self.consumers.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ensure_consumer(&self, consumer: &str) -> Result<()> {
        // Another host may have removed any other.
        if consumer == PLAIN && self.known_consumers().names.contains(PLAIN) {
            return Ok(());
        }
        let queue = self.queue();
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
        self.known_consumers().names.insert(consumer.into());
        Ok(())
    }

    pub(super) fn remove_unused_consumers(&self) -> Result<()> {
        let (queue, used) = (self.queue(), self.used_consumers()?);
        for consumer in self.list_consumers()?.iter().filter(|&name| !used.contains(name)) {
            let route = format!("CONSUMER.DELETE.{}.{consumer}", queue.stream);
            self.call("remove a consumer of the queue", async |link| {
                match link.api(&route, json!({})).await {
                    Err(Failure { code: Some(ErrorCode::CONSUMER_NOT_FOUND), .. }) => Ok(()),
                    answer => answer.map(drop),
                }
            })?;
        }
        // A ticket may have come meanwhile.
        self.ensure_used_consumers()
    }

    fn used_consumers(&self) -> Result<BTreeSet<String>> {
        let keys = self.keys_of(&self.queue())?;
        let used = keys.iter().filter_map(|key| Some(key.split_once('.')?.0));
        Ok(used.chain([PLAIN]).map(str::to_owned).collect())
    }

    fn ensure_used_consumers(&self) -> Result<()> {
        self.used_consumers()?.iter().try_for_each(|consumer| self.ensure_consumer(consumer))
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
        self.ensure_consumer(PLAIN)?;
        let is_stale = self.known_consumers().listed.is_none_or(|time| time.elapsed() > LISTED_FOR);
        if is_stale && offered.iter().next().is_some() {
            let names = self.list_consumers()?;
            let mut known = self.known_consumers();
            known.names = names.into_iter().chain([PLAIN.into()]).collect();
            known.listed = Some(Instant::now());
        }
        let fits = |consumer: &&String| {
            let mut parts = consumer.split('+');
            parts.next() == Some(PLAIN)
                && parts.all(|label| offered.iter().any(|ours| ours == label))
        };
        let known = self.known_consumers();
        let labelled = known.names.iter().filter(|&name| name != PLAIN).filter(fits);
        Ok(labelled.cloned().chain([PLAIN.into()]).collect())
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
        // A host can die between writing a ticket and making its consumer.
        self.ensure_used_consumers()?;
        let (queue, mut requeued) = (self.queue(), Vec::new());
        let keys = self.keys_of(&queue)?;
        for consumer in self.list_consumers()? {
            let route = format!("CONSUMER.INFO.{}.{consumer}", queue.stream);
            let Some(info) = self.call("read a consumer", async |link| info(link, &route).await)?
            else {
                continue;
            };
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
        let name = format!("{}.{consumer}", self.queue().stream);
        let route = format!("$JS.API.CONSUMER.MSG.NEXT.{name}");
        let ask = match wait.as_nanos() as u64 {
            0 => json!({ "batch": 1, "no_wait": true }),
            expires => json!({ "batch": 1, "expires": expires }),
        };
        let message = self.call("pull from the queue", async |link| {
            // A delivery keeps its own subject, so it needs an inbox of its own.
            let request =
                Request::new().inbox(link.client.new_inbox()).timeout(Some(wait + REQUEST_TIMEOUT));
            let request = request.payload(ask.to_string().into());
            match link.client.send_request(route.clone(), request).await {
                Ok(message) => Ok(Some(message)),
                // A consumer that was removed does not answer.
                Err(error) => match info(link, &format!("CONSUMER.INFO.{name}")).await? {
                    Some(_) => Err(Failure::transient(error)),
                    None => Ok(None),
                },
            }
        })?;
        let Some(message) = message else {
            self.known_consumers().names.remove(consumer);
            return Ok(None);
        };
        Ok(message.reply.filter(|_| message.status.is_none()).map(|handle| Delivery {
            attempt: message.subject.rsplit('.').next().unwrap_or_default().to_owned(),
            body: message.payload.into(),
            handle: handle.to_string(),
        }))
    }
}

/// What the server says of a consumer, unless it is gone.
async fn info(link: &Link, route: &str) -> Answer<Option<Value>> {
    match link.api(route, json!({})).await {
        Err(Failure { code: Some(ErrorCode::CONSUMER_NOT_FOUND), .. }) => Ok(None),
        answer => answer.map(Some),
    }
}
