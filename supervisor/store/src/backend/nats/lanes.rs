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
use super::link::{REQUEST_TIMEOUT, Trouble};
use crate::backend::{Delivery, Ticket};
use crate::{Labels, Result};

const PLAIN: &str = "any";
const LISTED_FOR: Duration = Duration::from_secs(3);
/// With several lanes, how long a host waits on one before it looks at the others again.
const TURN: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Lanes {
    known: Mutex<Known>,
    turn: AtomicUsize,
}

#[derive(Default)]
struct Known {
    names: BTreeSet<String>,
    listed: Option<Instant>,
}

/// `any`, or such as `any+arm64+gpu`.
fn lane(labels: &Labels) -> String {
    [PLAIN].into_iter().chain(labels.iter()).collect::<Vec<_>>().join("+")
}

pub(super) fn key(ticket: Ticket<'_>) -> String {
    format!("{}.{}", lane(ticket.labels), ticket.attempt)
}

impl Nats {
    fn known_lanes(&self) -> MutexGuard<'_, Known> {
        self.lanes.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn open_lane(&self, labels: &Labels) -> Result<()> {
        let (lane, queue) = (lane(labels), self.queue());
        if self.known_lanes().names.contains(&lane) {
            return Ok(());
        }
        let consumer = json!({
            "stream_name": queue.stream,
            "config": {
                "durable_name": lane,
                "filter_subject": format!("{}.{lane}.*", queue.subject),
                "deliver_policy": "all",
                "ack_policy": "explicit",
                "ack_wait": self.config.lease.as_nanos() as u64,
                "max_ack_pending": -1,
                "max_waiting": 100_000,
            },
        });
        let name = format!("{}.{lane}", queue.stream);
        self.call("open a consumer of the queue", async |link| {
            match link.api(&format!("CONSUMER.INFO.{name}"), json!({})).await {
                Err(Trouble { code: Some(ErrorCode::CONSUMER_NOT_FOUND), .. }) => {
                    let made = link
                        .api(&format!("CONSUMER.DURABLE.CREATE.{name}"), consumer.clone())
                        .await;
                    made.map_err(|trouble| Trouble { may_pass: true, ..trouble })
                }
                found => found,
            }
        })?;
        self.known_lanes().names.insert(lane);
        Ok(())
    }

    pub(super) fn pull_from_lanes(
        &self,
        offered: &Labels,
        wait: Duration,
    ) -> Result<Option<Delivery>> {
        let deadline = Instant::now() + wait;
        loop {
            let mut lanes = self.lanes_for(offered)?;
            let first = self.lanes.turn.fetch_add(1, Ordering::Relaxed) % lanes.len();
            lanes.rotate_left(first);
            for (index, lane) in lanes.iter().enumerate() {
                let left = deadline.saturating_duration_since(Instant::now());
                let wait = match lanes.len() {
                    1 => left.min(LISTED_FOR),
                    all if index + 1 == all => left.min(TURN),
                    _ => Duration::ZERO,
                };
                if let Some(delivery) = self.pull_from(lane, wait)? {
                    return Ok(Some(delivery));
                }
            }
            if Instant::now() >= deadline {
                return Ok(None);
            }
        }
    }

    fn lanes_for(&self, offered: &Labels) -> Result<Vec<String>> {
        self.open_lane(&Labels::default())?;
        let is_stale = self.known_lanes().listed.is_none_or(|time| time.elapsed() > LISTED_FOR);
        if is_stale && offered.iter().next().is_some() {
            let names = self.list_lanes()?;
            let mut known = self.known_lanes();
            known.names.extend(names);
            known.listed = Some(Instant::now());
        }
        let fits = |lane: &&String| {
            let mut parts = lane.split('+');
            parts.next() == Some(PLAIN)
                && parts.all(|label| offered.iter().any(|ours| ours == label))
        };
        Ok(self.known_lanes().names.iter().filter(fits).cloned().collect())
    }

    fn list_lanes(&self) -> Result<Vec<String>> {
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
    pub(super) fn requeue_in_lanes(
        &self,
        is_stranded: &dyn Fn(&str) -> Result<bool>,
    ) -> Result<Vec<String>> {
        let (queue, mut requeued) = (self.queue(), Vec::new());
        let keys = self.keys_of(&queue)?;
        for lane in self.list_lanes()? {
            let route = format!("CONSUMER.INFO.{}.{lane}", queue.stream);
            let info =
                self.call("read a consumer", async |link| link.api(&route, json!({})).await)?;
            let delivered = info["delivered"]["stream_seq"].as_u64().unwrap_or(0);
            for key in &keys {
                let Some((_, attempt)) = key.split_once('.').filter(|(of, _)| *of == lane) else {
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
    fn pull_from(&self, lane: &str, wait: Duration) -> Result<Option<Delivery>> {
        let route = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{lane}", self.queue().stream);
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
                .map_err(Trouble::passing)
        })?;
        Ok(message.reply.filter(|_| message.status.is_none()).map(|handle| Delivery {
            attempt: message.subject.rsplit('.').next().unwrap_or_default().to_owned(),
            body: message.payload.into(),
            handle: handle.to_string(),
        }))
    }
}
