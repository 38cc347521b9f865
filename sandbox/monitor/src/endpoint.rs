//! A socket to be made in some network namespace.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixListener};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Past the usual 128 waiting clients, each would stall for a second.
const BACKLOG: i32 = 1024;

#[derive(Serialize, Deserialize)]
pub enum Endpoint {
    Tcp(SocketAddr),
    Udp(SocketAddr),
    /// A listener with an abstract name.
    Unix(String),
    /// A connection to this port of loopback.
    Connect(u16),
}

impl Endpoint {
    /// Makes it in the calling thread's namespace.
    pub fn open(&self) -> io::Result<OwnedFd> {
        Ok(match self {
            Self::Tcp(address) => {
                let listener = TcpListener::bind(address)?;
                rustix::net::listen(&listener, BACKLOG).map(|()| listener)?.into()
            }
            Self::Udp(address) => UdpSocket::bind(address)?.into(),
            Self::Unix(name) => {
                UnixListener::bind_addr(&net::SocketAddr::from_abstract_name(name)?)?.into()
            }
            Self::Connect(port) => {
                let address = (Ipv4Addr::LOCALHOST, *port).into();
                TcpStream::connect_timeout(&address, Duration::from_secs(1))?.into()
            }
        })
    }
}
