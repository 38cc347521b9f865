//! The agent's side: connections, and each request up to its admission.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::call::{self, Answer, Call, Streamed};
use crate::cloud::Outgoing;
use crate::headers;
use crate::ledger::{Cap, Ledger, Report};
use crate::network::Network;
use crate::record::{Recorder, Tap};
use crate::refusal::{Refusal, quote};
use crate::route::{GEMINI, Route, Vendor};
use crate::screen::{Screened, screen};
use crate::settings::{Secret, Settings, SettingsError};
use crate::upstream::Upstream;

const MAX_CONNECTIONS: usize = 128;
/// Also how many replies can cross a cap together. Further calls wait their turn.
const MAX_IN_FLIGHT: usize = 8;
const MAX_HEAD: usize = 64 << 10;
/// Anthropic's own limit.
const MAX_BODY: usize = 32 << 20;
/// Longer than clients keep an idle connection, so that they are the ones to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const LINGER: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// One attempt's gateway. Clones share it.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    token: Secret,
    anthropic: Option<Arc<Upstream>>,
    openai: Option<Arc<Upstream>>,
    named: BTreeMap<String, Arc<Upstream>>,
    network: Network,
    ledger: Ledger,
    recorder: Option<Recorder>,
    in_flight: Arc<Semaphore>,
}

impl Gateway {
    /// Calls wait while `reports` is full, and are refused once it is closed.
    pub fn new(
        settings: Settings,
        network: Network,
        recorder: Option<Recorder>,
        reports: mpsc::Sender<Report>,
    ) -> Result<Self, SettingsError> {
        settings.token.check()?;
        let mut named = BTreeMap::new();
        for (name, provider) in settings.providers {
            named.insert(name, Arc::new(Upstream::new(provider)?));
        }
        Ok(Self(Arc::new(Shared {
            token: settings.token,
            anthropic: settings.anthropic.map(Upstream::new).transpose()?.map(Arc::new),
            openai: settings.openai.map(Upstream::new).transpose()?.map(Arc::new),
            named,
            network,
            ledger: Ledger::new(settings.caps, reports),
            recorder,
            in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
        })))
    }

