//! The supervisor's side of the broker: starting it, and logging its reports.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use broker::Sockets;
use broker::protocol::{
    Answer, Config, FromBroker, MAX_LOG_LINES, Report, SupervisorReader, SupervisorWriter,
    ToBroker, supervisor_end,
};
use evidence::{ConnectionEnded, ConnectionProgress, Egress, Event, Phase};
use monitor_client::{ENGINE_RANGE, Group, Jail, Mount, Network, Role};
use policy::{OFFERED_TOOLS, TOOL_PREFIX};

use super::Attempt;
use super::allowed::Allowed;
use super::live::Signal;
use super::plan::Plan;
use super::recording;
use crate::error::{Context, Error, Result, failed, invalid};
use crate::journal::Journal;
use crate::{Runner, rootfs};

const SYSTEM_ROOTS: &str = "/system-roots.pem";
const EXTRA_ROOTS: &str = "/extra-roots.pem";
/// More than an honest broker ever has waiting.
const MAX_PENDING_CALLS: usize = 4096;

/// A jailed broker that waits for its configuration.
pub(super) struct Broker {
    jail: Jail,
    ca_files: Vec<PathBuf>,
    first_address: Ipv4Addr,
    redirect: Option<OwnedFd>,
    recording: Option<UnixStream>,
}

/// What a broker with a gateway needs.
pub(super) struct Models {
    /// Our end and the broker's.
    pub(super) recording: Option<(UnixStream, UnixStream)>,
}

impl Broker {
    pub(super) fn start(
        runner: &Runner,
        group: &Group,
        network: &Network,
        upstreams: usize,
        models: Option<Models>,
    ) -> Result<Self> {
        let config = runner.config();
        let (mut mounts, mut ca_files) = (rootfs::host_resolver_files(), Vec::new());
        if let Some(source) = ca_roots::system_file() {
            mounts.push(Mount::ReadOnly { source, at: SYSTEM_ROOTS.into() });
            ca_files.push(SYSTEM_ROOTS.into());
        }
        // A copy, since the operator's file may be readable by root alone.
        if let Some(path) = &config.egress.ca_file {
            let unreadable =
                |cause| invalid(format!("cannot read egress.ca_file {}: {cause}", path.display()));
            mounts.push(rootfs::file(
                EXTRA_ROOTS,
                monitor_client::read_to_string(path).map_err(unreadable)?,
            ));
            ca_files.push(EXTRA_ROOTS.into());
        }
        let listen = |endpoints| network.sockets(endpoints).context("listen inside the sandbox");
        let mut sockets = listen(Sockets::endpoints(upstreams, models.is_some()))?;
        let first_address =
            if network.has_engine() { ENGINE_RANGE } else { proxy::FIRST_HOST_ADDRESS };
        let hosts = SocketAddrV4::new(first_address, proxy::HTTPS_PORT);
        let redirect = network.redirect(hosts, sockets[0].as_fd());
        if let Err(cause) = &redirect {
            tracing::warn!("{cause}; the attempt cannot listen on port 443");
            sockets.splice(..1, listen(vec![Sockets::https_port()])?);
        }
        let (recording, theirs) = models.and_then(|models| models.recording).unzip();
        sockets.extend(theirs.map(OwnedFd::from));
        let sockets: Vec<_> = sockets.iter().map(AsFd::as_fd).collect();
        let jail = Jail::start(Role::Broker, group, (None, None), mounts, &sockets)?;
        Ok(Self { jail, ca_files, first_address, redirect: redirect.ok(), recording })
    }

    pub(super) fn configure(
        self,
        attempt: &Attempt<'_>,
        plan: &Plan,
        phase: Phase,
        signals: Sender<Signal>,
    ) -> Result<Link> {
        let (config, policy) = (attempt.runner.config(), &plan.pinned.policy);
        let egress = proxy::Settings {
            phase,
            setup_hosts: [policy.hosts(), &config.egress.setup_allow].concat(),
            agent_hosts: policy.hosts().into(),
            first_address: self.first_address,
            nameservers: config.egress.nameservers.clone(),
            allow_ranges: config.egress.allow_ranges.clone(),
            upstream_proxy: config.egress.upstream_proxy.clone(),
            max_connections: config.limits.connections,
        };
        let granted = OFFERED_TOOLS.into_iter().filter(|name| policy.tool(name).is_ok());
        let (reader, writer) =
            self.jail.control().try_clone().and_then(supervisor_end).context("reach the broker")?;
        let listen = |socket| attempt.listen_to_gateway(plan, socket, signals.clone());
        let recording = self.recording.map(listen).transpose()?;
        let pending = Arc::new(AtomicUsize::new(0));
        let listener = Listener {
            journal: attempt.journal.clone(),
            writer: writer.clone(),
            allowed: Allowed::new(&egress, &plan.upstreams.settings),
            pending: pending.clone(),
            log_lines: 0,
            connections_before: attempt
                .journal
                .recorder()
                .receipt()
                .network
                .allowed
                .iter()
                .map(|host| host.connections + host.fetches)
                .sum(),
            signals,
        };
        let (logs, span) =
            (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
        let (control, (sender, confined)) = (self.jail.control().try_clone(), mpsc::channel());
        let listen = move || {
            let result = control
                .context("reach the broker")
                .and_then(|control| Ok(Jail::wait_until_confined(&control)?));
            let _ = sender.send(result);
            drop(sender);
            tracing::dispatcher::with_default(&logs, || span.in_scope(|| listener.run(reader)))
        };
        let thread = std::thread::Builder::new().spawn(listen).context("start a thread")?;
        let link = Link {
            jail: self.jail,
            writer,
            pending,
            confined,
            thread: Some(thread),
            _redirect: self.redirect,
            recording,
        };
        link.send(&ToBroker::Configure(Box::new(Config {
            egress,
            ca_files: self.ca_files,
            tools: granted.map(|name| name[TOOL_PREFIX.len()..].into()).collect(),
            upstreams: plan.upstreams.settings.clone(),
            gateway: plan.gateway.clone().filter(|_| phase != Phase::Tests),
            is_replay: attempt.job.replay.is_some(),
            record_timeout: Duration::from_secs(60),
        })))?;
        Ok(link)
    }
}

/// Dropping it ends the broker, and with it all egress.
pub(super) struct Link {
    jail: Jail,
    writer: SupervisorWriter,
    pending: Arc<AtomicUsize>,
    confined: Receiver<Result<()>>,
    thread: Option<JoinHandle<()>>,
    _redirect: Option<OwnedFd>,
    pub(super) recording: Option<recording::Listener>,
}

impl Link {
    /// The broker is confined while the sandbox is built. Only the first call can fail.
    pub(super) fn wait_until_confined(&self) -> Result<()> {
        self.confined.recv().unwrap_or(Ok(()))
    }

