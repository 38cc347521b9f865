//! Single HTTP requests with a deadline. No redirect is followed here.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use ureq::http::{Method, Request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Proxy};
use url::{Host, Url};

use crate::{Error, Result};

pub(crate) type Response = ureq::http::Response<ureq::Body>;

/// How the runner's own requests leave the host.
#[derive(Clone, Debug)]
pub struct Network {
    /// Certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// An HTTP proxy for every host but loopback. Proxy variables are ignored.
    pub proxy: Option<String>,
    /// The longest that one call may take, with all its commands, requests and waits.
    pub timeout: Duration,
}

impl Default for Network {
    fn default() -> Self {
        Self { ca_file: None, proxy: None, timeout: Duration::from_secs(60) }
    }
}

pub(crate) struct Client {
    extra_roots: ca_roots::Certificates,
    proxy: Option<Proxy>,
    pub(crate) timeout: Duration,
    /// Made on first use: reading the system's roots would slow every attempt that needs no forge.
    agent: OnceLock<Agent>,
}

impl Client {
    pub(crate) fn new(network: &Network) -> Result<Self> {
        let proxy = network.proxy.as_deref().map(Proxy::new).transpose().map_err(|_| {
            Error::Invalid("bad upstream proxy; write it like http://proxy.example.com:3128".into())
        })?;
        let extra_roots = ca_roots::extra(network.ca_file.as_deref()).map_err(Error::Invalid)?;
        Ok(Self { extra_roots, proxy, timeout: network.timeout, agent: OnceLock::new() })
    }

    /// The deadline also covers reading the response's body.
    pub(crate) fn send(
        &self,
        method: Method,
        url: &Url,
        headers: &[(&str, &str)],
        body: impl AsSendBody,
        deadline: Instant,
    ) -> Result<Response, ureq::Error> {
        let mut request = Request::builder().method(method).uri(url.as_str());
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let agent = self.agent.get_or_init(|| self.agent());
        let request = agent
            .configure_request(request.body(body)?)
            .proxy(self.proxy.clone().filter(|_| !is_loopback(url)))
            .timeout_global(Some(deadline.saturating_duration_since(Instant::now())));
        agent.run(request.build())
    }

    fn agent(&self) -> Agent {
        let system = ca_roots::system();
        let roots = system.iter().chain(&self.extra_roots);
        let roots = roots.map(|root| Certificate::from_der(root).to_owned());
        #[allow(deprecated, reason = "ring is our one provider")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::from(roots));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("runnerd/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0);
        config.build().into()
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Whether the URL is HTTP or HTTPS, and carries no credential.
pub(crate) fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "https" | "http") && !url.authority().contains('@')
}

pub(crate) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub(crate) fn number(response: &Response, name: &str) -> Option<u64> {
    header(response, name)?.parse().ok()
}

pub(crate) fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
