//! Which addresses may be dialled. The tables follow IANA's special-purpose address registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

const fn v4(octets: [u8; 4], prefix: u8) -> IpNet {
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix))
}

const fn v6(first: u16, second: u16, prefix: u8) -> IpNet {
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix))
}

/// What no operator can exempt: it leads to this host or its link, where cloud metadata lives.
const NEVER: &[IpNet] = &[
    v4([0, 0, 0, 0], 8),      // "this network"; Linux takes 0.0.0.0 for loopback
    v4([127, 0, 0, 0], 8),    // loopback
    v4([169, 254, 0, 0], 16), // link-local
    v6(0, 0, 96),             // unspecified, loopback, IPv4-compatible
    v6(0xfe80, 0, 10),        // link-local
];

/// Not globally routable. The few anycast services inside these blocks serve no HTTPS.
const SPECIAL: &[IpNet] = &[
    v4([10, 0, 0, 0], 8),       // private
    v4([100, 64, 0, 0], 10),    // carrier-grade NAT
    v4([168, 63, 129, 16], 32), // Azure's host agent, which only looks public
    v4([172, 16, 0, 0], 12),    // private
    v4([192, 0, 0, 0], 24),     // protocol assignments
    v4([192, 0, 2, 0], 24),     // documentation
    v4([192, 88, 99, 0], 24),   // 6to4 relays
    v4([192, 168, 0, 0], 16),   // private
    v4([198, 18, 0, 0], 15),    // benchmarking
    v4([198, 51, 100, 0], 24),  // documentation
    v4([203, 0, 113, 0], 24),   // documentation
    v4([224, 0, 0, 0], 3),      // multicast, reserved, broadcast
    v6(0, 0, 3),                // below global unicast: discard, local NAT64
    v6(0x2001, 0, 23),          // protocol assignments, Teredo among them
    v6(0x2001, 0xdb8, 32),      // documentation
    v6(0x2002, 0, 16),          // 6to4
    v6(0x3fff, 0, 20),          // documentation
    v6(0x4000, 0, 2),           // above global unicast: segment routing
    v6(0x8000, 0, 1),           // above global unicast: unique-local, site-local, multicast
];

const NAT64: IpNet = v6(0x64, 0xff9b, 96);

/// An address that passed the rules: the only kind that is dialled for an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CheckedAddr(IpAddr);

impl CheckedAddr {
    /// `exempt` is the operator's `allow_ranges`, and `own` is this host's addresses.
    pub(crate) fn new(address: IpAddr, exempt: &[IpNet], host_addresses: &[IpNet]) -> Option<Self> {
        let address = address.to_canonical();
        let reached = behind_nat64(address);
        let within = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&reached));
        let public = !within(SPECIAL) && !within(host_addresses);
        (!within(NEVER) && (public || within(exempt))).then_some(Self(address))
    }

    pub(crate) fn ip(self) -> IpAddr {
        self.0
    }
}

/// Where a connection to `address` ends up.
fn behind_nat64(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(outer) if NAT64.contains(&address) => {
            Ipv4Addr::from_bits(outer.to_bits() as u32).into()
        }
        _ => address,
    }
}

#[cfg(test)]
mod tests;
