//! All that the network probe could reach if confinement failed: two sockets on the host's loopback.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(super) struct Listeners {
    port: TcpListener,
    names: UdpSocket,
    pub(super) port_number: u16,
    pub(super) name_server: SocketAddr,
}

#[derive(Default)]
pub(super) struct Heard {
    pub(super) connections: usize,
    queries: Vec<u8>,
}

impl Heard {
    pub(super) fn was_asked_for(&self, label: &str) -> bool {
        String::from_utf8_lossy(&self.queries).to_lowercase().contains(label)
    }
}

impl Listeners {
    pub(super) fn new() -> io::Result<Self> {
        let any = (Ipv4Addr::LOCALHOST, 0);
        let (port, names) = (TcpListener::bind(any)?, UdpSocket::bind(any)?);
        port.set_nonblocking(true)?;
        names.set_read_timeout(Some(Duration::from_millis(10)))?;
        let (port_number, name_server) = (port.local_addr()?.port(), names.local_addr()?);
        Ok(Self { port, names, port_number, name_server })
    }

    /// Hangs up on every connection, and denies every name, while `work` runs.
    pub(super) fn during<T>(&self, work: impl FnOnce() -> T) -> (T, Heard) {
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let listening = scope.spawn(|| {
                let mut heard = Heard::default();
                loop {
                    let is_last = done.load(Ordering::SeqCst);
                    heard.connections += usize::from(self.port.accept().is_ok());
                    heard.queries.extend(self.deny_a_name());
                    if is_last {
                        return heard;
                    }
                }
            });
            let result = work();
            done.store(true, Ordering::SeqCst);
            (result, listening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    /// Sends a query back with the flags of "no such name", and returns it.
    fn deny_a_name(&self) -> Vec<u8> {
        let mut packet = [0; 512];
        let Ok((length, client)) = self.names.recv_from(&mut packet) else { return Vec::new() };
        packet[2..4].copy_from_slice(&[0x81, 0x83]);
        let _ = self.names.send_to(&packet[..length], client);
        packet[..length].into()
    }
}
