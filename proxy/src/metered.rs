//! Connections that the broker itself makes for the agent, under the same rules and records.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use evidence::{Ending, Via};
use relay::Traffic;
use tokio::net::TcpStream;
use tokio_util::io::{InspectReader, InspectWriter};

use crate::rules::Target;
use crate::{Proxy, Refusal};

impl Proxy {
    /// Lends `talk` a recorded connection to `host`, for `fetch_page`. It must name `host` in TLS.
    pub async fn with_connection<F: Future>(
        &self,
        host: &str,
        port: u16,
        talk: impl FnOnce(Metered) -> F,
    ) -> Result<F::Output, Refusal> {
        let work = |phase| async move {
            let mut connection =
                self.admit(phase, Via::FetchPage, Target::new(host, Some(port))).await?;
            let server = connection.dial().await?;
            connection.record().await?;
            let output = talk(metered(server, &connection.traffic)).await;
            connection.end(Ending::Closed);
            Ok(output)
        };
        self.in_phase(work).await.ok_or(Refusal::Stopped)?
    }
}

/// A connection whose bytes are counted for the log.
pub type Metered = InspectWriter<InspectReader<TcpStream, Counter>, Counter>;
type Counter = Box<dyn FnMut(&[u8]) + Send>;

fn metered(server: TcpStream, traffic: &Arc<Traffic>) -> Metered {
    let counter = |total: fn(&Traffic) -> &AtomicU64| -> Counter {
        let traffic = traffic.clone();
        Box::new(move |bytes| _ = total(&traffic).fetch_add(bytes.len() as u64, Relaxed))
    };
    let reader = InspectReader::new(server, counter(|traffic| &traffic.down));
    InspectWriter::new(reader, counter(|traffic| &traffic.up))
}
