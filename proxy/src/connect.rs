//! Clients that use the proxy variables.

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::sync::{Mutex, PoisonError};
use std::task::Poll;

use bytes::Bytes;
use evidence::{Phase, Reason, Via};
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::connection::Connection;
use crate::rules::Target;
use crate::{HANDSHAKE_TIME, Proxy, Refusal, hello};

const MAX_HEAD: usize = 16 * 1024;
/// Not written by hyper, which would add a `Connection` header for some clients.
const ESTABLISHED: &[u8] = b"HTTP/1.1 200 OK\r\n\r\n";

/// An allowed request, and its connection to the origin.
type Opened<'a> = (Connection<'a>, TcpStream);

pub(crate) async fn serve(proxy: &Proxy, phase: Phase, client: TcpStream) {
    match Box::pin(read_request(proxy, phase, client)).await {
        Ok(Some(((mut connection, server), mut client, early))) => {
            let hello = match client.write_all(ESTABLISHED).await {
                Ok(()) => hello::expect(&mut client, early, &connection.host).await,
                Err(_) => Err(Reason::NotTls),
            };
            match hello {
                Ok(hello) => connection.relay(client, server, hello).await,
                Err(reason) => drop(connection.deny(reason).await),
            }
        }
        Err(error) if error.is_parse() || error.is_incomplete_message() || error.is_timeout() => {
            proxy.deny(phase, Via::Connect, Target::default(), Reason::Malformed).await;
        }
        Ok(None) | Err(_) => {}
    }
}

/// Reads one request, and answers it if it is refused. An allowed one is returned unanswered, with
/// the socket and the bytes that came after the request.
async fn read_request(
    proxy: &Proxy,
    phase: Phase,
    client: TcpStream,
) -> hyper::Result<Option<(Opened<'_>, TcpStream, Vec<u8>)>> {
    let allowed = Mutex::new(None);
    let allowed = || allowed.lock().unwrap_or_else(PoisonError::into_inner);
    let service = service_fn(|request: Request<Incoming>| {
        let (head, _) = request.into_parts();
        Box::pin(async move {
            match open(proxy, phase, &head.method, &head.uri).await {
                Ok(opened) => {
                    *allowed() = Some(opened);
                    pending().await
                }
                Err(refusal) => Ok::<_, Infallible>(refuse(&refusal)),
            }
        })
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HANDSHAKE_TIME)
        .max_buf_size(MAX_HEAD)
        .auto_date_header(false)
        .half_close(true)
        .serve_connection(TokioIo::new(client), service);
    let opened = poll_fn(|context| {
        let ended = connection.poll_without_shutdown(context);
        match allowed().take() {
            Some(opened) => Poll::Ready(Ok(Some(opened))),
            None => ended.map_ok(|()| None),
        }
    });
    let opened = opened.await?;
    let parts = connection.into_parts();
    Ok(opened.map(|opened| (opened, parts.io.into_inner(), parts.read_buf.to_vec())))
}

async fn open<'a>(
    proxy: &'a Proxy,
    phase: Phase,
    method: &Method,
    uri: &Uri,
) -> Result<Opened<'a>, Refusal> {
    if method != Method::CONNECT {
        let target = Target::new(uri.host().unwrap_or_default(), uri.port_u16());
        return Err(proxy.deny(phase, Via::Connect, target, Reason::Method).await);
    }
    let mut connection =
        proxy.admit(phase, Via::Connect, Target::from_authority(&uri.to_string())).await?;
    let server = connection.dial().await?;
    Ok((connection, server))
}

/// Most clients show only the status line of a failed CONNECT, so the reason goes there.
fn refuse(refusal: &Refusal) -> Response<Full<Bytes>> {
    let (status, phrase) = match refusal {
        Refusal::Denied { reason, .. } => (StatusCode::FORBIDDEN, reason.as_str()),
        Refusal::Lookup { .. } => (StatusCode::BAD_GATEWAY, "lookup_failed"),
        Refusal::Dial { .. } => (StatusCode::BAD_GATEWAY, "dial_failed"),
        Refusal::Stopped => (StatusCode::SERVICE_UNAVAILABLE, "stopped"),
    };
    let mut response = Response::new(Full::from(format!("runnerd: {refusal}\n")));
    *response.status_mut() = status;
    response.extensions_mut().insert(ReasonPhrase::from_static(phrase.as_bytes()));
    let headers = response.headers_mut();
    headers.insert(CONNECTION, HeaderValue::from_static("close"));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
