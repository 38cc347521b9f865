//! The stub resolver. It answers from the allowlist and forwards nothing, so DNS carries nothing out.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use evidence::{Decision, Phase, Reason, Via};
use hickory_proto::op::{Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use crate::rules::Target;
use crate::{HANDSHAKE_TIME, Proxy};

const MAX_DATAGRAM: usize = 1232;
const TTL: u32 = 60;

pub(crate) async fn serve_udp(proxy: &Proxy, socket: UdpSocket) {
    let mut packet = [0; MAX_DATAGRAM];
    loop {
        let Ok((length, client)) = socket.recv_from(&mut packet).await else { continue };
        if let Some(Some(reply)) =
            proxy.in_phase(|phase| reply(proxy, phase, &packet[..length])).await
        {
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

pub(crate) async fn serve_tcp(proxy: &Proxy, phase: Phase, mut client: TcpStream) {
    while let Ok(Ok(packet)) = timeout(HANDSHAKE_TIME, read_packet(&mut client)).await {
        let Some(reply) = reply(proxy, phase, &packet).await else { return };
        let framed = [&(reply.len() as u16).to_be_bytes(), &reply[..]].concat();
        let Ok(Ok(())) = timeout(HANDSHAKE_TIME, client.write_all(&framed)).await else { return };
    }
}

async fn read_packet(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut packet = vec![0; client.read_u16().await?.into()];
    client.read_exact(&mut packet).await?;
    Ok(packet)
}

async fn reply(proxy: &Proxy, phase: Phase, packet: &[u8]) -> Option<Vec<u8>> {
    let Some((asked, query)) = parse(packet) else {
        proxy.deny(phase, Via::Dns, Target::default(), Reason::Malformed).await;
        let id = u16::from_be_bytes(*packet.first_chunk()?);
        return Message::error_msg(id, OpCode::Query, ResponseCode::FormErr).to_vec().ok();
    };
    let mut response = Message::response(asked.id, asked.op_code);
    response.metadata.recursion_desired = asked.recursion_desired;
    response.metadata.recursion_available = true;
    match look_up(proxy, phase, &query).await {
        Some(address) if query.query_type == RecordType::A => {
            let data = RData::from(IpAddr::V4(address));
            response.add_answer(Record::from_rdata(query.name.clone(), TTL, data));
        }
        Some(_) => {}
        // Clients take REFUSED for a passing fault, and ask again and again.
        None => response.metadata.response_code = ResponseCode::NXDomain,
    }
    response.add_query(query);
    response.to_vec().ok()
}

fn parse(packet: &[u8]) -> Option<(Metadata, Query)> {
    let Message { metadata, queries, .. } = Message::from_vec(packet).ok()?;
    let [query] = queries.try_into().ok()?;
    let is_query = metadata.message_type == MessageType::Query && metadata.op_code == OpCode::Query;
    is_query.then_some((metadata, query))
}

async fn look_up(proxy: &Proxy, phase: Phase, query: &Query) -> Option<Ipv4Addr> {
    let target = Target::new(&query.name.to_ascii(), None);
    let name = target.host.trim_end_matches('.').to_ascii_lowercase();
    if name == "localhost" || name.ends_with(".localhost") {
        return Some(Ipv4Addr::LOCALHOST);
    }
    // A server that asks for the name of its own address is not trying to get out.
    if name.ends_with(".127.in-addr.arpa") || name == "0.0.0.0.in-addr.arpa" {
        return None;
    }
    match proxy.hosts.name(phase, &target.host) {
        Ok(host) => {
            let recorded =
                proxy.decided(phase, Via::Dns, target, Decision::Allow { address: None }).await;
            proxy.hosts.local_address(&host).filter(|_| recorded)
        }
        Err(reason) => {
            proxy.deny(phase, Via::Dns, target, reason).await;
            None
        }
    }
}
