//! Who may call what, and which repositories they may name.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use harness::daemon::{Reply, send};
use harness::{Host, Repo, clean, finish};
use serde_json::json;

use crate::{OPEN, state_holds, token};

pub(crate) const PORT: (&str, u16) = ("203.0.113.5", 8443);

pub(crate) fn listen_on_tcp(host: &Host) {
    let (certificate, key) = host.ca.issue_pem(&[PORT.0]);
    host.write("api.pem", certificate);
    host.write("api.key", key);
    host.configure(&format!(
        "api = {{ listen = '{}:{}', tls_cert = 'api.pem', tls_key = 'api.key' }}",
        PORT.0, PORT.1
    ));
}

pub(crate) fn call(host: &Host, token: Option<&str>, method: &str, path: &str) -> Reply {
    let mut stream = host.ca.client(PORT.0, TcpStream::connect(PORT).unwrap());
    let header = token.map(|token| format!("Authorization: Bearer {token}"));
    send(&mut stream, method, path, header.as_deref().as_slice(), "").unwrap();
    Reply::read(stream).unwrap()
}

/// The roles beside admin that may call an operation. It is written apart from the daemon's table.
fn roles(method: &str, path: &str) -> &'static [&'static str] {
    match (method, path.split('/').nth(2).unwrap_or_default()) {
        ("GET", "memory" | "claims") => &["review", "maintain"],
        (_, "memory" | "claims") => &["maintain"],
        ("GET", _) => &["dispatch", "review", "maintain"],
        _ if path.ends_with("/attach") => &[],
        (_, "attempts" | "sessions") => &["dispatch", "maintain"],
        _ => &[],
    }
}

#[test]
fn every_operation_needs_a_token_on_tcp_and_refuses_each_role_that_lacks_it() {
    let host = Host::new();
    listen_on_tcp(&host);
    let tokens = ["dispatch", "review", "maintain", "admin"].map(|role| (role, token(&host, role)));
    let daemon = host.serve();
    let document = daemon.api.get("/openapi.json").json(200);
    let mut operations = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        operations.extend(methods.as_object().unwrap().keys().map(|method| {
            (method.to_uppercase(), path.replace("{id}", "1").replace("{path}", "a"))
        }));
    }
    assert_eq!(operations.len(), 34);
    for (method, path) in &operations {
        call(&host, None, method, path).problem(401, "Bearer");
        call(&host, Some("runnerd_0000"), method, path).problem(401, "unknown");
        for (role, token) in
            tokens.iter().filter(|(role, _)| (*role, path.as_str()) != ("admin", "/v1/drain"))
        {
            let reply = call(&host, Some(token), method, path);
            if *role == "admin" || roles(method, path).contains(role) {
                assert!(
                    [200, 400, 404].contains(&reply.status),
                    "{role} {method} {path}: {}",
                    reply.text()
                );
            } else {
                reply.problem(403, "has the role");
            }
        }
    }
    call(&host, None, "GET", "/nowhere").problem(401, "Bearer");
    let mut plain = TcpStream::connect(PORT).unwrap();
    send(&mut plain, "GET", "/healthz", &[], "").unwrap();
    assert!(Reply::read(plain).is_err());

    let [(_, dispatch), (_, review), _, (_, admin)] = &tokens;
    let log_in = |token| {
        call(&host, None, "GET", &format!("/console/login?token={token}"))
            .header("set-cookie")
            .map(str::to_owned)
    };
    assert!(log_in(dispatch).is_none() && log_in(review).unwrap().contains("Secure"));
    assert_ne!(call(&host, None, "GET", "/console").status, 200);

    assert!(!state_holds(&host, dispatch));
    assert!(!host.runnerd(&["token", "list"]).exits(0).says("dispatch").stdout.contains(dispatch));
    host.runnerd(&["token", "revoke", "dispatch"]).exits(0);
    call(&host, Some(dispatch), "GET", "/healthz").problem(401, "revoked");
    assert_eq!(call(&host, Some(admin), "POST", "/v1/drain").status, 202);
}

#[test]
fn the_socket_is_guarded_by_its_mode_and_then_by_who_connects() {
    let host = Host::new();
    let mode = || host.path("api.sock").metadata().unwrap().permissions().mode() & 0o777;
    let status = |uid, gid, method, path| {
        let mut curl = clean("curl");
        curl.args(["-so", "/dev/null", "-w", "%{http_code}", "-X", method, "--unix-socket"])
            .arg(host.path("api.sock"));
        finish(curl.arg(format!("http://localhost{path}")).uid(uid).gid(gid)).stdout
    };
    let daemon = host.serve();
    assert_eq!((mode(), status(4242, 4300, "GET", "/healthz")), (0o600, "000".into()));
    drop(daemon);

    host.configure("api = { socket_group = '4300', users = { 4242 = 'review' } }");
    let daemon = host.serve();
    assert_eq!(mode(), 0o660);
    assert_eq!(status(4242, 4300, "GET", "/v1/attempts"), "200");
    assert_eq!(status(4242, 4300, "POST", "/v1/attempts"), "403");
    assert_eq!(status(4243, 4300, "GET", "/healthz"), "401");
    assert_eq!(status(4242, 4301, "GET", "/healthz"), "000");
    let authorization = format!("Authorization: Bearer {}", token(&host, "review"));
    daemon.api.call("POST", "/v1/drain", &[&authorization], "").problem(403, "has the role review");
}

