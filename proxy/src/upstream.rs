//! Reaching an origin through the operator's own proxy.

use std::{fmt, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::Request;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use url::Url;

/// `egress.upstream_proxy`: an `http://` URL, with a user and password if the proxy wants them.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct UpstreamProxy(Url);

/// It leaves the value out, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "the upstream proxy must be an http:// URL with no path, like \"http://proxy.example.com:3128\""
)]
pub struct UpstreamProxyError;

impl UpstreamProxy {
    pub(crate) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.port().unwrap_or(80)
    }

    /// Asks the proxy at the other end of `stream` for a tunnel to `target`.
    pub(crate) async fn tunnel(&self, stream: TcpStream, target: &str) -> io::Result<TcpStream> {
        let mut request = Request::connect(target).header(HOST, target);
        if let Some(credentials) = self.credentials() {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        let accepted = async {
            match sender.send_request(request).await.map_err(io::Error::other)?.status() {
                status if status.is_success() => Ok(()),
                status => Err(io::Error::other(format!("the upstream proxy answered {status}"))),
            }
        };
        let released = async { connection.without_shutdown().await.map_err(io::Error::other) };
        let ((), parts) = tokio::try_join!(accepted, released)?;
        if !parts.read_buf.is_empty() {
            return Err(io::Error::other("the upstream proxy sent bytes before the client spoke"));
        }
        Ok(parts.io.into_inner())
    }

    fn credentials(&self) -> Option<String> {
        let pair = format!("{}:{}", self.0.username(), self.0.password().unwrap_or_default());
        let decoded: Vec<u8> = percent_decode_str(&pair).collect();
        (pair != ":").then(|| format!("Basic {}", STANDARD.encode(decoded)))
    }
}

impl TryFrom<String> for UpstreamProxy {
    type Error = UpstreamProxyError;

    fn try_from(text: String) -> Result<Self, UpstreamProxyError> {
        let url = Url::parse(&text).map_err(|_| UpstreamProxyError)?;
        let bare = url.scheme() == "http" && url.path() == "/" && url.query().is_none();
        bare.then_some(Self(url)).ok_or(UpstreamProxyError)
    }
}

impl From<UpstreamProxy> for String {
    fn from(proxy: UpstreamProxy) -> Self {
        proxy.0.into()
    }
}

impl fmt::Debug for UpstreamProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}:{}", self.host(), self.port())
    }
}
