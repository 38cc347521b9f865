//! Retries, errors and limits.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use runnerd_agent_models::{Client, Error, Event};
use sealed::{Origin, Response, respond};
use serde_json::json;

use crate::rig::*;

fn refusal(status: u16, message: &str) -> Response {
    whole(status, json!({ "error": { "message": message } }))
}

#[test]
fn passing_failures_are_retried_with_growing_waits_a_bounded_number_of_times() {
    let rig = Rig::new([refusal(429, "a"), refusal(529, "b"), refusal(500, "c"), chat_says("Hi")]);
    let called = rig.call(CHAT, &hello());
    assert_eq!(called.reply()["content"][0]["text"], "Hi");
    let (waits, causes): (Vec<_>, Vec<_>) = called.retries.into_iter().unzip();
    assert_eq!(causes, ["HTTP 429: a", "HTTP 529: b", "HTTP 500: c"]);
    assert!(waits[0] < waits[1] && waits[1] < waits[2], "{waits:?}");

    let rig = Rig::new([refusal(503, "busy")]);
    rig.call(CHAT, &hello())
        .says("the call to deepseek/chat failed: after 4 tries, HTTP 503: busy");
    assert_eq!(rig.bodies().len(), 4);
}

#[test]
fn retry_after_is_waited_out_in_each_of_its_forms() {
    for name in ["retry-after-ms", "retry-after", "date"] {
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3));
        let (name, value, least, most) = match name {
            "retry-after-ms" => (name, "300", 300, 300),
            "retry-after" => (name, "1", 1000, 1000),
            _ => ("retry-after", &*date, 100, 3000),
        };
        let rig = Rig::new([with_header(refusal(429, "slow"), name, value), chat_says("Hi")]);
        let start = Instant::now();
        let called = rig.call(CHAT, &hello());
        let wait = called.retries[0].0;
        assert!(called.result.is_ok() && start.elapsed() >= wait);
        assert!((least..=most).contains(&wait.as_millis()), "{name}: {wait:?}");
    }
}

#[test]
fn what_would_fail_again_is_not_retried() {
    let quota = json!({ "error": { "message": "pay", "code": "insufficient_quota" } });
    let invalid = json!({ "error": { "type": "invalid_request_error", "message": "bad" } });
    for (response, said) in [
        (refusal(400, "bad"), "HTTP 400: bad"),
        (refusal(401, "who"), "HTTP 401: who; check DEEPSEEK_API_KEY"),
        (refusal(402, "the token cap"), "HTTP 402: the token cap"),
        (whole(404, json!([{ "error": { "message": "no model" } }])), "HTTP 404: no model"),
        (whole(429, quota), "HTTP 429: pay"),
        (with_header(refusal(500, "no"), "x-should-retry", "false"), "HTTP 500: no"),
        (with_header(refusal(429, "later"), "retry-after", "86400"), "a wait of 86400 s"),
        (with_header(refusal(429, "later"), "retry-after", "1e99"), "asks for a wait"),
        (stream(events(&[invalid])), "failed: bad"),
        (respond(200, "text/html", "<html>\nSign in\n"), "check the base URL"),
        (whole(200, json!({ "status": "ok" })), "check the base URL"),
        (stream("data: {\n\n"), "not in the provider's format"),
    ] {
        let rig = Rig::new([response]);
        assert!(matches!(rig.call(CHAT, &hello()).says(said).result, Err(Error::Provider { .. })));
        assert_eq!(rig.bodies().len(), 1, "{said}");
    }
}

#[test]
fn a_stream_that_breaks_off_starts_again_and_its_text_is_not_kept() {
    let half = delta(json!({ "content": "Half" }));
    let overloaded = json!({ "error": { "type": "overloaded_error", "message": "Overloaded" } });
    let cut = stream(events(std::slice::from_ref(&half)));
    let rig = Rig::new([cut, stream(events(&[half, overloaded])), chat_says("Whole")]);
    let called = rig.call(CHAT, &hello());
    assert_eq!(called.reply()["content"], json!([{ "type": "text", "text": "Whole" }]));
    assert_eq!(called.retries[0].1, "the reply ended before the model had finished");
    assert_eq!(called.retries[1].1, "Overloaded");
}

#[test]
fn a_full_context_is_an_error_of_its_own() {
    let coded = json!({ "error": { "code": "context_length_exceeded", "message": "No." } });
    for response in [
        refusal(400, "prompt is too long: 213462 tokens > 200000 maximum"),
        refusal(400, "This model's maximum context length is 8192 tokens."),
        refusal(400, "This model's maximum prompt length is 131072"),
        refusal(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)"),
        respond(413, "text/html", "Too large"),
        whole(400, coded.clone()),
        stream(events(&[coded])),
    ] {
        let called = Rig::new([response]).call(CHAT, &hello());
        assert!(matches!(called.result, Err(Error::ContextFull { .. })), "{:?}", called.result);
        assert!(called.retries.is_empty());
    }
}

