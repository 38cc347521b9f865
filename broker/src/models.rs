//! Running the model gateway: its phase and its reports.

use std::sync::Arc;
use std::time::Duration;

use gateway::{Gateway, Network, Recorder};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::Error;
use crate::link::Link;
use crate::protocol::{FromBroker, Report, Text};

const QUEUED_REPORTS: usize = 16;

pub(crate) struct Models {
    gateway: Gateway,
    open: Option<oneshot::Sender<()>>,
    settled: oneshot::Sender<()>,
    forwarding: JoinHandle<()>,
}

impl Models {
    /// Until [`Models::open`], connections to `listener` are closed unread.
    pub(crate) fn new(
        settings: gateway::Settings,
        listener: std::net::TcpListener,
        recorder: Option<Recorder>,
        network: Network,
        link: Arc<Link>,
    ) -> Result<Self, Error> {
        let (reports, queue) = mpsc::channel(QUEUED_REPORTS);
        let gateway = Gateway::new(settings, network, recorder, reports)?;
        let ((open, opened), (settled, all_queued)) = (oneshot::channel(), oneshot::channel());
        let listener = relay::adopt(listener).map_err(Error::Start)?;
        tokio::spawn(serve_once_opened(gateway.clone(), listener, opened));
        let forwarding = tokio::spawn(forward(queue, all_queued, link));
        Ok(Self { gateway, open: Some(open), settled, forwarding })
    }

    pub(crate) fn open(&mut self) {
        if let Some(open) = self.open.take() {
            let _ = open.send(());
        }
    }

    /// On return, every model call is in the log.
    pub(crate) async fn settle(self, grace: Duration) {
        self.gateway.settle(grace).await;
        let _ = self.settled.send(());
        let _ = self.forwarding.await;
    }
}

async fn serve_once_opened(
    gateway: Gateway,
    listener: tokio::net::TcpListener,
    mut opened: oneshot::Receiver<()>,
) {
    let opened = loop {
        tokio::select! {
            biased;
            opened = &mut opened => break opened,
            client = relay::accept(&listener) => drop(client),
        }
    };
    if opened.is_ok() {
        gateway.serve(listener).await;
    }
}

async fn forward(
    mut queue: mpsc::Receiver<gateway::Report>,
    mut all_queued: oneshot::Receiver<()>,
    link: Arc<Link>,
) {
    loop {
        let report = tokio::select! {
            biased;
            Some(report) = queue.recv() => report,
            _ = &mut all_queued => return,
        };
        match report {
            gateway::Report::Call(call) => drop(link.report(Report::ModelCall(call)).await),
            gateway::Report::Notice(text) => {
                drop(link.report(Report::Notice(Text::cut(&text))).await)
            }
            gateway::Report::CapReached(cap) => link.send(&FromBroker::CapReached(cap)),
        }
    }
}
