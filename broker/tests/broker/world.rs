//! A broker with servers on its outside, the test on its inside, and a scripted supervisor.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use evidence::{ConnectionEnded, Decision, Egress, Phase, Reason};
use runnerd_broker::protocol::{
    Answer, Call, Config, FromBroker, Report, SupervisorReader, SupervisorWriter, ToBroker, Tool,
    supervisor_end,
};
use runnerd_broker::{Error, Sockets, serve};
use sealed::{Ca, NameServer, Origin, Request, Response, respond};
use tempfile::NamedTempFile;

pub(crate) const DOCS: &str = "docs.example.test";
pub(crate) const OTHER: &str = "other.example.test";
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// Long enough for a wrong thing to happen.
pub(crate) const A_WHILE: Duration = Duration::from_millis(300);

/// The host's side. Start servers while the test is here, then call [`Outside::start`].
pub(crate) struct Outside {
    pub(crate) ca: Ca,
    pub(crate) ca_file: NamedTempFile,
    pub(crate) names: NameServer,
    pub(crate) config: Config,
}

impl Outside {
    /// [`DOCS`] is allowed, and [`OTHER`] is not.
    pub(crate) fn new() -> Self {
        sealed::enter();
        let (ca, ca_file, names) =
            (Ca::generate(), NamedTempFile::new().unwrap(), NameServer::start());
        std::fs::write(&ca_file, ca.pem()).unwrap();
        let egress = proxy::Settings {
            first_address: proxy::FIRST_HOST_ADDRESS,
            phase: Phase::Agent,
            setup_hosts: vec![],
            agent_hosts: vec![DOCS.parse().unwrap()],
            nameservers: vec![names.address()],
            allow_ranges: vec![sealed::RANGE.parse().unwrap()],
            upstream_proxy: None,
            max_connections: 64,
        };
        let config = Config {
            upstreams: Vec::new(),
            egress,
            ca_files: vec![ca_file.path().into()],
            tools: vec![],
            gateway: None,
            is_replay: false,
            record_timeout: PATIENCE,
        };
        Self { ca, ca_file, names, config }
    }

    /// Serves both names from one address, as a CDN would.
    pub(crate) fn origin(
        &self,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Origin {
        for name in [DOCS, OTHER] {
            self.names.set(name, [sealed::address(10)]);
        }
        Origin::https(&self.ca, sealed::address(10), &[DOCS, OTHER], handler)
    }

    pub(crate) fn hello_origin(&self) -> Origin {
        self.origin(|_| respond(200, "text/plain", "hello"))
    }

    /// Leaves the broker out here, and moves the calling thread to a second network.
    pub(crate) fn start(&self) -> Supervisor {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let (bound, sockets) = mpsc::channel::<Vec<OwnedFd>>();
        let broker = thread::spawn(move || {
            serve(theirs, Sockets::from_fds(sockets.recv().unwrap()).unwrap())
        });
        sealed::enter();
        let mut endpoints =
            Sockets::endpoints(self.config.upstreams.len(), self.config.gateway.is_some());
        endpoints[0] = Sockets::https_port();
        bound.send(endpoints.iter().map(|endpoint| endpoint.open().unwrap()).collect()).unwrap();
        let (reader, writer) = supervisor_end(ours).unwrap();
        writer.send(&ToBroker::Configure(self.config.clone().into())).unwrap();
        let script =
            Arc::new(Script { writer, heard: Mutex::default(), holding: AtomicBool::new(false) });
        let listening = script.clone();
        thread::spawn(move || listening.listen(reader));
        Supervisor { script, broker: Some(broker) }
    }
}

struct Script {
    writer: SupervisorWriter,
    heard: Mutex<Vec<FromBroker>>,
    holding: AtomicBool,
}

impl Script {
    fn listen(&self, mut reader: SupervisorReader) {
        while let Some(batch) = reader.receive().unwrap() {
            let holding = self.holding.load(SeqCst);
            self.heard.lock().unwrap().extend(batch.clone());
            for message in batch.into_iter().filter(|_| !holding) {
                let _ = match message {
                    FromBroker::Report(_) => self.writer.send(&ToBroker::Recorded(1)),
                    FromBroker::Call { id, call } => self.writer.answer(id, answer(call)),
                    _ => Ok(()),
                };
            }
        }
    }
}

fn answer(call: Call) -> Answer {
    match call {
        Call::Tool(Tool::CheckChange {}) => Answer::WouldRefuse("notes.txt is outside".into()),
        Call::Tool(Tool::FetchPage { url }) if !url.contains("ungranted") => Answer::GoAhead,
        Call::Tool(Tool::StartService { service }) => {
            Answer::Text(format!("{} is ready", &*service))
        }
        Call::Tool(tool) => Answer::Refused(format!("{} is not granted", tool.name())),
        Call::Invalid { problem, .. } => Answer::Refused(problem.into()),
    }
}

pub(crate) struct Supervisor {
    script: Arc<Script>,
    broker: Option<JoinHandle<Result<(), Error>>>,
}

impl Supervisor {
    pub(crate) fn writer(&self) -> &SupervisorWriter {
        &self.script.writer
    }

    /// While held, the supervisor replies to nothing, and what it hears is the test's to reply to.
    pub(crate) fn hold(&self, holding: bool) {
        self.script.holding.store(holding, SeqCst);
    }

    pub(crate) fn heard(&self) -> Vec<FromBroker> {
        self.script.heard.lock().unwrap().clone()
    }

    pub(crate) fn reports(&self) -> impl Iterator<Item = Report> + use<> {
        self.heard().into_iter().filter_map(|message| match message {
            FromBroker::Report(report) => Some(report),
            _ => None,
        })
    }

    pub(crate) fn egress(&self) -> Vec<Egress> {
        let egress = |report| if let Report::Egress(egress) = report { Some(egress) } else { None };
        self.reports().filter_map(egress).collect()
    }

    pub(crate) fn endings(&self) -> Vec<ConnectionEnded> {
        let ended =
            |report| if let Report::ConnectionEnded(end) = report { Some(end) } else { None };
        self.reports().filter_map(ended).collect()
    }

    pub(crate) fn denials(&self) -> Vec<(String, Reason)> {
        let denial = |egress: Egress| match egress.decision {
            Decision::Deny { reason } => Some((egress.host, reason)),
            Decision::Allow { .. } => None,
        };
        self.egress().into_iter().filter_map(denial).collect()
    }

    pub(crate) fn calls(&self) -> Vec<(u64, Call)> {
        let call = |message| {
            if let FromBroker::Call { id, call } = message { Some((id, call)) } else { None }
        };
        self.heard().into_iter().filter_map(call).collect()
    }

    pub(crate) fn begin_agent_phase(&self) {
        self.writer().send(&ToBroker::BeginAgentPhase).unwrap();
        until(|| self.heard().contains(&FromBroker::AgentPhaseBegun));
    }

    pub(crate) fn stop(&mut self) {
        self.writer().send(&ToBroker::Stop { grace: Duration::from_millis(200) }).unwrap();
        self.exit().unwrap();
        until(|| self.heard().last() == Some(&FromBroker::Stopped));
    }

    pub(crate) fn exit(&mut self) -> Result<(), Error> {
        let broker = self.broker.take().unwrap();
        until(|| broker.is_finished());
        broker.join().unwrap()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.writer().close();
    }
}

#[track_caller]
pub(crate) fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}
