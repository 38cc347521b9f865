//! Reaching a provider.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, Method, Request};
use http_body_util::Full;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use crate::route::{Route, Vendor};
use crate::settings::{Provider, SettingsError};

/// For the dial and the handshake. A model may then think for as long as it likes.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Many servers close an idle connection after 5 s.
const REUSE_WITHIN: Duration = Duration::from_secs(4);
/// A kept connection that fails this soon was being closed already, as llama.cpp's is after a stream.
/// After that the provider may have done work that it charges for, so the call is not sent again.
pub(crate) const CLOSE_IN_FLIGHT: Duration = Duration::from_secs(1);

type Dialling = Pin<Box<dyn Future<Output = io::Result<TcpStream>> + Send>>;
pub(crate) type Sender = SendRequest<Full<Bytes>>;

/// The gateway's way out.
pub struct Network {
    dial: Box<dyn Fn(String, u16) -> Dialling + Send + Sync>,
    build_tls: Box<dyn Fn() -> io::Result<Arc<ClientConfig>> + Send + Sync>,
    tls: OnceLock<TlsConnector>,
}

impl Network {
    /// `dial` gets the host of a `base_url` (a name, or an address with no brackets) and its port,
    /// never anything that the agent chose. `tls` is called at the first `https` call.
    pub fn new<F>(
        dial: impl Fn(String, u16) -> F + Send + Sync + 'static,
        tls: impl Fn() -> io::Result<Arc<ClientConfig>> + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = io::Result<TcpStream>> + Send + 'static,
    {
        let dial = Box::new(move |host, port| Box::pin(dial(host, port)) as Dialling);
        Self { dial, build_tls: Box::new(tls), tls: OnceLock::new() }
    }

    fn tls(&self) -> io::Result<&TlsConnector> {
        if let Some(connector) = self.tls.get() {
            return Ok(connector);
        }
        let mut config = Arc::unwrap_or_clone((self.build_tls)()?);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(self.tls.get_or_init(|| Arc::new(config).into()))
    }
}

pub(crate) struct Upstream {
    pub(crate) provider: Provider,
    url: Url,
    /// The connection of the last call, and when that ended.
    idle: Mutex<Option<(Sender, Instant)>>,
}

impl Upstream {
    pub(crate) fn new(provider: Provider) -> Result<Self, SettingsError> {
        provider.check()?;
        Ok(Self { url: provider.url()?, provider, idle: Mutex::default() })
    }

    pub(crate) fn authority(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    pub(crate) async fn connect(&self, network: &Network) -> io::Result<Sender> {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = self.url.port_or_known_default().unwrap_or_default();
        let connect = async {
            let stream = (network.dial)(host.to_owned(), port).await?;
            stream.set_nodelay(true)?;
            if self.url.scheme() == "http" {
                return handshake(stream).await;
            }
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            handshake(network.tls()?.connect(name, stream).await?).await
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connect).await?
    }

    /// The connection of the last call, if it still seems open.
    pub(crate) async fn kept(&self) -> Option<Sender> {
        let (mut sender, since) =
            self.idle.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        (since.elapsed() < REUSE_WITHIN && sender.ready().await.is_ok()).then_some(sender)
    }

    /// Takes a connection whose reply has been read to its end.
    pub(crate) fn keep(&self, sender: Sender) {
        *self.idle.lock().unwrap_or_else(PoisonError::into_inner) = Some((sender, Instant::now()));
    }

    /// The request as the provider gets it, given headers that are filtered already.
    pub(crate) fn request(
        &self,
        route: &Route,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> http::Result<Request<Full<Bytes>>> {
        let mut request = Request::builder()
            .uri(format!("{}{}", self.url.path().trim_end_matches('/'), route.target))
            .header(HOST, self.authority())
            .header(ACCEPT_ENCODING, "identity");
        if route.api.is_some() {
            request = request.method(Method::POST).header(CONTENT_TYPE, "application/json");
        }
        if let Some(key) = &self.provider.key {
            request = match route.vendor {
                Vendor::Anthropic => request.header("x-api-key", &key.0),
                Vendor::Google => request.header("x-goog-api-key", &key.0),
                Vendor::OpenAi => request.header(AUTHORIZATION, format!("Bearer {}", key.0)),
            };
        }
        let mut request = request.body(Full::from(body))?;
        request.headers_mut().extend(headers);
        Ok(request)
    }
}

async fn handshake<S>(stream: S) -> io::Result<Sender>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let (sender, connection) =
        Builder::new().handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    // The task ends when the sender and the reply are dropped; its errors reach whichever is in use.
    tokio::spawn(connection);
    Ok(sender)
}
