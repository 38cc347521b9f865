//! The Unix socket and the TLS port.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use attempt::{Error, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use store::Role;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::api::{self, Peer};
use crate::drained_body::DrainedBody;
use crate::error::cannot;
use crate::host::Host;

const CROWDED: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 5\r\nconnection: close\r\n\
    content-length: 0\r\n\r\n";
const HANDSHAKE: Duration = Duration::from_secs(10);
const HEADERS: Duration = Duration::from_secs(30);
/// How long requests in flight get once the daemon has drained.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Listeners {
    socket: UnixListener,
    file: SocketFile,
    port: Option<TcpListener>,
}

pub(crate) struct Server {
    stop: watch::Sender<()>,
    file: SocketFile,
}

/// Dropping it deletes the socket.
type SocketFile = Box<dyn Send + Sync>;

impl Listeners {
    pub(crate) async fn bind(host: &Host) -> Result<Self> {
        let api = &host.runner().config().api;
        let mut port = None;
        if let Some(address) = api.listen {
            let listener = monitor_client::listen_on_port(address).and_then(|listener| {
                listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener))
            });
            port = Some(listener.map_err(cannot(format!("listen on {address}")))?);
        }
        let listening = monitor_client::listen_on_socket(&api.socket, api.socket_group.clone());
        let adopted = listening.and_then(|(socket, file)| {
            socket.set_nonblocking(true).and_then(|()| Ok((UnixListener::from_std(socket)?, file)))
        });
        let (socket, file) = adopted.map_err(|cause| match cause.kind() {
            ErrorKind::InvalidInput => Error::Invalid(cause.to_string()),
            _ => cannot(format!("listen on api.socket {}", api.socket.display()))(cause),
        })?;
        Ok(Self { socket, file, port })
    }

    pub(crate) fn start(self, host: &Arc<Host>) -> Server {
        let Self { socket, file, port } = self;
        let stop = watch::Sender::new(());
        tokio::spawn(serve_socket(socket, host.clone(), stop.subscribe()));
        if let Some(port) = port {
            tokio::spawn(serve_port(port, host.clone(), stop.subscribe()));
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

/// An admin gets in however many others are connected.
async fn serve_socket(socket: UnixListener, host: Arc<Host>, mut stop: watch::Receiver<()>) {
    let router = api::router(&host, false);
    let [for_all, for_admins] =
        [1, 8].map(|part| Arc::new(Semaphore::new(host.max_connections / part)));
    while let Some((stream, _)) = next(&mut stop, || socket.accept()).await {
        let Ok(uid) = stream.peer_cred().map(|peer| peer.uid()) else { continue };
        let is_admin = host.access().users.get(&uid).is_some_and(|user| user.role == Role::Admin);
        let spare = || for_admins.clone().try_acquire_owned().ok().filter(|_| is_admin);
        let Some(permit) = for_all.clone().try_acquire_owned().ok().or_else(spare) else {
            let _ = rustix::io::write(&stream, CROWDED);
            continue;
        };
        let (router, stop) = (router.clone(), stop.clone());
        tokio::spawn(async move {
            serve_connection(stream, Peer::Local(uid), router, stop).await;
            drop(permit);
        });
    }
}

/// Nothing can be said before a handshake, so a caller beyond the limit waits.
async fn serve_port(port: TcpListener, host: Arc<Host>, mut stop: watch::Receiver<()>) {
    let (router, permits) =
        (api::router(&host, true), Arc::new(Semaphore::new(host.max_connections)));
    let accept = || async { Ok((permits.clone().acquire_owned().await, port.accept().await?.0)) };
    while let Some((permit, stream)) = next(&mut stop, accept).await {
        let _ = stream.set_nodelay(true);
        let Some(tls) = host.access().tls.clone() else { continue };
        let (handshake, router, stop) = (tls.accept(stream), router.clone(), stop.clone());
        tokio::spawn(async move {
            if let Ok(Ok(stream)) = timeout(HANDSHAKE, handshake).await {
                serve_connection(stream, Peer::Remote, router, stop).await;
            }
            drop(permit);
        });
    }
}

/// The next connection. `None` when the daemon stops.
async fn next<T, F: Future<Output = std::io::Result<T>>>(
    stop: &mut watch::Receiver<()>,
    accept: impl Fn() -> F,
) -> Option<T> {
    let accepted = async move {
        loop {
            match accept().await {
                Ok(connection) => return connection,
                Err(error) => tracing::warn!(%error, "cannot accept a connection"),
            }
            sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        accepted = accepted => Some(accepted),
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
