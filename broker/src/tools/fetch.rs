//! `fetch_page`: an HTTPS GET in which every hop goes through the proxy's rules and records.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONNECTION, HOST, LOCATION, USER_AGENT};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use proxy::{HTTPS_PORT, Metered, Proxy, Refusal};
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use super::page::{self, Body, Unreadable};
use crate::tls::Roots;

const MAX_REDIRECTS: usize = 5;
const MAX_BYTES: usize = 2 << 20;
/// For all the hops together.
const FETCH_TIME: Duration = Duration::from_secs(30);

type Cause = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub(super) enum FetchError {
    #[error("{0:?} is not an https URL; write one like https://docs.example.com/guide")]
    NotHttps(String),
    #[error("the URL holds a user name or password; leave it out")]
    Credentials,
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("cannot fetch {0}: {1}")]
    Exchange(String, Cause),
    #[error("{0} answered {1}")]
    Status(String, StatusCode),
    #[error("cannot read {0}: {1}")]
    Unreadable(String, Unreadable),
    #[error("the page redirects more than {MAX_REDIRECTS} times")]
    Redirects,
    #[error("the page did not arrive within {FETCH_TIME:?}")]
    Timeout,
}

pub(super) async fn fetch_page(
    proxy: &Proxy,
    roots: &Roots,
    url: &str,
) -> Result<String, FetchError> {
    tokio::time::timeout(FETCH_TIME, follow(proxy, roots, url))
        .await
        .map_err(|_| FetchError::Timeout)?
}

async fn follow(proxy: &Proxy, roots: &Roots, first: &str) -> Result<String, FetchError> {
    let mut url = https_url(None, first)?;
    for _ in 0..=MAX_REDIRECTS {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(HTTPS_PORT));
        let response = proxy.with_connection(host, port, |server| get(server, roots, &url)).await?;
        let (head, body) =
            response.map_err(|cause| FetchError::Exchange(url.to_string(), cause))?.into_parts();
        match head.headers.get(LOCATION) {
            Some(next) if head.status.is_redirection() => {
                url = https_url(Some(&url), &String::from_utf8_lossy(next.as_bytes()))?;
            }
            _ if head.status.is_success() => {
                return page::text(&head.headers, &body)
                    .map_err(|why| FetchError::Unreadable(url.into(), why));
            }
            _ => return Err(FetchError::Status(url.into(), head.status)),
        }
    }
    Err(FetchError::Redirects)
}

fn https_url(base: Option<&Url>, text: &str) -> Result<Url, FetchError> {
    let url = Url::options().base_url(base).parse(text).ok().filter(|url| url.scheme() == "https");
    let url = url.ok_or_else(|| FetchError::NotHttps(text.to_owned()))?;
    let anonymous = url.username().is_empty() && url.password().is_none();
    anonymous.then_some(url).ok_or(FetchError::Credentials)
}

async fn get(server: Metered, roots: &Roots, url: &Url) -> Result<Response<Body>, Cause> {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, host)
        .header(USER_AGENT, concat!("runnerd/", env!("CARGO_PKG_VERSION")))
        .header(ACCEPT, "text/html, text/*;q=0.9, */*;q=0.5")
        .header(ACCEPT_ENCODING, "identity")
        .header(CONNECTION, "close")
        .body(Empty::<Bytes>::new())?;
    let name = ServerName::try_from(host.to_owned())?;
    let tls = TlsConnector::from(roots.client()?).connect(name, server).await?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(tls)).await?;
    let exchange = async {
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok(Response::from_parts(head, read(body).await?))
    };
    // The connection is driven here and not on a task, so that it cannot outlive its record.
    tokio::select! {
        biased;
        response = exchange => response,
        Err(error) = connection => Err(error.into()),
    }
}

async fn read(mut incoming: Incoming) -> hyper::Result<Body> {
    let mut bytes = Vec::new();
    while let Some(frame) = incoming.frame().await {
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if bytes.len() > MAX_BYTES {
            bytes.truncate(MAX_BYTES);
            return Ok(Body { bytes, whole: false });
        }
    }
    Ok(Body { bytes, whole: true })
}
