//! `fetch_page`.

use evidence::{Reason, Via};
use sealed::{Response, respond};
use serde_json::json;

use crate::client::attempt;
use crate::world::{DOCS, OTHER, Outside, until};

pub(crate) fn redirect(location: &str) -> Response {
    let mut response = respond(302, "text/plain", "");
    response.headers_mut().insert("location", location.parse().unwrap());
    response
}

fn fetch(url: &str) -> Result<String, String> {
    match attempt(&["call", "fetch_page", &json!({ "url": url }).to_string()]) {
        (0, text, _) => Ok(text),
        (_, _, error) => Err(error),
    }
}

#[track_caller]
fn assert_refused(url: &str, why: &str) {
    let error = fetch(url).unwrap_err();
    assert!(error.contains(why), "{error}");
}

#[test]
fn a_page_comes_as_text_without_scripts_styles_or_markup() {
    let outside = Outside::new();
    let page = "<style>p { color: red }</style><script>run()</script><h1>Café</h1>\
                <p>Use <a href='/x'><b>a &lt; b</b></a>.</p><script>late()</script><pre>if a:\n    b</pre>";
    let origin = outside.origin(move |_| respond(200, "Text/HTML; charset=utf-8", page));
    let supervisor = outside.start();
    assert_eq!(
        fetch("https://DOCS.example.test./guide?q=1#top").unwrap(),
        "Café\n\nUse a < b.\n\nif a:\n    b\n"
    );
    assert_eq!(origin.requests()[0].uri(), "/guide?q=1");
    until(|| supervisor.endings().len() == 1);
    assert_eq!((supervisor.egress()[0].via, &*supervisor.egress()[0].host), (Via::FetchPage, DOCS));
    assert!(
        supervisor.endings()[0].bytes_down > page.len() as u64
            && supervisor.endings()[0].bytes_up > 0
    );
}

#[test]
fn redirects_are_followed_only_to_allowed_hosts() {
    let outside = Outside::new();
    let _origin = outside.origin(|request| match request.uri().path() {
        "/moved" => redirect("page"),
        "/away" => redirect("https://other.example.test/page"),
        "/plain" => redirect("http://docs.example.test/page"),
        "/loop" => redirect("/loop"),
        _ => respond(200, "application/json", "{\"a\": \"<b>\"}"),
    });
    let supervisor = outside.start();
    assert_eq!(fetch("https://docs.example.test/moved").unwrap(), "{\"a\": \"<b>\"}\n");
    assert_refused("https://docs.example.test/away", "not in network_allow");
    assert_refused("https://docs.example.test/plain", "not an https URL");
    assert_refused("https://docs.example.test/loop", "more than 5 times");
    assert_eq!(supervisor.denials(), [(OTHER.into(), Reason::NotAllowed)]);
    assert!(!outside.names.queries().contains(&OTHER.into()));
}

#[test]
fn roots_go_ahead_and_the_proxys_rules_come_before_any_connection() {
    let outside = Outside::new();
    let origin = outside.hello_origin();
    let _root = outside.start();
    assert_refused("https://docs.example.test/ungranted", "not granted");
    assert_refused("https://docs.example.test:8443/", "only port 443");
    assert_refused("https://203.0.113.10/", "address_literal");
    assert_refused("https://user@docs.example.test/", "user name");
    outside.names.set(DOCS, [std::net::Ipv4Addr::LOCALHOST]);
    assert_refused("https://docs.example.test/", "private_address");
    assert_eq!(origin.connections(), 0);
    outside.names.set(DOCS, [sealed::address(10)]);
    assert_eq!(fetch("https://docs.example.test/").unwrap(), "hello\n");
}

#[test]
fn a_long_page_is_cut_and_what_is_no_page_is_named() {
    let outside = Outside::new();
    let _origin = outside.origin(|request| match request.uri().path() {
        "/fits" => respond(200, "text/plain", "é".repeat(30_000)),
        "/long" => respond(200, "text/plain", "é".repeat(5_000_000)),
        "/deep" => respond(200, "text/html", format!("<p>start</p>{}", "<span>".repeat(50_000))),
        "/image" => respond(200, "image/png", [0x89]),
        _ => respond(404, "text/html", "gone"),
    });
    let _root = outside.start();
    assert_eq!(fetch("https://docs.example.test/fits").unwrap().trim_end(), "é".repeat(30_000));
    let long = fetch("https://docs.example.test/long").unwrap();
    assert!(long.trim_end().chars().count() == 30_000 && long.ends_with("is cut here.]\n"));
    assert!(fetch("https://docs.example.test/deep").unwrap().starts_with("start"));
    assert_refused("https://docs.example.test/image", "image/png");
    assert_refused("https://docs.example.test/gone", "404");
}

#[test]
fn the_origins_certificate_must_lead_to_a_trusted_root() {
    let outside = Outside::new();
    let origin = outside.hello_origin();
    std::fs::write(&outside.ca_file, sealed::Ca::generate().pem()).unwrap();
    let _root = outside.start();
    assert_refused("https://docs.example.test/", "certificate");
    assert!(origin.requests().is_empty());
}

#[test]
fn roots_saved_with_a_byte_order_mark_and_crlf_are_trusted() {
    let outside = Outside::new();
    let _origin = outside.hello_origin();
    std::fs::write(&outside.ca_file, format!("\u{feff}{}", outside.ca.pem().replace('\n', "\r\n")))
        .unwrap();
    let _root = outside.start();
    assert_eq!(fetch("https://docs.example.test/").unwrap(), "hello\n");
}
