//! Clients that use the proxy variables.

use std::convert::Infallible;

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
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use crate::passage::Passage;
use crate::rules::Target;
use crate::{HANDSHAKE_TIME, Proxy, Refusal, hello};

const MAX_HEAD: usize = 16 * 1024;

pub(crate) async fn serve(proxy: &Proxy, phase: Phase, client: TcpStream) {
    let opened = Mutex::new(None);
    let answered = Box::pin(answer(proxy, phase, client, &opened)).await;
    match (answered, opened.into_inner()) {
        (Ok((mut client, early)), Some((mut passage, server))) => {
            match hello::expect(&mut client, early, &passage.host).await {
                Ok(hello) => passage.relay(client, server, hello).await,
                Err(reason) => drop(passage.deny(reason).await),
            }
        }
        (Err(_), Some((mut passage, _))) => drop(passage.deny(Reason::NotTls).await),
        (Err(error), None)
            if error.is_parse() || error.is_incomplete_message() || error.is_timeout() =>
        {
            proxy.deny(phase, Via::Connect, Target::default(), Reason::Malformed).await;
        }
        (_, None) => {}
    }
}

/// Answers one request, and returns the socket with the bytes that came after that request.
async fn answer<'a>(
    proxy: &'a Proxy,
    phase: Phase,
    client: TcpStream,
    opened: &Mutex<Option<(Passage<'a>, TcpStream)>>,
) -> hyper::Result<(TcpStream, Vec<u8>)> {
    let service = service_fn(|request: Request<Incoming>| {
        let (head, _) = request.into_parts();
        Box::pin(async move {
            let response = match open(proxy, phase, &head.method, &head.uri).await {
                Ok(tunnel) => {
                    *opened.lock().await = Some(tunnel);
                    Response::default()
                }
                Err(refusal) => refuse(&refusal),
            };
            Ok::<_, Infallible>(response)
        })
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HANDSHAKE_TIME)
        .max_buf_size(MAX_HEAD)
        .auto_date_header(false)
        .half_close(true)
        .serve_connection(TokioIo::new(client), service);
    let parts = connection.without_shutdown().await?;
    Ok((parts.io.into_inner(), parts.read_buf.to_vec()))
}

async fn open<'a>(
    proxy: &'a Proxy,
    phase: Phase,
    method: &Method,
    uri: &Uri,
) -> Result<(Passage<'a>, TcpStream), Refusal> {
    if method != Method::CONNECT {
        let target = Target::new(uri.host().unwrap_or_default(), uri.port_u16());
        return Err(proxy.deny(phase, Via::Connect, target, Reason::Method).await);
    }
    let mut passage =
        proxy.admit(phase, Via::Connect, Target::from_authority(&uri.to_string())).await?;
    let server = passage.dial().await?;
    Ok((passage, server))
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
