//! Scripted servers over HTTP.

use std::net::Ipv4Addr;
use std::thread;
use std::time::Duration;

use runnerd_agent_mcp::{Client, Limits};
use sealed::{Origin, Response, respond};
use serde_json::{Value, json};

use crate::rig::*;

/// A server that hands out a session, and answers each call with `on_call`.
fn connect(
    limits: Limits,
    on_call: impl Fn() -> Response + Send + Sync + 'static,
) -> (Client, Origin) {
    sealed::enter();
    let origin = Origin::http((Ipv4Addr::LOCALHOST, 0), move |request| {
        let message: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let result = json!({ "protocolVersion": "2025-06-18" });
        let hello = json!({ "jsonrpc": "2.0", "id": message["id"], "result": result });
        let mut response = match message["method"].as_str() {
            Some("initialize") => respond(200, "application/json", hello.to_string()),
            Some("tools/call") => on_call(),
            _ => respond(202, "text/plain", ""),
        };
        response.headers_mut().insert("mcp-session-id", "s1".parse().unwrap());
        response
    });
    let url = format!("http://localhost:{}/mcp", origin.address().port());
    (Client::connect("web", &url, limits, &GO).unwrap(), origin)
}

#[test]
fn only_plain_http_on_loopback_is_spoken() {
    sealed::enter();
    let origin = Origin::http((sealed::address(2), 80), |_| respond(200, "text/plain", ""));
    for url in [
        "http://203.0.113.2/mcp",
        "http://example.test",
        "https://127.0.0.1",
        "http://a@127.0.0.1",
        "",
    ] {
        assert_fails(
            Client::connect("web", url, Limits::default(), &GO),
            "needs an address on loopback",
        );
    }
    assert_eq!(origin.connections(), 0);
}

#[test]
fn the_session_is_named_in_each_request_and_deleted_at_the_end() {
    let (client, origin) = connect(Limits::default(), || unreachable!());
    drop(client);
    until(3, || origin.requests().len());
    let requests = origin.requests();
    assert_eq!(
        requests.iter().map(|request| request.method()).collect::<Vec<_>>(),
        ["POST", "POST", "DELETE"]
    );
    for request in &requests[1..] {
        assert_eq!(request.headers()["mcp-session-id"], "s1");
        assert_eq!(request.headers()["mcp-protocol-version"], "2025-06-18");
    }
}

#[test]
fn a_response_that_is_not_the_answer_is_an_error() {
    for (response, said) in [
        (respond(404, "text/plain", "No\r\nsession"), "answered HTTP 404 Not Found: No  session"),
        (respond(307, "text/plain", ""), "answered HTTP 307"),
        (respond(200, "text/html", "<html>"), "sent something other than the answer"),
        (
            respond(200, "text/event-stream", "data: junk\n\n"),
            "ended its stream before it answered",
        ),
        (respond(200, "application/json", vec![b' '; 5 << 20]), "over 4 MiB"),
        (respond(200, "text/event-stream", vec![b' '; 17 << 20]), "length limit exceeded"),
    ] {
        let (mut client, _origin) = connect(Limits::default(), move || response.clone());
        assert_fails(client.call("tool", &json!({}), &GO), said);
    }
}

#[test]
fn a_slow_call_ends_at_its_limit_and_the_server_is_told() {
    let (mut client, origin) = connect(calls_within(300), || {
        thread::sleep(Duration::from_secs(100));
        respond(200, "text/plain", "")
    });
    assert_fails(client.call("tool", &json!({}), &GO), "web gave no answer within 300ms");
    let is_notice = |body: &[u8]| String::from_utf8_lossy(body).contains(r#"{"requestId":2}"#);
    until(true, || origin.requests().iter().any(|request| is_notice(request.body())));
}
