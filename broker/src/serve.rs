//! The broker's life, from the supervisor's first message to its last.

use std::io::{self, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use evidence::Phase;
use gateway::{Network, Recorder};
use proxy::{Journal, Proxy, Record};
use tokio::sync::mpsc;

use crate::link::{Inbox, Link};
use crate::models::Models;
use crate::protocol::{Config, FromBroker, Report, ToBroker};
use crate::tls::Roots;
use crate::upstreams::Upstreams;
use crate::{Error, Sockets, logging, tools};

/// How long a broker that has failed tries to tell the supervisor why.
const LAST_WRITE: Duration = Duration::from_secs(2);

/// Serves one attempt on the calling thread, until the supervisor says stop or closes `control`.
pub fn serve(control: UnixStream, sockets: Sockets) -> Result<(), Error> {
    let link = Link::new();
    // The runtime is gone, and with it every tunnel, before the last write can wait for the
    // supervisor.
    let end = logging::capture(&link, || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(Error::Start)?.block_on(run(control.try_clone()?, sockets, &link))
    });
    match end {
        // These are end-of-file too, met with a message still unread or unsent.
        Err(Error::Control(error))
            if matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) =>
        {
            Ok(())
        }
        end => end.inspect_err(|cause| {
            let _ = control.set_nonblocking(false).and(control.set_write_timeout(Some(LAST_WRITE)));
            let _ = (&control).write_all(&link.last_frames(cause));
        }),
    }
}

async fn run(control: UnixStream, sockets: Sockets, link: &Arc<Link>) -> Result<(), Error> {
    control.set_nonblocking(true)?;
    let mut control = tokio::net::UnixStream::from_std(control)?;
    let (reading, writing) = control.split();
    let mut inbox = Inbox::new(reading);
    let config = match inbox.next().await? {
        Some(ToBroker::Configure(config)) => *config,
        Some(_) => return Err(Error::OutOfOrder),
        None => return Ok(()),
    };
    let patience = config.record_timeout;
    let components = Components::start(config, sockets, link)?;
    let (orders, queue) = mpsc::unbounded_channel();
    // Orders are obeyed beside the reading, because obeying waits for the supervisor's replies.
    tokio::select! {
        biased;
        Err(error) = link.write_to(writing) => Err(error.into()),
        end = read_from_root(inbox, link, orders) => end,
        () = link.until_overdue(patience) => Err(Error::Unrecorded(patience)),
        () = components.obey(queue, link) => Ok(()),
    }
}

enum Order {
    BeginAgentPhase,
    Stop { grace: Duration },
}

async fn read_from_root(
    mut inbox: Inbox<'_>,
    link: &Link,
    orders: mpsc::UnboundedSender<Order>,
) -> Result<(), Error> {
    while let Some(message) = inbox.next().await? {
        match message {
            ToBroker::Configure(_) => return Err(Error::OutOfOrder),
            ToBroker::Recorded(count) => link.recorded(count),
            ToBroker::Answer { id, answer } => link.answered(id, answer),
            ToBroker::BeginAgentPhase => drop(orders.send(Order::BeginAgentPhase)),
            ToBroker::Stop { grace } => drop(orders.send(Order::Stop { grace })),
        }
    }
    Ok(())
}

struct Components {
    proxy: Arc<Proxy>,
    upstreams: Upstreams,
    models: Option<Models>,
}

impl Components {
    fn start(config: Config, sockets: Sockets, link: &Arc<Link>) -> Result<Self, Error> {
        let phase = config.egress.phase;
        let roots = Arc::new(Roots::new(config.ca_files));
        let proxy = Proxy::new(config.egress, journal(link.clone()));
        proxy.listen(sockets.egress).map_err(Error::Start)?;

        let dispatcher = tools::Dispatcher {
            link: link.clone(),
            proxy: proxy.clone(),
            roots: roots.clone(),
            granted: config.tools,
        };
        tools::listen(dispatcher, sockets.mcp_http, sockets.mcp_lines).map_err(Error::Start)?;

        let network = || {
            let (dialler, roots) = (proxy.dialler(), roots.clone());
            let dial = move |host: String, port| {
                let dialler = dialler.clone();
                async move { dialler.reach_trusted(&host, port).await }
            };
            Network::new(dial, move || roots.client())
        };
        let upstreams =
            Upstreams::start(config.upstreams, sockets.upstreams, (network(), link), phase)
                .map_err(Error::Start)?;
        let mut models = match (config.gateway, sockets.gateway) {
            (Some(settings), Some(listener)) => {
                let recorder =
                    recorder(sockets.recording, config.is_replay).map_err(Error::Start)?;
                Some(Models::new(settings, listener, recorder, network(), link.clone())?)
            }
            (Some(_), None) => {
                return Err(Error::Start(io::Error::other("the gateway has no listener")));
            }
            (None, _) => None,
        };
        if let (Phase::Agent, Some(models)) = (phase, &mut models) {
            models.open();
        }
        Ok(Self { proxy, upstreams, models })
    }

    async fn obey(mut self, mut orders: mpsc::UnboundedReceiver<Order>, link: &Link) {
        while let Some(order) = orders.recv().await {
            match order {
                Order::BeginAgentPhase => {
                    self.upstreams.begin_agent_phase();
                    self.proxy.begin_agent_phase().await;
                    self.models.iter_mut().for_each(Models::open);
                    link.send(&FromBroker::AgentPhaseBegun);
                }
                Order::Stop { grace } => return self.stop(grace, link).await,
            }
        }
    }

    async fn stop(self, grace: Duration, link: &Link) {
        drop(self.upstreams);
        self.proxy.stop().await;
        if let Some(models) = self.models {
            models.settle(grace).await;
        }
        link.until_all_recorded().await;
        link.send(&FromBroker::Stopped);
        link.until_all_written().await;
    }
}

fn recorder(socket: Option<UnixStream>, is_replay: bool) -> io::Result<Option<Recorder>> {
    match (socket, is_replay) {
        (Some(socket), true) => {
            Recorder::replaying(BufReader::new(socket.try_clone()?), socket).map(Some)
        }
        (None, true) => Err(io::Error::other("the replay has no recording")),
        (socket, false) => Ok(socket.map(Recorder::new)),
    }
}

fn journal(link: Arc<Link>) -> Journal {
    Box::new(move |record| {
        link.report(match record {
            Record::Egress(egress) => Report::Egress(egress),
            Record::Progress(progress) => Report::ConnectionProgress(progress),
            Record::Ended(ended) => Report::ConnectionEnded(ended),
        })
    })
}
