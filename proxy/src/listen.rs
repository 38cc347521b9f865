//! Accepting clients.

use std::io;
use std::net::{TcpListener, UdpSocket};
use std::sync::Arc;

use crate::{Proxy, connect, direct, stub};

/// Sockets that were bound inside the attempt's network namespace.
#[derive(Debug)]
pub struct Listeners {
    pub connect: TcpListener,
    /// Gets the connections to port 443 of the addresses that stand for allowed hosts.
    pub direct: TcpListener,
    pub dns_udp: UdpSocket,
    pub dns_tcp: TcpListener,
}

#[derive(Clone, Copy)]
enum Protocol {
    Connect,
    Direct,
    Dns,
}

impl Proxy {
    /// Serves `listeners` on tasks of the current runtime.
    pub fn listen(self: &Arc<Self>, listeners: Listeners) -> io::Result<()> {
        let Listeners { connect, direct, dns_udp, dns_tcp } = listeners;
        for (protocol, listener) in
            [(Protocol::Connect, connect), (Protocol::Direct, direct), (Protocol::Dns, dns_tcp)]
        {
            tokio::spawn(self.clone().accept_all(protocol, relay::adopt(listener)?));
        }
        dns_udp.set_nonblocking(true)?;
        let (proxy, socket) = (self.clone(), dns_udp.try_into()?);
        tokio::spawn(async move { stub::serve_udp(&proxy, socket).await });
        Ok(())
    }

    /// While there is no place for them, clients wait in the kernel's backlog.
    async fn accept_all(self: Arc<Self>, protocol: Protocol, listener: tokio::net::TcpListener) {
        while let Ok(permit) = self.clients.clone().acquire_owned().await {
            let client = relay::accept(&listener).await;
            let proxy = self.clone();
            tokio::spawn(async move {
                let proxy = &proxy;
                let serve = |phase| async move {
                    match protocol {
                        Protocol::Connect => connect::serve(proxy, phase, client).await,
                        Protocol::Direct => direct::serve(proxy, phase, client).await,
                        Protocol::Dns => stub::serve_tcp(proxy, phase, client).await,
                    }
                };
                proxy.in_phase(serve).await;
                drop(permit);
            });
        }
    }
}