#[test]
fn an_error_holds_neither_the_key_nor_a_control_character() {
    let long = format!("{}{KEY}", "x".repeat(580));
    for response in [
        refusal(500, &format!("\x1b[2J{KEY}")),
        refusal(500, &long),
        respond(500, "text/plain", format!("{KEY}\r\n{}", "x".repeat(100_000))),
        stream(events(&[json!({ "error": KEY })])),
    ] {
        let called = Rig::new([response]).call(CHAT, &hello());
        let error = called.result.unwrap_err();
        for text in [error.to_string(), format!("{error:?}"), called.retries[0].1.clone()] {
            assert!(!text.contains("sk-d") && !text.contains(char::is_control), "{text}");
            assert!(text.len() < 800);
        }
        assert!(called.retries[0].1.contains("[masked]"));
    }
}

#[test]
fn a_redirect_is_not_followed() {
    sealed::enter();
    let elsewhere = Origin::http(ANY_PORT, |_| chat_says("Hi"));
    let location = format!("http://{}/v1/chat/completions", elsewhere.address());
    let origin =
        Origin::http(ANY_PORT, move |_| with_header(refusal(307, ""), "location", &location));
    call(&Client::new(config_for(origin.address())), CHAT, &hello()).says("HTTP 307: a redirect");
    assert_eq!((origin.requests().len(), elsewhere.connections()), (1, 0));
}

#[test]
fn a_reply_past_a_limit_is_refused() {
    let calls = (0..1100).map(|index| json!({ "index": index, "function": { "name": "f" } }));
    let calls = json!({ "tool_calls": calls.collect::<Vec<_>>() });
    for (response, said) in [
        (chat_says(&"x".repeat(5 << 20)), "over 4 MiB"),
        (respond(200, "application/json", vec![b' '; 5 << 20]), "over 4 MiB"),
        (stream(vec![b'x'; 65 << 20]), "over 64 MiB"),
        (stream(chunks(&[calls], "stop")), "over 1024 blocks"),
    ] {
        assert!(Rig::new([response]).call(CHAT, &hello()).says(said).retries.is_empty());
    }
}

#[test]
fn silence_and_an_endless_reply_each_end_the_call() {
    sealed::enter();
    let mute = sealed::listen(ANY_PORT, |mut stream| drop(stream.read_to_end(&mut Vec::new())));
    let stalled = sealed::listen(ANY_PORT, |mut stream| {
        start_stream(&stream);
        let _ = stream.read(&mut [0]);
    });
    for address in [mute, stalled] {
        let mut config = config_for(address);
        config.limits.silence = Duration::from_millis(50);
        call(&Client::new(config), CHAT, &hello())
            .says("4 tries, the provider was silent for 50ms");
    }
    let mut config = config_for(sealed::listen(ANY_PORT, |mut stream| {
        start_stream(&stream);
        while stream.write_all(b"data: {}\n\n").is_ok() {}
    }));
    config.limits.total = Duration::from_millis(200);
    call(&Client::new(config), CHAT, &hello()).says("it took over 200ms");
}

#[test]
fn the_flag_ends_a_stream_and_the_provider_sees_the_connection_close() {
    sealed::enter();
    let (closed, closing) = mpsc::channel();
    let address = sealed::listen(ANY_PORT, move |mut stream| {
        start_stream(&stream);
        stream.write_all(events(&[delta(json!({ "content": "Half" }))]).as_bytes()).unwrap();
        closed.send(stream.read(&mut [0]).unwrap_or(0)).unwrap();
    });
    let (client, cancel) = (Client::new(config_for(address)), AtomicBool::new(false));
    let mut on_event = |_: Event<'_>| cancel.store(true, Ordering::Relaxed);
    let result = client.call(&client.model(CHAT).unwrap(), &hello(), &cancel, &mut on_event);
    assert!(matches!(result, Err(Error::Cancelled)));
    assert_eq!(closing.recv_timeout(Duration::from_secs(10)), Ok(0));
}

#[test]
fn the_flag_ends_a_wait_and_the_client_still_works() {
    let rig = Rig::new([with_header(refusal(429, ""), "retry-after", "200"), chat_says("Hi")]);
    let (model, cancel) = (rig.client.model(CHAT).unwrap(), &AtomicBool::new(false));
    let start = Instant::now();
    let result = thread::scope(|scope| {
        rig.client.call(&model, &hello(), cancel, &mut |_| {
            scope.spawn(|| {
                thread::sleep(Duration::from_millis(50));
                cancel.store(true, Ordering::Relaxed);
            });
        })
    });
    assert!(matches!(result, Err(Error::Cancelled)) && start.elapsed() < Duration::from_secs(5));
    let again = rig.client.call(&model, &hello(), cancel, &mut |_| {});
    assert!(matches!(again, Err(Error::Cancelled)) && rig.bodies().len() == 1);
    rig.call(CHAT, &hello()).reply();
}
