//! Calling the daemon on its Unix socket.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use attempt::{Error, Result};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::UnixStream;
use tokio::runtime::Runtime;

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

    /// Whether anything listens on the socket.
    pub fn is_up(&self) -> bool {
        std::os::unix::net::UnixStream::connect(&self.socket).is_ok()
    }

    fn call(&self, request: hyper::http::request::Builder, body: String) -> Result<Value> {
        let request = request.header("host", "localhost").body(Full::from(body));
        let request =
            request.map_err(|cause| Error::Invalid(format!("cannot make the request: {cause}")))?;
        let (status, body) = self.runtime.block_on(async {
            let stream = UnixStream::connect(&self.socket)
                .await
                .map_err(|cause| self.unreachable(&cause))?;
            let answer = exchange(stream, request).await;
            answer.map_err(|cause| Error::Failed(format!("the daemon did not answer: {cause}")))
        })?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let detail = || {
            answer["detail"]
                .as_str()
                .map_or_else(|| format!("the daemon answered {status}"), Into::into)
        };
        match status.as_u16() {
            200..300 => Ok(answer),
            429 | 500.. => Err(Error::Failed(detail())),
            _ => Err(Error::Invalid(detail())),
        }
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

async fn exchange(
    stream: UnixStream,
    request: Request<Full<Bytes>>,
) -> hyper::Result<(StatusCode, Bytes)> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response = sender.send_request(request).await?;
    Ok((response.status(), response.collect().await?.to_bytes()))
}
