//! Bedrock's replies, as Anthropic's own API would give them.

use std::io;

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::BytesMut;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode, response};
use serde_json::{Value, json};

use crate::refusal::error_json;
use crate::sse::append;

/// Of an error or a count.
const MAX_SHORT_REPLY: usize = 64 << 10;

pub(crate) enum Translator {
    Unchanged,
    Events {
        decoder: MessageFrameDecoder,
        pending: BytesMut,
        /// `pending` cannot tell, since the decoder takes a frame's first 12 bytes out of it.
        is_inside_frame: bool,
    },
    Count(Vec<u8>),
    Error(StatusCode, Vec<u8>),
}

impl Translator {
    /// Also gives the reply the type that it will have.
    pub(crate) fn for_bedrock(head: &mut response::Parts, is_count: bool) -> Self {
        let kind = head.headers.get(CONTENT_TYPE).map_or(&b""[..], HeaderValue::as_bytes);
        let (translator, kind) = if !head.status.is_success() {
            (Self::Error(head.status, Vec::new()), "application/json")
        } else if kind.starts_with(b"application/vnd.amazon.eventstream") {
            let (decoder, pending) = (MessageFrameDecoder::new(), BytesMut::new());
            (Self::Events { decoder, pending, is_inside_frame: false }, "text/event-stream")
        } else if is_count {
            (Self::Count(Vec::new()), "application/json")
        } else {
            (Self::Unchanged, "application/json")
        };
        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        translator
    }

    pub(crate) fn feed(&mut self, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        let mut events = Vec::new();
        match self {
            Self::Unchanged => return Ok(bytes),
            Self::Count(whole) | Self::Error(_, whole) => append(whole, &bytes, MAX_SHORT_REPLY),
            Self::Events { decoder, pending, is_inside_frame } => {
                *is_inside_frame |= !bytes.is_empty();
                pending.extend(bytes);
                while let DecodedFrame::Complete(message) =
                    decoder.decode_frame(&mut *pending).map_err(io::Error::other)?
                {
                    let header = |name: &str| {
                        let found =
                            message.headers().iter().find(|it| it.name().as_str() == name)?;
                        Some(found.value().as_string().ok()?.as_str())
                    };
                    events.extend(event(header, message.payload())?.into_bytes());
                    *is_inside_frame = !pending.is_empty();
                }
            }
        }
        Ok(events)
    }

    pub(crate) fn finish(self) -> io::Result<Vec<u8>> {
        let json = match self {
            Self::Events { is_inside_frame: true, .. } => {
                return Err(io::Error::other("the stream ends inside an event"));
            }
            Self::Unchanged | Self::Events { .. } => return Ok(Vec::new()),
            Self::Count(whole) => {
                json!({ "input_tokens": serde_json::from_slice::<Value>(&whole)?["inputTokens"] })
            }
            Self::Error(status, whole) => error_json(status, &message_in(&whole)),
        };
        Ok(json.to_string().into())
    }
}

/// A frame as a server-sent event.
fn event<'a>(header: impl Fn(&str) -> Option<&'a str>, payload: &[u8]) -> io::Result<String> {
    let data: Value = match (header(":message-type"), header(":exception-type")) {
        (Some("event"), _) if header(":event-type") != Some("chunk") => return Ok(String::new()),
        (Some("event"), _) => {
            let chunk: Value = serde_json::from_slice(payload)?;
            let bytes = BASE64_STANDARD.decode(chunk["bytes"].as_str().unwrap_or_default());
            serde_json::from_slice(&bytes.map_err(io::Error::other)?)?
        }
        (_, kind) => {
            let status = match kind {
                Some("throttlingException") => StatusCode::TOO_MANY_REQUESTS,
                Some("validationException") => StatusCode::BAD_REQUEST,
                _ => StatusCode::INTERNAL_SERVER_ERROR,
            };
            error_json(
                status,
                &header(":error-message").map_or_else(|| message_in(payload), Into::into),
            )
        }
    };
    Ok(format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap_or_default()))
}

fn message_in(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = json["message"].as_str().or(json["Message"].as_str());
    message.map_or_else(|| String::from_utf8_lossy(body).into(), Into::into)
}

#[cfg(test)]
mod tests {
    use aws_smithy_eventstream::frame::write_message_to;
    use aws_smithy_types::event_stream::Message;

    use super::*;

    #[test]
    fn a_stream_that_ends_anywhere_inside_a_frame_is_an_error() {
        let mut frame = Vec::new();
        write_message_to(&Message::new(&b"{}"[..]), &mut frame).unwrap();
        let stream = frame.repeat(2);
        for (end, piece) in (0..=stream.len()).flat_map(|end| [(end, 1), (end, stream.len())]) {
            let reply = http::Response::builder()
                .header(CONTENT_TYPE, "application/vnd.amazon.eventstream")
                .body(());
            let mut translator = Translator::for_bedrock(&mut reply.unwrap().into_parts().0, false);
            stream[..end].chunks(piece).for_each(|it| _ = translator.feed(it.into()).unwrap());
            assert_eq!(translator.finish().is_ok(), end % frame.len() == 0, "at {end}");
        }
    }
}
