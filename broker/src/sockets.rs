//! Where the broker is found from inside an attempt.
//!
//! Each attempt has a network namespace of its own, so these never clash. The ports are ones that
//! projects' own tests are unlikely to want, and lie below the ephemeral range.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use monitor_client::Endpoint;
use proxy::Listeners;

/// For `HTTPS_PROXY`.
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 29443);
/// For clients that ignore that variable. The monitor redirects their connections to port 443 here.
pub const DIRECT_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 29446);
/// For the attempt's `/etc/resolv.conf`.
pub const DNS_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 53), 53);
/// With [`MCP_PATH`], for `RUNNERD_MCP_URL`.
pub const MCP_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 29444);
pub const MCP_PATH: &str = "/mcp";
/// An abstract name, which belongs to the network namespace and needs no file or variable.
pub const MCP_SOCKET: &str = "runnerd/mcp";
pub const GATEWAY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 29445);
const FIRST_UPSTREAM_PORT: u16 = 29500;

/// `index` is the upstream's place among those that the baseline declares.
pub fn upstream_address(index: usize) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::LOCALHOST, FIRST_UPSTREAM_PORT + index as u16)
}

/// The listeners of one attempt.
#[derive(Debug)]
pub struct Sockets {
    pub egress: Listeners,
    pub mcp_http: TcpListener,
    pub mcp_lines: UnixListener,
    pub upstreams: Vec<TcpListener>,
    pub gateway: Option<TcpListener>,
    /// To the supervisor, for the lines of a recording. In a replay, the earlier ones come by it first.
    pub recording: Option<UnixStream>,
}

impl Sockets {
    /// What to open in the attempt's network namespace. The first is [`Listeners::direct`].
    pub fn endpoints(upstreams: usize, with_gateway: bool) -> Vec<Endpoint> {
        let tcp = |address: SocketAddrV4| Endpoint::Tcp(address.into());
        let mut all = vec![
            tcp(DIRECT_ADDRESS),
            tcp(PROXY_ADDRESS),
            Endpoint::Udp(DNS_ADDRESS.into()),
            tcp(DNS_ADDRESS),
            tcp(MCP_ADDRESS),
            Endpoint::Unix(MCP_SOCKET.into()),
        ];
        all.extend((0..upstreams).map(upstream_address).map(tcp));
        all.extend(with_gateway.then(|| tcp(GATEWAY_ADDRESS)));
        all
    }

    /// Port 443 of every address. It takes the first place where nothing redirects to that.
    pub fn https_port() -> Endpoint {
        Endpoint::Tcp((Ipv4Addr::UNSPECIFIED, proxy::HTTPS_PORT).into())
    }

    /// From the sockets of [`Sockets::endpoints`], and then the recording's. `None` means too few.
    pub fn from_fds(fds: impl IntoIterator<Item = OwnedFd>) -> Option<Self> {
        let mut fds = fds.into_iter().map(TcpListener::from).peekable();
        let is_upstream =
            |it: &TcpListener| it.local_addr().is_ok_and(|at| at.port() >= FIRST_UPSTREAM_PORT);
        Some(Self {
            egress: Listeners {
                direct: fds.next()?,
                connect: fds.next()?,
                dns_udp: OwnedFd::from(fds.next()?).into(),
                dns_tcp: fds.next()?,
            },
            mcp_http: fds.next()?,
            mcp_lines: OwnedFd::from(fds.next()?).into(),
            upstreams: std::iter::from_fn(|| fds.next_if(is_upstream)).collect(),
            gateway: fds.next(),
            recording: fds.next().map(|socket| OwnedFd::from(socket).into()),
        })
    }
}

pub(crate) fn mcp_socket() -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(MCP_SOCKET)
}
