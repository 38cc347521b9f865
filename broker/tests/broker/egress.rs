//! Decisions on CONNECT.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use evidence::{Decision, Egress, Ending, Phase, Reason, Via};
use sealed::respond;

use crate::client::*;
use crate::world::{DOCS, OTHER, Outside, until};

#[test]
fn curl_reaches_an_allowed_host_and_is_counted() {
    let outside = Outside::new();
    let _origin = outside.origin(|_| respond(200, "text/plain", "x".repeat(100_000)));
    let supervisor = outside.start();
    assert_eq!(curl(&outside, "https://docs.example.test/").1.len(), 100_000);
    until(|| supervisor.endings().len() == 1);
    let decision = Decision::Allow { address: Some(sealed::address(10).into()) };
    let (connection, host, port) = (Some(1), DOCS.into(), Some(443));
    assert_eq!(
        supervisor.egress(),
        [Egress { connection, phase: Phase::Agent, via: Via::Connect, host, port, decision }]
    );
    assert!((100_000..105_000).contains(&supervisor.endings()[0].bytes_down));
}

#[test]
fn a_redirect_to_an_unlisted_host_is_denied_by_name() {
    let outside = Outside::new();
    let _origin = outside.origin(|_| crate::fetch::redirect("https://other.example.test/"));
    let supervisor = outside.start();
    let (code, _, error) = curl(&outside, "https://docs.example.test/");
    assert!(code != 0 && error.contains("403"), "{error}");
    assert_eq!(supervisor.denials(), [(OTHER.into(), Reason::NotAllowed)]);
}

#[test]
fn an_empty_list_denies_everything() {
    let mut outside = Outside::new();
    outside.config.egress.agent_hosts.clear();
    let _origin = outside.hello_origin();
    let _root = outside.start();
    assert_eq!(status("docs.example.test:443"), "403 not_allowed");
}

#[test]
fn letter_case_and_a_last_dot_are_the_same_host() {
    let outside = Outside::new();
    let _origin = outside.hello_origin();
    let supervisor = outside.start();
    assert!(gets(&outside.ca, "DOCS.Example.Test.", &tunnel("DOCS.Example.Test.")));
    assert_eq!(supervisor.egress()[0].host, DOCS);
}

#[test]
fn every_dialect_of_connect_gets_a_bare_200_and_a_tunnel() {
    let outside = Outside::new();
    let _origin = outside.hello_origin();
    let _root = outside.start();
    for (version, headers) in [
        ("1.0", ""),
        ("1.0", "Proxy-Connection: Keep-Alive\r\n"),
        ("1.0", "Connection: keep-alive\r\n"),
        ("1.1", "Host: docs.example.test\r\nConnection: close\r\n"),
        ("1.1", "Content-Length: 0\r\nProxy-Authorization: Basic Og==\r\n"),
    ] {
        let request = format!("CONNECT {DOCS}:443 HTTP/{version}\r\n{headers}\r\n");
        let (head, stream) = ask_proxy(request.as_bytes());
        assert_eq!(head, ESTABLISHED, "{request}");
        assert!(gets(&outside.ca, DOCS, &stream), "{request}");
    }
}

#[test]
fn tunnels_in_a_row_share_one_lookup_and_are_each_recorded() {
    const TUNNELS: usize = 100;
    let outside = Outside::new();
    mirror(&outside);
    outside.names.set_ttl(300);
    let mut supervisor = outside.start();
    let hello = hello(&outside.ca, DOCS);
    for _ in 0..TUNNELS {
        let mut stream = tunnel(DOCS);
        stream.write_all(&hello).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        assert_eq!(read_all(&stream), hello);
    }
    supervisor.stop();
    assert_eq!((supervisor.egress().len(), supervisor.endings().len()), (TUNNELS, TUNNELS));
    // One query for IPv4 and one for IPv6.
    assert_eq!(outside.names.queries().len(), 2);
}

