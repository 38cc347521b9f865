//! A gateway in a sealed network, on the test's one thread.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evidence::ModelCall;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use runnerd_gateway::{Caps, Gateway, Network, Provider, Report, Settings};
use rustls::ClientConfig;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

pub(crate) const TOKEN: &str = "token-of-the-attempt";
pub(crate) const KEY: &str = "sk-key-of-the-provider";
pub(crate) const NAMED_KEY: &str = "sk-key-of-the-named-one";
pub(crate) const MESSAGES: &str = "/v1/messages";
pub(crate) const RESPONSES: &str = "/v1/responses";
pub(crate) const CHAT: &str = "/v1/chat/completions";
pub(crate) const JSON: &str = "content-type: application/json";
pub(crate) const STREAM: &str = "content-type: text/event-stream";

pub(crate) struct Rig {
    pub(crate) gateway: Gateway,
    pub(crate) address: SocketAddr,
    pub(crate) provider: TcpListener,
    pub(crate) reports: mpsc::Receiver<Report>,
}

/// A request as the provider got it, and the connection to answer on.
pub(crate) struct Asked<S = TcpStream> {
    pub(crate) head: String,
    pub(crate) body: String,
    stream: BufReader<S>,
}

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), future).await.expect("it happens in time")
}

impl Rig {
    pub(crate) async fn new() -> Self {
        Self::with(|_| {}, Caps::default()).await
    }

    pub(crate) async fn with(configure: impl Fn(&mut Provider), caps: Caps) -> Self {
        Self::with_tls(configure, caps, None).await
    }

    pub(crate) async fn with_tls(
        configure: impl Fn(&mut Provider),
        caps: Caps,
        tls: Option<Arc<ClientConfig>>,
    ) -> Self {
        sealed::enter();
        let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let provider_address = provider.local_addr().unwrap();
        let upstream = |base_url: &str| {
            let mut provider = Provider {
                base_url: base_url.into(),
                key: Some(KEY.into()),
                ..Provider::default()
            };
            configure(&mut provider);
            Some(provider)
        };
        let settings = Settings {
            token: TOKEN.into(),
            anthropic: upstream("http://a.example.test"),
            openai: upstream("http://o.example.test:8080/llm/v1/"),
            providers: upstream("http://n.example.test/openai/v1")
                .map(|provider| {
                    ("near".into(), Provider { key: Some(NAMED_KEY.into()), ..provider })
                })
                .into_iter()
                .collect(),
            caps,
        };
        let network = Network::new(
            move |_, _| TcpStream::connect(provider_address),
            move || tls.clone().ok_or_else(|| io::Error::other("plain HTTP needs no TLS")),
        );
        let (sender, reports) = mpsc::channel(64);
        let gateway = Gateway::new(settings, network, None, sender).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(gateway.clone().serve(listener));
        Self { gateway, address, provider, reports }
    }

    /// Aborting the task hangs up.
    pub(crate) fn send(&self, request: Request<Full<Bytes>>) -> JoinHandle<Response<Incoming>> {
        let address = self.address;
        tokio::spawn(async move {
            let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(stream).await.unwrap();
            tokio::spawn(connection);
            soon(sender.send_request(request)).await.unwrap()
        })
    }

    pub(crate) fn post(&self, path: &str, body: impl ToString) -> JoinHandle<Response<Incoming>> {
        self.send(signed("POST", path).body(body.to_string().into()).unwrap())
    }

    pub(crate) async fn asked(&self) -> Asked {
        Asked::read(soon(self.provider.accept()).await.unwrap().0).await
    }

    pub(crate) async fn is_quiet(&self) -> bool {
        tokio::time::timeout(Duration::from_millis(50), self.provider.accept()).await.is_err()
    }

    /// The body that reaches the provider.
    pub(crate) async fn forwarded(&self, path: &str, body: impl ToString) -> String {
        let mut reply = self.post(path, body);
        let asked = tokio::select! {
            asked = self.asked() => asked,
            reply = &mut reply => panic!("refused: {}", text(reply.unwrap()).await),
        };
        let body = asked.body.clone();
        asked.reply(200, JSON, usage(10, 5)).await;
        text(reply.await.unwrap()).await;
        body
    }

    /// The gateway's own status and message. The provider is not called.
    pub(crate) async fn refused(&self, path: &str, body: impl ToString) -> (u16, String) {
        self.refusal_of(self.post(path, body)).await
    }

    pub(crate) async fn refusal_of(&self, reply: JoinHandle<Response<Incoming>>) -> (u16, String) {
        let reply = tokio::select! {
            asked = self.asked() => panic!("forwarded: {}{}", asked.head, asked.body),
            reply = reply => reply.unwrap(),
        };
        assert_eq!(reply.headers()["x-should-retry"], "false");
        let status = reply.status().as_u16();
        let body: Value = serde_json::from_str(&text(reply).await).unwrap();
        (status, body["error"]["message"].as_str().unwrap().to_owned())
    }

    pub(crate) async fn next_call(&mut self) -> ModelCall {
        loop {
            if let Report::Call(call) = soon(self.reports.recv()).await.unwrap() {
                return call;
            }
        }
    }

    pub(crate) fn reported(&mut self) -> Vec<Report> {
        std::iter::from_fn(|| self.reports.try_recv().ok()).collect()
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Asked<S> {
    pub(crate) async fn read(stream: S) -> Self {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head).await.unwrap() > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).await.unwrap();
        Self { head, body: String::from_utf8(body).unwrap(), stream }
    }

    /// The next request on the same connection.
    pub(crate) async fn next(self) -> Self {
        soon(Self::read(self.stream.into_inner())).await
    }

    pub(crate) async fn start(&mut self, status: u16, headers: &str) {
        let head =
            format!("HTTP/1.1 {status} X\r\n{headers}\r\ntransfer-encoding: chunked\r\n\r\n");
        self.stream.write_all(head.as_bytes()).await.unwrap();
    }

    /// One chunk; an empty one ends the reply.
    pub(crate) async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let size = format!("{:x}\r\n", bytes.as_ref().len());
        self.stream.write_all(&[size.as_bytes(), bytes.as_ref(), b"\r\n"].concat()).await.unwrap();
        self.stream.flush().await.unwrap();
    }

    pub(crate) async fn reply(self, status: u16, headers: &str, body: impl AsRef<[u8]>) {
        self.reply_in_pieces(status, headers, body.as_ref(), usize::MAX).await;
    }

    pub(crate) async fn reply_in_pieces(
        mut self,
        status: u16,
        headers: &str,
        body: &[u8],
        size: usize,
    ) {
        self.start(status, headers).await;
        for piece in body.chunks(size) {
            self.write(piece).await;
        }
        self.write("").await;
    }
}

pub(crate) fn signed(method: &str, path: &str) -> http::request::Builder {
    Request::builder().method(method).uri(path).header("authorization", format!("Bearer {TOKEN}"))
}

pub(crate) async fn text(reply: Response<Incoming>) -> String {
    String::from_utf8(soon(reply.into_body().collect()).await.unwrap().to_bytes().into()).unwrap()
}

pub(crate) fn simple() -> Value {
    json!({ "model": "m" })
}

pub(crate) fn streamed() -> Value {
    json!({ "model": "m", "stream": true })
}

pub(crate) fn usage(input: u64, output: u64) -> String {
    json!({ "usage": { "input_tokens": input, "output_tokens": output } }).to_string()
}

pub(crate) fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: e\ndata: {event}\n\n")).collect()
}
