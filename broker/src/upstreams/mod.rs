//! The operator's upstreams, each served on a port of the attempt's loopback.

mod http;
mod links;
mod path;
mod reply;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use evidence::{Phase, UpstreamAccess, UpstreamRefusal};
use gateway::Network;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};

use crate::link::Link;
use crate::protocol::{Destination, Report, Text, Upstream};

/// For each upstream. Further clients wait.
const MAX_CONNECTIONS: usize = 256;

/// A connection lasts no longer than its phase. Dropping this closes them all.
pub(crate) struct Upstreams(watch::Sender<Phase>);

impl Upstreams {
    /// There is one listener for each upstream, in the same order.
    pub(crate) fn start(
        upstreams: Vec<Upstream>,
        listeners: Vec<std::net::TcpListener>,
        (network, link): (Network, &Arc<Link>),
        phase: Phase,
    ) -> io::Result<Self> {
        if upstreams.len() != listeners.len() {
            return Err(io::Error::other("an upstream has no listener"));
        }
        let (phase, network) = (watch::Sender::new(phase), Arc::new(network));
        for (Upstream { name, setup_only, destination }, listener) in
            upstreams.into_iter().zip(listeners)
        {
            let kind = match destination {
                Destination::Http(site) => {
                    Kind::Http(http::Forwarder::new(site, listener.local_addr()?)?.into())
                }
                Destination::Tcp { address, port } => Kind::Tcp(address, port),
            };
            let (network, link) = (network.clone(), link.clone());
            let shared = Shared { name, setup_only, network, link, has_failed: false.into() };
            tokio::spawn(listen(
                Arc::new((shared, kind)),
                relay::adopt(listener)?,
                phase.subscribe(),
            ));
        }
        Ok(Self(phase))
    }

    pub(crate) fn begin_agent_phase(&self) {
        self.0.send_replace(Phase::Agent);
    }
}

enum Kind {
    Http(Arc<http::Forwarder>),
    Tcp(String, u16),
}

/// What both kinds of upstream have.
struct Shared {
    name: String,
    setup_only: bool,
    network: Arc<Network>,
    link: Arc<Link>,
    has_failed: AtomicBool,
}

async fn listen(
    upstream: Arc<(Shared, Kind)>,
    listener: TcpListener,
    phases: watch::Receiver<Phase>,
) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let client = relay::accept(&listener).await;
        let (upstream, mut phases) = (upstream.clone(), phases.clone());
        let phase = *phases.borrow_and_update();
        // Idle connections must never take every slot.
        let may_idle = slots.available_permits() > MAX_CONNECTIONS / 2;
        tokio::spawn(async move {
            let work = async {
                match &*upstream {
                    (shared, Kind::Http(forwarder)) => {
                        forwarder.serve(shared, client, phase, may_idle).await
                    }
                    (shared, Kind::Tcp(address, port)) => {
                        shared.relay(client, (address, *port), phase).await
                    }
                }
            };
            tokio::select! {
                biased;
                _ = phases.changed() => {}
                () = work => {}
            }
            drop(slot);
        });
    }
}

impl Shared {
    /// Logs a use, and returns once it is in the log. `verdict` is that on the request alone.
    async fn admit<T>(
        &self,
        phase: Phase,
        (method, path): (Option<String>, Option<String>),
        verdict: Result<T, UpstreamRefusal>,
    ) -> Result<T, UpstreamRefusal> {
        let verdict = match self.setup_only && phase != Phase::Setup {
            true => Err(UpstreamRefusal::SetupOnly),
            false => verdict,
        };
        let (upstream, refused) = (self.name.clone(), verdict.as_ref().err().copied());
        let access = UpstreamAccess { phase, upstream, method, path, refused };
        if self.link.report(Report::Upstream(access)).await.is_err() {
            // The broker is ending, and what is not logged must not be sent.
            std::future::pending::<()>().await;
        }
        verdict
    }

    async fn relay(&self, client: TcpStream, (address, port): (&str, u16), phase: Phase) {
        if self.admit(phase, (None, None), Ok(())).await.is_ok() {
            match self.network.dial(address, port).await {
                Ok(server) => {
                    _ = relay::tunnel(&client, &server, Vec::new(), &Default::default()).await
                }
                Err(cause) => self.note_failure(&cause.to_string()),
            }
        }
    }

    /// The first failure goes on the receipt.
    fn note_failure(&self, cause: &str) {
        if !self.has_failed.swap(true, Ordering::Relaxed) {
            let text = format!("The upstream {} failed: {cause}", self.name);
            drop(self.link.report(Report::Notice(Text::cut(&text))));
        }
    }
}
