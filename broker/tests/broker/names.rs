//! The stub resolver, and the port 443 listener that its answers lead to.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, UdpSocket};

use evidence::{Phase, Reason, Via};
use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use runnerd_broker::DNS_ADDRESS;

use crate::client::{closes_in_silence, dial, gets, hello};
use crate::world::{DOCS, OTHER, Outside, PATIENCE};

fn query(name: &str, kind: RecordType) -> Vec<u8> {
    let mut message = Message::query();
    message.add_query(Query::query(Name::from_ascii(name).unwrap(), kind));
    message.to_vec().unwrap()
}

fn ask(packet: &[u8]) -> (ResponseCode, Vec<IpAddr>) {
    let (socket, mut reply) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 512]);
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.connect(DNS_ADDRESS).unwrap();
    socket.send(packet).unwrap();
    let length = socket.recv(&mut reply).unwrap();
    assert_eq!(reply[..2], packet[..2]);
    read(&reply[..length])
}

fn read(reply: &[u8]) -> (ResponseCode, Vec<IpAddr>) {
    let reply = Message::from_vec(reply).unwrap();
    (
        reply.metadata.response_code,
        reply.answers.iter().filter_map(|record| record.data.ip_addr()).collect(),
    )
}

fn address_of(name: &str) -> IpAddr {
    ask(&query(name, RecordType::A)).1[0]
}

#[test]
fn a_client_that_ignores_the_proxy_goes_through_the_same_checks() {
    let outside = Outside::new();
    let origin = outside.hello_origin();
    let supervisor = outside.start();
    let local = address_of("Docs.Example.Test.");
    assert!(local.is_loopback() && outside.names.queries().is_empty());
    assert!(gets(&outside.ca, DOCS, &dial((local, 443))));
    let seen: Vec<(Via, String)> =
        supervisor.egress().into_iter().map(|it| (it.via, it.host)).collect();
    assert_eq!(seen, [(Via::Dns, DOCS.into()), (Via::Direct, DOCS.into())]);

    assert!(!gets(&outside.ca, OTHER, &dial((local, 443))));
    assert!(!gets(&outside.ca, DOCS, &dial((Ipv4Addr::LOCALHOST, 443))));
    assert_eq!(
        supervisor.denials(),
        [(DOCS.into(), Reason::SniMismatch), ("127.0.0.1".into(), Reason::AddressLiteral)]
    );
    assert_eq!(origin.connections(), 1);
}

#[test]
fn no_query_is_ever_forwarded() {
    let outside = Outside::new();
    let _origin = outside.hello_origin();
    let supervisor = outside.start();
    assert_eq!(ask(&query(OTHER, RecordType::A)), (ResponseCode::NXDomain, vec![]));
    assert_eq!(ask(&query("data.docs.example.test", RecordType::TXT)).0, ResponseCode::NXDomain);
    assert_eq!(ask(&query(DOCS, RecordType::AAAA)), (ResponseCode::NoError, vec![]));
    assert_eq!(ask(b"not a query").0, ResponseCode::FormErr);
    for own in ["localhost", "app.localhost", "_A.b.LocalHost."] {
        assert_eq!(address_of(own), Ipv4Addr::LOCALHOST);
    }
    assert_eq!(ask(&query("2.0.0.127.in-addr.arpa.", RecordType::PTR)).0, ResponseCode::NXDomain);
    assert_eq!(ask(&query("notlocalhost", RecordType::A)).0, ResponseCode::NXDomain);
    let expected = [
        (OTHER, Reason::NotAllowed),
        ("data.docs.example.test", Reason::NotAllowed),
        ("", Reason::Malformed),
        ("notlocalhost", Reason::NotAllowed),
    ];
    assert_eq!(supervisor.denials(), expected.map(|(host, reason)| (host.into(), reason)));
    assert!(outside.names.queries().is_empty());
}

#[test]
fn queries_over_tcp_get_the_same_answers() {
    let outside = Outside::new();
    let _root = outside.start();
    let mut stream = dial(DNS_ADDRESS);
    for name in [DOCS, OTHER] {
        let (packet, mut length) = (query(name, RecordType::A), [0; 2]);
        stream.write_all(&[&(packet.len() as u16).to_be_bytes(), &packet[..]].concat()).unwrap();
        stream.read_exact(&mut length).unwrap();
        let mut reply = vec![0; u16::from_be_bytes(length).into()];
        stream.read_exact(&mut reply).unwrap();
        assert_eq!(read(&reply), ask(&packet));
    }
}

#[test]
fn an_address_learnt_in_setup_is_of_no_use_to_the_agent() {
    let mut outside = Outside::new();
    outside.config.egress.phase = Phase::Setup;
    outside.config.egress.setup_hosts = vec![OTHER.parse().unwrap(), DOCS.parse().unwrap()];
    let _origin = outside.hello_origin();
    let supervisor = outside.start();
    let (docs, other) = (address_of(DOCS), address_of(OTHER));
    assert!(gets(&outside.ca, OTHER, &dial((other, 443))));
    supervisor.begin_agent_phase();
    let mut stream = dial((other, 443));
    stream.write_all(&hello(&outside.ca, OTHER)).unwrap();
    assert!(closes_in_silence(&stream));
    assert_eq!(supervisor.denials(), [(OTHER.into(), Reason::NotAllowed)]);
    assert!(gets(&outside.ca, DOCS, &dial((docs, 443))));
}
