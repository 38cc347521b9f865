//! The requests of one connection to an HTTP upstream: checked, logged, and sent with the credential.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use evidence::{Credentials, Phase, UpstreamRefusal};
use gateway::REUSE_WITHIN;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use url::Position;

use super::links::Links;
use super::reply::{Filter, Filtered};
use super::{Shared, path};
use crate::protocol::Site;

/// Of a path with its query. It is logged whole, so that no secret is cut in two before it is masked.
const MAX_TARGET: usize = 2048;
const MAX_METHOD: usize = 16;
const MAX_HEAD: usize = 64 << 10;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// No header that overrides the method or the path, and no `Range`, which could fetch an echoed
/// credential in pieces too small to mask.
const TO_UPSTREAM: [&str; 10] = [
    "accept",
    "cache-control",
    "content-encoding",
    "content-length",
    "content-type",
    "git-protocol",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "user-agent",
];

type Answer = Response<Either<Filtered, Full<Bytes>>>;
/// The connection of the client's last request, and when its reply began.
type Kept = Mutex<Option<(SendRequest<Incoming>, Instant)>>;

pub(super) struct Forwarder {
    site: Site,
    /// What every request gets.
    headers: HeaderMap,
    filter: Arc<Filter>,
}

impl Forwarder {
    pub(super) fn new(site: Site, local: SocketAddr) -> io::Result<Self> {
        let value = |text: &str| HeaderValue::from_str(text).map_err(io::Error::other);
        let authority = value(&site.url[Position::BeforeHost..Position::AfterPort])?;
        let mut headers =
            HeaderMap::from_iter([(HOST, authority), (ACCEPT_ENCODING, value("identity")?)]);
        let mut credentials = Credentials::default();
        if let Some(credential) = &site.credential {
            let name = HeaderName::try_from(&credential.header).map_err(io::Error::other)?;
            headers.insert(name, value(credential.value.expose())?);
            for secret in credential.secrets() {
                credentials.add("upstream", secret).map_err(io::Error::other)?;
            }
        }
        let links = Links::new(&site.url, &format!("http://{local}")).map_err(io::Error::other)?;
        Ok(Self { site, headers, filter: Arc::new(Filter { credentials, links }) })
    }

    pub(super) async fn serve(
        &self,
        shared: &Shared,
        client: TcpStream,
        phase: Phase,
        may_idle: bool,
    ) {
        let kept = Kept::default();
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(self.answer(shared, request, phase, &kept).await)
        });
        let _ = http1::Builder::new()
            .keep_alive(may_idle)
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEAD)
            .serve_connection(TokioIo::new(client), service)
            .await;
    }

    async fn answer(
        &self,
        shared: &Shared,
        request: Request<Incoming>,
        phase: Phase,
        kept: &Kept,
    ) -> Answer {
        let within = |text: &str, limit| Some(text.to_owned()).filter(|text| text.len() <= limit);
        let method = within(request.method().as_str(), MAX_METHOD);
        let target =
            within(request.uri().path_and_query().map_or("", |it| it.as_str()), MAX_TARGET);
        let verdict = match method.is_some() && target.is_some() {
            true => self.check(&request),
            false => Err(UpstreamRefusal::TooLong),
        };
        let target = match shared.admit(phase, (method, target), verdict).await {
            Ok(target) => target,
            Err(refusal) => return say(StatusCode::FORBIDDEN, &shared.name, refusal.explain()),
        };
        match self.forward(shared, request, &target, kept).await {
            Ok(reply) => reply.map(Either::Left),
            Err(error) => {
                let cause = gateway::causes(&error);
                shared.note_failure(&cause);
                say(
                    StatusCode::BAD_GATEWAY,
                    &shared.name,
                    &self.filter.credentials.mask_text(&cause),
                )
            }
        }
    }

    /// The path and query to send.
    fn check(&self, request: &Request<Incoming>) -> Result<String, UpstreamRefusal> {
        let method = request.method();
        if !matches!(*method, Method::GET | Method::HEAD)
            && !self.site.methods.contains(&method.to_string())
        {
            return Err(UpstreamRefusal::Method);
        }
        let path = path::beneath(self.site.url.path().trim_end_matches('/'), request.uri().path())?;
        Ok(request.uri().query().map_or(path.clone(), |query| format!("{path}?{query}")))
    }

    async fn forward(
        &self,
        shared: &Shared,
        request: Request<Incoming>,
        target: &str,
        kept: &Kept,
    ) -> io::Result<Response<Filtered>> {
        let (head, body) = request.into_parts();
        let request = Request::builder().method(&head.method).uri(target).body(body);
        let mut request = request.map_err(io::Error::other)?;
        let listed = head.headers.iter().filter(|(name, _)| TO_UPSTREAM.contains(&name.as_str()));
        request.headers_mut().extend(listed.map(|(name, value)| (name.clone(), value.clone())));
        request.headers_mut().extend(self.headers.clone());

        let mut kept = kept.lock().await;
        let recent = kept
            .take()
            .filter(|(sender, since)| since.elapsed() < REUSE_WITHIN && sender.is_ready());
        let mut sender = match recent {
            Some((sender, _)) => sender,
            None => shared.network.connect(&self.site.url).await?,
        };
        let reply = sender.send_request(request).await.map_err(io::Error::other)?;
        *kept = Some((sender, Instant::now()));
        if reply.status() == StatusCode::UNAUTHORIZED {
            shared.note_failure("it answered 401; ask the operator to check its value_file");
        }
        self.filter.clone().apply(&head, reply)
    }
}

fn say(status: StatusCode, name: &str, why: &str) -> Answer {
    let mut answer =
        Response::new(Either::Right(format!("runnerd upstream {name}: {why}\n").into()));
    *answer.status_mut() = status;
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    answer
}
