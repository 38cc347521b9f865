//! Reaching a provider: the proxy, TLS, and the one connection that is kept between calls.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tower_service::Service;

use crate::config::Config;
use crate::failure::{Failure, Kind};
use crate::model::{Format, Model};

const CONNECT_TIME: Duration = Duration::from_secs(30);
/// A router may forget a connection that is idle for longer, and tell neither end.
const IDLE_TIME: Duration = Duration::from_secs(60);
const KEEPALIVE: Duration = Duration::from_secs(15);

pub(crate) struct Connection {
    uri: Uri,
    sender: SendRequest<Full<Bytes>>,
}

#[derive(Default)]
pub(crate) struct Pool {
    /// With the time of its last use, by a clock that runs while a laptop sleeps.
    idle: Mutex<Option<(Connection, SystemTime)>>,
    tls: OnceLock<TlsConnector>,
}

impl Pool {
    /// Posts `body`, and waits for the head of the response. No redirect is followed.
    pub(crate) async fn send(
        &self,
        model: &Model,
        body: &Bytes,
        config: &Config,
    ) -> Result<(Response<Incoming>, Connection), Failure> {
        let idle = self.idle.lock().ok().and_then(|mut idle| idle.take());
        if let Some((mut connection, since)) = idle
            && connection.uri == model.uri
            && since.elapsed().is_ok_and(|idle| idle < IDLE_TIME)
            && connection.sender.is_ready()
            // Nothing reads the socket between calls, so only now do we learn that it was closed.
            && let Ok(response) = connection.sender.send_request(request(model, body)?).await
        {
            return Ok((response, connection));
        }
        let connecting = tokio::time::timeout(CONNECT_TIME, self.connect(model, config));
        let mut sender = connecting.await.map_err(|cause| unreachable(model, &cause))??;
        let response = sender.send_request(request(model, body)?).await.map_err(Failure::broken)?;
        Ok((response, Connection { uri: model.uri.clone(), sender }))
    }

    pub(crate) async fn keep(&self, connection: Connection) {
        // The connection's task gets a turn, in which to see that the response is over.
        tokio::task::yield_now().await;
        if let Ok(mut idle) = self.idle.lock() {
            *idle = Some((connection, SystemTime::now()));
        }
    }

    async fn connect(
        &self,
        model: &Model,
        config: &Config,
    ) -> Result<SendRequest<Full<Bytes>>, Failure> {
        let stream = dial(model).await?;
        if model.uri.scheme_str() == Some("http") {
            return handshake(stream).await;
        }
        let host = model.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let insecure = |kind, cause: &dyn std::error::Error| {
            Failure::caused(kind, &format!("cannot secure the connection to {host}"), cause)
        };
        let name = ServerName::try_from(host).map_err(|cause| insecure(Kind::Lasting, &cause))?;
        match self.tls(config)?.connect(name.to_owned(), stream).await {
            Ok(stream) => handshake(stream).await,
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                Err(insecure(Kind::Lasting, &cause))
            }
            Err(cause) => Err(insecure(Kind::Transient, &cause)),
        }
    }

    fn tls(&self, config: &Config) -> Result<&TlsConnector, Failure> {
        if let Some(connector) = self.tls.get() {
            return Ok(connector);
        }
        #[allow(deprecated, reason = "ring is our one provider")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| Failure::caused(Kind::Lasting, "cannot set up TLS", &cause))?
            .with_root_certificates(roots(config)?)
            .with_no_client_auth();
        tls.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(self.tls.get_or_init(|| Arc::new(tls).into()))
    }
}

/// The system's folder repeats its bundle in a hundred files, so it is read only if it is named.
fn roots(config: &Config) -> Result<RootCertStore, Failure> {
    let bundle = config.variable("SSL_CERT_FILE").map(PathBuf::from).or_else(ca_roots::system_file);
    let mut roots = RootCertStore::empty();
    if let Some(bundle) = &bundle {
        roots.add_parsable_certificates(ca_roots::read(bundle).map_err(Failure::lasting)?);
    }
    if bundle.is_none() || config.variable("SSL_CERT_DIR").is_some() {
        roots.add_parsable_certificates(ca_roots::system());
    }
    match roots.is_empty() {
        false => Ok(roots),
        true => Err(Failure::lasting(
            "no certificate authority is known; install ca-certificates or set SSL_CERT_FILE",
        )),
    }
}

async fn dial(model: &Model) -> Result<TcpStream, Failure> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE));
    connector.set_keepalive_interval(Some(KEEPALIVE));
    let uri = model.uri.clone();
    let stream = match &model.proxy {
        None => connector.call(uri).await.map_err(|cause| unreachable(model, &cause))?,
        Some(proxy) => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
            if let Some(password) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(password.clone());
            }
            tunnel.call(uri).await.map_err(|cause| unreachable(model, &cause))?
        }
    };
    Ok(stream.into_inner())
}

async fn handshake<S>(stream: S) -> Result<SendRequest<Full<Bytes>>, Failure>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let (sender, task) = http1::handshake(TokioIo::new(stream)).await.map_err(Failure::broken)?;
    // It ends when the sender and the response are dropped. Its errors reach whichever is in use.
    tokio::spawn(task);
    Ok(sender)
}

fn request(model: &Model, body: &Bytes) -> Result<Request<Full<Bytes>>, Failure> {
    let mut request = Request::post(model.uri.path())
        .header(HOST, authority(&model.uri))
        .header(USER_AGENT, concat!("runnerd/", env!("CARGO_PKG_VERSION")))
        .header(CONTENT_TYPE, "application/json")
        .header(ACCEPT, "text/event-stream, application/json");
    if model.format == Format::Anthropic {
        request = request.header("anthropic-version", "2023-06-01");
    }
    request = match (&model.key, model.format) {
        (None, _) => request,
        (Some(key), Format::Anthropic) => request.header("x-api-key", key),
        (Some(key), Format::OpenAi) => request.header(AUTHORIZATION, format!("Bearer {key}")),
    };
    let malformed = |cause| Failure::caused(Kind::Lasting, "cannot make the request", &cause);
    request.body(Full::new(body.clone())).map_err(malformed)
}

fn authority(uri: &Uri) -> &str {
    uri.authority().map_or("", |authority| authority.as_str())
}

fn unreachable(model: &Model, cause: &dyn std::error::Error) -> Failure {
    let mut what = format!("cannot connect to {}", authority(&model.uri));
    if let Some(proxy) = &model.proxy {
        what = format!("{what} through the proxy {}", authority(proxy.uri()));
    }
    let first_cause = std::iter::successors(Some(cause), |&cause| cause.source()).last();
    Failure::caused(Kind::Unreachable, &what, first_cause.unwrap_or(cause))
}
