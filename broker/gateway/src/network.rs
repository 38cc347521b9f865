//! HTTP connections to servers that the operator has named.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::body::Body;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::Url;

/// For the dial and the handshake. A model may then think for as long as it likes.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Many servers close an idle connection after 5 s.
pub const REUSE_WITHIN: Duration = Duration::from_secs(4);

type Dialling = Pin<Box<dyn Future<Output = io::Result<TcpStream>> + Send>>;

/// The way out.
pub struct Network {
    dial: Box<dyn Fn(String, u16) -> Dialling + Send + Sync>,
    build_tls: Box<dyn Fn() -> io::Result<Arc<ClientConfig>> + Send + Sync>,
    tls: OnceLock<TlsConnector>,
}

impl Network {
    /// `dial` gets the host of a configured URL (a name, or an address with no brackets) and its
    /// port, never anything that the agent chose. `tls` is called at the first `https` call.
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

    pub async fn dial(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        (self.dial)(host.to_owned(), port).await
    }

    pub async fn connect<B>(&self, url: &Url) -> io::Result<SendRequest<B>>
    where
        B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let connect = async {
            let stream = self.dial(host, url.port_or_known_default().unwrap_or_default()).await?;
            stream.set_nodelay(true)?;
            if url.scheme() == "http" {
                return handshake(stream).await;
            }
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            handshake(self.tls()?.connect(name, stream).await?).await
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connect).await?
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

async fn handshake<S, B>(stream: S) -> io::Result<SendRequest<B>>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let (sender, connection) =
        Builder::new().handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    // The task ends when the sender and the reply are dropped; its errors reach whichever is in use.
    tokio::spawn(connection);
    Ok(sender)
}

/// An error with all its causes, on one line.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&cause| cause.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
