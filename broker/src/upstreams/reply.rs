//! An upstream's reply as the agent gets it: the credential masked, and links led to the loopback.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use evidence::{Credentials, Masker};
use gateway::Decoder;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Method, Response, request};
use http_body_util::BodyExt;
use http_body_util::channel::{Channel, Sender};
use hyper::body::Incoming;

use super::links::Links;

/// No cookie, which may be as good as the credential, and no challenge, at which a client would
/// ask for one. A trailing `-` names a family.
const TO_AGENT: [&str; 12] = [
    "cache-control",
    "content-disposition",
    "content-type",
    "docker-",
    "etag",
    "expires",
    "last-modified",
    "link",
    "location",
    "retry-after",
    "vary",
    "x-checksum-",
];

pub(super) type Filtered = Channel<Bytes, io::Error>;

pub(super) struct Filter {
    pub(super) credentials: Credentials,
    pub(super) links: Links,
}

impl Filter {
    /// A redirect goes to the client, so that following it is a new request under the same rules.
    pub(super) fn apply(
        self: Arc<Self>,
        request: &request::Parts,
        reply: Response<Incoming>,
    ) -> io::Result<Response<Filtered>> {
        let (head, body) = reply.into_parts();
        let decoder = Decoder::for_reply(&head.headers, usize::MAX)?;
        let (mut agent, filtered) = Channel::new(1);
        let mut answer = Response::new(filtered);
        *answer.status_mut() = head.status;
        for (name, value) in &head.headers {
            let names = |rule: &&str| {
                *rule == name || rule.ends_with('-') && name.as_str().starts_with(rule)
            };
            // Filtering changes the length of a body.
            let is_listed = TO_AGENT.iter().any(names)
                || name == CONTENT_LENGTH && request.method == Method::HEAD;
            if is_listed {
                let value =
                    self.links.rewrite(&mut self.credentials.mask(value.as_bytes()).into(), true);
                answer
                    .headers_mut()
                    .append(name, HeaderValue::try_from(value).map_err(io::Error::other)?);
            }
        }
        let kind =
            head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        // Cargo's settings are often a static file of no particular type.
        let has_links = kind.contains("html")
            || kind.contains("json")
            || request.uri.path().ends_with("/config.json");
        tokio::spawn(async move {
            // The agent must see a broken reply as broken, not as short.
            if let Err(cause) = self.pass_on(body, decoder, has_links, &mut agent).await {
                agent.abort(cause);
            }
        });
        Ok(answer)
    }

    async fn pass_on(
        &self,
        mut body: Incoming,
        mut decoder: Decoder,
        has_links: bool,
        agent: &mut Sender<Bytes, io::Error>,
    ) -> io::Result<()> {
        let (mut masker, mut pending) = (Masker::new(self.credentials.clone()), Vec::new());
        let mut send = async |mut masked: Vec<u8>, is_end| {
            if has_links {
                pending.append(&mut masked);
                masked = self.links.rewrite(&mut pending, is_end);
            }
            agent.send_data(masked.into()).await.map_err(io::Error::other)
        };
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(io::Error::other)?.into_data() else { continue };
            for piece in data.chunks(decoder.step()) {
                send(masker.push(&decoder.feed(piece)?), false).await?;
            }
        }
        send(masker.finish(), true).await
    }
}
