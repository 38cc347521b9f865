use std::sync::Arc;

use http::Request;
use http_body_util::BodyExt;
use runnerd_gateway::{Caps, Provider};
use rustls::pki_types::PrivateKeyDer;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::*;

#[tokio::test]
async fn the_token_is_swapped_for_the_key_and_only_listed_headers_cross() {
    let rig = Rig::new().await;
    let request = Request::post("/v1/messages?beta=true&api_base=x")
        .header("x-api-key", TOKEN)
        .header("anthropic-beta", "a")
        .header("anthropic-beta", "b")
        .header("cookie", "c")
        .header("x-codex-exclude", "usage")
        .header("x-codex-turn-state", "s")
        .header("host", "other.example.test")
        .header("openai-organization", "other");
    let reply = rig.send(request.body(simple().to_string().into()).unwrap());
    let asked = rig.asked().await;
    let mut lines: Vec<_> = asked.head.trim().lines().collect();
    lines.sort();
    let expected = [
        "POST /v1/messages?beta=true HTTP/1.1",
        "accept-encoding: identity",
        "anthropic-beta: a",
        "anthropic-beta: b",
        "content-length: 13",
        JSON,
        "host: a.example.test",
        &format!("x-api-key: {KEY}"),
        "x-codex-turn-state: s",
    ];
    assert_eq!(lines, expected);
    asked.reply(200, "set-cookie: s\r\nrequest-id: r", "{}").await;
    let reply = reply.await.unwrap();
    assert_eq!(reply.headers()["request-id"], "r");
    assert!(!reply.headers().contains_key("set-cookie"));
}

#[tokio::test]
async fn each_route_goes_to_its_provider_and_only_inference_is_reported() {
    let mut rig = Rig::new().await;
    for (method, path, anthropic, target) in [
        ("POST", "/v1/messages/count_tokens", true, "/v1/messages/count_tokens"),
        ("POST", "/v1/responses/input_tokens", false, "/llm/v1/responses/input_tokens"),
        ("POST", "/v1/responses/compact", false, "/llm/v1/responses/compact"),
        ("GET", "/v1/models?limit=5", true, "/v1/models?limit=5"),
        ("GET", "/v1/models/gpt-4.1", false, "/llm/v1/models/gpt-4.1"),
    ] {
        let mut request = signed(method, path);
        if anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        let reply = rig.send(request.body(simple().to_string().into()).unwrap());
        let asked = rig.asked().await;
        assert!(asked.head.starts_with(&format!("{method} {target} ")), "{}", asked.head);
        assert_eq!(asked.head.contains(&format!("authorization: Bearer {KEY}")), !anthropic);
        assert!(!asked.head.contains(TOKEN));
        asked.reply(200, JSON, usage(1, 1)).await;
        text(reply.await.unwrap()).await;
        assert_eq!(rig.reported().len(), usize::from(path.ends_with("compact")));
    }
}

#[tokio::test]
async fn other_routes_and_other_tokens_are_refused() {
    let rig = Rig::new().await;
    for (method, path) in [
        ("POST", "/v1/messages/batches"),
        ("POST", "/v1/files"),
        ("POST", "/messages"),
        ("GET", "/v1/responses"),
        ("GET", "/v1/models/.."),
        ("GET", "/v1/models/a%2F..%2F..%2Ffiles"),
        ("DELETE", "/v1/models/m"),
    ] {
        let reply = rig.send(signed(method, path).body("".into()).unwrap());
        assert_eq!(rig.refusal_of(reply).await.0, 404, "{path}");
    }
    for token in ["", "token-of-the-attemp", KEY] {
        let request = Request::post(MESSAGES).header("x-api-key", token);
        assert_eq!(rig.refusal_of(rig.send(request.body("".into()).unwrap())).await.0, 401);
    }
}

#[tokio::test]
async fn each_event_arrives_before_the_next_is_written() {
    let rig = Rig::new().await;
    let reply = rig.post(MESSAGES, streamed());
    let mut asked = rig.asked().await;
    asked.start(200, STREAM).await;
    let mut body = reply.await.unwrap().into_body();
    for event in ["data: sk-key\n\n", ": ping\n\n"] {
        asked.write(event).await;
        assert_eq!(soon(body.frame()).await.unwrap().unwrap().into_data().unwrap(), event);
    }
}

#[tokio::test]
async fn a_providers_error_passes_with_its_retry_headers_and_without_the_key() {
    let mut rig = Rig::new().await;
    let body = json!({ "error": { "message": format!("slow down, {KEY}{KEY} sk-") } }).to_string();
    for size in [1, 7, usize::MAX] {
        let reply = rig.post(CHAT, simple());
        let headers =
            format!("retry-after: 7\r\nx-ratelimit-remaining-tokens: 0\r\nrequest-id: {KEY}");
        rig.asked().await.reply_in_pieces(429, &headers, body.as_bytes(), size).await;
        let reply = reply.await.unwrap();
        assert_eq!(reply.status(), 429);
        assert_eq!(reply.headers()["retry-after"], "7");
        assert_eq!(reply.headers()["x-ratelimit-remaining-tokens"], "0");
        assert!(!reply.headers().contains_key("request-id"));
        assert_eq!(text(reply).await, body.replace(KEY, "[masked]"));
        let call = rig.next_call().await;
        assert_eq!((call.status, call.input_tokens, call.estimated), (429, 0, false));
        assert_eq!(call.error.unwrap(), "slow down, [masked][masked] sk-");
    }
}

