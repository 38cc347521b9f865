//! Reading a provider's response, within bounds of size and time.

use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http::Response;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::Frame;
use serde_json::Value;
use sse_stream::SseStream;
use tokio::time::timeout;

use crate::failure::{Failure, Kind};
use crate::model::Format;
use crate::reply::{OnEvent, Reply};
use crate::{anthropic, openai};

/// A stream spends some 300 bytes on each token, and a model may write 128,000 of them.
const MAX_STREAM: usize = 64 << 20;
/// One event, or a reply that is not streamed.
const MAX_DOCUMENT: usize = 4 << 20;
const MAX_ERROR: usize = 1 << 20;
/// The wait for the end of a body after its last event, so that the connection can be used again.
const LINGER: Duration = Duration::from_millis(50);

pub(crate) trait Body:
    hyper::body::Body<Data = Bytes, Error = hyper::Error> + Unpin
{
}

impl<B: hyper::body::Body<Data = Bytes, Error = hyper::Error> + Unpin> Body for B {}

/// What each format and framing makes of a reply that arrives `step` bytes at a time.
#[doc(hidden)]
pub fn read_for_fuzzing(bytes: &[u8], step: usize) -> Vec<Option<Value>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.expect("a runtime with no I/O needs nothing of the system");
    let read = |(format, status, kind): (Format, u16, &str)| {
        let frames = bytes.chunks(step).map(|piece| Ok(Frame::data(piece.to_vec().into())));
        let body = StreamBody::new(futures_util::stream::iter(frames));
        let response = Response::builder().status(status).header(CONTENT_TYPE, kind).body(body);
        let reply = runtime.block_on(read(response.ok()?, format, LINGER, &mut |_| {}));
        Some(reply.ok()?.canonical("provider", "model", 1))
    };
    let kinds = [(200, "text/event-stream"), (200, "application/json"), (400, "application/json")];
    let ways = |format| kinds.map(|(status, kind)| (format, status, kind));
    [Format::Anthropic, Format::OpenAi].into_iter().flat_map(ways).map(read).collect()
}

pub(crate) async fn read(
    response: Response<impl Body>,
    format: Format,
    silence: Duration,
    on_event: OnEvent<'_>,
) -> Result<Reply, Failure> {
    let (head, body) = response.into_parts();
    if !head.status.is_success() {
        let body = within(silence, whole(body, MAX_ERROR)).await.flatten().unwrap_or_default();
        return Err(Failure::refused(head.status, &head.headers, &body));
    }
    let mut reply = Reply::default();
    let kind = head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    if kind.is_some_and(|kind| kind.starts_with("application/json")) {
        let document = parse(&within(silence, whole(body, MAX_DOCUMENT)).await??)?;
        match format {
            Format::Anthropic if document["content"].is_array() => {
                anthropic::read_whole(&mut reply, &document, on_event)?;
            }
            Format::OpenAi if document["choices"][0].is_object() => {
                openai::read_chunk(&mut reply, &document, on_event)?;
            }
            _ => return Err(foreign("it holds no message")),
        }
    } else {
        read_stream(&mut reply, body, format, silence, on_event).await?;
    }
    if format == Format::OpenAi {
        openai::name_calls(&mut reply);
    }
    Ok(reply)
}

pub(crate) async fn within<T>(
    silence: Duration,
    work: impl Future<Output = T>,
) -> Result<T, Failure> {
    let silent = |_| Failure::transient(format!("the provider was silent for {silence:?}"));
    timeout(silence, work).await.map_err(silent)
}

async fn read_stream(
    reply: &mut Reply,
    body: impl Body,
    format: Format,
    silence: Duration,
    on_event: OnEvent<'_>,
) -> Result<(), Failure> {
    let body = Limited::new(body, MAX_STREAM).map_err(|cause| unread(cause, MAX_STREAM));
    let mut events = SseStream::new(body);
    while let Some(event) = within(silence, events.next()).await? {
        let event = event.map_err(|cause| match cause {
            sse_stream::Error::Body(cause) => match cause.downcast() {
                Ok(failure) => *failure,
                Err(cause) => foreign(cause),
            },
            cause => foreign(cause),
        })?;
        match (event.data.as_deref().unwrap_or_default().trim(), format) {
            ("", _) => {}
            ("[DONE]", _) => reply.is_over = true,
            (data, _) if data.len() > MAX_DOCUMENT => return Err(too_large(MAX_DOCUMENT)),
            (data, Format::Anthropic) => {
                anthropic::read_event(reply, &parse(data.as_bytes())?, on_event)?;
            }
            (data, Format::OpenAi) => {
                openai::read_chunk(reply, &parse(data.as_bytes())?, on_event)?
            }
        }
        if reply.is_over {
            let _ = timeout(LINGER, events.next()).await;
            return Ok(());
        }
        // A stream that is always ready must not keep the cancel flag from being read.
        tokio::task::coop::consume_budget().await;
    }
    match reply.stop_reason {
        Some(_) => Ok(()),
        None => Err(Failure::transient("the reply ended before the model had finished")),
    }
}

async fn whole(body: impl Body, limit: usize) -> Result<Vec<u8>, Failure> {
    let (mut body, mut bytes) = (Limited::new(body, limit), Vec::new());
    while let Some(frame) = body.frame().await {
        bytes.extend(frame.map_err(|cause| unread(cause, limit))?.into_data().unwrap_or_default());
    }
    Ok(bytes)
}

fn parse(bytes: &[u8]) -> Result<Value, Failure> {
    let document: Value = serde_json::from_slice(bytes).map_err(foreign)?;
    match document["error"].is_null() {
        true => Ok(document),
        false => Err(Failure::reported(&document)),
    }
}

fn unread(cause: Box<dyn std::error::Error + Send + Sync>, limit: usize) -> Failure {
    cause.downcast().map_or_else(|_| too_large(limit), |cause| Failure::broken(*cause))
}

fn too_large(limit: usize) -> Failure {
    Failure::lasting(format!("the reply is over {} MiB", limit >> 20))
}

fn foreign(cause: impl std::fmt::Display) -> Failure {
    let message =
        format!("the reply is not in the provider's format ({cause}); check the base URL");
    Failure::new(Kind::Lasting, message)
}
