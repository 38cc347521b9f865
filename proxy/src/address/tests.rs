//! The table alone: nothing here opens a socket.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn ranges(list: &[&str]) -> Vec<IpNet> {
    list.iter().map(|range| range.parse().unwrap()).collect()
}

fn passes(address: &str, exempt: &[&str], host_addresses: &[&str]) -> bool {
    CheckedAddr::new(address.parse().unwrap(), &ranges(exempt), &ranges(host_addresses)).is_some()
}

fn public(address: impl Into<IpAddr>) -> bool {
    CheckedAddr::new(address.into(), &[], &[]).is_some()
}

fn nat64(inner: Ipv4Addr) -> Ipv6Addr {
    Ipv6Addr::from_bits(0x64_ff9b << 96 | u128::from(inner.to_bits()))
}

#[test]
fn both_edges_of_each_ipv4_range_are_denied_and_their_neighbours_allowed() {
    for (first, last) in [
        ("0.0.0.0", "0.255.255.255"),
        ("10.0.0.0", "10.255.255.255"),
        ("100.64.0.0", "100.127.255.255"),
        ("127.0.0.0", "127.255.255.255"),
        ("168.63.129.16", "168.63.129.16"),
        ("169.254.0.0", "169.254.255.255"),
        ("172.16.0.0", "172.31.255.255"),
        ("192.0.0.0", "192.0.0.255"),
        ("192.0.2.0", "192.0.2.255"),
        ("192.88.99.0", "192.88.99.255"),
        ("192.168.0.0", "192.168.255.255"),
        ("198.18.0.0", "198.19.255.255"),
        ("198.51.100.0", "198.51.100.255"),
        ("203.0.113.0", "203.0.113.255"),
        ("224.0.0.0", "255.255.255.255"),
    ] {
        let [first, last] = [first, last].map(|edge| edge.parse::<Ipv4Addr>().unwrap());
        assert!(!public(first) && !public(last), "{first} to {last}");
        let neighbours = [first.to_bits().checked_sub(1), last.to_bits().checked_add(1)];
        for neighbour in neighbours.into_iter().flatten().map(Ipv4Addr::from_bits) {
            assert!(public(neighbour), "{neighbour}");
        }
    }
}

#[test]
fn both_edges_of_each_ipv6_range_are_denied_and_their_neighbours_allowed() {
    for range in ["2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"] {
        let range: Ipv6Net = range.parse().unwrap();
        let (first, last) = (range.network(), range.broadcast());
        assert!(!public(first) && !public(last), "{range}");
        assert!(public(Ipv6Addr::from_bits(first.to_bits() - 1)), "below {range}");
        assert!(public(Ipv6Addr::from_bits(last.to_bits() + 1)), "above {range}");
    }
    for address in
        ["::", "::1", "64:ff9b:1::1", "100::", "1fff::", "4000::", "fd00::1", "fe80::1", "ff02::1"]
    {
        assert!(!passes(address, &[], &[]), "{address}");
    }
    assert!(passes("2000::", &[], &[]));
}

#[test]
fn a_range_exempts_private_addresses_but_never_loopback_or_link_local() {
    assert!(passes("10.1.2.3", &["10.1.0.0/16"], &[]));
    assert!(!passes("10.2.0.0", &["10.1.0.0/16"], &[]));
    let all = ["0.0.0.0/0", "::/0"];
    assert!(passes("fd00::1", &all, &[]));
    for address in [
        "0.0.0.0",
        "127.0.0.1",
        "169.254.169.254",
        "::",
        "::1",
        "fe80::1",
        "::ffff:127.0.0.1",
        "64:ff9b::169.254.169.254",
    ] {
        assert!(!passes(address, &all, &[]), "{address}");
    }
}

#[test]
fn the_hosts_own_address_is_denied_unless_exempted() {
    let host_addresses = ["11.0.0.1/32"];
    for address in ["11.0.0.1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"] {
        assert!(!passes(address, &[], &host_addresses), "{address}");
        assert!(passes(address, &["11.0.0.0/24"], &host_addresses), "{address}");
    }
    assert!(passes("11.0.0.2", &[], &host_addresses));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4096, rng_seed: RngSeed::Fixed(443), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn mapped_and_nat64_addresses_go_by_the_address_inside(inner: Ipv4Addr) {
        prop_assert_eq!(public(inner.to_ipv6_mapped()), public(inner));
        prop_assert_eq!(public(nat64(inner)), public(inner));
    }

    #[test]
    fn other_wrappings_of_ipv4_are_denied(inner: Ipv4Addr, rest: u64) {
        let bits = u128::from(inner.to_bits());
        let six_to_four = 0x2002 << 112 | bits << 80 | u128::from(rest);
        let teredo = 0x2001 << 112 | bits << 64 | u128::from(rest);
        for wrapped in [bits, 0xffff << 48 | bits, six_to_four, teredo] {
            prop_assert!(!public(Ipv6Addr::from_bits(wrapped)));
        }
    }

    #[test]
    fn nothing_that_the_standard_library_calls_local_is_public(a: Ipv4Addr, b: u128) {
        let local = a.is_private() || a.is_loopback() || a.is_link_local() || a.is_multicast();
        prop_assert!(!(local && public(a)));
        let b = Ipv6Addr::from_bits(b);
        let local = b.is_unique_local() || b.is_unicast_link_local() || b.is_multicast();
        prop_assert!(!(local && public(b)));
    }

    #[test]
    fn no_range_exempts_loopback(low in 0u32..1 << 24, prefix in 0u8..=32) {
        let address = Ipv4Addr::from_bits(127 << 24 | low);
        let exempt = [IpNet::new(address.into(), prefix).unwrap()];
        prop_assert_eq!(CheckedAddr::new(address.into(), &exempt, &[]), None);
    }
}