#[test]
fn a_caller_can_name_only_what_is_under_api_repos() {
    let host = Host::new();
    host.configure("api.repos = ['repos', 'outside/sub', 'https://git.example.test/acme/', 'git@git.example.test:one/app.git']");
    let (inside, outside) =
        (host.project(OPEN), Repo::new(host.path("outside"), &[("sub/file", "")]));
    Repo::new(host.path("repos2"), &[]);
    symlink(outside.path(), host.path("repos/out")).unwrap();
    symlink(inside.path(), host.path("in")).unwrap();
    host.write("repos/pointer/.git", format!("gitdir: {}/.git\n", outside.arg()));
    let daemon = host.serve();
    // Reading memory checks the name as a dispatch does, and dials nothing.
    let status = |repo: &str| {
        daemon.api.get(&format!("/v1/memory?repo={}", repo.replace('%', "%25"))).status
    };
    let local = |name| host.path(name).display().to_string();

    for name in ["repos/0", "repos/0/src", "repos/0/../0/", "in"] {
        assert_eq!((name, status(&local(name))), (name, 200));
    }
    for name in [
        "outside",
        "outside/sub",
        "repos2",
        "repos/out",
        "repos/../outside",
        "repos/pointer",
        "absent",
    ] {
        assert_eq!((name, status(&local(name))), (name, 403));
        let body = json!({ "repo": local(name), "command": ["true"] });
        daemon.api.post("/v1/sessions", &body).problem(403, "api.repos");
    }
    assert_eq!(status(&local("repos/absent")), 422);
    for (repo, expected) in [
        (format!("file://{}", inside.arg()).as_str(), 200),
        (&format!("file://{}", outside.arg()), 403),
        ("repos/0", 403),
        ("https://GIT.example.test:443/acme/app.git", 200),
        ("ssh://git@git.example.test/one/app", 200),
        ("https://git.example.test/acme2/app", 403),
        ("https://git.example.test/acme/../other/app", 403),
        ("https://git.example.test/acme/%2e%2e/other", 403),
        ("https://git.example.test.example.com/acme/app", 403),
        ("https://git.example.test@other.example.test/acme/app", 403),
        ("https://git.example.test:8443/acme/app", 403),
        ("http://git.example.test/acme/app", 403),
        ("git@git.example.test:one/app/more", 403),
        ("ext::sh", 403),
    ] {
        assert_eq!((repo, status(repo)), (repo, expected));
    }
}

#[test]
fn only_its_caller_may_message_a_session_that_has_secrets() {
    let host = Host::new();
    let (repo, daemon) = (host.project(OPEN), host.serve());
    let other = format!("Authorization: Bearer {}", token(&host, "dispatch"));
    let message = |secrets, headers: &[&str]| {
        let body = json!({ "repo": repo.arg(), "command": ["true"], "secrets": secrets });
        let session = daemon.api.post("/v1/sessions", &body).json(202);
        let path = format!("/v1/sessions/{}/messages", session["session"].as_str().unwrap());
        daemon.api.call("POST", &path, headers, r#"{"text": "Go on"}"#)
    };
    message(json!({ "KEY": "hunter2-live-value" }), &[&other]).problem(403, "secrets");
    message(json!({ "KEY": "hunter2-live-value" }), &[]).json(202);
    message(json!({}), &[&other]).json(202);
}

#[test]
fn a_login_gets_little_room() {
    let host = Host::new();
    let daemon = host.serve();
    let headers = ["content-type: application/x-www-form-urlencoded"];
    let login = |length| {
        daemon
            .api
            .call("POST", "/console/login", &headers, &format!("token={}", "x".repeat(length)))
            .status
    };
    assert_eq!([login(100) == 413, login(20_000) == 413], [false, true]);
}

#[test]
fn a_request_that_is_refused_before_its_body_arrives_leaves_the_connection_usable() {
    let host = Host::new();
    let _daemon = host.serve();
    let mut stream = UnixStream::connect(host.path("api.sock")).unwrap();
    stream.write_all(b"POST /nothing HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n").unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 404");
    std::thread::sleep(std::time::Duration::from_millis(200));
    stream.write_all(b"{}GET /metrics HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(stream).unwrap().contains("HTTP/1.1 200"));
}

#[test]
fn a_refused_body_is_not_waited_for_or_read_without_end() {
    let host = Host::new();
    let _daemon = host.serve();
    let refused = || {
        let mut stream = UnixStream::connect(host.path("api.sock")).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(20))).unwrap();
        stream
            .write_all(b"POST /nothing HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999\r\n\r\n")
            .unwrap();
        stream
    };
    assert!(std::io::read_to_string(refused()).unwrap().starts_with("HTTP/1.1 404"));
    assert!(refused().write_all(&vec![b' '; 8 << 20]).is_err());
}