#[tokio::test]
async fn a_placeholder_key_is_masked_in_errors_but_not_in_what_a_model_writes() {
    let rig = Rig::with(|p| p.key = Some("ollama".into()), Caps::default()).await;
    for (status, expected) in [(200, "import ollama"), (401, "import [masked]")] {
        let reply = rig.post(CHAT, simple());
        rig.asked().await.reply(status, JSON, "import ollama").await;
        assert_eq!(text(reply.await.unwrap()).await, expected);
    }
}

#[tokio::test]
async fn a_redirect_is_neither_followed_nor_offered() {
    let rig = Rig::new().await;
    let reply = rig.post(CHAT, simple());
    rig.asked().await.reply(307, "location: http://o.example.test/else", "").await;
    assert!(!reply.await.unwrap().headers().contains_key("location"));
    assert!(rig.is_quiet().await);
}

#[tokio::test]
async fn https_checks_the_providers_name() {
    let issued = rcgen::generate_simple_self_signed(["good.example.test".to_owned()]).unwrap();
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and is what we build on")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = rustls::RootCertStore::empty();
    roots.add(issued.cert.der().clone()).unwrap();
    let client = rustls::ClientConfig::builder_with_provider(ring.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let key = PrivateKeyDer::try_from(issued.signing_key.serialize_der()).unwrap();
    let server = rustls::ServerConfig::builder_with_provider(ring)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let server = server.with_single_cert(vec![issued.cert.der().clone()], key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(server));
    for (name, status, tokens) in [("good", 200, 3), ("other", 502, 0)] {
        let url = |p: &mut Provider| p.base_url = format!("https://{name}.example.test");
        let mut rig = Rig::with_tls(url, Caps::default(), Some(client.clone().into())).await;
        let reply = rig.post(MESSAGES, simple());
        if let Ok(stream) = acceptor.accept(rig.provider.accept().await.unwrap().0).await {
            Asked::read(stream).await.reply(200, JSON, usage(3, 4)).await;
        }
        let reply = reply.await.unwrap();
        assert_eq!(reply.status(), status);
        assert_eq!(text(reply).await.contains("other.example.test failed"), status == 502);
        assert_eq!(rig.next_call().await.input_tokens, tokens);
    }
}

#[tokio::test]
async fn a_request_past_a_limit_is_refused_before_its_body_is_sent() {
    let rig = Rig::new().await;
    for (header, status) in [
        (format!("content-length: {}", (32 << 20) + 1), "413"),
        ("content-length: 9\r\ncontent-encoding: gzip".to_owned(), "415"),
        (format!("x-long: {}", "x".repeat(200 << 10)), "431"),
    ] {
        let mut stream = TcpStream::connect(rig.address).await.unwrap();
        let head = format!("POST {CHAT} HTTP/1.1\r\nx-api-key: {TOKEN}\r\n{header}\r\n\r\n");
        stream.write_all(head.as_bytes()).await.unwrap();
        let mut reply = [0; 12];
        soon(stream.read_exact(&mut reply)).await.unwrap();
        assert_eq!(&reply[9..], status.as_bytes());
    }
    let large = json!({ "model": "m", "user": "x".repeat(2 << 20) }).to_string();
    assert_eq!(rig.forwarded(CHAT, &large).await, large);
}

#[test]
fn unusable_settings_are_named_and_no_secret_is_shown() {
    let provider = |url: &str, key: &str| Provider {
        base_url: url.into(),
        key: Some(key.into()),
        ..Provider::default()
    };
    let good = provider("http://[::1]:11434/v1", KEY);
    good.check().unwrap();
    assert!(!format!("{good:?}").contains(KEY));
    for (url, key, cause) in [
        ("models.example.test", KEY, "not a URL"),
        ("ftp://example.test", KEY, "not http"),
        ("https://me:hunter2@example.test", KEY, "password"),
        ("https://example.test?key=hunter2", KEY, "query"),
        ("https://example.test", "hunter2\n", "one line"),
    ] {
        let message = provider(url, key).check().unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn the_next_call_takes_the_same_connection_unless_the_provider_has_closed_it() {
    let rig = Rig::new().await;
    let reply = rig.post(MESSAGES, simple());
    let mut first = rig.asked().await;
    first.start(200, JSON).await;
    first.write(usage(1, 1)).await;
    first.write("").await;
    text(reply.await.unwrap()).await;

    let reply = rig.post(MESSAGES, simple());
    first.next().await.reply(200, JSON, usage(2, 2)).await;
    assert_eq!(text(reply.await.unwrap()).await, usage(2, 2));
    assert_eq!(rig.forwarded(MESSAGES, simple()).await, simple().to_string());
}

#[tokio::test]
async fn a_call_that_meets_the_close_of_a_kept_connection_is_sent_again() {
    let rig = Rig::new().await;
    let reply = rig.post(MESSAGES, simple());
    let mut first = rig.asked().await;
    first.start(200, JSON).await;
    first.write(usage(1, 1)).await;
    first.write("").await;
    text(reply.await.unwrap()).await;

    let reply = rig.post(MESSAGES, simple());
    drop(first.next().await);
    rig.asked().await.reply(200, JSON, usage(2, 2)).await;
    assert_eq!(text(reply.await.unwrap()).await, usage(2, 2));
}
