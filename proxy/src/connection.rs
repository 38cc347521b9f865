//! One connection to an allowed host, from the decision to its ending.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use evidence::{ConnectionEnded, ConnectionProgress, Decision, Egress, Ending, Phase, Reason, Via};
use policy::Hostname;
use relay::Traffic;
use tokio::net::TcpStream;
use tokio::sync::{SemaphorePermit, oneshot};

use crate::address::CheckedAddr;
use crate::rules::Target;
use crate::{HTTPS_PORT, Proxy, Record};

/// How often an open tunnel's bytes are looked at. They are logged when they first change, and then
/// when they have grown by [`MUCH`], or at all within [`LOOKS`] looks.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const MUCH: u64 = 1 << 20;
const LOOKS: u32 = 15;

/// Why a client got no connection, in words for that client.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{host:?} is denied ({reason}): {}", reason.explain())]
    Denied { host: String, reason: Reason },
    #[error("cannot look up {host}: {cause}")]
    Lookup { host: Hostname, cause: io::Error },
    #[error("cannot connect to {host}: {cause}")]
    Dial { host: Hostname, cause: io::Error },
    #[error("egress has stopped")]
    Stopped,
}

/// How much of a connection is in the journal.
enum Logged {
    Nothing,
    Allowed(u64),
    Everything,
}

/// A request that passed the allowlist. Dropping it tells the journal whatever is still untold,
/// so that a connection which is cancelled at any point is recorded too.
pub(crate) struct Connection<'a> {
    proxy: &'a Proxy,
    phase: Phase,
    via: Via,
    pub(crate) host: Hostname,
    pub(crate) traffic: Arc<Traffic>,
    address: Option<IpAddr>,
    ending: Ending,
    logged: Logged,
    _slot: SemaphorePermit<'a>,
}

impl Proxy {
    /// Applies the allowlist, the port rule and the connection limit. Nothing is resolved yet.
    pub(crate) async fn admit(
        &self,
        phase: Phase,
        via: Via,
        target: Target,
    ) -> Result<Connection<'_>, Refusal> {
        let admitted = self
            .hosts
            .target(phase, &target)
            .and_then(|host| Ok((host, self.tunnels.try_acquire().map_err(|_| Reason::Limit)?)));
        match admitted {
            Ok((host, slot)) => Ok(Connection {
                proxy: self,
                phase,
                via,
                host,
                traffic: Arc::default(),
                address: None,
                ending: Ending::Cut,
                logged: Logged::Nothing,
                _slot: slot,
            }),
            Err(reason) => Err(self.deny(phase, via, target, reason).await),
        }
    }

    pub(crate) async fn deny(
        &self,
        phase: Phase,
        via: Via,
        target: Target,
        reason: Reason,
    ) -> Refusal {
        let host = target.host.clone();
        self.decided(phase, via, target, Decision::Deny { reason }).await;
        Refusal::Denied { host, reason }
    }
}

impl Connection<'_> {
    /// Resolves the host once, and connects to an address from that answer which passes the rules.
    pub(crate) async fn dial(&mut self) -> Result<TcpStream, Refusal> {
        let addresses = match self.checked_addresses().await {
            Ok(addresses) => addresses,
            Err(cause) => {
                self.record_failure(Ending::LookupFailed, &cause).await;
                return Err(Refusal::Lookup { host: self.host.clone(), cause });
            }
        };
        let Some(first) = addresses.first() else {
            return Err(self.deny(Reason::PrivateAddress).await);
        };
        self.address = Some(first.ip());
        match self.proxy.dialler.dial(&addresses).await {
            Ok((server, address)) => {
                self.address = Some(address.ip());
                Ok(server)
            }
            Err(cause) => {
                self.record_failure(Ending::DialFailed, &cause).await;
                Err(Refusal::Dial { host: self.host.clone(), cause })
            }
        }
    }

    /// Waits until the log holds this connection. No byte may go upstream before that.
    pub(crate) async fn record(&mut self) -> Result<(), Refusal> {
        self.log_allowed().await.map_err(|_| Refusal::Stopped)
    }

    /// Records the connection, then carries it to its end, starting with the client's `hello`.
    pub(crate) async fn relay(mut self, client: TcpStream, server: TcpStream, hello: Vec<u8>) {
        if self.record().await.is_ok() {
            let end = tokio::select! {
                biased;
                end = relay::tunnel(&client, &server, hello, &self.traffic) => end,
                never = self.log_progress() => match never {},
            };
            self.end(if end.is_ok() { Ending::Closed } else { Ending::Reset });
        }
    }

    async fn log_progress(&self) -> Infallible {
        let (mut logged, mut looks) = (0, LOOKS);
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let [bytes_up, bytes_down] =
                [&self.traffic.up, &self.traffic.down].map(|bytes| bytes.load(Relaxed));
            let more = bytes_up + bytes_down - logged;
            looks = looks.saturating_add(1);
            if let Logged::Allowed(connection) = self.logged
                && (more >= MUCH || more > 0 && looks >= LOOKS)
            {
                (logged, looks) = (logged + more, 0);
                let host = self.host.to_string();
                let progress = ConnectionProgress { connection, host, bytes_up, bytes_down };
                let _ = (self.proxy.journal)(Record::Progress(progress)).await;
            }
        }
    }

    pub(crate) fn end(mut self, ending: Ending) {
        self.ending = ending;
    }

    pub(crate) async fn deny(&mut self, reason: Reason) -> Refusal {
        self.logged = Logged::Everything;
        let target = Target { host: self.host.to_string(), port: Some(HTTPS_PORT) };
        self.proxy.deny(self.phase, self.via, target, reason).await
    }

    async fn checked_addresses(&self) -> io::Result<Vec<CheckedAddr>> {
        let answer = self.proxy.dialler.lookup(&self.host).await?;
        let host_addresses = self.proxy.host_addresses.get().map_err(|error| {
            io::Error::other(format!("list the runner's own addresses: {error}"))
        })?;
        let check = |address| CheckedAddr::new(address, &self.proxy.allow_ranges, &host_addresses);
        Ok(answer.into_iter().filter_map(check).collect())
    }

    async fn record_failure(&mut self, ending: Ending, cause: &io::Error) {
        tracing::info!(host = %self.host, %ending, %cause, "cannot reach an allowed host");
        self.ending = ending;
        let _ = self.record().await;
    }

    fn log_allowed(&mut self) -> oneshot::Receiver<()> {
        let connection = self.proxy.connection_count.fetch_add(1, Relaxed) + 1;
        self.logged = Logged::Allowed(connection);
        (self.proxy.journal)(Record::Egress(Egress {
            connection: Some(connection),
            phase: self.phase,
            via: self.via,
            host: self.host.to_string(),
            port: Some(HTTPS_PORT),
            decision: Decision::Allow { address: self.address },
        }))
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        if let Logged::Nothing = self.logged {
            drop(self.log_allowed());
        }
        if let Logged::Allowed(connection) = self.logged {
            drop((self.proxy.journal)(Record::Ended(ConnectionEnded {
                connection,
                host: self.host.to_string(),
                bytes_up: self.traffic.up.load(Relaxed),
                bytes_down: self.traffic.down.load(Relaxed),
                ending: self.ending,
            })));
        }
    }
}
