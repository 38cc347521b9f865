//! `egress.upstream_proxy`, with a proxy that wants a password.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};

use harness::Host;
use sealed::respond;

const BASELINE: &str = r#"{"policy": {},
    "environment": {"network_allow": ["docs.example.test", "inner.example.test"]}}"#;
/// `runner:p@ss word`
const AUTHORIZATION: &str = "Basic cnVubmVyOnBAc3Mgd29yZA==";

/// Returns its address and the targets that it was asked for. It dials only `origin`.
fn corporate_proxy(origin: SocketAddr) -> (SocketAddr, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let address = sealed::listen((sealed::address(20), 3128), move |client| {
        let lines = BufReader::new(&client).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        log.lock().unwrap().push(head[0].split(' ').nth(1).unwrap().to_owned());
        if !head.iter().any(|line| line.ends_with(AUTHORIZATION)) {
            return (&client).write_all(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n").unwrap();
        }
        let server = TcpStream::connect(origin).unwrap();
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let pump = |mut from: &TcpStream, mut to: &TcpStream| {
            let _ = io::copy(&mut from, &mut to);
            let _ = to.shutdown(Shutdown::Write);
        };
        std::thread::scope(|scope| {
            scope.spawn(|| pump(&client, &server));
            pump(&server, &client);
        });
    });
    (address, asked)
}

#[test]
fn the_upstream_proxy_is_asked_only_for_checked_addresses() {
    let host = Host::new();
    let origin = host.origin("docs.example.test", |_| respond(200, "text/plain", "the page"));
    let (proxy, asked) = corporate_proxy(origin.address());
    host.names.set("proxy.example.test", [proxy.ip()]);
    host.names.set("inner.example.test", [Ipv4Addr::LOCALHOST]);
    host.configure("egress.upstream_proxy = 'http://runner:p%40ss%20word@proxy.example.test:3128'");
    let ran = host.run(
        &host.project(BASELINE),
        &[],
        r#"get() { curl -sS --cacert $CA "$@"; }
           [ "$(get https://docs.example.test/)" = 'the page' ]
           [ "$(get --noproxy '*' https://docs.example.test/)" = 'the page' ]
           if get https://inner.example.test/ || get https://other.example.test/; then exit 1; fi
           env"#,
    );
    let receipt = ran.receipt("no_change");
    assert_eq!(*asked.lock().unwrap(), [(); 2].map(|()| origin.address().to_string()));
    assert_eq!(origin.connections(), 2);
    let denied = receipt["network"]["denied"].as_array().unwrap();
    let reasons: Vec<_> = denied.iter().map(|denial| &denial["reason"]).collect();
    assert_eq!(reasons, ["not_allowed", "private_address"]);
    let log = host.runnerd(&["log", "--json"]).exits(0).stdout;
    assert!(![&ran.stdout, &ran.stderr, &log].iter().any(|text| text.contains("p%40ss")));
}

#[test]
fn a_proxy_that_refuses_is_never_bypassed() {
    let host = Host::new();
    let origin = host.origin("docs.example.test", |_| respond(200, "text/plain", "the page"));
    let (proxy, asked) = corporate_proxy(origin.address());
    host.configure(&format!("egress.upstream_proxy = 'http://runner:wrong@{proxy}'"));
    let ran = host.run(&host.project(BASELINE), &[], "curl -sS https://docs.example.test/");
    assert_eq!(ran.says("502").receipt("failed")["network"]["allowed"][0]["unreachable"], 1);
    assert_eq!((asked.lock().unwrap().len(), origin.connections()), (1, 0));
}
