use std::io::Write;

use evidence::ModelCall;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::rig::*;

/// Input, cached, output, and whether they are estimates.
fn counts(call: &ModelCall) -> (u64, u64, u64, bool) {
    (call.input_tokens, call.cached_tokens, call.output_tokens, call.estimated)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn deflate(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn anthropic_usage(output: u64) -> Value {
    json!({ "input_tokens": 10, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 70,
            "output_tokens": output })
}

fn anthropic_stream() -> [Value; 4] {
    [
        json!({ "type": "message_start", "message": { "usage": anthropic_usage(1) } }),
        json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": "é".repeat(20) } }),
        json!({ "type": "message_delta", "usage": { "input_tokens": null, "output_tokens": 5 } }),
        json!({ "type": "message_delta", "usage": { "output_tokens": 9 } }),
    ]
}

/// Each API's plain and streamed reply for 100 tokens in, 70 of them cached, and 9 out.
fn replies() -> Vec<(&'static str, &'static str, String)> {
    let responses = json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 70 },
        "output_tokens": 9, "output_tokens_details": { "reasoning_tokens": 4 } });
    let chat = json!({ "prompt_tokens": 100, "prompt_tokens_details": { "cached_tokens": 70 },
        "completion_tokens": 9 });
    let response = |end: &str| {
        events(&[
            json!({ "type": "response.created", "response": { "usage": null, "error": null } }),
            json!({ "type": "response.output_text.delta", "delta": usage(1, 1) }),
            json!({ "type": end, "response": { "usage": responses } }),
        ])
    };
    let text = json!({ "choices": [{ "delta": { "content": "hi" } }], "usage": null });
    let text_and_usage = json!({ "choices": [{ "delta": {} }], "usage": chat });
    vec![
        (MESSAGES, JSON, json!({ "usage": anthropic_usage(9) }).to_string()),
        (MESSAGES, STREAM, events(&anthropic_stream())),
        (MESSAGES, STREAM, events(&anthropic_stream()).replace('\n', "\r\n")),
        (RESPONSES, JSON, json!({ "usage": responses }).to_string()),
        (RESPONSES, STREAM, response("response.completed")),
        (RESPONSES, STREAM, response("response.incomplete").replace(",\"type", ",\ndata:\"type")),
        (CHAT, JSON, json!({ "usage": chat }).to_string()),
        (CHAT, STREAM, events(&[text, json!({ "choices": [], "usage": chat })])),
        (CHAT, STREAM, events(&[text_and_usage]) + "data: [DONE]"),
    ]
}

#[tokio::test]
async fn usage_is_exact_however_a_reply_is_cut_or_compressed() {
    let mut rig = Rig::new().await;
    for (path, kind, plain) in replies() {
        let bytes = plain.as_bytes();
        for (coding, body) in
            [("identity", bytes.into()), ("gzip", gzip(bytes)), ("deflate", deflate(bytes))]
        {
            for size in [1, 13, usize::MAX] {
                let reply = rig.post(path, simple());
                let headers = format!("{kind}\r\ncontent-encoding: {coding}");
                rig.asked().await.reply_in_pieces(200, &headers, &body, size).await;
                assert_eq!(text(reply.await.unwrap()).await, plain);
                let call = rig.next_call().await;
                assert_eq!(counts(&call), (100, 70, 9, false), "{coding} {size} {plain}");
                assert_eq!((call.model.as_deref(), call.error), (Some("m"), None));
            }
        }
    }
}

#[tokio::test]
async fn compaction_is_charged_beside_the_totals_and_turns_are_not_charged_twice() {
    let mut rig = Rig::new().await;
    let reply = rig.post(MESSAGES, simple());
    let body = json!({ "usage": { "input_tokens": 30, "output_tokens": 3, "iterations": [
        { "type": "compaction", "input_tokens": 900, "cache_read_input_tokens": 100, "output_tokens": 50 },
        { "type": "message", "input_tokens": 30, "output_tokens": 3 } ] } });
    rig.asked().await.reply(200, JSON, body.to_string()).await;
    text(reply.await.unwrap()).await;
    assert_eq!(counts(&rig.next_call().await), (1030, 100, 53, false));
}

