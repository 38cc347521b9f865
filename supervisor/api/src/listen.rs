//! The Unix socket and the TLS port.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use attempt::config::Api;
use attempt::{Error, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nix::unistd::User;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use store::Role;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::api::{self, Caller, Peer};
use crate::drained_body::DrainedBody;
use crate::error::cannot;
use crate::host::Host;

/// For each listener, so that a crowd on the port cannot shut an operator out of the socket.
const MAX_CONNECTIONS: usize = 2048;
const HANDSHAKE: Duration = Duration::from_secs(10);
const HEADERS: Duration = Duration::from_secs(30);
/// How long requests in flight get once the daemon has drained.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Listeners {
    socket: UnixListener,
    file: SocketFile,
    users: HashMap<u32, Caller>,
    port: Option<(TcpListener, TlsAcceptor)>,
}

pub(crate) struct Server {
    stop: watch::Sender<()>,
    file: SocketFile,
}

/// Dropping it deletes the socket.
type SocketFile = Box<dyn Send + Sync>;

impl Listeners {
    pub(crate) async fn bind(host: &Host) -> Result<Self> {
        let api = &host.runner.config().api;
        let users = users(api)?;
        let mut port = None;
        if let (Some(address), Some(certificate), Some(key)) =
            (api.listen, &api.tls_cert, &api.tls_key)
        {
            let tls = tls(certificate, key)?;
            let listener = monitor_client::listen_on_port(address).and_then(|listener| {
                listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener))
            });
            port = Some((listener.map_err(cannot(format!("listen on {address}")))?, tls));
        }
        let listening = monitor_client::listen_on_socket(&api.socket, api.socket_group.clone());
        let adopted = listening.and_then(|(socket, file)| {
            socket.set_nonblocking(true).and_then(|()| Ok((UnixListener::from_std(socket)?, file)))
        });
        let (socket, file) = adopted.map_err(|cause| match cause.kind() {
            ErrorKind::InvalidInput => Error::Invalid(cause.to_string()),
            _ => cannot(format!("listen on api.socket {}", api.socket.display()))(cause),
        })?;
        Ok(Self { socket, file, users, port })
    }

    pub(crate) fn start(self, host: &Arc<Host>) -> Server {
        let Self { socket, file, users, port } = self;
        let stop = watch::Sender::new(());
        tokio::spawn(serve_socket(socket, users, api::router(host, false), stop.subscribe()));
        if let Some((port, tls)) = port {
            tokio::spawn(serve_port(port, tls, api::router(host, true), stop.subscribe()));
        }
        Server { stop, file }
    }
}

impl Server {
    pub(crate) async fn stop(self) {
        self.stop.send_replace(());
        let _ = timeout(GRACE, self.stop.closed()).await;
        drop(self.file);
    }
}

async fn serve_socket(
    socket: UnixListener,
    users: HashMap<u32, Caller>,
    router: Router,
    mut stop: watch::Receiver<()>,
) {
    let permits = Arc::new(Semaphore::new(max_connections()));
    while let Some(((stream, _), permit)) = next(&permits, &mut stop, || socket.accept()).await {
        let Ok(uid) = stream.peer_cred().map(|peer| peer.uid()) else { continue };
        let peer = Peer::Local { uid, caller: users.get(&uid).cloned() };
        let (router, stop) = (router.clone(), stop.clone());
        tokio::spawn(async move {
            serve_connection(stream, peer, router, stop).await;
            drop(permit);
        });
    }
}

async fn serve_port(
    port: TcpListener,
    tls: TlsAcceptor,
    router: Router,
    mut stop: watch::Receiver<()>,
) {
    let permits = Arc::new(Semaphore::new(max_connections()));
    while let Some(((stream, _), permit)) = next(&permits, &mut stop, || port.accept()).await {
        let _ = stream.set_nodelay(true);
        let (handshake, router, stop) = (tls.accept(stream), router.clone(), stop.clone());
        tokio::spawn(async move {
            if let Ok(Ok(stream)) = timeout(HANDSHAKE, handshake).await {
                serve_connection(stream, Peer::Remote, router, stop).await;
            }
            drop(permit);
        });
    }
}

/// Callers, who need no token to connect, must leave descriptors for the attempts.
fn max_connections() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    limit.map_or(MAX_CONNECTIONS, |limit| MAX_CONNECTIONS.min(limit as usize / 4))
}

/// The next connection, once there is room for it. `None` when the daemon stops.
async fn next<T, F: Future<Output = std::io::Result<T>>>(
    permits: &Arc<Semaphore>,
    stop: &mut watch::Receiver<()>,
    accept: impl Fn() -> F,
) -> Option<(T, OwnedSemaphorePermit)> {
    let accepted = async move {
        let permit = permits.clone().acquire_owned().await.ok()?;
        loop {
            match accept().await {
                Ok(connection) => return Some((connection, permit)),
                Err(error) => tracing::warn!(%error, "cannot accept a connection"),
            }
            sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        accepted = accepted => accepted,
        _ = stop.changed() => None,
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    router: Router,
    mut stop: watch::Receiver<()>,
) {
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(peer.clone());
        routes.call(request.map(DrainedBody::new))
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADERS).max_buf_size(64 << 10);
    let mut connection =
        std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stop.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

fn users(api: &Api) -> Result<HashMap<u32, Caller>> {
    let mut users = HashMap::new();
    for (name, &role) in &api.users {
        let uid = name.parse().ok().or_else(|| Some(User::from_name(name).ok()??.uid.as_raw()));
        let uid =
            uid.ok_or_else(|| Error::Invalid(format!("api.users: there is no user {name:?}")))?;
        users.insert(uid, Caller { name: format!("user:{name}"), role });
    }
    users.insert(0, Caller { name: "root".into(), role: Role::Admin });
    Ok(users)
}

/// Whether the daemon could serve with these as `api.tls_cert` and `api.tls_key`.
pub fn check_certificate(certificate: &Path, key: &Path) -> Result<()> {
    tls(certificate, key).map(drop)
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is our one provider")]
fn tls(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let wrong = |setting: &str, path: &Path, cause: String| {
        Error::Invalid(format!("cannot use api.{setting} {} as PEM: {cause}", path.display()))
    };
    let read = |path| monitor_client::read(path).map_err(pem::Error::Io);
    let chain = read(certificate).and_then(|pem| CertificateDer::pem_slice_iter(&pem).collect());
    let chain = chain.map_err(|cause| wrong("tls_cert", certificate, cause.to_string()))?;
    let private = read(key)
        .and_then(|pem| PrivateKeyDer::from_pem_slice(&pem))
        .map_err(|cause| wrong("tls_key", key, cause.to_string()))?;
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private))
            .map_err(|cause| {
                Error::Invalid(format!("cannot use api.tls_cert with api.tls_key: {cause}"))
            })?;
    Ok(Arc::new(config).into())
}
