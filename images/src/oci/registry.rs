//! One repository of a registry, and logging in to it.
//!
//! oci-client 0.18 would add 27 crates to the executable, and an async runtime to this crate. It reads
//! manifests and tokens whole, with no limit on their size, and sends the login to a token service
//! without TLS if the registry names one. It has no setting to limit redirects, or to ignore the proxy
//! variables when no proxy is configured.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_auth::{ChallengeParser, ChallengeRef};
use serde::Deserialize;
use ureq::http::StatusCode;
use ureq::http::header::WWW_AUTHENTICATE;
use url::Url;

use super::formats;
use super::http::{Client, PullOptions, Response, origin};
use super::plan::{Plan, Source, verified};
use super::reference::Reference;
use super::stream::Cancellable;
use crate::digest::Digest;
use crate::error::{Result, refuse};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

pub(super) struct Registry {
    client: Client,
    reference: Reference,
    base: Url,
    /// The user's login, as an `Authorization` value.
    login: Option<String>,
    /// What the registry last asked for. Nothing is sent before it asks.
    authorization: Option<String>,
    cancel: Arc<AtomicBool>,
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

impl Registry {
    pub(super) fn new(reference: Reference, options: &PullOptions) -> Result<Self> {
        let login = options.credentials.as_ref().map(|user| {
            format!("Basic {}", STANDARD.encode(format!("{}:{}", user.username, user.password)))
        });
        let base = reference.url(options.plain_http)?;
        let (client, cancel) = (Client::new(options)?, options.cancel.clone());
        Ok(Self { client, reference, base, login, authorization: None, cancel })
    }

    pub(super) fn plan(&mut self) -> Result<Plan> {
        let document = match self.reference.digest {
            Some(digest) => verified(self.manifest(digest)?, digest, "its manifest")?,
            None => {
                let path = format!("manifests/{}", self.reference.tag);
                formats::read(self.get(&path, MANIFEST_TYPES)?, "its manifest")?
            }
        };
        Plan::follow(document, self)
    }

    /// Any request may be challenged, since a token can expire in the middle of a pull.
    fn get(&mut self, path: &str, accept: &str) -> Result<Box<dyn Read>> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        let (mut from, mut response) =
            self.client.get(&url, accept, self.authorization.as_deref())?;
        // A host that the registry redirects to may not ask for the login.
        if response.status() == StatusCode::UNAUTHORIZED && from.origin() == url.origin() {
            self.authorization = self.answer(&response)?;
            (from, response) = self.client.get(&url, accept, self.authorization.as_deref())?;
        }
        self.body(&from, response)
    }

    fn answer(&self, challenged: &Response) -> Result<Option<String>> {
        let headers = challenged.headers().get_all(WWW_AUTHENTICATE).into_iter();
        let challenges = headers.filter_map(|header| header.to_str().ok());
        for challenge in
            challenges.flat_map(|header| ChallengeParser::new(header).map_while(|c| c.ok()))
        {
            if challenge.scheme.eq_ignore_ascii_case("bearer") {
                return self.token(&challenge).map(Some);
            }
            if challenge.scheme.eq_ignore_ascii_case("basic") {
                return Ok(self.login.clone());
            }
        }
        refuse!("{} asks for a login that is neither basic nor a token", origin(&self.base))
    }

    fn token(&self, challenge: &ChallengeRef) -> Result<String> {
        let parameter = |name: &str| {
            let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        let Some(mut url) = parameter("realm").and_then(|realm| Url::parse(&realm).ok()) else {
            refuse!("{} asks for a token, but names no service for it", origin(&self.base));
        };
        url.query_pairs_mut()
            .extend_pairs(parameter("service").map(|service| ("service", service)))
            .append_pair("scope", &format!("repository:{}:pull", self.reference.repository));
        let (from, response) = self.client.get(&url, "application/json", self.login.as_deref())?;
        let answer = formats::read(self.body(&from, response)?, "the token")?;
        // The parser's own error could quote the token.
        let grant = serde_json::from_slice::<Grant>(&answer).ok();
        let tokens = grant.into_iter().flat_map(|grant| [grant.token, grant.access_token]);
        match tokens.flatten().find(|token| !token.is_empty()) {
            Some(token) => Ok(format!("Bearer {token}")),
            None => refuse!("{} answered without a token", origin(&from)),
        }
    }

    fn body(&self, from: &Url, response: Response) -> Result<Box<dyn Read>> {
        let fix = match (response.status().as_u16(), &self.login) {
            (200, _) => {
                let inner = response.into_body().into_reader();
                return Ok(Box::new(Cancellable { inner, cancel: self.cancel.clone() }));
            }
            (401 | 403, None) => "; check the name, or log in with --username and --password-file",
            (401 | 403, Some(_)) => "; check the name, the user and the password",
            (404, _) => "; check the name and the tag",
            (429 | 500.., _) => "; try again later",
            _ => "",
        };
        refuse!("{} answered {}{fix}", origin(from), response.status())
    }
}

impl Source for Registry {
    fn manifest(&mut self, digest: Digest) -> Result<Box<dyn Read>> {
        self.get(&format!("manifests/{digest}"), MANIFEST_TYPES)
    }

    fn blob(&mut self, digest: Digest) -> Result<Box<dyn Read>> {
        self.get(&format!("blobs/{digest}"), "*/*")
    }
}
