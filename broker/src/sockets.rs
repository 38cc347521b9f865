//! Where the broker is found from inside an attempt.
//!
//! Each attempt has a network namespace of its own, so these never clash. The ports are ones that
//! projects' own tests are unlikely to want, and lie below the ephemeral range.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use proxy::Listeners;

/// For `HTTPS_PROXY`.
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 29443);
/// For clients that ignore that variable. Root redirects their connections to port 443 here.
pub const DIRECT_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 29446);
/// For the attempt's `/etc/resolv.conf`.
pub const DNS_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 53), 53);
/// With [`MCP_PATH`], for `RUNNERD_MCP_URL`.
pub const MCP_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 29444);
pub const MCP_PATH: &str = "/mcp";
/// An abstract name, which belongs to the network namespace and needs no file or variable.
pub const MCP_SOCKET: &str = "runnerd/mcp";
pub const GATEWAY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 29445);

/// The listeners of one attempt.
#[derive(Debug)]
pub struct Sockets {
    pub egress: Listeners,
    pub mcp_http: TcpListener,
    pub mcp_lines: UnixListener,
    pub gateway: Option<TcpListener>,
}

impl Sockets {
    /// Binds them in the calling thread's network namespace, which must be the attempt's.
    pub fn bind(with_gateway: bool) -> io::Result<Self> {
        Ok(Self {
            egress: Listeners {
                connect: relay::bind(PROXY_ADDRESS)?,
                direct: relay::bind(DIRECT_ADDRESS)?,
                dns_udp: UdpSocket::bind(DNS_ADDRESS)?,
                dns_tcp: TcpListener::bind(DNS_ADDRESS)?,
            },
            mcp_http: TcpListener::bind(MCP_ADDRESS)?,
            mcp_lines: UnixListener::bind_addr(&mcp_socket()?)?,
            gateway: with_gateway.then(|| TcpListener::bind(GATEWAY_ADDRESS)).transpose()?,
        })
    }

    /// Takes port 443 of every address itself, where nothing redirects to [`DIRECT_ADDRESS`].
    pub fn hold_https_port(&mut self) -> io::Result<()> {
        self.egress.direct = relay::bind((Ipv4Addr::UNSPECIFIED, proxy::HTTPS_PORT))?;
        Ok(())
    }

    /// The descriptors, to be passed to another process in this order.
    pub fn into_fds(self) -> Vec<OwnedFd> {
        let Self { egress, mcp_http, mcp_lines, gateway } = self;
        let Listeners { connect, direct, dns_udp, dns_tcp } = egress;
        let mut fds = vec![
            connect.into(),
            direct.into(),
            dns_udp.into(),
            dns_tcp.into(),
            mcp_http.into(),
            mcp_lines.into(),
        ];
        fds.extend(gateway.map(OwnedFd::from));
        fds
    }

    /// Undoes [`Sockets::into_fds`]. `None` means too few.
    pub fn from_fds(fds: impl IntoIterator<Item = OwnedFd>) -> Option<Self> {
        let mut fds = fds.into_iter();
        Some(Self {
            egress: Listeners {
                connect: fds.next()?.into(),
                direct: fds.next()?.into(),
                dns_udp: fds.next()?.into(),
                dns_tcp: fds.next()?.into(),
            },
            mcp_http: fds.next()?.into(),
            mcp_lines: fds.next()?.into(),
            gateway: fds.next().map(Into::into),
        })
    }
}

pub(crate) fn mcp_socket() -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(MCP_SOCKET)
}
