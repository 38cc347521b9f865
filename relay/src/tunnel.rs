//! Carrying both directions of one connection.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rustix::net::{RecvFlags, Shutdown, recv, shutdown};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::task::coop::consume_budget;

use crate::pipes::Pipe;

/// How long the surviving peer of a broken tunnel has to read what was already sent to it.
const LINGER: Duration = Duration::from_secs(2);
/// How much more that peer may send meanwhile. Without a bound, a download that its client has
/// given up would run on at full speed, uncounted.
const LINGER_BYTES: usize = 8 << 20;
const COPY_BYTES: usize = 32 * 1024;

/// Bytes delivered in each direction. The caller owns it, so it outlives a cancelled tunnel.
#[derive(Debug, Default)]
pub struct Traffic {
    /// To the server.
    pub up: AtomicU64,
    /// To the client.
    pub down: AtomicU64,
}

/// A tunnel ended because a socket failed, most often by a reset.
#[derive(Debug, PartialEq, Eq)]
pub struct Reset;

/// Which socket ended a direction by failing.
#[derive(Clone, Copy, PartialEq)]
enum Broken {
    Source,
    Sink,
}

/// Sends `head` to the server, then carries bytes both ways until both directions have ended.
///
/// Each direction passes its end-of-file on by itself, and silence never ends a tunnel.
pub async fn tunnel(
    client: &TcpStream,
    server: &TcpStream,
    head: Vec<u8>,
    traffic: &Traffic,
) -> Result<(), Reset> {
    let mut up = pin!(carry(head, client, server, &traffic.up));
    let mut down = pin!(carry(Vec::new(), server, client, &traffic.down));
    let (first, other) = tokio::select! {
        end = &mut up => (end, down),
        end = &mut down => (end, up),
    };
    // The other direction writes to this one's source, so it has no future once that has failed.
    let second = if first == Err(Broken::Source) { first } else { other.await };
    if first.and(second).is_err() {
        // Closing a socket with unread input resets it, which throws away its unsent output.
        let drained = async { tokio::join!(discard(client), discard(server)) };
        let _ = tokio::time::timeout(LINGER, drained).await;
        return Err(Reset);
    }
    Ok(())
}

async fn carry(
    head: Vec<u8>,
    source: &TcpStream,
    sink: &TcpStream,
    count: &AtomicU64,
) -> Result<(), Broken> {
    let end = async {
        send(head, sink, count).await.map_err(|_| Broken::Sink)?;
        pump(source, sink, count).await
    };
    let end = end.await;
    let _ = shutdown(sink, Shutdown::Write);
    end
}

async fn send(bytes: Vec<u8>, sink: &TcpStream, count: &AtomicU64) -> io::Result<()> {
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let sent = sink.async_io(Interest::WRITABLE, || Ok(rustix::io::write(sink, rest)?)).await?;
        count.fetch_add(sent as u64, Relaxed);
        rest = &rest[sent..];
    }
    Ok(())
}

async fn pump(source: &TcpStream, sink: &TcpStream, count: &AtomicU64) -> Result<(), Broken> {
    loop {
        consume_budget().await;
        source.readable().await.map_err(|_| Broken::Source)?;
        // Waiting for a pipe would let stalled tunnels block the others, so those without one copy.
        let Some(mut pipe) = Pipe::borrow() else {
            let mut bytes = Vec::with_capacity(COPY_BYTES);
            if at_end(source.try_read_buf(&mut bytes))? {
                return Ok(());
            }
            send(bytes, sink, count).await.map_err(|_| Broken::Sink)?;
            continue;
        };
        if at_end(source.try_io(Interest::READABLE, || pipe.fill(source)))? {
            return Ok(());
        }
        while !pipe.is_empty() {
            let sent = sink.async_io(Interest::WRITABLE, || pipe.drain(sink)).await;
            count.fetch_add(sent.map_err(|_| Broken::Sink)? as u64, Relaxed);
        }
    }
}

fn at_end(read: io::Result<usize>) -> Result<bool, Broken> {
    match read {
        Ok(bytes) => Ok(bytes == 0),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
        Err(_) => Err(Broken::Source),
    }
}

async fn discard(socket: &TcpStream) {
    let read = || Ok(recv(socket, &mut [0; COPY_BYTES], RecvFlags::empty())?.0);
    let mut discarded = 0;
    while discarded < LINGER_BYTES
        && let Ok(length @ 1..) = socket.async_io(Interest::READABLE, read).await
    {
        discarded += length;
        consume_budget().await;
    }
}
