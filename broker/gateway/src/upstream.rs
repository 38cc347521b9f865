//! Reaching a provider.

use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue, Method, Request};
use http_body_util::Full;
use hyper::client::conn::http1::SendRequest;
use url::{Position, Url};

use crate::cloud::{Account, Outgoing};
use crate::network::{Network, REUSE_WITHIN};
use crate::refusal::Refusal;
use crate::route::{Route, Vendor};
use crate::screen::Screened;
use crate::settings::{Cloud, Provider, Secret, SettingsError};

/// A kept connection that fails this soon was being closed already, as llama.cpp's is after a stream.
/// After that the provider may have done work that it charges for, so the call is not sent again.
pub(crate) const CLOSE_IN_FLIGHT: Duration = Duration::from_secs(1);

pub(crate) type Sender = SendRequest<Full<Bytes>>;

pub(crate) struct Upstream {
    pub(crate) provider: Provider,
    url: Url,
    account: Account,
    /// The connection of the last call, and when that ended.
    idle: Mutex<Option<(Sender, Instant)>>,
}

impl Provider {
    /// Finds mistakes while the configuration is read, before any attempt meets them.
    pub fn check(&self) -> Result<(), SettingsError> {
        self.url()?;
        self.secrets().map(drop)
    }

    /// What must not reach the agent.
    pub fn secrets(&self) -> Result<Vec<String>, SettingsError> {
        match (&self.key, &self.cloud) {
            (None, _) => Ok(Vec::new()),
            (Some(key), Some(cloud)) => cloud.secrets(key),
            (Some(key), None) => key.check().map(|()| vec![key.0.clone()]),
        }
    }
}

impl Upstream {
    pub(crate) fn new(provider: Provider) -> Result<Self, SettingsError> {
        provider.check()?;
        Ok(Self {
            url: provider.url()?,
            provider,
            account: Account::default(),
            idle: Mutex::default(),
        })
    }

    pub(crate) fn authority(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    pub(crate) async fn connect(&self, network: &Network) -> io::Result<Sender> {
        network.connect(&self.url).await
    }

    /// The connection of the last call, if it still seems open.
    pub(crate) async fn kept(&self) -> Option<Sender> {
        let (mut sender, since) =
            self.idle.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        (since.elapsed() < REUSE_WITHIN && sender.ready().await.is_ok()).then_some(sender)
    }

    /// Takes a connection whose reply has been read to its end.
    pub(crate) fn keep(&self, sender: Sender) {
        *self.idle.lock().unwrap_or_else(PoisonError::into_inner) = Some((sender, Instant::now()));
    }

    pub(crate) fn is_bedrock(&self) -> bool {
        matches!(self.provider.cloud, Some(Cloud::Bedrock { .. }))
    }

    /// What a screened request becomes at a cloud. `headers` are the agent's.
    pub(crate) fn translate(
        &self,
        route: &Route,
        request: &Screened,
        headers: &HeaderMap,
    ) -> Result<Option<Outgoing>, Refusal> {
        let translate = |cloud: &Cloud| cloud.translate(&self.provider, route, request, headers);
        self.provider.cloud.as_ref().map(translate).transpose()
    }

    /// The request as the provider gets it, given headers that are filtered already, and the secret in it.
    pub(crate) async fn request(
        &self,
        route: &Route,
        mut headers: HeaderMap,
        Outgoing { target, body }: Outgoing,
    ) -> io::Result<(Request<Full<Bytes>>, Option<Secret>)> {
        let target = format!("{}{target}", self.url.path().trim_end_matches('/'));
        let mut request = Request::builder()
            .uri(&target)
            .header(HOST, self.authority())
            .header(ACCEPT_ENCODING, "identity");
        if route.api.is_some() {
            request = request.method(Method::POST).header(CONTENT_TYPE, "application/json");
        }
        let mut secret = self.provider.key.clone();
        match (&self.provider.key, &self.provider.cloud) {
            (None, _) => {}
            (Some(key), Some(cloud)) => {
                let url = format!("{}{target}", &self.url[..Position::AfterPort]);
                (request, secret) =
                    cloud.authorize(request, (&url, &body), (key, &self.account)).await?;
            }
            (Some(key), None) => {
                request = match route.vendor {
                    Vendor::Anthropic => request.header("x-api-key", &key.0),
                    Vendor::Google => request.header("x-goog-api-key", &key.0),
                    Vendor::OpenAi => request.header(AUTHORIZATION, format!("Bearer {}", key.0)),
                }
            }
        }
        if self.is_bedrock() {
            headers.remove("anthropic-beta");
            // It would take an agent's `text/event-stream` for the type that the model must give.
            headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        }
        let mut request = request.body(Full::from(body)).map_err(io::Error::other)?;
        request.headers_mut().extend(headers);
        Ok((request, secret))
    }
}
