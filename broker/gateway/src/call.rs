//! One call, from the dial to the reply's last byte.
//!
//! It outlives the agent's connection: usage comes last, so a reply is read to its end even when
//! nobody is listening.

use std::io;

use bytes::Bytes;
use evidence::ModelCall;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::channel::{Channel, Sender};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use tokio::sync::oneshot;

use crate::cloud::{Outgoing, Translator};
use crate::decode::Decoder;
use crate::headers;
use crate::ledger::{Ledger, Ticket};
use crate::mask::Mask;
use crate::meter::Meter;
use crate::network::{Network, causes};
use crate::record::Tap;
use crate::refusal::Refusal;
use crate::route::Route;
use crate::screen::Screened;
use crate::settings::Secret;
use crate::sse::append;
use crate::upstream::{self, Upstream};
use crate::usage::Charge;

const MAX_REPLY: usize = 256 << 20;
const ERROR_BYTES_READ: usize = 16 << 10;
const ERROR_CHARS_KEPT: usize = 300;

pub(crate) type Streamed = Channel<Bytes, io::Error>;
pub(crate) type Answer = Result<Response<Streamed>, Refusal>;

/// From a provider, or from a recording.
type Replied = Either<Incoming, Full<Bytes>>;

pub(crate) struct Call<'a> {
    pub(crate) upstream: &'a Upstream,
    pub(crate) ledger: &'a Ledger,
    pub(crate) route: Route,
    /// Absent on a route that costs nothing.
    pub(crate) ticket: Option<Ticket>,
    pub(crate) record: ModelCall,
    pub(crate) tap: Option<Tap>,
    /// In a replay, what stands in for the provider's reply.
    pub(crate) recorded: Option<recording::Reply>,
    /// The one that was sent, which the reply may repeat.
    pub(crate) secret: Option<Secret>,
}

/// How a call is reported if the attempt ends before the provider answers.
pub(crate) fn first_record(route: &Route, request: &Screened) -> ModelCall {
    ModelCall {
        provider: route.provider().to_owned(),
        api: route.api.map_or("models", |api| api.name()).to_owned(),
        model: Some(request.model.clone()),
        status: StatusCode::GATEWAY_TIMEOUT.as_u16(),
        error: Some("the attempt ended before the provider answered".to_owned()),
        ..ModelCall::default()
    }
}

