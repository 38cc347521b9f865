//! The proxy and the stub resolver of a real broker, whose name server knows no name.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddrV4, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use broker::protocol::{Config, FromBroker, Report, ToBroker, supervisor_end};
use broker::{DNS_ADDRESS, PROXY_ADDRESS, Sockets};
use evidence::{Decision, Egress, Phase, Via};
use sealed::NameServer;

use crate::engine::fuzz;

const LISTED: &str = "docs.example.test";
const PATIENCE: Duration = Duration::from_secs(30);

struct Broker {
    names: NameServer,
    decisions: Receiver<Egress>,
}

impl Broker {
    fn start() -> Self {
        sealed::enter();
        let (names, (ours, theirs)) = (NameServer::start(), UnixStream::pair().unwrap());
        let endpoints = Sockets::endpoints(false);
        let sockets = Sockets::from_fds(endpoints.iter().map(|one| one.open().unwrap())).unwrap();
        thread::spawn(move || broker::serve(theirs, sockets));
        let egress = proxy::Settings {
            phase: Phase::Agent,
            setup_hosts: vec![],
            agent_hosts: vec![LISTED.parse().unwrap()],
            nameservers: vec![names.address()],
            allow_ranges: vec![],
            upstream_proxy: None,
            max_connections: 64,
        };
        let config = Config {
            egress,
            ca_files: vec![],
            tools: vec![],
            gateway: None,
            is_replay: false,
            record_timeout: PATIENCE,
        };
        let ((mut reader, writer), (sender, decisions)) =
            (supervisor_end(ours).unwrap(), mpsc::channel());
        writer.send(&ToBroker::Configure(config.into())).unwrap();
        thread::spawn(move || {
            while let Some(batch) = reader.receive().unwrap() {
                for message in batch {
                    if let FromBroker::Report(Report::Egress(egress)) = message {
                        let _ = sender.send(egress);
                    }
                    writer.send(&ToBroker::Recorded(1)).unwrap();
                }
            }
        });
        Self { names, decisions }
    }

    /// The whole reply, and whether the input was allowed, which only the listed target may be.
    fn ask(&self, address: SocketAddrV4, input: &[u8]) -> (Vec<u8>, bool) {
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // The broker may hang up before it has read everything.
        let _ = stream.write_all(input).and_then(|()| stream.shutdown(Shutdown::Write));
        let _ = stream.read_to_end(&mut reply);
        let mut allowed = false;
        for egress in self.decisions.try_iter() {
            assert!(egress.host.len() < 1024, "{egress:?}");
            if matches!(egress.decision, Decision::Allow { .. }) {
                assert_eq!(egress.host, LISTED);
                assert_eq!(egress.port, (egress.via == Via::Connect).then_some(443));
                allowed = true;
            }
        }
        (reply, allowed)
    }
}

fn holds(input: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(input).to_lowercase().contains(text)
}

#[test]
fn a_connect_request_leads_to_a_lookup_only_for_the_listed_target() {
    let broker = Broker::start();
    let samples = [
        "CONNECT docs.example.test:443 HTTP/1.1\r\nHost: docs.example.test:443\r\n\r\n",
        "CONNECT DOCS.Example.Test.:443 HTTP/1.0\r\n\r\n",
    ];
    fuzz("CONNECT target", &samples.map(Into::into), |input| {
        let (reply, allowed) = broker.ask(PROXY_ADDRESS, input);
        let status = reply.get(9..12).unwrap_or_default();
        // The listed name has no address, so an allowed request ends in a 502.
        assert_eq!(status == b"502", allowed, "{}", reply.escape_ascii());
        assert!(allowed || reply.is_empty() || status[0] == b'4', "{}", reply.escape_ascii());
        assert!(!allowed || holds(input, LISTED) && holds(input, "443"));
        allowed
    });
    let queries = broker.names.queries();
    assert!(!queries.is_empty() && queries.iter().all(|name| name == LISTED));
}

#[test]
fn the_stub_resolver_answers_only_the_listed_name_and_forwards_nothing() {
    let broker = Broker::start();
    let samples: [&[u8]; 2] = [
        b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x04docs\x07example\x04test\0\0\x01\0\x01",
        // For an IPv6 address, with EDNS and a cookie.
        b"\x56\x78\x01\x20\0\x01\0\0\0\0\0\x01\x04DOCS\x07Example\x04test\0\0\x1c\0\x01\
          \0\0\x29\x04\xd0\0\0\0\0\0\x0c\0\x0a\0\x08abcdefgh",
    ];
    fuzz("stub DNS", &samples.map(Into::into), |input| {
        let framed = [&(input.len() as u16).to_be_bytes(), input].concat();
        let (reply, allowed) = broker.ask(DNS_ADDRESS, &framed);
        if input.len() >= 2 {
            let (id, answers) = (&reply[2..4], &reply[8..10]);
            assert_eq!(id, &input[..2]);
            assert!(answers == [0, 0] || allowed || holds(input, "localhost"));
        }
        assert!(!allowed || ["docs", "example", "test"].iter().all(|label| holds(input, label)));
        allowed
    });
    assert_eq!(broker.names.queries(), [""; 0]);
}
