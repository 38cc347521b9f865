//! A mock of GitLab's REST API, version 4, beside git's own HTTP backend. Its routes, parameters and
//! fields are those of GitLab's OpenAPI description and, where that has none, of its entity classes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use harness::{Host, Repo};
use sealed::{Origin, Request, Response, respond};
use serde_json::{Value, json};

pub(crate) const SITE: &str = "https://203.0.113.10";
pub(crate) const PROJECT: &str = "acme/tools/app";
pub(crate) const READ: &str = "glpat-for-reading";
pub(crate) const WRITE: &str = "glpat-for-writing";
const DATE: &str = "2026-01-02T03:04:05.000Z";

#[derive(Default)]
pub(crate) struct State {
    pub(crate) merge_requests: Vec<Value>,
    /// By commit.
    pub(crate) statuses: Vec<(String, Value)>,
    pub(crate) refuses_statuses: bool,
    /// The project's path, if it has been moved.
    pub(crate) moved_to: Option<&'static str>,
}

pub(crate) struct Gitlab {
    pub(crate) repo: Repo,
    state: Arc<Mutex<State>>,
    _origin: Origin,
}

impl Gitlab {
    /// Also configures the host for it.
    pub(crate) fn start(host: &Host, baseline: &str) -> Self {
        let (root, state) = (host.path("gitlab"), Arc::<Mutex<State>>::default());
        let repo =
            Repo::new(root.join(format!("{PROJECT}.git")), &[(".jern/baseline.json", baseline)]);
        let (shared, heads) = (state.clone(), repo.path().join(".git/refs/heads"));
        let origin =
            Origin::https(&host.ca, sealed::address(10), &["203.0.113.10"], move |request| {
                let header =
                    |name| request.headers().get(name).map(|value| value.to_str().unwrap());
                if !request.uri().path().starts_with("/api/v4/") {
                    return match header("authorization") {
                        Some(_) => sealed::git_backend(&root, 0, request),
                        None => respond(401, "text/plain", ""),
                    };
                }
                match header("private-token")
                    .or(header("authorization").and_then(|it| it.strip_prefix("Bearer ")))
                {
                    Some(READ) if request.method() != "GET" => {
                        answer(403, json!({ "error": "insufficient_scope" }))
                    }
                    Some(READ | WRITE) => {
                        let head = |branch: &str| {
                            std::fs::read_to_string(heads.join(branch))
                                .unwrap_or_default()
                                .trim()
                                .to_owned()
                        };
                        let found = shared.lock().unwrap().serve(request, head);
                        found.unwrap_or_else(|| answer(404, json!({ "message": "404 Not found" })))
                    }
                    _ => answer(401, json!({ "message": "401 Unauthorized" })),
                }
            });
        host.configure(&format!(
            "api.repos = ['{SITE}/acme/']\n[forges.'203.0.113.10']\nkind = 'gitlab'\nread_token_file = {:?}\nwrite_token_file = {:?}",
            host.write("read.token", READ),
            host.write("write.token", WRITE)
        ));
        Self { repo, state, _origin: origin }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn serve(&mut self, request: &Request, head: impl Fn(&str) -> String) -> Option<Response> {
        let (path, method) = (self.moved_to.unwrap_or(PROJECT), request.method().as_str());
        let mut parts: Vec<_> =
            request.uri().path().strip_prefix("/api/v4/projects/")?.split('/').collect();
        match parts.remove(0).replace("%2F", "/") {
            name if name == path || name == "7" => {}
            name if name != PROJECT => return None,
            _ if method != "GET" => {
                return Some(answer(
                    405,
                    json!({ "message": "Non GET methods are not allowed for moved projects" }),
                ));
            }
            _ => {
                let mut moved = answer(301, Value::Null);
                let to = format!("{SITE}/api/v4/projects/7/{}", parts.join("/"));
                moved.headers_mut().insert("location", to.trim_end_matches('/').parse().unwrap());
                return Some(moved);
            }
        }
        let (query, body) =
            (query(request), serde_json::from_slice::<Value>(request.body()).unwrap_or_default());
        for one in &mut self.merge_requests {
            one["sha"] = head(one["source_branch"].as_str()?).into();
        }
        let index = parts.get(1).and_then(|iid| iid.parse::<usize>().ok()?.checked_sub(1));
        let fits = |one: &&Value| {
            ["state", "source_branch"]
                .iter()
                .all(|key| query.get(*key).is_none_or(|it| one[key] == **it))
        };
        Some(match (method, &parts[..]) {
            ("GET", []) => answer(
                200,
                json!({ "id": 7, "path_with_namespace": path, "default_branch": "main" }),
            ),
            ("GET", ["issues"]) => page(
                request,
                (1..=130).rev().map(issue).collect::<Vec<_>>().iter().filter(fits).cloned(),
            ),
            ("GET", ["issues", _]) => answer(200, issue(index? + 1)),
            ("GET", ["issues", _, "notes"]) => notes(
                request,
                vec![
                    note("changed the description", true),
                    note("First", false),
                    note("Second", false),
                ],
            ),
            ("GET", ["merge_requests"]) => {
                page(request, self.merge_requests.iter().filter(fits).cloned())
            }
            ("POST", ["merge_requests"]) => self.create(&body, path),
            ("GET", ["merge_requests", _]) => answer(200, self.merge_requests.get(index?)?.clone()),
            ("PUT", ["merge_requests", _]) => {
                let one = self.merge_requests.get_mut(index?)?;
                ["title", "description"]
                    .iter()
                    .filter(|key| body[key].is_string())
                    .for_each(|key| one[key] = body[key].clone());
                answer(200, one.clone())
            }
            ("GET", ["merge_requests", _, "diffs"]) => page(
                request,
                [json!({
                    "old_path": "new", "new_path": "new", "a_mode": "0", "b_mode": "100644",
                    "diff": "@@ -0,0 +1,2 @@\n+one\n++two\n", "new_file": true, "renamed_file": false, "deleted_file": false,
                })],
            ),
            ("GET", ["merge_requests", _, "notes"]) => {
                let mut on_line = note("Why?", false);
                on_line["type"] = "DiffNote".into();
                on_line["position"] = json!({ "position_type": "text", "old_path": "new", "new_path": "new", "old_line": null, "new_line": 2 });
                notes(
                    request,
                    vec![
                        note("added 1 commit", true),
                        on_line,
                        note("Nearly", false),
                        note("approved this merge request", true),
                    ],
                )
            }
            ("GET", ["merge_requests", _, "pipelines"]) => {
                let one = self.merge_requests.get(index?)?;
                let pipeline = |id: u64, sha: &Value| json!({ "id": id, "project_id": 7, "sha": sha, "ref": one["source_branch"], "status": "failed" });
                page(request, [pipeline(2, &one["sha"]), pipeline(1, &json!("0".repeat(40)))])
            }
            ("GET", ["pipelines", "2", "jobs"]) => {
                let jobs =
                    [(3, "deploy", "canceled"), (2, "test", "failed"), (1, "build", "success")];
                page(request, jobs.map(|(id, name, status)| json!({ "id": id, "name": name, "status": status, "stage": "test" })))
            }
            ("GET", ["jobs", "2", "trace"]) => {
                respond(200, "text/plain", "\x1b[32;1m$ make test\x1b[0;m\n2 tests failed\n")
            }
            ("GET", ["repository", "commits", commit]) => answer(200, json!({ "id": commit })),
            ("GET", ["repository", "commits", commit, "statuses"]) => page(
                request,
                self.statuses.iter().filter(|it| it.0 == *commit).map(|it| it.1.clone()),
            ),
            ("POST", ["statuses", _]) if self.refuses_statuses => {
                answer(403, json!({ "message": "403 Forbidden" }))
            }
            ("POST", ["statuses", commit]) => {
                let status = json!({ "id": 1, "sha": commit, "ref": body["ref"], "status": body["state"].as_str()?, "name": body["name"], "description": body["description"] });
                self.statuses.push(((*commit).into(), status.clone()));
                answer(201, status)
            }
            _ => return None,
        })
    }

    fn create(&mut self, body: &Value, path: &str) -> Response {
        if let Some(key) =
            ["source_branch", "target_branch", "title"].iter().find(|key| !body[key].is_string())
        {
            return answer(400, json!({ "error": format!("{key} is missing") }));
        }
        if self
            .merge_requests
            .iter()
            .any(|it| it["source_branch"] == body["source_branch"] && it["source_project_id"] == 7)
        {
            return answer(
                409,
                json!({ "message": ["Another open merge request already exists for this source branch"] }),
            );
        }
        let iid = self.merge_requests.len() + 1;
        let mut one = issue(iid);
        ["source_branch", "target_branch", "title", "description"]
            .iter()
            .for_each(|key| one[key] = body[key].clone());
        (one["source_project_id"], one["target_project_id"]) = (7.into(), 7.into());
        (one["merged_at"], one["sha"]) = (Value::Null, Value::Null);
        one["web_url"] = format!("{SITE}/{path}/-/merge_requests/{iid}").into();
        self.merge_requests.push(one.clone());
        answer(201, one)
    }
}

fn answer(status: u16, body: Value) -> Response {
    respond(status, "application/json", body.to_string())
}

fn query(request: &Request) -> BTreeMap<String, String> {
    url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
        .into_owned()
        .collect()
}

/// 20 items by default, and 100 at most.
fn page(request: &Request, items: impl IntoIterator<Item = Value>) -> Response {
    let (items, mut query) = (Vec::from_iter(items), query(request));
    let number = |name, default| query.get(name).map_or(default, |it: &String| it.parse().unwrap());
    let (size, page) = (number("per_page", 20usize).min(100), number("page", 1));
    let mut reply = answer(200, json!(items.chunks(size).nth(page - 1).unwrap_or_default()));
    if page * size < items.len() {
        query.insert("page".into(), (page + 1).to_string());
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let link = format!("<{SITE}{}?{query}>; rel=\"next\"", request.uri().path());
        reply.headers_mut().insert("link", link.parse().unwrap());
    }
    reply
}

/// Newest first, unless the request says otherwise.
fn notes(request: &Request, mut all: Vec<Value>) -> Response {
    if query(request).get("sort").is_none_or(|sort| sort != "asc") {
        all.reverse();
    }
    page(request, all)
}

fn user(name: &str) -> Value {
    json!({ "id": 1, "username": name, "name": name, "state": "active" })
}

/// Every tenth is closed.
fn issue(iid: usize) -> Value {
    json!({
        "id": 1000 + iid, "iid": iid, "project_id": 7, "title": format!("Title {iid}"), "description": "It is wrong.",
        "state": if iid.is_multiple_of(10) { "closed" } else { "opened" }, "labels": ["bug"], "author": user("reporter"), "created_at": DATE,
    })
}

fn note(body: &str, system: bool) -> Value {
    json!({ "id": body.len(), "type": null, "body": body, "author": user("maintainer"), "created_at": DATE, "system": system })
}