#[test]
fn other_targets_are_denied_before_any_lookup() {
    let outside = Outside::new();
    let origin = outside.hello_origin();
    let supervisor = outside.start();
    let cases = [
        ("other.example.test:443", Reason::NotAllowed),
        ("a.docs.example.test:443", Reason::NotAllowed),
        ("docs.example.test.example.test:443", Reason::NotAllowed),
        ("docs.example.test:80", Reason::Port),
        ("docs.example.test:65979", Reason::Malformed),
        ("docs.example.test", Reason::Malformed),
        ("user@docs.example.test:443", Reason::Malformed),
        ("https://docs.example.test:443/", Reason::Malformed),
        ("203.0.113.10:443", Reason::AddressLiteral),
        ("3405803786:443", Reason::AddressLiteral),
        ("0xcb.0.0161.10:443", Reason::AddressLiteral),
        ("[::ffff:203.0.113.10]:443", Reason::AddressLiteral),
    ];
    for (target, reason) in cases {
        assert_eq!(status(target), format!("403 {reason}"), "{target}");
        assert_eq!(supervisor.denials().last().unwrap().1, reason);
    }
    assert_eq!(status("docs.example.test\0:443"), "400 Bad Request");
    until(|| supervisor.denials().len() == cases.len() + 1);
    assert_eq!((outside.names.queries().len(), origin.connections()), (0, 0));
    assert_eq!(status("docs.example.test:443"), "200 OK");
}

#[test]
fn plain_http_is_denied_and_the_client_is_told_why() {
    let outside = Outside::new();
    let supervisor = outside.start();
    assert!(curl(&outside, "http://docs.example.test/").1.contains("only HTTPS"));
    assert_eq!(supervisor.denials(), [(DOCS.into(), Reason::Method)]);
}

