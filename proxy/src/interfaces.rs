//! This host's own addresses. A public one still leads to whatever listens here.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use ipnet::IpNet;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

/// Addresses come and go during an attempt, but listing them for each connection would be slow.
const FRESH_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct HostAddresses(Mutex<Option<(Instant, Arc<[IpNet]>)>>);

impl HostAddresses {
    pub(crate) fn get(&self) -> io::Result<Arc<[IpNet]>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, ranges)) = known.as_ref().filter(|(read, _)| read.elapsed() < FRESH_FOR) {
            return Ok(ranges.clone());
        }
        let ranges: Arc<[IpNet]> = getifaddrs()?.filter_map(local_range).collect();
        *known = Some((Instant::now(), ranges.clone()));
        Ok(ranges)
    }
}

fn local_range(interface: InterfaceAddress) -> Option<IpNet> {
    let address = ip(interface.address?)?;
    // On a loopback device, Linux answers for the whole of an IPv4 prefix.
    if address.is_ipv4() && interface.flags.contains(InterfaceFlags::IFF_LOOPBACK) {
        return IpNet::with_netmask(address, ip(interface.netmask?)?).ok();
    }
    Some(address.into())
}

fn ip(socket: SockaddrStorage) -> Option<IpAddr> {
    let v4 = socket.as_sockaddr_in().map(|socket| socket.ip().into());
    v4.or_else(|| socket.as_sockaddr_in6().map(|socket| socket.ip().into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_whole_prefix_of_a_loopback_device_is_the_hosts_own() {
        sealed::enter();
        let host_addresses = super::HostAddresses::default().get().unwrap();
        let is_own = |address: &str| {
            host_addresses
                .iter()
                .any(|range| range.contains(&address.parse::<std::net::IpAddr>().unwrap()))
        };
        assert!(is_own("203.0.113.77"));
        assert!(!is_own("198.51.100.77"));
    }
}
