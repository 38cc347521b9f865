//! Listeners, and the relay from a port in one network namespace to a port in another.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::{Traffic, tunnel};

/// The pause after the process ran out of descriptors or memory.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// Registers a listener with the current runtime. Its connections inherit `TCP_NODELAY`.
pub fn adopt(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    rustix::net::sockopt::set_tcp_nodelay(&listener, true)?;
    TcpListener::from_std(listener)
}

/// The next connection. A failure to accept concerns one client or passes, so it is waited out.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

/// Relays every connection on `listeners` to `target`, on the calling thread, until `control` ends.
///
/// `target` is dialled from the caller's network namespace, wherever the listeners were made.
/// A connection beyond `max_connections` at once is closed.
pub fn serve(
    control: UnixStream,
    listeners: Vec<std::net::TcpListener>,
    target: SocketAddr,
    max_connections: usize,
) -> io::Result<()> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    runtime.block_on(async {
        let slots = Arc::new(Semaphore::new(max_connections));
        for listener in listeners {
            tokio::spawn(forward_all(adopt(listener)?, target, slots.clone()));
        }
        control.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(control)?.read(&mut [0]).await.map(drop)
    })
}

async fn forward_all(listener: TcpListener, target: SocketAddr, slots: Arc<Semaphore>) {
    loop {
        let client = accept(&listener).await;
        let Ok(slot) = slots.clone().try_acquire_owned() else { continue };
        tokio::spawn(async move {
            if let Ok(server) = TcpStream::connect(target).await {
                let _ = server.set_nodelay(true);
                let _ = tunnel(&client, &server, Vec::new(), &Traffic::default()).await;
            }
            drop(slot);
        });
    }
}