#[test]
fn a_head_over_the_limit_is_refused() {
    let outside = Outside::new();
    let _origin = outside.hello_origin();
    let supervisor = outside.start();
    let padded =
        |length| format!("CONNECT {DOCS}:443 HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(length));
    assert_ne!(ask_proxy(padded(40_000).as_bytes()).0, ESTABLISHED);
    until(|| supervisor.denials() == [(String::new(), Reason::Malformed)]);
    assert_eq!(ask_proxy(padded(8_000).as_bytes()).0, ESTABLISHED);
}

#[test]
fn loopback_is_never_dialled_whatever_the_name_server_says() {
    let mut outside = Outside::new();
    outside.config.egress.allow_ranges.push("127.0.0.0/8".parse().unwrap());
    let _origin = outside.hello_origin();
    let local = sealed::Origin::https(&outside.ca, Ipv4Addr::LOCALHOST, &[DOCS], |_| {
        respond(200, "text/plain", "")
    });
    let _root = outside.start();
    assert!(gets(&outside.ca, DOCS, &tunnel(DOCS)));
    outside.names.set(DOCS, [Ipv4Addr::LOCALHOST]);
    assert_eq!(status("docs.example.test:443"), "403 private_address");
    outside.names.set(DOCS, [Ipv4Addr::LOCALHOST.to_ipv6_mapped()]);
    assert_eq!(status("docs.example.test:443"), "403 private_address");
    outside.names.set(DOCS, [Ipv4Addr::LOCALHOST, sealed::address(10)]);
    assert!(gets(&outside.ca, DOCS, &tunnel(DOCS)));
    assert_eq!(local.connections(), 0);
}

#[test]
fn by_default_the_hosts_resolver_files_apply_but_not_its_search_domains() {
    const PINNED: &str = "pinned.example.test";
    let mut outside = Outside::new();
    outside.config.egress.nameservers.clear();
    outside.config.egress.agent_hosts.extend([OTHER, PINNED].map(|name| name.parse().unwrap()));
    let _origin = outside.hello_origin();
    let names = sealed::NameServer::on_port(53);
    names.set(DOCS, [sealed::address(10)]);
    names.set("other.example.test.corp.test", [sealed::address(10)]);
    let folder = tempfile::tempdir().unwrap();
    let settings = "# Generated\nnameserver 127.0.0.1\nsearch corp.test .\n\
        options ndots:5 edns0 trust-ad single-request-reopen no-such-option\n";
    std::fs::write(folder.path().join("resolv.conf"), settings).unwrap();
    sealed::cover("/etc/resolv.conf", &folder.path().join("resolv.conf"));
    sealed::add_host(folder.path(), PINNED, sealed::address(10));
    let _root = outside.start();
    assert!(gets(&outside.ca, DOCS, &tunnel(DOCS)));
    assert_eq!(status("pinned.example.test:443"), "200 OK");
    assert_eq!(status("other.example.test:443"), "502 lookup_failed");
    assert!(names.queries().iter().all(|name| !name.contains("corp")), "{:?}", names.queries());
}

#[test]
fn a_special_address_needs_its_range_exempted() {
    let mut outside = Outside::new();
    outside.config.egress.allow_ranges = vec!["203.0.113.11/32".parse().unwrap()];
    let origin = outside.hello_origin();
    let _root = outside.start();
    assert_eq!(status("docs.example.test:443"), "403 private_address");
    assert_eq!(origin.connections(), 0);
}

#[test]
fn a_lookup_or_dial_that_leads_nowhere_is_a_recorded_502() {
    let outside = Outside::new();
    let _origin = outside.hello_origin();
    let supervisor = outside.start();
    outside.names.set(DOCS, [Ipv4Addr::LOCALHOST; 0]);
    assert_eq!(status("docs.example.test:443"), "502 lookup_failed");
    outside.names.set(DOCS, [sealed::address(99)]);
    assert_eq!(status("docs.example.test:443"), "502 dial_failed");
    outside.names.set(DOCS, [sealed::address(99), sealed::address(10)]);
    assert!(gets(&outside.ca, DOCS, &tunnel(DOCS)));
    let endings: Vec<Ending> = supervisor.endings().iter().map(|end| end.ending).collect();
    assert_eq!(endings[..2], [Ending::LookupFailed, Ending::DialFailed]);
    assert_eq!(
        supervisor.egress()[2].decision,
        Decision::Allow { address: Some(sealed::address(10).into()) }
    );
}

#[test]
fn the_origin_hears_nothing_unless_the_hello_names_it() {
    let outside = Outside::new();
    let origin = outside.hello_origin();
    let supervisor = outside.start();
    for (first_bytes, reason) in [
        (hello(&outside.ca, OTHER), Reason::SniMismatch),
        (hello(&outside.ca, "203.0.113.10"), Reason::SniMismatch),
        (b"SSH-2.0-client\r\n".to_vec(), Reason::NotTls),
    ] {
        let mut stream = tunnel(DOCS);
        stream.write_all(&first_bytes).unwrap();
        assert!(closes_in_silence(&stream));
        assert_eq!(supervisor.denials().last(), Some(&(DOCS.into(), reason)));
    }
    assert!(gets(&outside.ca, DOCS, &tunnel(DOCS)));
    assert_eq!((origin.heard(), supervisor.egress().len()), (1, 4));
}

/// An origin that reads to the end, and then sends it all back.
fn mirror(outside: &Outside) {
    outside.names.set(DOCS, [sealed::address(10)]);
    sealed::listen((sealed::address(10), 443), |mut stream| {
        let received = read_all(&stream);
        stream.write_all(&received).unwrap();
    });
}

fn read_all(mut stream: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn bytes_sent_with_the_request_are_kept_and_counted_exactly() {
    let outside = Outside::new();
    mirror(&outside);
    let supervisor = outside.start();
    let (early, rest) = (hello(&outside.ca, DOCS), vec![7; 5_000_000]);
    let (head, mut stream) =
        ask_proxy(&[connect_request("docs.example.test:443"), early.clone()].concat());
    assert_eq!(head, ESTABLISHED);
    stream.write_all(&rest).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let sent = [early, rest].concat();
    assert!(read_all(&stream) == sent);
    until(|| supervisor.endings().len() == 1);
    let (end, length) = (&supervisor.endings()[0], sent.len() as u64);
    assert_eq!((end.bytes_up, end.bytes_down, end.ending), (length, length, Ending::Closed));
}

#[test]
fn a_hello_may_come_in_pieces() {
    let outside = Outside::new();
    mirror(&outside);
    let _root = outside.start();
    let (hello, mut stream) = (hello(&outside.ca, DOCS), tunnel(DOCS));
    stream.set_nodelay(true).unwrap();
    for piece in hello.chunks(3) {
        stream.write_all(piece).unwrap();
        thread::sleep(Duration::from_millis(1));
    }
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(&stream), hello);
}

#[test]
fn silence_ends_a_handshake_but_never_a_tunnel() {
    let outside = Outside::new();
    mirror(&outside);
    let supervisor = outside.start();
    let (hello, mut open) = (hello(&outside.ca, DOCS), tunnel(DOCS));
    open.write_all(&hello).unwrap();
    let (no_request, no_hello) = (dial(runnerd_broker::PROXY_ADDRESS), tunnel(DOCS));
    assert!(closes_in_silence(&no_request) && closes_in_silence(&no_hello));
    until(|| supervisor.denials().len() == 2);
    assert!(supervisor.denials().contains(&(String::new(), Reason::Malformed)));
    assert!(supervisor.denials().contains(&(DOCS.into(), Reason::NotTls)));
    open.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(&open), hello);
}

