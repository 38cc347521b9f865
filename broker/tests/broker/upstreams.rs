//! When an upstream hears a client, and for how long.

use std::io::Write;
use std::net::TcpStream;

use evidence::Phase;
use runnerd_broker::protocol::{Destination, Site, ToBroker, Upstream};
use runnerd_broker::upstream_address;
use sealed::{Origin, respond};

use crate::client::{dial, is_cut, read_head};
use crate::world::{A_WHILE, Outside, until};

/// One server, as an HTTP upstream and as a TCP one.
fn both_kinds() -> (Outside, Origin) {
    let mut outside = Outside::new();
    let origin = Origin::http(([127, 0, 0, 1], 80), |_| respond(200, "text/plain", ""));
    let url = "http://127.0.0.1/".parse().unwrap();
    let kinds = [
        ("http", Destination::Http(Site { url, methods: Vec::new(), credential: None })),
        ("tcp", Destination::Tcp { address: "127.0.0.1".into(), port: 80 }),
    ];
    let upstream = |(name, destination): (&str, _)| Upstream {
        name: name.into(),
        setup_only: false,
        destination,
    };
    outside.config.upstreams = kinds.map(upstream).into();
    (outside, origin)
}

fn ask(index: usize) -> TcpStream {
    let mut stream = dial(upstream_address(index));
    stream.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
    stream
}

#[test]
fn the_server_is_not_dialled_before_the_event_is_recorded() {
    let (outside, origin) = both_kinds();
    let supervisor = outside.start();
    supervisor.hold(true);
    for index in 0..2 {
        let mut stream = ask(index);
        until(|| supervisor.reports().count() == index + 1);
        std::thread::sleep(A_WHILE);
        assert_eq!(origin.connections(), index);
        supervisor.writer().send(&ToBroker::Recorded(1)).unwrap();
        assert!(read_head(&mut stream).starts_with("HTTP/1.1 200"));
    }
}

#[test]
fn setups_connections_end_with_it() {
    let (mut outside, _origin) = both_kinds();
    outside.config.egress.phase = Phase::Setup;
    // A server that holds its side open, so that only the broker can end the relay.
    let holding = sealed::listen(([127, 0, 0, 1], 81), |mut stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let _ = std::io::copy(&mut stream, &mut std::io::sink());
    });
    outside.config.upstreams[1].destination =
        Destination::Tcp { address: holding.ip().to_string(), port: holding.port() };
    let supervisor = outside.start();
    let mut open = [0, 1].map(ask);
    for stream in &mut open {
        assert!(read_head(stream).starts_with("HTTP/1.1 200"));
        stream.set_read_timeout(Some(A_WHILE)).unwrap();
        assert!(!is_cut(stream));
    }
    supervisor.begin_agent_phase();
    for stream in &open {
        stream.set_read_timeout(Some(A_WHILE * 10)).unwrap();
        assert!(is_cut(stream));
    }
    assert!(read_head(&mut ask(0)).starts_with("HTTP/1.1 200"));
}
