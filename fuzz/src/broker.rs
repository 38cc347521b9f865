//! The proxy and the stub resolver of a real broker, whose name server knows no name.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddrV4, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use broker::Sockets;
use broker::protocol::{Config, FromBroker, Report, ToBroker, supervisor_end};
use evidence::{Decision, Egress, Phase, Via};
use sealed::NameServer;

pub const LISTED: &str = "docs.example.test";
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Broker {
    pub names: NameServer,
    decisions: Receiver<Egress>,
}

impl Broker {
    pub fn start() -> Self {
        crate::seal();
        let (names, (ours, theirs)) = (NameServer::start(), UnixStream::pair().unwrap());
        let endpoints = Sockets::endpoints(0, false);
        let sockets = Sockets::from_fds(endpoints.iter().map(|one| one.open().unwrap())).unwrap();
        thread::spawn(move || broker::serve(theirs, sockets));
        let egress = proxy::Settings {
            first_address: proxy::FIRST_HOST_ADDRESS,
            phase: Phase::Agent,
            setup_hosts: vec![],
            agent_hosts: vec![LISTED.parse().unwrap()],
            nameservers: vec![names.address()],
            allow_ranges: vec![],
            upstream_proxy: None,
            max_connections: 64,
        };
        let config = Config {
            upstreams: Vec::new(),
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
                    let FromBroker::Report(report) = message else { continue };
                    if let Report::Egress(egress) = report {
                        let _ = sender.send(egress);
                    }
                    writer.send(&ToBroker::Recorded(1)).unwrap();
                }
            }
        });
        Self { names, decisions }
    }

    /// The whole reply, and whether the input was allowed, which only the listed target may be.
    pub fn ask(&self, address: SocketAddrV4, input: &[u8]) -> (Vec<u8>, bool) {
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

pub fn holds(input: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(input).to_lowercase().contains(text)
}