#[test]
fn the_connection_limit_denies_and_then_recovers() {
    let mut outside = Outside::new();
    outside.config.egress.max_connections = 2;
    let _origin = outside.hello_origin();
    let supervisor = outside.start();
    let mut open = vec![tunnel(DOCS), tunnel(DOCS)];
    assert!(open.iter().all(|stream| gets(&outside.ca, DOCS, stream)));
    assert_eq!(status("docs.example.test:443"), "403 limit");
    open.pop();
    until(|| supervisor.endings().len() == 1);
    assert!(gets(&outside.ca, DOCS, &tunnel(DOCS)));
    assert_eq!(supervisor.denials(), [(DOCS.into(), Reason::Limit)]);
}

#[test]
fn an_upstream_proxy_is_given_the_checked_address_and_never_the_name() {
    let mut outside = Outside::new();
    let _origin = outside.hello_origin();
    let (asked, heads) = mpsc::channel();
    let upstream = sealed::listen((Ipv4Addr::LOCALHOST, 0), move |mut client| {
        let head = read_head(&mut client);
        asked.send(head.clone()).unwrap();
        if !head.starts_with("CONNECT 203.0.113.10:443 ") {
            return client.write_all(b"HTTP/1.1 403 No\r\nContent-Length: 2\r\n\r\nno").unwrap();
        }
        let server = dial((sealed::address(10), 443));
        client.write_all(b"HTTP/1.0 200 Connection established\r\n\r\n").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &client, &mut &server));
            let _ = std::io::copy(&mut &server, &mut &client);
        });
    });
    outside.config.egress.upstream_proxy =
        Some(format!("http://ci:p%40ss@{upstream}").try_into().unwrap());
    assert!(!format!("{:?}", outside.config).contains("p%40ss"));
    let _root = outside.start();

    assert!(gets(&outside.ca, DOCS, &tunnel(DOCS)));
    let head = heads.recv().unwrap();
    assert!(head.contains("Basic Y2k6cEBzcw==") && !head.contains(DOCS), "{head}");
    outside.names.set(DOCS, [Ipv4Addr::LOCALHOST]);
    assert_eq!(status("docs.example.test:443"), "403 private_address");
    assert!(heads.try_recv().is_err());
    outside.names.set(DOCS, [sealed::address(11)]);
    assert!(
        read_all(&ask_proxy(&connect_request("docs.example.test:443")).1)
            .ends_with(b"answered 403 Forbidden\n")
    );
}