#[tokio::test]
async fn usage_is_counted_when_the_client_hangs_up() {
    let mut rig = Rig::new().await;
    for before_the_head in [true, false] {
        let reply = rig.post(MESSAGES, streamed());
        let mut asked = rig.asked().await;
        if before_the_head {
            reply.abort();
            assert!(rig.is_quiet().await);
        }
        asked.start(200, STREAM).await;
        drop(reply.await);
        for event in anthropic_stream() {
            assert!(rig.is_quiet().await);
            asked.write(events(&[event])).await;
        }
        asked.write("").await;
        assert_eq!(counts(&rig.next_call().await), (100, 70, 9, false));
    }
}

#[tokio::test]
async fn a_broken_stream_looks_broken_and_is_charged_an_estimate() {
    let mut rig = Rig::new().await;
    let reply = rig.post(MESSAGES, streamed());
    let mut asked = rig.asked().await;
    asked.start(200, STREAM).await;
    asked.write(events(&anthropic_stream()[..2])).await;
    let body = reply.await.unwrap().into_body();
    drop(asked);
    assert!(soon(body.collect()).await.is_err());
    let call = rig.next_call().await;
    assert_eq!(counts(&call), (100, 70, 10, true));
    assert!(call.error.unwrap().contains("a.example.test failed"));
}

#[tokio::test]
async fn a_reply_with_no_usable_count_is_charged_an_estimate() {
    let mut rig = Rig::new().await;
    for body in ["{}".to_owned(), usage(0, 0), r#"{"usage":{"input_tokens":-5}}"#.to_owned()] {
        let reply = rig.post(RESPONSES, simple());
        rig.asked().await.reply(200, JSON, &body).await;
        assert_eq!(text(reply.await.unwrap()).await, body);
        assert_eq!(counts(&rig.next_call().await), (4, 0, body.len().div_ceil(4) as u64, true));
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_is_reported_without_the_key() {
    let mut rig = Rig::new().await;
    let reply = rig.post(MESSAGES, streamed());
    let event =
        events(&[json!({ "type": "error", "error": { "message": format!("Overloaded {KEY}") } })]);
    let headers = format!("{STREAM}\r\ncontent-encoding: gzip");
    rig.asked().await.reply(200, &headers, gzip(event.as_bytes())).await;
    assert_eq!(text(reply.await.unwrap()).await, event.replace(KEY, "[masked]"));
    assert_eq!(rig.next_call().await.error.unwrap(), "Overloaded [masked]");
}

#[tokio::test]
async fn a_reply_that_cannot_be_read_is_withheld() {
    let mut rig = Rig::new().await;
    let reply = rig.post(CHAT, simple());
    let mut asked = rig.asked().await;
    asked.start(200, "content-encoding: br").await;
    assert_eq!(reply.await.unwrap().status(), 502);
    assert!(rig.next_call().await.estimated);
}

#[tokio::test]
async fn decompression_stops_at_its_limit() {
    let mut rig = Rig::with(|provider| provider.key = None, Default::default()).await;
    let reply = rig.post(CHAT, simple());
    let mut asked = rig.asked().await;
    asked.start(200, "content-encoding: gzip").await;
    drop(reply.await);
    asked.write(gzip(&[0; 1 << 20]).repeat(257)).await;
    assert!(rig.next_call().await.error.unwrap().contains("over 256 MiB"));
}

#[tokio::test]
async fn a_rate_limit_inside_a_stream_is_recorded_and_is_free_unless_the_model_had_begun() {
    let mut rig = Rig::new().await;
    let error = json!({ "code": "rate_limit_exceeded", "message": "Slow down" });
    let failed =
        json!({ "type": "response.failed", "response": { "error": error, "usage": null } });
    let own =
        |code| json!({ "type": "error", "code": code, "message": "Slow down", "param": null });
    let text = json!({ "type": "response.output_text.delta", "delta": "Some text" });
    for (stream, is_free) in [
        (vec![failed.clone()], true),
        (vec![own("rate_limit_exceeded")], true),
        (vec![own("server_error")], false),
        (vec![text, failed], false),
    ] {
        let reply = rig.post(RESPONSES, streamed());
        rig.asked().await.reply(200, STREAM, events(&stream)).await;
        crate::rig::text(reply.await.unwrap()).await;
        let call = rig.next_call().await;
        assert_eq!(
            (call.error.as_deref(), counts(&call) == (0, 0, 0, false)),
            (Some("Slow down"), is_free)
        );
    }
}
