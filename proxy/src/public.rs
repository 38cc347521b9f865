//! A proxy to any public host, for the runner's own fetches of URLs that a repository names.
//!
//! Only the list of hosts is lifted. The rules on addresses, the port and the TLS name all hold.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use evidence::{Decision, Ending, Phase};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::sync::oneshot;

use crate::{Proxy, Record, UpstreamProxy, connect};

/// Git-lfs opens eight at once.
const MAX_CONNECTIONS: u16 = 64;

/// The first line on the control socket, in JSON.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub nameservers: Vec<SocketAddr>,
    pub allow_ranges: Vec<IpNet>,
    pub upstream_proxy: Option<UpstreamProxy>,
}

/// A host that was denied or not reached. Each is a line of JSON on the control socket.
#[derive(Serialize, Deserialize)]
pub struct Fault {
    pub host: String,
    pub reason: String,
}

/// Serves until the control socket closes.
pub fn serve(control: UnixStream, listener: TcpListener) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new(&control).read_line(&mut line)?;
    let Settings { nameservers, allow_ranges, upstream_proxy } = serde_json::from_str(&line)?;
    let settings = crate::Settings {
        phase: Phase::Setup,
        setup_hosts: Vec::new(),
        agent_hosts: Vec::new(),
        first_address: crate::FIRST_HOST_ADDRESS,
        nameservers,
        allow_ranges,
        upstream_proxy,
        max_connections: MAX_CONNECTIONS,
    };
    control.set_nonblocking(true)?;
    listener.set_nonblocking(true)?;
    let reports = control.try_clone()?;
    let journal = move |record| {
        if let Some(fault) = fault_in(record) {
            // If the supervisor is not reading, the client's own error has to do.
            let _ = (&reports).write_all(format!("{}\n", serde_json::json!(fault)).as_bytes());
        }
        let (done, recorded) = oneshot::channel();
        let _ = done.send(());
        recorded
    };
    let mut proxy = Proxy::new(settings, Box::new(journal));
    Arc::get_mut(&mut proxy).expect("nothing shares a new proxy").hosts.any_name = true;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut control = tokio::net::UnixStream::from_std(control)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            tokio::select! {
                _ = control.read_u8() => return Ok(()),
                accepted = listener.accept() => {
                    let (proxy, (client, _)) = (proxy.clone(), accepted?);
                    tokio::spawn(async move { connect::serve(&proxy, Phase::Setup, client).await });
                }
            }
        }
    })
}

fn fault_in(record: Record) -> Option<Fault> {
    let (host, reason) = match record {
        Record::Egress(egress) => match egress.decision {
            Decision::Deny { reason } => (egress.host, reason.explain()),
            _ => return None,
        },
        Record::Progress(_) => return None,
        Record::Ended(ended) => match ended.ending {
            Ending::LookupFailed => (ended.host, "its name could not be looked up"),
            Ending::DialFailed => (ended.host, "it does not accept connections"),
            _ => return None,
        },
    };
    Some(Fault { host, reason: reason.into() })
}
