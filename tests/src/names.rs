//! A name server that records its queries.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::thread;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::rdata::SOA;
use hickory_proto::rr::{Name, RData, Record};

/// Answers over UDP on loopback, with a lifetime of zero so that a change shows at once.
pub struct NameServer {
    address: SocketAddr,
    zone: Arc<Mutex<Zone>>,
}

#[derive(Default)]
struct Zone {
    names: HashMap<String, Vec<IpAddr>>,
    ttl: u32,
    queries: Vec<String>,
}

impl NameServer {
    pub fn start() -> Self {
        Self::on_port(0)
    }

    /// Port 53 suits a `resolv.conf` that names 127.0.0.1.
    pub fn on_port(port: u16) -> Self {
        let socket = UdpSocket::bind(("127.0.0.1", port)).expect("bind the name server");
        let server = Self { address: socket.local_addr().unwrap(), zone: Arc::default() };
        let zone = server.zone.clone();
        thread::spawn(move || {
            let mut packet = [0; 4096];
            while let Ok((length, peer)) = socket.recv_from(&mut packet) {
                let query = Message::from_vec(&packet[..length]).expect("a DNS query");
                let answer =
                    zone.lock().unwrap().answer(query).to_vec().expect("encode the answer");
                socket.send_to(&answer, peer).expect("send the answer");
            }
        });
        server
    }

    /// The value for `egress.nameservers`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Gives `name` these addresses from now on. A name that was never set does not exist.
    pub fn set(&self, name: &str, addresses: impl IntoIterator<Item = impl Into<IpAddr>>) {
        self.zone
            .lock()
            .unwrap()
            .names
            .insert(name.into(), addresses.into_iter().map(Into::into).collect());
    }

    /// Lets resolvers keep later answers for `seconds`, as real zones do.
    pub fn set_ttl(&self, seconds: u32) {
        self.zone.lock().unwrap().ttl = seconds;
    }

    /// The name in each query so far, in lowercase and without the last dot.
    pub fn queries(&self) -> Vec<String> {
        self.zone.lock().unwrap().queries.clone()
    }
}

impl Zone {
    fn answer(&mut self, request: Message) -> Message {
        let query = request.queries[0].clone();
        let name = query.name.to_ascii().trim_end_matches('.').to_lowercase();
        let mut response = request.into_response();
        response.metadata.recursion_available = true;
        match self.names.get(&name) {
            Some(addresses) => {
                let data = addresses.iter().map(|&address| RData::from(address));
                let asked = data.filter(|data| data.record_type() == query.query_type);
                response.answers = asked
                    .map(|data| Record::from_rdata(query.name.clone(), self.ttl, data))
                    .collect();
            }
            None => response.metadata.response_code = ResponseCode::NXDomain,
        }
        if response.answers.is_empty() {
            // Resolvers keep an empty answer only when it comes with the zone's lifetime.
            let soa = SOA::new(Name::root(), Name::root(), 1, 0, 0, 0, self.ttl);
            response.add_authority(Record::from_rdata(Name::root(), self.ttl, RData::SOA(soa)));
        }
        self.queries.push(name);
        response
    }
}
