//! A forge's REST API under one token and one deadline: JSON, paging and rate limits.

use std::fmt::Display;
use std::io::Read;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::Method;
use url::Url;

use crate::http::{Client, Response, header, is_web, number, unix_time};
use crate::name::Name;
use crate::wire::{Paging, Wire};
use crate::{Error, Kind, Result, Token, text};

const MAX_JSON_BYTES: u64 = 16 << 20;
const MAX_ERROR_BYTES: u64 = 16 << 10;
const MAX_MESSAGE_BYTES: usize = 400;
const MAX_PAGES: usize = 40;
const MAX_REDIRECTS: usize = 3;
const RATE_LIMIT_RETRIES: usize = 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Where a forge is, and how it is spoken to.
pub(crate) struct Server {
    pub(crate) host: String,
    pub(crate) kind: Kind,
    pub(crate) wire: &'static dyn Wire,
    pub(crate) api: Url,
    pub(crate) client: Arc<Client>,
}

pub(crate) struct Api<'a> {
    pub(crate) server: &'a Server,
    pub(crate) repository: &'a Name,
    pub(crate) token: Option<&'a Token>,
    pub(crate) deadline: Instant,
}

/// The start of a list.
pub(crate) struct Listing<T> {
    pub(crate) items: Vec<T>,
    pub(crate) has_more: bool,
}

impl<T> Listing<T> {
    pub(crate) fn first(limit: usize, mut items: Vec<T>) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        Self { items, has_more }
    }
}

impl Api<'_> {
    /// A URL from the API's root. Each segment is escaped, so no input can lead elsewhere.
    pub(crate) fn root_url(&self, path: &str) -> Url {
        self.join(&[], path)
    }

    fn join(&self, first: &[&str], path: &str) -> Url {
        let mut url = self.server.api.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments
                .pop_if_empty()
                .extend(first)
                .extend(path.split('/').filter(|name| !name.is_empty()));
        }
        url
    }

    /// A URL beneath the repository, by the name that it was given.
    pub(crate) fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.join(&self.server.wire.repository_path(&self.repository.given), path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let url = self.url(path, &[]);
        read_json(&Method::GET, &url, self.call(&Method::GET, &url, None)?)
    }

    pub(crate) fn submit<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &Url,
        body: &Value,
    ) -> Result<T> {
        read_json(&method, url, self.call(&method, url, Some(&body.to_string()))?)
    }

    /// The first `limit` items of a list that comes in pages.
    pub(crate) fn list<T: DeserializeOwned>(&self, path: &str, limit: usize) -> Result<Listing<T>> {
        self.list_with(self.url(path, &[]), limit, |page: Vec<T>| page)
    }

    /// Like [`Self::list`], with `pick` taking the wanted items from each page.
    pub(crate) fn list_with<P: DeserializeOwned, T>(
        &self,
        url: Url,
        limit: usize,
        pick: impl Fn(P) -> Vec<T>,
    ) -> Result<Listing<T>> {
        let mut paging = Paging { list: url, pages: 0, items: 0 };
        let mut url = self.server.wire.first_page(&paging);
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let mut response = self.call(&Method::GET, &url, None)?;
            let body = read_body(&Method::GET, &url, &mut response)?;
            items.extend(pick(parse(&Method::GET, &url, &body)?));
            match self.server.wire.next_page(&mut paging, &response, &body) {
                Some(next) => url = next,
                None => return Ok(Listing::first(limit, items)),
            }
            if items.len() >= limit {
                break;
            }
        }
        Ok(Listing { has_more: true, ..Listing::first(limit, items) })
    }

    /// A file, which GitHub serves by a redirect to a signed URL. The token stays behind.
    pub(crate) fn download(&self, path: &str) -> Result<impl Read + use<>> {
        let start = self.url(path, &[]);
        // Errors name the first URL only, since a signed one is a credential.
        let fail = |cause: &dyn Display| transport(&Method::GET, &start, cause);
        let (mut url, mut response) = (start.clone(), self.exchange(&Method::GET, &start, None)?);
        for _ in 0..MAX_REDIRECTS {
            if !response.status().is_redirection() {
                break;
            }
            url = header(&response, "location")
                .and_then(|location| url.join(location).ok())
                .filter(|next| is_web(next) && ["https", start.scheme()].contains(&next.scheme()))
                .ok_or_else(|| fail(&"the redirect does not lead to an HTTPS address"))?;
            let sent = self.server.client.send(Method::GET, &url, &[], (), self.deadline);
            response = sent.map_err(|error| fail(&error))?;
        }
        match response.status() {
            status if status.is_success() => Ok(response.into_body().into_reader()),
            status => Err(fail(&format_args!("the redirect led to the answer {status}"))),
        }
    }

    /// Follows one redirect that stays within the API, and says where it led.
    pub(crate) fn get_following<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<(T, Option<Url>)> {
        let (url, root) = (self.url(path, &[]), self.root_url(""));
        let mut response = self.exchange(&Method::GET, &url, None)?;
        let within = format!("{}/", root.as_str().trim_end_matches('/'));
        let moved = header(&response, "location")
            .and_then(|location| url.join(location).ok())
            .filter(|to| response.status().is_redirection() && to.as_str().starts_with(&within));
        if let Some(to) = &moved {
            response = self.exchange(&Method::GET, to, None)?;
        }
        match response.status().is_success() {
            true => Ok((read_json(&Method::GET, &url, response)?, moved)),
            false => Err(self.refusal(&Method::GET, &url, response)),
        }
    }

    /// Asks what the repository is called now. Returns whether that is news.
    pub(crate) fn learn_name(&self) -> Result<bool> {
        let (about, _) = self.get_following::<Value>("")?;
        let name = about["full_name"].as_str().or(about["path_with_namespace"].as_str());
        let name = name.and_then(|name| Name::parse(name, self.server.kind)).map(|name| name.given);
        let name = name.filter(|name| !name.eq_ignore_ascii_case(&self.repository.given));
        Ok(name.is_some_and(|name| self.repository.renamed.set(name).is_ok()))
    }

    /// No redirect is followed as it stands: GitHub also answers with one for an issue that went to
    /// another repository. GitLab answers a write to a renamed project with 405.
    fn call(&self, method: &Method, url: &Url, body: Option<&str>) -> Result<Response> {
        let once = || match self.exchange(method, url, body)? {
            response if response.status().is_success() => Ok(response),
            response => Err(self.refusal(method, url, response)),
        };
        match once() {
            Err(error)
                if matches!(error.status(), Some(300..400 | 405))
                    && self.learn_name().unwrap_or(false) =>
            {
                once()
            }
            result => result,
        }
    }

    /// The same URL under the repository's present name.
    fn renamed(&self, url: &Url) -> Option<Url> {
        let [old, new] = [&self.repository.given, self.repository.renamed.get()?]
            .map(|name| self.join(&self.server.wire.repository_path(name), ""));
        let rest = url.as_str().strip_prefix(old.as_str())?;
        (rest.is_empty() || rest.starts_with(['/', '?']))
            .then(|| format!("{new}{rest}").parse().ok())?
    }

    /// Waits out a short rate limit. The forge has not acted on a request that it limited.
    fn exchange(&self, method: &Method, url: &Url, body: Option<&str>) -> Result<Response> {
        for _ in 0..RATE_LIMIT_RETRIES {
            match self.send(method, url, body) {
                Err(Error::RateLimited { wait })
                    if wait <= LONGEST_PAUSE && Instant::now() + wait < self.deadline =>
                {
                    thread::sleep(wait);
                }
                result => return result,
            }
        }
        self.send(method, url, body)
    }

    fn send(&self, method: &Method, url: &Url, body: Option<&str>) -> Result<Response> {
        let url = &self.renamed(url).unwrap_or(url.clone());
        let authorization = self.token.map(|token| format!("Bearer {}", token.expose()));
        let mut headers = self.server.wire.headers().to_vec();
        headers.extend(authorization.as_deref().map(|value| ("authorization", value)));
        headers.extend(body.map(|_| ("content-type", "application/json")));
        let client = &self.server.client;
        let sent = match body {
            Some(body) => client.send(method.clone(), url, &headers, body, self.deadline),
            None => client.send(method.clone(), url, &headers, (), self.deadline),
        };
        let response = sent.map_err(|error| transport(method, url, &error))?;
        if response.status().as_u16() < 400 {
            return Ok(response);
        }
        Err(self.refusal(method, url, response))
    }

    fn refusal(&self, method: &Method, url: &Url, mut response: Response) -> Error {
        let status = response.status().as_u16();
        let body = response.body_mut().with_config().limit(MAX_ERROR_BYTES).read_to_vec();
        let mut message = explanation(&body.unwrap_or_default());
        if let Some(wait) = rate_limit(&response, &message) {
            return Error::RateLimited { wait };
        }
        // Gitea repeats a token that it does not know.
        if let Some(token) = self.token {
            message = message.replace(token.expose(), "[token]");
        }
        let message = text::cut(&message, MAX_MESSAGE_BYTES).into_owned();
        Error::Status { request: describe(method, url), status, message }
    }
}