    pub(super) fn send(&self, message: &ToBroker) -> Result<()> {
        self.writer.send(message).context("reach the broker")
    }

    /// A broker that cannot be reached is reported by the thread that listens to it.
    pub(super) fn answer(&self, id: u64, answer: Answer) {
        self.pending.fetch_sub(1, Ordering::Relaxed);
        let _ = self.writer.answer(id, answer);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.writer.close();
        self.jail.kill();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Listener {
    journal: Arc<Journal>,
    writer: SupervisorWriter,
    allowed: Allowed,
    pending: Arc<AtomicUsize>,
    log_lines: usize,
    /// Those of the attempt's earlier broker. Each broker numbers its own from the start.
    connections_before: u64,
    signals: Sender<Signal>,
}

impl Listener {
    fn run(mut self, reader: SupervisorReader) {
        let signal = self.listen(reader).map_or_else(Signal::Fault, |()| Signal::BrokerStopped);
        // What cannot be logged must not go on.
        self.writer.close();
        let _ = self.signals.send(signal);
    }

    fn listen(&mut self, mut reader: SupervisorReader) -> Result<()> {
        while let Some(batch) = reader.receive().context("hear from the broker")? {
            let (mut events, mut signals, mut end) = (Vec::new(), Vec::new(), None);
            for message in batch {
                match message {
                    FromBroker::Report(report) => events.push(self.check(report)?),
                    FromBroker::Call { .. }
                        if self.pending.fetch_add(1, Ordering::Relaxed) > MAX_PENDING_CALLS =>
                    {
                        return Err(failed("the broker sent too many tool calls at once"));
                    }
                    FromBroker::Call { id, call } => signals.push(Signal::Call(id, Box::new(call))),
                    FromBroker::CapReached(cap) => signals.push(Signal::CapReached(cap)),
                    FromBroker::AgentPhaseBegun => {
                        self.allowed.phase = Phase::Agent;
                        signals.push(Signal::AgentPhaseBegun);
                    }
                    FromBroker::Stopped => end = Some(Ok(())),
                    FromBroker::Log { warning, text } => self.log(warning, &text),
                    FromBroker::Fatal(cause) => end = Some(Err(died(&self.printable(&cause)))),
                }
            }
            if let count @ 1.. = events.len() {
                self.journal.recorder().append_all(events)?;
                match self.writer.send(&ToBroker::Recorded(count)) {
                    // The broker has gone, and what is still unread says why.
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                    sent => sent.context("reach the broker")?,
                }
            }
            signals.into_iter().for_each(|signal| drop(self.signals.send(signal)));
            if let Some(end) = end {
                return end;
            }
        }
        Err(died("it was killed"))
    }

    fn log(&mut self, warning: bool, text: &str) {
        self.log_lines += 1;
        match (self.log_lines, warning) {
            (..=MAX_LOG_LINES, true) => tracing::warn!("{}", self.printable(text)),
            (..=MAX_LOG_LINES, false) => tracing::info!("{}", self.printable(text)),
            _ => {}
        }
    }

    /// One line with no live credential and no control character.
    fn printable(&self, text: &str) -> String {
        evidence::terminal_line(&self.journal.credentials().mask_text(text))
    }

    fn check(&self, mut report: Report) -> Result<Event> {
        if let Report::Egress(Egress { connection: Some(number), .. })
        | Report::ConnectionProgress(ConnectionProgress { connection: number, .. })
        | Report::ConnectionEnded(ConnectionEnded { connection: number, .. }) = &mut report
        {
            *number = number.saturating_add(self.connections_before);
        }
        self.allowed.check(&report).map(|()| report.into())
    }
}

fn died(cause: &str) -> Error {
    failed(format!("the broker died, so the attempt was stopped: {cause}"))
}
