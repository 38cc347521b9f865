//! What all of an attempt's connections share: the rules, the limits, the phase and the journal.

use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use evidence::{ConnectionEnded, ConnectionProgress, Decision, Egress, Phase, Via};
use ipnet::IpNet;
use policy::Hostname;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot, watch};

use crate::interfaces::HostAddresses;
use crate::rules::{Allowlist, Target};
use crate::{Dialler, UpstreamProxy};

/// Clients that are accepted beyond the connection limit, so that they can be told about it.
const SPARE_CLIENTS: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The phase that the attempt starts in.
    pub phase: Phase,
    /// Every host that the setup phase may reach.
    pub setup_hosts: Vec<Hostname>,
    pub agent_hosts: Vec<Hostname>,
    /// What the stub resolver gives for the first allowed host. The others follow it, within its /16.
    pub first_address: std::net::Ipv4Addr,
    /// Empty means those of `/etc/resolv.conf`.
    pub nameservers: Vec<SocketAddr>,
    pub allow_ranges: Vec<IpNet>,
    pub upstream_proxy: Option<UpstreamProxy>,
    /// Tunnels at once. Each takes two descriptors.
    pub max_connections: u16,
}

/// What the proxy has to say.
#[derive(Debug)]
pub enum Record {
    Egress(Egress),
    Progress(ConnectionProgress),
    Ended(ConnectionEnded),
}

/// Queues a record, in order, and returns what fires once it is in the log.
///
/// The queue needs no bound of its own. A client keeps its place until its decision is in the
/// log, so a slow log slows the clients down and loses nothing.
pub type Journal = Box<dyn Fn(Record) -> oneshot::Receiver<()> + Send + Sync>;

/// The egress of one attempt.
pub struct Proxy {
    pub(crate) hosts: Allowlist,
    pub(crate) allow_ranges: Vec<IpNet>,
    pub(crate) host_addresses: HostAddresses,
    pub(crate) dialler: Arc<Dialler>,
    pub(crate) journal: Journal,
    pub(crate) clients: Arc<Semaphore>,
    pub(crate) tunnels: Semaphore,
    pub(crate) connection_count: AtomicU64,
    /// `None` once stopped.
    current: Mutex<Option<CurrentPhase>>,
}

/// A phase, and the work running in it: each piece holds a receiver of `ended`.
struct CurrentPhase {
    phase: Phase,
    ended: watch::Sender<()>,
}

impl CurrentPhase {
    fn new(phase: Phase) -> Self {
        Self { phase, ended: watch::Sender::new(()) }
    }
}

impl Proxy {
    pub fn new(settings: Settings, journal: Journal) -> Arc<Self> {
        let max_connections = usize::from(settings.max_connections);
        Arc::new(Self {
            hosts: Allowlist {
                setup: settings.setup_hosts,
                agent: settings.agent_hosts,
                first_address: settings.first_address,
                any_name: false,
            },
            allow_ranges: settings.allow_ranges,
            host_addresses: HostAddresses::default(),
            dialler: Arc::new(Dialler::new(settings.nameservers, settings.upstream_proxy)),
            journal,
            clients: Arc::new(Semaphore::new(max_connections + SPARE_CLIENTS)),
            tunnels: Semaphore::new(max_connections),
            connection_count: AtomicU64::new(0),
            current: Mutex::new(Some(CurrentPhase::new(settings.phase))),
        })
    }

    pub fn dialler(&self) -> Arc<Dialler> {
        self.dialler.clone()
    }

    /// Ends the wider list. On return, setup's tunnels are closed and their endings queued.
    pub async fn begin_agent_phase(&self) {
        self.change_phase(Some(CurrentPhase::new(Phase::Agent))).await;
    }

    /// Ends all egress. On return, every tunnel is closed and its ending queued.
    pub async fn stop(&self) {
        self.change_phase(None).await;
    }

    async fn change_phase(&self, next: Option<CurrentPhase>) {
        let last = std::mem::replace(&mut *self.current(), next);
        if let Some(CurrentPhase { ended, .. }) = last {
            ended.send_replace(());
            ended.closed().await;
        }
    }

    /// Runs `work` in the current phase, and drops it if that phase ends first.
    pub(crate) async fn in_phase<F: Future>(
        &self,
        work: impl FnOnce(Phase) -> F,
    ) -> Option<F::Output> {
        let (phase, mut ended) =
            self.current().as_ref().map(|current| (current.phase, current.ended.subscribe()))?;
        tokio::select! {
            biased;
            _ = ended.changed() => None,
            output = work(phase) => Some(output),
        }
    }

    /// Records a decision that opens no connection. It says whether the log took it.
    pub(crate) async fn decided(
        &self,
        phase: Phase,
        via: Via,
        target: Target,
        decision: Decision,
    ) -> bool {
        let Target { host, port } = target;
        let egress = Egress { connection: None, phase, via, host, port, decision };
        (self.journal)(Record::Egress(egress)).await.is_ok()
    }

    fn current(&self) -> MutexGuard<'_, Option<CurrentPhase>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
