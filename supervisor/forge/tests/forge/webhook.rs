//! The signed webhook.

use std::fs;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use runnerd_forge::{Delivery, Network, Result, Webhook, WebhookConfig, retry_delay};
use sealed::{Origin, address, respond};
use tempfile::TempDir;

use crate::mock::{as_notepad_saves, header, with_header};
use crate::{assert_fails, assert_has, openssl, unix_time};

const KEY: &str = "0123456789abcdef0123456789abcdef";
const BODY: &str = r#"{"attempt": "att_1", "question": "Café?"}"#;

fn webhook(url: &str, secret: &str) -> Result<Webhook> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("secret"), secret).unwrap();
    let mut config = WebhookConfig { url: url.parse().unwrap(), secret_file: "secret".into() };
    config.resolve_paths(folder.path());
    Webhook::new(&config, &Network::default())
}

/// Answers `/STATUS` with that status, a pause and a redirect.
fn receiver() -> Origin {
    sealed::enter();
    Origin::http((address(10), 80), |request| {
        let response = respond(request.uri().path()[1..].parse().unwrap(), "text/plain", "");
        with_header(with_header(response, "retry-after", "90"), "location", "/204")
    })
}

fn send(url: &str, id: &str) -> Delivery {
    webhook(url, &BASE64_STANDARD.encode(KEY)).unwrap().send(id, BODY.as_bytes())
}

#[test]
fn a_receiver_can_check_the_signature_with_openssl() {
    let (receiver, folder) = (receiver(), TempDir::new().unwrap());
    let encoded = BASE64_STANDARD.encode(KEY);
    for secret in [format!("{encoded}\n"), as_notepad_saves(&format!("whsec_{encoded}"))] {
        let webhook = webhook("http://203.0.113.10/204", &secret).unwrap();
        assert_eq!(webhook.send("msg_1", BODY.as_bytes()), Delivery::Delivered);
        let request = receiver.requests().pop().unwrap();
        let time = header(&request, "webhook-timestamp");
        assert!(unix_time().abs_diff(time.parse().unwrap()) < 60);
        assert_eq!((header(&request, "webhook-id"), &**request.body()), ("msg_1", BODY.as_bytes()));
        fs::write(folder.path().join("signed"), format!("msg_1.{time}.{BODY}")).unwrap();
        let mac = openssl(folder.path(), &format!("dgst -sha256 -hmac {KEY} -binary signed"));
        let expected = format!("v1,{}", BASE64_STANDARD.encode(mac.unwrap()));
        assert_eq!(header(&request, "webhook-signature"), expected);
    }
}

#[test]
fn every_failure_but_gone_is_retried_and_no_redirect_is_followed() {
    let receiver = receiver();
    for status in ["302 Found", "401 Unauthorized", "503 Service Unavailable"] {
        let cause = format!("203.0.113.10 answered {status}");
        let delivery = send(&format!("http://203.0.113.10/{}?key=sesame", &status[..3]), "msg_1");
        assert_eq!(delivery, Delivery::Retry { cause, not_before: Duration::from_secs(90) });
    }
    assert!(matches!(send("http://203.0.113.10/410", "msg_1"), Delivery::GiveUp { .. }));
    assert!(matches!(send("http://203.0.113.10/204", "msg.1"), Delivery::GiveUp { .. }));
    assert_eq!(receiver.requests().len(), 4);

    let delivery = send("http://203.0.113.10:81/sesame", "msg_1");
    let Delivery::Retry { cause, .. } = delivery else { panic!("{delivery:?}") };
    assert_has(&cause, &["cannot reach 203.0.113.10:81"]);
    assert!(!cause.contains("sesame"));
}

#[test]
fn retries_slow_down_and_end_within_a_day() {
    let delays: Vec<Duration> = (1..100).map_while(retry_delay).collect();
    assert!(delays.len() == 9 && delays.is_sorted());
    assert!(delays.iter().sum::<Duration>() < Duration::from_secs(24 * 3600));
}

#[test]
fn a_weak_secret_or_a_bad_url_is_refused_with_the_fix() {
    for secret in ["sesame!", &BASE64_STANDARD.encode([7; 23])] {
        let result = webhook("https://example.com/hook", secret).map(drop);
        assert!(!assert_fails(result, &["openssl rand -base64 32"]).contains(secret));
    }
    let secret = BASE64_STANDARD.encode([7; 24]);
    assert!(webhook("https://example.com/hook", &secret).is_ok());
    assert_fails(webhook("https://u:p@example.com/", &secret).map(drop), &["with no user"]);
}

#[test]
fn the_longest_secret_may_be_wrapped_as_openssl_prints_it() {
    let printed = openssl(&std::env::temp_dir(), "rand -base64 64").unwrap();
    let printed = String::from_utf8(printed).unwrap();
    assert_eq!(printed.lines().count(), 2);
    assert!(webhook("https://example.com/hook", &printed).is_ok());
}
