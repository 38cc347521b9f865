//! Matching the server name in a TLS ClientHello.

use evidence::Reason;
use policy::Hostname;
use rustls::server::Acceptor;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::HANDSHAKE_TIME;

/// A hello with post-quantum key shares takes about 2 KiB.
const MAX_HELLO: usize = 64 * 1024;
const READ_BYTES: usize = 4096;

/// Reads on from `bytes` until they hold a whole hello for `host`, and returns all that was read.
pub(crate) async fn expect(
    client: &mut TcpStream,
    mut bytes: Vec<u8>,
    host: &Hostname,
) -> Result<Vec<u8>, Reason> {
    // Boxed, so that a tunnel's task does not carry the acceptor for the rest of its life.
    let name = Box::pin(timeout(HANDSHAKE_TIME, server_name(client, &mut bytes))).await;
    let name = name.map_err(|_| Reason::NotTls)??;
    (name == *host).then_some(bytes).ok_or(Reason::SniMismatch)
}

async fn server_name(client: &mut TcpStream, bytes: &mut Vec<u8>) -> Result<Hostname, Reason> {
    let mut acceptor = Acceptor::default();
    let mut parsed = 0;
    while parsed < MAX_HELLO {
        if parsed == bytes.len() {
            bytes.reserve(READ_BYTES);
            let Ok(1..) = client.read_buf(bytes).await else { break };
        }
        parsed += acceptor.read_tls(&mut &bytes[parsed..]).map_err(|_| Reason::NotTls)?;
        if let Some(accepted) = acceptor.accept().map_err(|_| Reason::NotTls)? {
            let name = accepted.client_hello().server_name().map(Hostname::from_wire);
            return name.and_then(Result::ok).ok_or(Reason::SniMismatch);
        }
    }
    Err(Reason::NotTls)
}
