//! A mock of GitHub Enterprise's REST API: the headers, paging and errors of its reference.

use std::fs;

use runnerd_forge::{Network, Repository};
use sealed::{Ca, Origin, Request, Response, address, respond};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const HOST: &str = "203.0.113.10";
pub(crate) const READ: &str = "github_pat_read";
pub(crate) const WRITE: &str = "github_pat_write";
pub(crate) const TOKEN_FILES: &str = "read_token_file = 'read'\nwrite_token_file = 'write'";
pub(crate) const SHA: &str = "6dcb09b5b57875f334f61aebed695e2e4193db5e";

pub(crate) struct Github {
    pub(crate) folder: TempDir,
    pub(crate) ca: Ca,
    pub(crate) network: Network,
    pub(crate) origin: Origin,
}

impl Github {
    /// `site` gets each request with its route: the method, and the path beneath `acme/project`
    /// or else beneath the API's root. What it does not answer is a 404.
    pub(crate) fn start(
        site: impl Fn(&str, &Request) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        sealed::enter();
        let (folder, ca) = (TempDir::new().unwrap(), Ca::generate());
        for (name, text) in [("ca.pem", &*ca.pem()), ("read", READ), ("write", WRITE)] {
            fs::write(folder.path().join(name), as_notepad_saves(text)).unwrap();
        }
        let origin = Origin::https(&ca, address(10), &[HOST], move |request| {
            let is_well_formed = header(request, "accept") == "application/vnd.github+json"
                && header(request, "x-github-api-version") == "2022-11-28"
                && header(request, "user-agent").starts_with("runnerd/");
            if !is_well_formed {
                return failure(400, "A required header is missing");
            }
            site(&route(request), request).unwrap_or_else(|| failure(404, "Not Found"))
        });
        let network = Network { ca_file: Some(folder.path().join("ca.pem")), ..Network::default() };
        Self { folder, ca, network, origin }
    }

    pub(crate) fn repository(&self) -> Repository {
        self.repository_with(TOKEN_FILES)
    }

    pub(crate) fn repository_with(&self, tokens: &str) -> Repository {
        let table = format!("[forges.'{HOST}']\nkind = 'github'\n{tokens}");
        let forges = crate::forges(&table, self.folder.path(), &self.network).unwrap();
        forges.find(&format!("https://{HOST}/acme/project.git")).unwrap().unwrap()
    }

    pub(crate) fn routes(&self) -> Vec<String> {
        self.origin.requests().iter().map(route).collect()
    }
}

pub(crate) fn as_notepad_saves(text: &str) -> String {
    format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))
}

fn route(request: &Request) -> String {
    let path = request.uri().path().strip_prefix("/api/v3").unwrap_or("outside the API");
    let path = path.strip_prefix("/repos/acme/project").unwrap_or(path);
    format!("{} {path}", request.method()).trim_end().to_owned()
}

pub(crate) fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

pub(crate) fn bearer(request: &Request) -> &str {
    header(request, "authorization").strip_prefix("Bearer ").unwrap_or_default()
}

pub(crate) fn query(request: &Request, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub(crate) fn body(request: &Request) -> Value {
    serde_json::from_slice(request.body()).unwrap()
}

pub(crate) fn answer(status: u16, body: Value) -> Response {
    respond(status, "application/json; charset=utf-8", body.to_string())
}

pub(crate) fn failure(status: u16, message: &str) -> Response {
    answer(status, json!({ "message": message, "status": status.to_string() }))
}

pub(crate) fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

/// One page of `items`, bare or under `key`: 30 by default and 100 at most, with a `Link` header
/// that, like GitHub's, names the repository by its number.
pub(crate) fn page(
    request: &Request,
    key: Option<&str>,
    items: impl IntoIterator<Item = Value>,
) -> Response {
    let items: Vec<Value> = items.into_iter().collect();
    let number = |name, default| query(request, name).map_or(default, |n| n.parse().unwrap());
    let (size, page) = (number("per_page", 30usize).min(100), number("page", 1));
    let shown = items.chunks(size).nth(page - 1).unwrap_or_default();
    let body = key.map_or(json!(shown), |key| json!({ "total_count": items.len(), key: shown }));
    let rest = request.uri().query().unwrap_or_default().split('&');
    let rest = rest.filter(|pair| !pair.starts_with("page=")).collect::<Vec<_>>().join("&");
    let last = items.len().div_ceil(size);
    let links = [("prev", page - 1), ("next", page + 1), ("last", last)];
    let links = links.iter().filter(|(_, to)| (1..=last).contains(to) && *to != page);
    let links = links.map(|(relation, to)| {
        format!("<https://{HOST}/api/v3/repositories/1/list?{rest}&page={to}>; rel=\"{relation}\"")
    });
    match links.collect::<Vec<_>>().join(", ") {
        links if links.is_empty() => answer(200, body),
        links => with_header(answer(200, body), "link", &links),
    }
}

pub(crate) fn issue(number: u64) -> Value {
    json!({
        "id": 1000 + number, "number": number, "title": format!("Title {number}"), "state": "open",
        "user": { "login": "reporter", "id": 1 }, "body": null, "labels": [], "comments": 0,
    })
}

/// From a branch of the repository with the id `repository`. Ours is 1.
pub(crate) fn pull(number: u64, branch: &str, repository: u64) -> Value {
    let mut pull = issue(number);
    pull["html_url"] = format!("https://{HOST}/acme/project/pull/{number}").into();
    pull["merged_at"] = Value::Null;
    pull["head"] = json!({ "ref": branch, "sha": SHA, "repo": { "id": repository } });
    pull["base"] = json!({ "ref": "trunk", "sha": "0".repeat(40), "repo": { "id": 1 } });
    pull
}

/// A repository whose one issue is 7, for the tokens that `accepts`.
pub(crate) fn one_issue(
    accepts: impl Fn(&str) -> bool + Send + Sync + 'static,
) -> impl Fn(&str, &Request) -> Option<Response> + Send + Sync + 'static {
    move |route, request| match route {
        _ if !accepts(bearer(request)) => Some(failure(401, "Bad credentials")),
        "GET /issues" => Some(page(request, None, [issue(7)])),
        _ => None,
    }
}