    /// Serves every provider's routes. It never returns; dropping it closes the agent's connections.
    pub async fn serve(self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(self.clone().connection(stream))),
                    // Out of descriptors, or the client has gone already. Both pass.
                    Err(cause) => {
                        tracing::info!(%cause, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
    }

    /// Ends the attempt: admits nothing more, waits up to `grace` for the calls in flight, and
    /// charges an estimate for the rest. On return every [`Report::Call`] is in the channel, so its
    /// receiver must be read meanwhile.
    pub async fn settle(&self, grace: Duration) {
        self.0.ledger.settle(grace).await;
    }

    async fn connection(self, mut stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let service = service_fn(|request| async {
            let answer = self.answer(request).await;
            Ok::<_, Infallible>(answer.map_or_else(refuse, |reply| reply.map(Either::Left)))
        });
        let served = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEAD)
            .serve_connection(TokioIo::new(&mut stream), service)
            .await;
        // Closing on an unread body resets the connection, and the client would lose our refusal.
        if served.is_ok() {
            let _: Result<io::Result<u64>, _> =
                timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Answer {
        let (head, body) = request.into_parts();
        let route = Route::of(&head)?;
        if !headers::present(&head.headers, &self.0.token) {
            let message =
                "send this attempt's token, from ANTHROPIC_API_KEY, OPENAI_API_KEY or the like";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
        }
        // The turn comes first, so that it bounds the bodies held in memory too.
        let turn = self.0.in_flight.clone().acquire_owned().await;
        let (upstream, request, translated) = match self.prepare(&route, &head.headers, body).await
        {
            Ok(prepared) => prepared,
            Err(refusal) => {
                self.0.ledger.notice(&format!("a call was refused: {}", refusal.message)).await;
                return Err(refusal);
            }
        };
        let record = call::first_record(&route, &request);
        let ticket = if route.metered { Some(self.0.ledger.admit(&record).await?) } else { None };
        let (tap, recorded) = match self.record(&route, &request) {
            Ok(recorded) => recorded,
            Err(refusal) => {
                self.0.ledger.withdraw(ticket);
                let is_used_up = |it: &Recorder| it.is_replay && !it.has_steps_left();
                if route.metered && self.0.recorder.as_ref().is_some_and(is_used_up) {
                    self.0.ledger.stop_at(Cap::Recording).await;
                }
                return Err(refusal);
            }
        };

        // No await between admission and the spawn: hyper drops this future when the agent hangs up.
        let (shared, headers) = (self.0.clone(), headers::for_provider(&head.headers));
        let (answer, answered) = oneshot::channel();
        tokio::spawn(async move {
            let (upstream, ledger) = (&upstream, &shared.ledger);
            let call =
                Call { upstream, ledger, route, ticket, record, tap, recorded, secret: None };
            tokio::select! {
                () = call.run(&shared.network, headers, (request, translated), answer) => {}
                () = shared.ledger.settled() => {}
            }
            drop(turn);
        });
        answered.await.unwrap_or_else(|_| Err(Refusal::ended()))
    }

    /// Nothing is sent that could not be recorded, and in a replay nothing at all.
    fn record(
        &self,
        route: &Route,
        request: &Screened,
    ) -> Result<(Option<Tap>, Option<recording::Reply>), Refusal> {
        let Some(recorder) = &self.0.recorder else { return Ok((None, None)) };
        let mut tap = recorder.begin(route, request).map_err(|_| Refusal::ended())?;
        match tap.recorded() {
            None if recorder.is_replay => {
                Err(Refusal::malformed("the recording has no reply to this call; stop now"))
            }
            recorded => Ok((Some(tap), recorded)),
        }
    }

    async fn prepare(
        &self,
        route: &Route,
        headers: &HeaderMap,
        body: Incoming,
    ) -> Result<(Arc<Upstream>, Screened, Option<Outgoing>), Refusal> {
        let upstream = match (&route.named, route.vendor) {
            (Some(name), _) => self.0.named.get(name),
            (None, Vendor::Anthropic) => self.0.anthropic.as_ref(),
            (None, _) => self.0.openai.as_ref(),
        };
        let upstream = upstream.cloned().ok_or_else(|| {
            let further = route.named.as_deref().filter(|name| *name != GEMINI);
            let further = further.map(|name| format!("providers.{}", quote(name)));
            let name = further.as_deref().unwrap_or(route.provider());
            Refusal::forbidden(format!("the operator's configuration has no [gateway.{name}]"))
        })?;
        let request = match route.api {
            Some(api) => screen(api, route, &upstream.provider, &read_body(headers, body).await?)?,
            None => Screened::default(),
        };
        for notice in &request.notices {
            self.0.ledger.notice(notice).await;
        }
        let translated = upstream.translate(route, &request, headers)?;
        Ok((upstream, request, translated))
    }
}

async fn read_body(headers: &HeaderMap, body: Incoming) -> Result<Bytes, Refusal> {
    let too_large = || {
        let message = format!("the request is over {} MiB", MAX_BODY >> 20);
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
        let message = "the request is compressed; send it plain";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(too_large());
    }
    // Copied as it comes: a list of one-byte chunks would take far more than the limit.
    let read = async {
        let (mut body, mut bytes) = (Limited::new(body, MAX_BODY), Vec::new());
        while let Some(frame) = body.frame().await {
            bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(bytes.into())
    };
    match timeout(BODY_TIMEOUT, read).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(cause)) => Err(Refusal::malformed(format!("cannot read the request: {cause}"))),
        Err(_) => {
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive"))
        }
    }
}

fn refuse(refusal: Refusal) -> Response<Either<Streamed, Full<Bytes>>> {
    tracing::info!(status = refusal.status.as_u16(), cause = %refusal.message, "refused a call");
    let mut response = Response::new(Either::Right(Full::from(refusal.body())));
    *response.status_mut() = refusal.status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if refusal.status.is_client_error() {
        // Both providers' SDKs obey this before they look at the status.
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    response
}
