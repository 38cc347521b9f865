//! The connection, and the few JetStream requests that everything is made of.

use std::time::{Duration, Instant};

use async_nats::connection::State;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, ErrorCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::Stream;
use super::locks::Locks;
use crate::{Error, Result};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough for a stream to elect a new leader.
const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(200);
const WHILE_LOCKED: Duration = Duration::from_millis(2);

pub(super) struct Link {
    pub(super) client: async_nats::Client,
    pub(super) jetstream: jetstream::Context,
    /// A single server needs none.
    pub(super) locks: Option<Locks>,
    /// Present until the link is dropped.
    pub(super) runtime: Option<Runtime>,
}

pub(super) type Answer<T> = Result<T, Failure>;

/// Its key, its bytes and its sequence number.
type Message = (String, Vec<u8>, u64);

pub(super) struct Failure {
    pub(super) code: Option<ErrorCode>,
    pub(super) cause: String,
    pub(super) is_transient: bool,
}

impl Failure {
    pub(super) fn transient(cause: impl ToString) -> Self {
        Self { code: None, cause: cause.to_string(), is_transient: true }
    }

    pub(super) fn permanent(cause: impl ToString) -> Self {
        Self { is_transient: false, ..Self::transient(cause) }
    }
}

impl Link {
    /// Blocks, and tries again through a reconnection or an election.
    pub(super) fn persist<T>(
        &self,
        action: &str,
        mut work: impl AsyncFnMut(&Self) -> Answer<T>,
    ) -> Result<T> {
        let runtime = self.runtime.as_ref().expect("only a drop takes the runtime");
        let deadline = Instant::now() + PATIENCE;
        loop {
            // Without a connection the client would hold the request, and send it much later.
            let answer = match self.client.connection_state() {
                State::Connected => runtime.block_on(work(self)),
                _ => Err(Failure::transient("no server of fleet.servers is connected")),
            };
            match answer {
                Ok(value) => return Ok(value),
                Err(error) if error.is_transient && Instant::now() < deadline => {
                    std::thread::sleep(PAUSE)
                }
                Err(Failure { cause, .. }) => {
                    return Err(Error::Unavailable { action: action.into(), cause });
                }
            }
        }
    }

    pub(super) async fn api(&self, route: &str, ask: Value) -> Answer<Value> {
        match self.jetstream.request(route.to_owned(), &ask).await.map_err(Failure::transient)? {
            Response::Ok(answer) => Ok(answer),
            Response::Err { error } => {
                let is_transient = error.code() == 503;
                Err(Failure {
                    code: Some(error.error_code()),
                    cause: error.to_string(),
                    is_transient,
                })
            }
        }
    }

    /// A key's latest message and its sequence number.
    pub(super) async fn last(&self, place: &Stream, key: &str) -> Answer<Option<(Vec<u8>, u64)>> {
        let ask = json!({ "last_by_subj": format!("{}.{key}", place.subject) });
        Ok(self.message(place, ask).await?.map(|(_, bytes, sequence)| (bytes, sequence)))
    }

    /// The first message after a sequence number whose key matches `filter`.
    pub(super) async fn next(
        &self,
        place: &Stream,
        filter: &str,
        after: u64,
    ) -> Answer<Option<Message>> {
        self.message(
            place,
            json!({ "seq": after + 1, "next_by_subj": format!("{}.{filter}", place.subject) }),
        )
        .await
    }

    async fn message(&self, place: &Stream, ask: Value) -> Answer<Option<Message>> {
        let answer = match self.api(&format!("STREAM.MSG.GET.{}", place.stream), ask).await {
            Err(Failure { code: Some(ErrorCode::NO_MESSAGE_FOUND), .. }) => return Ok(None),
            answer => answer?,
        };
        let message = &answer["message"];
        let bytes = BASE64_STANDARD.decode(message["data"].as_str().unwrap_or_default());
        let sequence =
            message["seq"].as_u64().ok_or_else(|| Failure::permanent("a message has no number"))?;
        let key = message["subject"].as_str().and_then(|it| it.get(place.subject.len() + 1..));
        Ok(Some((key.unwrap_or_default().into(), bytes.map_err(Failure::permanent)?, sequence)))
    }

    /// Whether the key was at `expected`, or had no message for `None`.
    pub(super) async fn write(
        &self,
        place: &Stream,
        key: &str,
        value: &[u8],
        expected: Option<u64>,
    ) -> Answer<bool> {
        let name = expected.map_or_else(|| format!("create-{key}"), |it| format!("after-{it}"));
        if let Some(locks) = &self.locks {
            let has_changed =
                async || Ok(self.last(place, key).await?.map(|(_, now)| now) != expected);
            while locks.is_taken(&self.jetstream, &format!("{} {name}", place.stream)).await {
                tokio::time::sleep(WHILE_LOCKED).await;
                if has_changed().await? {
                    return Ok(false);
                }
            }
            // A cluster would find that the key exists only after it has replicated the write.
            if expected.is_none() && has_changed().await? {
                return Ok(false);
            }
        }
        let message = PublishMessage::build().payload(value.to_vec().into());
        let message = message.expected_last_subject_sequence(expected.unwrap_or(0));
        // A cluster of NATS 2.9.10 compares a revision before it replicates, so two writes in flight
        // can both pass. It finds a repeated id in order, so each revision gets one successor's id.
        let message = if expected.is_some() { message.message_id(name) } else { message };
        self.publish(place, key, message).await
    }

    /// It has no condition, so it is never refused and needs no lock.
    pub(super) async fn overwrite(&self, place: &Stream, key: &str, value: &[u8]) -> Answer<()> {
        let message = PublishMessage::build().payload(value.to_vec().into());
        self.publish(place, key, message).await.map(drop)
    }

    async fn publish(&self, place: &Stream, key: &str, message: PublishMessage) -> Answer<bool> {
        let sent = self.jetstream.send_publish(format!("{}.{key}", place.subject), message).await;
        match async { sent?.await }.await {
            Ok(ack) => Ok(!ack.duplicate),
            Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(false),
            Err(error) => Err(Failure::transient(error)),
        }
    }

    /// A message that is gone already is no error.
    pub(super) async fn delete(&self, place: &Stream, sequence: u64) -> Answer<()> {
        let route = format!("STREAM.MSG.DELETE.{}", place.stream);
        match self.api(&route, json!({ "seq": sequence, "no_erase": true })).await {
            Err(Failure { code: Some(ErrorCode::SEQUENCE_NOT_FOUND), .. }) => Ok(()),
            // The code is the same for a missing message and for a failed disk.
            Err(error @ Failure { code: Some(ErrorCode::STREAM_MESSAGE_DELETE_FAILED), .. }) => {
                self.message(place, json!({ "seq": sequence }))
                    .await?
                    .map_or(Ok(()), |_| Err(error))
            }
            answer => answer.map(drop),
        }
    }

    pub(super) async fn delete_last(&self, place: &Stream, key: &str) -> Answer<()> {
        match self.last(place, key).await? {
            Some((_, sequence)) => self.delete(place, sequence).await,
            None => Ok(()),
        }
    }

    /// Answers a delivery. If the answer is lost, the ticket is delivered again, which is harmless.
    pub(super) async fn acknowledge(&self, handle: &str, answer: String) -> Answer<()> {
        self.client.publish(handle.to_owned(), answer.into()).await.map_err(Failure::transient)?;
        let flushed = tokio::time::timeout(REQUEST_TIMEOUT, self.client.flush()).await;
        flushed.map_err(Failure::transient)?.map_err(Failure::transient)
    }
}

impl Drop for Link {
    /// A plain drop would panic inside another runtime.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
