//! A request's body that is read to its end even if no route wants it.
//!
//! A refusal can be sent before the body has arrived. hyper would then close the connection, and a
//! client that is still writing would see a broken pipe in place of the refusal.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Bytes, Frame, Incoming};

const MAX_BYTES: usize = 2 << 20;
const MAX_TIME: Duration = Duration::from_secs(5);

/// `None` only while dropping.
pub(crate) struct DrainedBody(Option<Incoming>);

impl DrainedBody {
    pub(crate) fn new(body: Incoming) -> Self {
        Self(Some(body))
    }
}

impl Body for DrainedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.0.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(context))
    }
}

impl Drop for DrainedBody {
    fn drop(&mut self) {
        if let Some(body) = self.0.take().filter(|body| !body.is_end_stream()) {
            let mut rest = Limited::new(body, MAX_BYTES);
            let discard = async move { while let Some(Ok(_)) = rest.frame().await {} };
            tokio::spawn(tokio::time::timeout(MAX_TIME, discard));
        }
    }
}
