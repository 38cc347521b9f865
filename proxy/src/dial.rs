//! Looking names up and opening connections, from the host's side of the network.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, TokioResolver};
use policy::Hostname;
use rustix::net::sockopt;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::address::CheckedAddr;
use crate::{HTTPS_PORT, UpstreamProxy};

const LOOKUP_TIME: Duration = Duration::from_secs(15);
/// For one address. It covers three lost SYNs.
const CONNECT_TIME: Duration = Duration::from_secs(8);
/// For all the addresses of a name.
const DIAL_TIME: Duration = Duration::from_secs(30);
/// A peer that vanishes without closing is found after this long and the system's number of
/// unanswered probes, usually nine.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const CACHED_ANSWERS: u64 = 256;

/// The name servers and the upstream proxy. The resolver is built on first use.
pub struct Dialler {
    nameservers: Vec<SocketAddr>,
    upstream: Option<UpstreamProxy>,
    resolver: OnceCell<Box<TokioResolver>>,
    hosts: OnceLock<Hosts>,
    /// Even from its cache, the resolver takes a tenth of a new tunnel's time to answer.
    last: Mutex<Option<Answer>>,
}

struct Answer {
    name: String,
    addresses: Vec<IpAddr>,
    valid_until: Instant,
}

impl Dialler {
    pub(crate) fn new(nameservers: Vec<SocketAddr>, upstream: Option<UpstreamProxy>) -> Self {
        let (resolver, hosts, last) = Default::default();
        Self { nameservers, upstream, resolver, hosts, last }
    }

    /// Connects to a server that the operator configured, so **no address rule applies**.
    ///
    /// `host` is a name or a bare address. The upstream proxy is used unless that is loopback.
    pub async fn reach_trusted(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let (local, target) = match literal(host) {
            Some(ip) => (ip.is_loopback(), SocketAddr::new(ip, port).to_string()),
            None => (host == "localhost", format!("{host}:{port}")),
        };
        match &self.upstream {
            Some(upstream) if !local => self.through(upstream, &target).await,
            _ => self.reach_directly(host, port).await,
        }
    }

    /// The addresses of an allowed name, IPv4 first.
    pub(crate) async fn lookup(&self, host: &Hostname) -> io::Result<Vec<IpAddr>> {
        // The last dot keeps the system's search domains from turning it into another name.
        self.resolve(&format!("{host}.")).await
    }

    /// Connects to the first of `addresses` that answers.
    pub(crate) async fn dial(
        &self,
        addresses: &[CheckedAddr],
    ) -> io::Result<(TcpStream, CheckedAddr)> {
        first_to_answer(addresses, |address| async move {
            let target = SocketAddr::new(address.ip(), HTTPS_PORT);
            match &self.upstream {
                // Given the name, the proxy would resolve it again, to an unchecked address.
                Some(upstream) => Box::pin(self.through(upstream, &target.to_string())).await,
                None => connect(target).await,
            }
        })
        .await
    }

    async fn through(&self, upstream: &UpstreamProxy, target: &str) -> io::Result<TcpStream> {
        let stream =
            self.reach_directly(upstream.host(), upstream.port()).await.map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("reach the upstream proxy {upstream:?}: {error}"),
                )
            })?;
        timeout(CONNECT_TIME, upstream.tunnel(stream, target)).await?
    }

    async fn reach_directly(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let addresses = match literal(host) {
            Some(address) => vec![address],
            None => self.resolve(host).await?,
        };
        Ok(first_to_answer(&addresses, |address| connect((address, port).into())).await?.0)
    }

    /// What `/etc/hosts` has for a name, unless the operator chose the name servers.
    fn listed(&self, name: &str) -> Option<Vec<IpAddr>> {
        let name = Name::from_ascii(name).ok().filter(|_| self.nameservers.is_empty())?;
        let hosts = self.hosts.get_or_init(|| Hosts::from_system().unwrap_or_default());
        let find = |kind| hosts.lookup_static_host(&Query::query(name.clone(), kind));
        let found: Vec<_> = [RecordType::A, RecordType::AAAA].into_iter().flat_map(find).collect();
        let records = found.iter().flat_map(|lookup| lookup.answers());
        (!found.is_empty()).then(|| records.filter_map(|record| record.data.ip_addr()).collect())
    }

    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let last = || self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(answer) =
            last().as_ref().filter(|it| it.name == name && Instant::now() < it.valid_until)
        {
            return Ok(answer.addresses.clone());
        }
        // The resolver would still wait for a name server to answer for the other address family.
        if let Some(addresses) = self.listed(name) {
            return Ok(addresses);
        }
        let resolver = self.resolver.get_or_try_init(|| async { self.build_resolver() }).await?;
        let answer = timeout(LOOKUP_TIME, Box::pin(resolver.lookup_ip(name))).await?;
        let answer = answer.map_err(|error| match error.is_no_records_found() {
            true => io::Error::new(ErrorKind::NotFound, "the name has no address"),
            false => io::Error::other(error),
        })?;
        let mut addresses: Vec<IpAddr> = answer.iter().collect();
        addresses.sort_by_key(IpAddr::is_ipv6);
        let valid_until = answer.valid_until();
        *last() = Some(Answer { name: name.into(), addresses: addresses.clone(), valid_until });
        Ok(addresses)
    }

    fn build_resolver(&self) -> io::Result<Box<TokioResolver>> {
        let mut builder = if self.nameservers.is_empty() {
            TokioResolver::builder_tokio().map_err(|error| {
                io::Error::other(format!("read /etc/resolv.conf: {error}; set egress.nameservers"))
            })?
        } else {
            let config = ResolverConfig::from_name_servers(
                self.nameservers.iter().map(nameserver).collect(),
            );
            TokioResolver::builder_with_config(config, TokioRuntimeProvider::default())
        };
        builder.options_mut().use_hosts_file = ResolveHosts::Never;
        builder.options_mut().ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
        builder.options_mut().cache_size = CACHED_ANSWERS;
        builder.build().map(Box::new).map_err(io::Error::other)
    }
}

fn nameserver(address: &SocketAddr) -> NameServerConfig {
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    for connection in &mut server.connections {
        connection.port = address.port();
    }
    server
}

fn literal(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

async fn connect(target: SocketAddr) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_TIME, TcpStream::connect(target)).await??;
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, KEEPALIVE_IDLE)?;
    sockopt::set_tcp_keepintvl(&stream, KEEPALIVE_INTERVAL)?;
    Ok(stream)
}

async fn first_to_answer<A: Copy, F>(
    addresses: &[A],
    connect: impl Fn(A) -> F,
) -> io::Result<(TcpStream, A)>
where
    F: Future<Output = io::Result<TcpStream>>,
{
    let in_turn = async {
        // The first error is kept: later ones tend to say only that there is no IPv6 route.
        let mut first_error = None;
        for &address in addresses {
            match connect(address).await {
                Ok(stream) => return Ok((stream, address)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| ErrorKind::AddrNotAvailable.into()))
    };
    timeout(DIAL_TIME, in_turn).await?
}
