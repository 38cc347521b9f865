//! Connections that the broker itself makes for the agent, under the same rules and records.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use evidence::{Ending, Via};
use relay::Traffic;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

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
            let output = talk(Metered { server, traffic: connection.traffic.clone() }).await;
            connection.end(Ending::Closed);
            Ok(output)
        };
        self.in_phase(work).await.ok_or(Refusal::Stopped)?
    }
}

/// A connection whose bytes are counted for the log.
pub struct Metered {
    server: TcpStream,
    traffic: Arc<Traffic>,
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.server).poll_read(context, buffer))?;
        self.traffic.down.fetch_add((buffer.filled().len() - before) as u64, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.server).poll_write(context, bytes))?;
        self.traffic.up.fetch_add(written as u64, Relaxed);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.server).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.server).poll_shutdown(context)
    }
}
