//! Keeps apart two writes that follow the same revision, or that create the same key.
//!
//! A cluster refuses the second of those only after it has replicated it. NATS 2.9 loses count of such
//! refusals when a server restarts. That server then applies its last writes twice, which puts records
//! back to older values, and its followers skip writes that it has acknowledged.
//!
//! So a writer first takes a lock, which is a message id in a stream with no replicas to disagree.
//! The write itself still decides who wins, and so writes go on while that stream's server is down.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_nats::jetstream::{self, message::PublishMessage};
use serde_json::{Value, json};

use super::Stream;

/// As long as a write is waited for. Nobody unlocks, since a revision is followed only once. A key
/// that is created, deleted and created again within this time waits for the rest of it.
const HELD: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(2);

pub(super) struct Locks {
    place: Stream,
    last_failure: Mutex<Option<Instant>>,
}

impl Locks {
    pub(super) fn new(fleet: &str) -> Self {
        let place = Stream { stream: format!("{fleet}_locks"), subject: format!("{fleet}.locks") };
        Self { place, last_failure: Mutex::default() }
    }

    pub(super) fn stream(&self) -> Value {
        json!({
            "name": self.place.stream,
            "subjects": [self.place.subject],
            "storage": "file",
            "num_replicas": 1,
            "max_age": HELD.as_nanos() as u64,
            "duplicate_window": HELD.as_nanos() as u64,
        })
    }

    /// Takes the lock, unless another writer has it.
    pub(super) async fn is_taken(&self, jetstream: &jetstream::Context, name: &str) -> bool {
        let last_failure = || self.last_failure.lock().unwrap_or_else(PoisonError::into_inner);
        if last_failure().is_some_and(|time| time.elapsed() < AFTER_FAILURE) {
            return false;
        }
        let message = PublishMessage::build().message_id(name);
        let sent =
            async { jetstream.send_publish(self.place.subject.clone(), message).await?.await };
        let Ok(Ok(ack)) = tokio::time::timeout(TIMEOUT, sent).await else {
            *last_failure() = Some(Instant::now());
            return false;
        };
        ack.duplicate
    }
}
