//! Who gets into the console, mounted as the daemon mounts it, and what they may do there.

use std::sync::Arc;

use attempt::Runner;
use console::{Console, Viewer};
use harness::{Host, Ran, clean, finish};
use store::{Role, Status};

use crate::hostile::{self, ATTEMPT, REPO_ID};

struct Site {
    host: Host,
    runner: Arc<Runner>,
    url: String,
    _runtime: tokio::runtime::Runtime,
}

impl Site {
    fn start(finish: fn(Console) -> Console) -> Self {
        let host = Host::new();
        hostile::plant(&host);
        let runner = Arc::new(hostile::open(&host));
        let store = runner.store().unwrap().clone();
        let console = Console::new(api::RunnerView::of(runner.clone()), move |secret| {
            Ok(store
                .api_tokens()
                .authenticate(secret)?
                .map(|token| Viewer { name: token.name, role: token.role }))
        });
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, finish(console).into_router()).into_future());
        Self { host, runner, url, _runtime: runtime }
    }

    fn token(&self, role: Role) -> String {
        self.runner
            .store()
            .unwrap()
            .api_tokens()
            .create(store::Token::new(role.as_str(), role), "root")
            .unwrap()
    }

    /// A request with the cookies of `who`. Its output starts with the response's head.
    #[track_caller]
    fn ask(&self, who: &str, path: &str, flags: &[&str], status: u16) -> Ran {
        let (jar, mut curl) = (self.host.path(who), clean("curl"));
        curl.args(["-si", "--path-as-is", "-b"]).arg(&jar).arg("-c").arg(&jar).args(flags);
        let ran = finish(curl.arg(format!("{}{path}", self.url)));
        assert!(ran.stdout.starts_with(&format!("HTTP/1.1 {status}")), "{path}: {ran}");
        ran
    }

    /// Returns the field that the session's forms carry.
    fn sign_in(&self, role: Role) -> String {
        self.ask(
            role.as_str(),
            "/console/login",
            &["-d", &format!("token={}", self.token(role))],
            303,
        );
        let page = self.ask(role.as_str(), "/console", &[], 200).stdout;
        format!("csrf={}", &page.split_once(r#"name="csrf" value=""#).unwrap().1[..64])
    }

    fn claim_status(&self) -> Status {
        self.runner.store().unwrap().claims().get(REPO_ID, 1).unwrap().status
    }
}

fn pages() -> Vec<String> {
    let (attempt, repo) = (format!("/attempts/{ATTEMPT}"), format!("/repos/{REPO_ID}"));
    let files =
        ["change.patch", "output.log", "receipt.json"].map(|name| format!("{attempt}/{name}"));
    let paths = [
        "",
        "/egress",
        "/events",
        "/repos",
        "/audit",
        "/fleet",
        "/fleet/attempts",
        &attempt,
        &repo,
    ];
    paths
        .iter()
        .copied()
        .chain(files.iter().map(String::as_str))
        .map(|path| format!("/console{path}"))
        .collect()
}

#[test]
fn no_page_shows_without_a_token_or_after_it_is_revoked() {
    let site = Site::start(|console| console);
    site.sign_in(Role::Review);
    for page in pages() {
        let shown = site.ask("review", &page, &[], 200);
        shown.says("content-security-policy: default-src 'none'").says("cache-control: no-store");
        site.ask("stranger", &page, &[], 303).says("location: /console/login?next=");
    }
    let output = site.ask("review", &format!("/console/attempts/{ATTEMPT}/output.log"), &[], 200);
    output.says("content-type: application/octet-stream").says("nosniff").says("attachment");
    for path in
        ["attempts/att_0", "attempts/..%2Fkeys", "attempts/att_hostile/..%2Fx", "repos/x", "x"]
    {
        site.ask("review", &format!("/console/{path}"), &[], 404);
    }
    for query in [
        "?since=lately",
        "?outcome=fine",
        "/events?after=x",
        "/audit?after=-1",
        "?denied=1",
        "?host=a&host=b",
    ] {
        site.ask("review", &format!("/console{query}"), &[], 400);
    }

    site.ask("stranger", "/console/login?token=runnerd_0", &[], 401);
    site.ask("stranger", "/console/login", &["-d", "token="], 401);
    let dispatch = format!("/console/login?token={}", site.token(Role::Dispatch));
    site.ask("stranger", &dispatch, &[], 403).says("may only dispatch");
    site.ask("stranger", "/console", &[], 303);
    site.runner.store().unwrap().api_tokens().revoke("review", "root").unwrap();
    site.ask("review", "/console", &[], 303);
}

#[test]
fn only_an_admin_changes_anything_and_only_from_the_consoles_own_form() {
    let site = Site::start(|console| console);
    let (reviewer, admin) = (site.sign_in(Role::Review), site.sign_in(Role::Admin));
    let (claims, memory) =
        (format!("/console/repos/{REPO_ID}/claims"), format!("/console/repos/{REPO_ID}/memory"));
    let version = || site.runner.store().unwrap().claims().get(REPO_ID, 1).unwrap().version();
    let hold = ["-d", &format!("action=hold&claim=1&seen={}", version())];
    let post =
        |who, flags: &[&str], status| site.ask(who, &claims, &[&hold, flags].concat(), status);
    post("stranger", &["-d", &admin], 401).says("Nothing has been changed yet");
    post("review", &["-d", &reviewer], 403).says("Only an admin");
    site.ask("review", &memory, &["-d", "action=delete-all", "-d", &reviewer], 403);
    post("admin", &[], 403);
    post("admin", &["-d", &reviewer], 403);
    post("admin", &["-d", &admin, "-H", "Sec-Fetch-Site: same-site"], 403);
    post("admin", &["-d", &admin, "--get"], 400);
    assert_eq!(site.claim_status(), Status::Suggested);
    assert!(site.runner.store().unwrap().memories().info(REPO_ID).unwrap().is_some());
    let repo = format!("/console/repos/{REPO_ID}");
    assert!(!site.ask("review", &repo, &[], 200).stdout.contains("Hold"));
    site.ask("admin", &repo, &[], 200).says("Hold");

    post("admin", &["-d", &admin, "-H", "Sec-Fetch-Site: same-origin"], 303);
    assert_eq!(site.claim_status(), Status::Held);
    site.host.runnerd(&["audit", "--actor", "admin"]).exits(0).says("held claim 1 of =1+1");

    let retire =
        format!("action=retire&claim=1&seen={}&{}", version(), site.sign_in(Role::Maintain));
    let [first, again] =
        [(); 2].map(|()| site.ask("maintain", &claims, &["-d", &retire], 303).stdout);
    let location =
        |head: &str| head.lines().find(|it| it.starts_with("location")).unwrap().to_owned();
    assert_eq!((site.claim_status(), location(&first)), (Status::Retired, location(&again)));
    site.ask("maintain", &location(&again)["location: ".len()..], &[], 200)
        .says("Retired claim 1: ");

    std::fs::copy(site.host.path("admin"), site.host.path("copied")).unwrap();
    site.ask("copied", "/console", &[], 200);
    site.ask("admin", "/console/logout", &["-d", &admin], 303);
    site.ask("copied", "/console", &[], 303);
}

#[test]
fn signing_in_keeps_the_token_out_of_the_cookie_and_never_leads_elsewhere() {
    let site = Site::start(Console::over_tls);
    let token = site.token(Role::Review);
    let link = |next: &str| {
        site.ask("review", &format!("/console/login?token={token}&next={next}"), &[], 303)
    };
    let signed_in = link("/console/egress");
    signed_in.says("HttpOnly; SameSite=Lax; Secure").says("location: /console/egress\r");
    assert!(!signed_in.stdout.contains(&token));
    for next in ["//example.test", "https://example.test/console", "/console%0d%0aX:%201"] {
        link(next).says("location: /console\r");
    }
    let from_elsewhere = ["-d", &format!("token={token}"), "-H", "Sec-Fetch-Site: cross-site"];
    site.ask("stranger", "/console/login", &from_elsewhere, 403);
}
