//! GET requests to a registry and to wherever it redirects.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ureq::http::header::{ACCEPT, AUTHORIZATION, LOCATION};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy, http};
use url::{Host, Url};

use crate::error::{Error, Result, refuse};

const MAX_REDIRECTS: usize = 5;
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub(super) type Response = http::Response<ureq::Body>;

/// How to reach a registry.
#[derive(Debug, Clone, Default)]
pub struct PullOptions {
    pub credentials: Option<Credentials>,
    /// Speak to the registry without TLS, and let it redirect to addresses without.
    pub plain_http: bool,
    /// Certificate authorities in PEM, trusted beside the system's.
    pub ca_file: Option<PathBuf>,
    /// An HTTP proxy's URL, for every host but loopback. Proxy variables are never read.
    pub proxy: Option<String>,
    /// Once it is set, the pull fails at its next read from the registry.
    pub cancel: Arc<AtomicBool>,
}

/// A login, which goes to the registry and to the token service that it names.
#[derive(Clone)]
pub struct Credentials {
    pub username: String,
    pub password: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("username", &self.username).finish_non_exhaustive()
    }
}

pub(super) struct Client {
    agent: Agent,
    plain_http: bool,
}

impl Client {
    pub(super) fn new(options: &PullOptions) -> Result<Self> {
        let Ok(proxy) = options.proxy.as_deref().map(Proxy::new).transpose() else {
            refuse!("the proxy is not a URL like http://proxy.example.com:3128");
        };
        #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(roots(options.ca_file.as_deref())?)
            .build();
        let config = Agent::config_builder()
            .user_agent(concat!("runnerd/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls)
            .proxy(proxy)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(MAX_SILENCE))
            .timeout_connect(Some(MAX_SILENCE))
            .timeout_recv_response(Some(MAX_SILENCE))
            .timeout_per_read(Some(MAX_SILENCE))
            .build();
        Ok(Self { agent: config.into(), plain_http: options.plain_http })
    }

    /// The answer and who gave it. `authorization` goes to the origin of `first` and to no other.
    pub(super) fn get(
        &self,
        first: &Url,
        accept: &str,
        authorization: Option<&str>,
    ) -> Result<(Url, Response)> {
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response =
                self.send(&url, accept, authorization.filter(|_| url.origin() == first.origin()))?;
            if !response.status().is_redirection() {
                return Ok((url, response));
            }
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            let Some(next) = location.and_then(|location| url.join(location).ok()) else {
                refuse!("{} redirects to no valid address", origin(&url));
            };
            url = next;
        }
        refuse!("{} is past the limit of {MAX_REDIRECTS} redirects", origin(first))
    }

    fn send(&self, url: &Url, accept: &str, authorization: Option<&str>) -> Result<Response> {
        if !(url.scheme() == "https" || url.scheme() == "http" && self.plain_http) {
            refuse!("the registry leads to {}, which is not https", origin(url));
        }
        let mut request = self.agent.get(url.as_str()).header(ACCEPT, accept);
        if let Some(authorization) = authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        if is_loopback(url) {
            request = request.config().proxy(None).build();
        }
        request.call().map_err(|cause| unreachable(url, cause))
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// All of an address that errors show: its query may hold a signature.
pub(super) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

fn unreachable(url: &Url, cause: ureq::Error) -> Error {
    let tls = match &cause {
        ureq::Error::Rustls(tls) => Some(tls),
        ureq::Error::Io(io) => io.get_ref().and_then(|inner| inner.downcast_ref()),
        _ => None,
    };
    let fix = match tls {
        Some(rustls::Error::InvalidCertificate(_)) => {
            "; for a private authority set egress.ca_file"
        }
        Some(rustls::Error::InvalidMessage(_)) => "; for a registry without TLS pass --plain-http",
        _ => "",
    };
    Error::Invalid(format!("no answer from {}: {cause}{fix}", origin(url)))
}

fn roots(ca_file: Option<&Path>) -> Result<RootCerts> {
    let roots = [ca_roots::system(), ca_roots::extra(ca_file).map_err(Error::Invalid)?].concat();
    Ok(roots.iter().map(|root| Certificate::from_der(root).to_owned()).into())
}
