//! Clients that ignore the proxy variables, and dial the address that the stub resolver gave them.

use evidence::{Phase, Via};
use tokio::net::TcpStream;

use crate::rules::Target;
use crate::{HTTPS_PORT, Proxy, hello};

pub(crate) async fn serve(proxy: &Proxy, phase: Phase, mut client: TcpStream) {
    let Ok(dialled) = client.local_addr().map(|local| local.ip()) else { return };
    let host =
        proxy.hosts.host_at(dialled).map_or_else(|| dialled.to_string(), ToString::to_string);
    let target = Target { host, port: Some(HTTPS_PORT) };
    let Ok(mut connection) = proxy.admit(phase, Via::Direct, target).await else { return };
    // This client waits for no answer, so its hello is matched before anything is dialled.
    match hello::expect(&mut client, Vec::new(), &connection.host).await {
        Ok(hello) => {
            if let Ok(server) = Box::pin(connection.dial()).await {
                connection.relay(client, server, hello).await;
            }
        }
        Err(reason) => drop(connection.deny(reason).await),
    }
}
