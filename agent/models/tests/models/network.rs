//! Connections, TLS and proxies.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::{fs, thread};

use runnerd_agent_models::Client;
use sealed::{Ca, Origin};
use serde_json::json;

use crate::rig::*;

const NAME: &str = "models.example.test";

#[test]
fn a_stream_reads_the_same_a_byte_at_a_time_with_crlf_a_bom_and_comments() {
    sealed::enter();
    let address = sealed::listen(ANY_PORT, |mut stream| {
        start_stream(&stream);
        let body = chunks(&[json!({ "content": "né" }), json!({ "content": "e 🙂" })], "stop");
        for byte in format!("\u{feff}: waiting\n\n{body}").replace('\n', "\r\n").bytes() {
            let _ = stream.write_all(&[byte]);
            thread::yield_now();
        }
    });
    let called = call(&Client::new(config_for(address)), CHAT, &hello());
    assert_eq!(called.text, ["né", "e 🙂"]);
    assert_eq!(called.reply()["usage"], json!({ "input_tokens": 7, "output_tokens": 2 }));
}

#[test]
fn one_connection_serves_many_calls() {
    let rig = Rig::new([chat_says("Hi")]);
    for _ in 0..5 {
        rig.call(CHAT, &hello()).reply();
    }
    assert_eq!(rig.origin.connections(), 1);
}

#[test]
fn a_connection_that_was_closed_between_calls_costs_no_retry() {
    sealed::enter();
    let (close, closing) = mpsc::sync_channel::<()>(0);
    let closing = std::sync::Mutex::new(closing);
    let address = sealed::listen(ANY_PORT, move |mut stream| {
        read_request(&stream);
        let body = chunks(&[], "stop");
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
        closing.lock().unwrap().recv().unwrap();
    });
    let client = Client::new(config_for(address));
    for _ in 0..3 {
        let called = call(&client, CHAT, &hello());
        assert!(called.result.is_ok() && called.retries.is_empty(), "{:?}", called.retries);
        close.send(()).unwrap();
    }
}

#[test]
fn a_server_that_is_off_is_named_after_few_tries() {
    sealed::enter();
    let client = Client::new(config(&[("OLLAMA_BASE_URL", "http://127.0.0.1:9/v1")]));
    call(&client, "ollama/m", &hello())
        .says("3 tries, cannot connect to 127.0.0.1:9: Connection refused");
}

#[test]
fn https_needs_a_trusted_certificate_and_plain_http_reads_none() {
    let (rig, ca, folder) =
        (Rig::new([chat_says("Hi")]), Ca::generate(), tempfile::tempdir().unwrap());
    let origin = Origin::https(&ca, sealed::address(2), &["203.0.113.2"], |_| chat_says("Hi"));
    let roots = folder.path().join("roots.pem");
    let ask = |url: &str| {
        let variables = [("OPENAI_BASE_URL", url), ("SSL_CERT_FILE", roots.to_str().unwrap())];
        call(&Client::new(config(&variables)), "openai/m", &hello())
    };
    ask(&format!("http://{}", rig.origin.address())).reply();
    ask("https://203.0.113.2").says("roots.pem");
    fs::write(&roots, Ca::generate().pem()).unwrap();
    assert!(ask("https://203.0.113.2").says("invalid peer certificate").retries.is_empty());
    assert!(origin.requests().is_empty());
    fs::write(&roots, ca.pem()).unwrap();
    ask("https://203.0.113.2").reply();
}

#[test]
fn https_goes_through_the_proxy_unless_it_is_exempt_and_the_proxy_sees_no_key() {
    let (rig, ca, folder) =
        (Rig::new([chat_says("Hi")]), Ca::generate(), tempfile::tempdir().unwrap());
    sealed::add_host(folder.path(), NAME, sealed::address(2));
    let origin = Origin::https(&ca, sealed::address(2), &[NAME], |_| chat_says("Hi")).address();
    let roots = folder.path().join("roots.pem");
    fs::write(&roots, ca.pem()).unwrap();
    let (heard, heads) = mpsc::channel();
    let proxy = sealed::listen(ANY_PORT, move |client| {
        heard.send(read_request(&client)).unwrap();
        let server = TcpStream::connect(origin).unwrap();
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &server));
            let _ = io::copy(&mut &server, &mut &client);
        });
    });
    let client = |url: &str, proxy: &str, exempt: &str| {
        Client::new(config(&[
            ("OPENAI_BASE_URL", url),
            ("OPENAI_API_KEY", KEY),
            ("SSL_CERT_FILE", roots.to_str().unwrap()),
            ("HTTPS_PROXY", proxy),
            ("no_proxy", exempt),
        ]))
    };
    let (url, proxy) = (format!("https://{NAME}"), format!("http://me:secret@{proxy}"));
    call(&client(&url, &proxy, "example.com"), "openai/m", &hello()).reply();
    let head = heads.try_recv().unwrap();
    assert!(head.starts_with(&format!("CONNECT {NAME}:443 ")), "{head}");
    assert!(head.contains("Basic bWU6c2VjcmV0") && !head.contains(KEY), "{head}");

    call(&client(&url, &proxy, "a.example.com, .example.test"), "openai/m", &hello()).reply();
    call(&client(&format!("http://{}", rig.origin.address()), &proxy, ""), "openai/m", &hello())
        .reply();
    assert!(heads.try_recv().is_err());

    let off = call(&client(&url, "http://me:secret@127.0.0.1:9", ""), "openai/m", &hello());
    off.says("through the proxy 127.0.0.1:9: Connection refused");
    for unusable in ["socks5://me:secret@127.0.0.1:9", "not a url"] {
        let error = client(&url, unusable, "").model("openai/m").unwrap_err().to_string();
        assert!(
            error.starts_with("cannot use HTTPS_PROXY") && !error.contains("secret"),
            "{error}"
        );
    }
}