impl Call<'_> {
    pub(crate) async fn run(
        mut self,
        network: &Network,
        headers: HeaderMap,
        (request, translated): (Screened, Option<Outgoing>),
        answer: oneshot::Sender<Answer>,
    ) {
        let guess = Charge::unanswered(request.body.len());
        let outgoing = translated
            .unwrap_or(Outgoing { target: self.route.target.clone(), body: request.body });
        match self.ask(network, headers, outgoing, guess).await {
            Ok((reply, decoder, connection)) => {
                let (mut head, body) = reply.into_parts();
                let translator = match self.upstream.is_bedrock() {
                    true => Translator::for_bedrock(&mut head, !self.route.metered),
                    false => Translator::Unchanged,
                };
                let stream = is_stream(&head.headers, request.stream);
                let meter = Meter::new(self.route.vendor, stream, guess);
                let is_stream = stream && head.status.is_success();
                self.tap.iter_mut().for_each(|tap| tap.answered(head.status.as_u16(), is_stream));
                let (mut agent, streamed) = Channel::new(1);
                let mut response = Response::new(streamed);
                *response.status_mut() = head.status;
                *response.headers_mut() = headers::for_agent(&head.headers, self.secret.as_ref());
                let _ = answer.send(Ok(response));
                let meter = head.status.is_success().then_some(meter);
                let relayed = self.relay(body, (decoder, translator), meter, &mut agent).await;
                if let Some(connection) = connection.filter(|_| relayed.is_ok()) {
                    self.upstream.keep(connection);
                }
                if let Some(mut tap) = self.tap.take() {
                    tap.is_whole = relayed.is_ok();
                }
                self.close(relayed.as_ref().err()).await;
                // The agent must see a broken reply as broken, not as short.
                if let Err(cause) = relayed {
                    agent.abort(cause);
                }
            }
            Err(cause) => {
                self.record.status = StatusCode::BAD_GATEWAY.as_u16();
                self.close(Some(&cause)).await;
                let message = self.record.error.unwrap_or_default();
                let refusal = Refusal::new(StatusCode::BAD_GATEWAY, message);
                if let Some(mut tap) = self.tap {
                    tap.answered(refusal.status.as_u16(), false);
                    tap.feed(refusal.body().as_bytes());
                    tap.is_whole = true;
                }
                let _ = answer.send(Err(refusal));
            }
        }
    }

    async fn ask(
        &mut self,
        network: &Network,
        headers: HeaderMap,
        outgoing: Outgoing,
        guess: Charge,
    ) -> io::Result<(Response<Replied>, Decoder, Option<upstream::Sender>)> {
        let (reply, sender) = if let Some(recorded) = self.recorded.take() {
            let (kind, body) = recorded.body.to_wire();
            let reply = Response::builder().status(recorded.status).header(CONTENT_TYPE, kind);
            (reply.body(Either::Right(body.into())).map_err(io::Error::other)?, None)
        } else {
            let (request, secret) = self.upstream.request(&self.route, headers, outgoing).await?;
            self.secret = secret;
            let (reply, sender) = self.send(network, request, guess).await?;
            (reply.map(Either::Left), Some(sender))
        };
        self.record.status = reply.status().as_u16();
        self.record.error = (!reply.status().is_success()).then(|| reply.status().to_string());
        self.charge(if reply.status().is_success() { guess } else { Charge::default() });
        let decoder = Decoder::for_reply(reply.headers(), MAX_REPLY)?;
        Ok((reply, decoder, sender))
    }

    /// Once a request is sent the provider may be at work, whatever becomes of the connection.
    async fn send(
        &mut self,
        network: &Network,
        request: http::Request<Full<Bytes>>,
        guess: Charge,
    ) -> io::Result<(Response<Incoming>, upstream::Sender)> {
        if let Some(mut sender) = self.upstream.kept().await {
            let sent = std::time::Instant::now();
            self.charge(guess);
            match sender.send_request(request.clone()).await {
                Err(_) if sent.elapsed() < upstream::CLOSE_IN_FLIGHT => {
                    self.charge(Charge::default())
                }
                reply => return Ok((reply.map_err(io::Error::other)?, sender)),
            }
        }
        let mut sender = self.upstream.connect(network).await?;
        self.charge(guess);
        Ok((sender.send_request(request).await.map_err(io::Error::other)?, sender))
    }

    /// Passes the reply on as it comes. There is no meter for a provider's error.
    async fn relay(
        &mut self,
        mut body: Replied,
        (mut decoder, mut translator): (Decoder, Translator),
        mut meter: Option<Meter>,
        agent: &mut Sender<Bytes, io::Error>,
    ) -> io::Result<()> {
        let secret = self.secret.clone();
        let (mut mask, mut complaint) = (Mask::new(secret.as_ref(), meter.is_none()), Vec::new());
        let mut take = |plain: Vec<u8>| {
            let clean = mask.feed(&plain);
            match &mut meter {
                Some(meter) => {
                    meter.feed(&plain);
                    self.read(meter);
                }
                None => append(&mut complaint, &clean, ERROR_BYTES_READ),
            }
            self.tap.iter_mut().for_each(|tap| tap.feed(&clean));
            Bytes::from(clean)
        };
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(io::Error::other)?.into_data() else { continue };
            for piece in data.chunks(decoder.step()) {
                // Charged first, so that the agent's next call meets the new total.
                let _ = agent.send_data(take(translator.feed(decoder.feed(piece)?)?)).await;
            }
        }
        let _ = agent.send_data(take(translator.finish()?)).await;
        match &mut meter {
            Some(meter) => {
                meter.finish();
                self.read(meter);
            }
            None if complaint.is_empty() => {}
            None => self.set_error(&message_of(&complaint)),
        }
        let rest = mask.finish();
        self.tap.iter_mut().for_each(|tap| tap.feed(&rest));
        let _ = agent.send_data(rest.into()).await;
        Ok(())
    }

    fn read(&mut self, meter: &mut Meter) {
        if let Some(error) = meter.take_error() {
            self.set_error(&error);
        }
        self.charge(meter.charge());
    }

    fn charge(&mut self, charge: Charge) {
        self.record.input_tokens = charge.input;
        self.record.cached_tokens = charge.cached;
        self.record.output_tokens = charge.output;
        self.record.estimated = charge.estimated;
        if let Some(ticket) = self.ticket {
            self.ledger.update(ticket, &self.record);
        }
    }

    fn set_error(&mut self, text: &str) {
        let mut mask = Mask::new(self.secret.as_ref(), true);
        let clean = [mask.feed(text.as_bytes()), mask.finish()].concat();
        self.record.error =
            Some(String::from_utf8_lossy(&clean).chars().take(ERROR_CHARS_KEPT).collect());
    }

    async fn close(&mut self, failure: Option<&io::Error>) {
        if let Some(failure) = failure {
            let causes = causes(failure);
            self.set_error(&format!("the call to {} failed: {causes}", self.upstream.authority()));
        }
        if let ModelCall { provider, status, error: Some(error), .. } = &self.record {
            tracing::info!(%provider, status, %error, "a call failed");
        }
        if let Some(ticket) = self.ticket {
            self.ledger.update(ticket, &self.record);
            self.ledger.close(ticket).await;
        }
    }
}

/// The reply's own type decides where it names one of the two.
fn is_stream(headers: &HeaderMap, asked: bool) -> bool {
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    kind.starts_with("text/event-stream") || (asked && !kind.starts_with("application/json"))
}

/// Both providers explain an error in `error.message`. A server in front of them may send any text.
fn message_of(body: &[u8]) -> String {
    let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    json["error"]["message"]
        .as_str()
        .map_or_else(|| String::from_utf8_lossy(body).into(), Into::into)
}