fn describe(method: &Method, url: &Url) -> String {
    format!("{method} {}{}", url.authority(), url.path())
}

fn transport(method: &Method, url: &Url, cause: &dyn Display) -> Error {
    Error::Transport { request: describe(method, url), cause: cause.to_string() }
}

fn read_json<T: DeserializeOwned>(method: &Method, url: &Url, mut response: Response) -> Result<T> {
    parse(method, url, &read_body(method, url, &mut response)?)
}

fn read_body(method: &Method, url: &Url, response: &mut Response) -> Result<Vec<u8>> {
    let body = response.body_mut().with_config().limit(MAX_JSON_BYTES).read_to_vec();
    body.map_err(|error| transport(method, url, &error))
}

fn parse<T: DeserializeOwned>(method: &Method, url: &Url, body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| {
        // serde's own message would quote the answer, which may be a token.
        let (line, column) = (error.line(), error.column());
        let cause =
            format!("unexpected answer at {line}:{column}; check the forge's kind and api_url");
        transport(method, url, &cause)
    })
}

/// An error's `message`, which in GitLab may be a list or be called `error`, and GitHub's `errors`.
fn explanation(body: &[u8]) -> String {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let details =
        body["errors"].as_array().into_iter().flatten().map(|error| {
            error["message"].as_str().map_or_else(|| error.to_string(), str::to_owned)
        });
    let own =
        ["message", "error", "error_description"].into_iter().filter_map(|key| match &body[key] {
            Value::Null => None,
            other => Some(other.as_str().map_or_else(|| other.to_string(), str::to_owned)),
        });
    let parts = own.chain(details);
    parts.collect::<Vec<_>>().join(": ")
}

/// How long to stay away, by the rules of GitHub's "Rate limits for the REST API".
fn rate_limit(response: &Response, message: &str) -> Option<Duration> {
    let status = response.status().as_u16();
    let is_spent = number(response, "x-ratelimit-remaining") == Some(0);
    let reset = number(response, "x-ratelimit-reset").filter(|_| is_spent);
    let seconds = number(response, "retry-after")
        .or(reset.map(|reset| reset.saturating_sub(unix_time())))
        .or((status == 429 || message.contains("rate limit")).then_some(60))?;
    matches!(status, 403 | 429).then(|| Duration::from_secs(seconds.clamp(1, 3600)))
}
