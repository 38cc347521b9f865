//! Calling the daemon on its Unix socket.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use attempt::{Error, Result};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::http::request::Builder;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::UnixStream;
use tokio::runtime::Runtime;

use crate::api::TERMINAL_PROTOCOL;
use crate::error::cannot;

/// Every call blocks. A refusal is an [`Error::Invalid`], and what may pass an [`Error::Failed`].
pub struct Client {
    socket: PathBuf,
    runtime: Runtime,
}

impl Client {
    pub fn new(socket: &Path) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self { socket: socket.into(), runtime: runtime.map_err(cannot("start a client"))? })
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.call(Request::get(path), String::new())
    }

    pub fn post(&self, path: &str, body: &Value, idempotency_key: Option<&str>) -> Result<Value> {
        let request = Request::post(path).header("content-type", "application/json");
        self.call(
            idempotency_key
                .into_iter()
                .fold(request, |request, key| request.header("idempotency-key", key)),
            body.to_string(),
        )
    }

    /// Upgrades a connection to a terminal, and calls `act` with a stream that leads to it.
    pub fn with_terminal<T: Send + 'static>(
        &self,
        path: &str,
        act: impl FnOnce(std::os::unix::net::UnixStream) -> T + Send + 'static,
    ) -> Result<T> {
        let request = Request::post(path)
            .header("connection", "upgrade")
            .header("upgrade", TERMINAL_PROTOCOL);
        self.runtime.block_on(async {
            let response = self.send(request, String::new()).await?;
            let mut daemon = TokioIo::new(hyper::upgrade::on(response).await.map_err(no_answer)?);
            let pair = UnixStream::pair().and_then(|(ours, theirs)| {
                let theirs = theirs.into_std()?;
                theirs.set_nonblocking(false).map(|()| (ours, theirs))
            });
            let (mut ours, theirs) = pair.map_err(cannot("make a socket"))?;
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut daemon, &mut ours).await },
            );
            let done = tokio::task::spawn_blocking(|| act(theirs)).await;
            done.map_err(|cause| Error::Failed(cause.to_string()))
        })
    }

    /// Whether anything listens on the socket.
    pub fn is_up(&self) -> bool {
        std::os::unix::net::UnixStream::connect(&self.socket).is_ok()
    }

    fn call(&self, request: Builder, body: String) -> Result<Value> {
        self.runtime.block_on(async { json(self.send(request, body).await?).await })
    }

    /// An answer that is neither an error nor a redirect.
    async fn send(&self, request: Builder, body: String) -> Result<Response<Incoming>> {
        let request = request.header("host", "localhost").body(Full::<Bytes>::from(body));
        let request =
            request.map_err(|cause| Error::Invalid(format!("cannot make the request: {cause}")))?;
        let stream =
            UnixStream::connect(&self.socket).await.map_err(|cause| self.unreachable(&cause))?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(no_answer)?;
        tokio::spawn(connection.with_upgrades());
        let response = sender.send_request(request).await.map_err(no_answer)?;
        let status = response.status();
        if status.as_u16() < 300 {
            return Ok(response);
        }
        let problem = json(response).await?;
        let detail = problem["detail"]
            .as_str()
            .map_or_else(|| format!("the daemon answered {status}"), Into::into);
        Err(if matches!(status.as_u16(), 429 | 500..) {
            Error::Failed(detail)
        } else {
            Error::Invalid(detail)
        })
    }

    fn unreachable(&self, cause: &std::io::Error) -> Error {
        let fix = match cause.kind() {
            ErrorKind::PermissionDenied => {
                "use sudo, or ask for a place in api.socket_group and api.users"
            }
            _ => "start it with `runnerd serve`, or check api.socket",
        };
        Error::Failed(format!(
            "cannot reach the daemon at {}: {cause}; {fix}",
            self.socket.display()
        ))
    }
}

async fn json(response: Response<Incoming>) -> Result<Value> {
    let body = response.collect().await.map_err(no_answer)?.to_bytes();
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}

fn no_answer(cause: hyper::Error) -> Error {
    Error::Failed(format!("the daemon did not answer: {cause}"))
}
