//! The streamable HTTP transport, to loopback only: one connection for each message.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use sse_stream::SseStream;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

use crate::error::Problem;
use crate::message::{MAX_MESSAGE, Message, too_large};
use crate::wait::{POLL, Wait};

const SESSION: &str = "mcp-session-id";
/// All the messages that come before one answer.
const MAX_STREAM: usize = 4 * MAX_MESSAGE;

pub(crate) struct Http {
    uri: Uri,
    address: SocketAddr,
    /// The session and the protocol's version, once they are agreed.
    headers: HeaderMap,
    runtime: Runtime,
}

impl Http {
    pub(crate) fn new(url: &str) -> Result<Self, Problem> {
        let found = url.parse().ok().and_then(|uri| Some((loopback_address(&uri)?, uri)));
        let (address, uri) = found.ok_or_else(|| {
            Problem::Failed(
                "needs an address on loopback, such as http://127.0.0.1:8000/mcp".into(),
            )
        })?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self { uri, address, headers: HeaderMap::new(), runtime: runtime.map_err(broken)? })
    }

    pub(crate) fn agree(&mut self, version: &'static str) {
        self.headers.insert("mcp-protocol-version", HeaderValue::from_static(version));
    }

    pub(crate) fn send(&self, message: &Value, wait: &Wait<'_>) -> Result<(), Problem> {
        self.run(wait, self.request(Method::POST, message.to_string())).map(drop)
    }

    pub(crate) fn exchange(&mut self, request: &Value, wait: &Wait<'_>) -> Result<Value, Problem> {
        let (head, body) =
            self.run(wait, self.request(Method::POST, request.to_string()))?.into_parts();
        if let Some(session) = head.headers.get(SESSION) {
            self.headers.entry(SESSION).or_insert(session.clone());
        }
        let kind = head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        if kind.is_some_and(|kind| kind.starts_with("text/event-stream")) {
            return self.run(wait, self.read_stream(body, request));
        }
        match Message::parse(&self.run(wait, whole(body))?) {
            Message::Response(response) if response.answers(request) => response.result(),
            _ => Err(Problem::Failed("sent something other than the answer".into())),
        }
    }

    fn run<T>(
        &self,
        wait: &Wait<'_>,
        work: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        self.runtime.block_on(async {
            let mut work = std::pin::pin!(work);
            loop {
                wait.check()?;
                if let Ok(result) = tokio::time::timeout(POLL, &mut work).await {
                    return result;
                }
            }
        })
    }

    async fn request(&self, method: Method, body: String) -> Result<Response<Incoming>, Problem> {
        let mut request = Request::builder()
            .method(method)
            .uri(self.uri.path_and_query().map_or("/", |path| path.as_str()))
            .header(HOST, self.uri.authority().map_or("", |authority| authority.as_str()))
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, text/event-stream")
            .body(Full::<Bytes>::from(body))
            .map_err(broken)?;
        request.headers_mut().extend(self.headers.clone());
        let stream = TcpStream::connect(self.address).await.map_err(|cause| {
            Problem::Failed(format!("cannot be reached at {}: {cause}", self.address))
        })?;
        stream.set_nodelay(true).map_err(broken)?;
        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
        let (mut sender, task) = handshake.await.map_err(broken)?;
        tokio::spawn(task);
        let response = sender.send_request(request).await.map_err(broken)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let said = whole(response.into_body()).await.unwrap_or_default();
        Err(Problem::Failed(format!("answered HTTP {status}: {}", String::from_utf8_lossy(&said))))
    }

    async fn read_stream(&self, body: Incoming, request: &Value) -> Result<Value, Problem> {
        let mut events = SseStream::new(Limited::new(body, MAX_STREAM).map_err(io::Error::other));
        while let Some(event) = events.next().await {
            let data = event.map_err(broken)?.data.unwrap_or_default();
            if data.len() > MAX_MESSAGE {
                return Err(too_large());
            }
            match Message::parse(data.as_bytes()) {
                Message::Response(response) if response.answers(request) => {
                    return response.result();
                }
                Message::Request { reply } => {
                    self.request(Method::POST, reply.to_string()).await?;
                }
                _ => tokio::task::coop::consume_budget().await,
            }
        }
        Err(Problem::Failed("ended its stream before it answered".into()))
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        if self.headers.contains_key(SESSION) {
            let _ = self.run(&Wait::brief(), self.request(Method::DELETE, String::new()));
        }
    }
}

/// No name is looked up, so none can lead elsewhere.
fn loopback_address(uri: &Uri) -> Option<SocketAddr> {
    let ip: IpAddr = match uri.host()?.trim_matches(['[', ']']) {
        "localhost" => Ipv4Addr::LOCALHOST.into(),
        host => host.parse().ok()?,
    };
    let is_plain = uri.scheme_str() == Some("http") && !uri.authority()?.as_str().contains('@');
    (is_plain && ip.is_loopback()).then(|| SocketAddr::new(ip, uri.port_u16().unwrap_or(80)))
}

async fn whole(body: Incoming) -> Result<Vec<u8>, Problem> {
    let (mut body, mut bytes) = (Limited::new(body, MAX_MESSAGE), Vec::new());
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => bytes.extend(frame.into_data().unwrap_or_default()),
            Err(cause) if cause.is::<LengthLimitError>() => return Err(too_large()),
            Err(cause) => return Err(broken(cause)),
        }
    }
    Ok(bytes)
}

fn broken(cause: impl std::fmt::Display) -> Problem {
    Problem::Failed(format!("could not be read: {cause}"))
}
