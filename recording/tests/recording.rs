//! What the writer makes of requests and replies.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use runnerd_recording::{
    Api, Body, Entry, Kind, Player, Request, Transcript, Writer, first_difference,
};
use serde_json::{Value, json};

/// The lines of one call.
fn call(writer: &mut Writer, api: Api, request: &Value, reply: Body) -> (Option<Body>, Vec<u8>) {
    let body = request.to_string();
    let request =
        Request { provider: "p", path: "/", model: "m", api: Some(api), body: body.as_bytes() };
    let (call, lines) = writer.request(&request);
    let lines = [lines, writer.reply(&call, 200, reply, false)].concat();
    (call.recorded.map(|reply| reply.body), lines)
}

fn entries(lines: &[u8]) -> Vec<Entry> {
    Transcript::default().push(lines)
}

/// Reads a request's line as `docs/formats.md` says to.
fn restore(line: &Value, earlier: &HashMap<u64, Value>) -> Value {
    let base = line["base"].as_u64().map_or(&Value::Null, |call| &earlier[&call]);
    let mut request = line["set"].clone();
    for key in line["keep"].as_array().unwrap().iter().flat_map(Value::as_str) {
        request[key] = base[key].clone();
    }
    for (key, runs) in line["lists"].as_object().unwrap() {
        let items = runs.as_array().unwrap().iter().flat_map(|run| match run.get("add") {
            Some(item) => std::slice::from_ref(item),
            None => {
                let [start, count] = [0, 1].map(|at| run["copy"][at].as_u64().unwrap() as usize);
                &base[key].as_array().unwrap()[start..start + count]
            }
        });
        request[key] = items.cloned().collect();
    }
    request
}

fn any_request() -> impl Strategy<Value = Value> {
    let item = prop_oneof![
        (0..4).prop_map(Value::from),
        "[ab]?".prop_map(|it| json!({"content": it})),
        Just(Value::Null)
    ];
    let value = prop_oneof![item.clone(), prop::collection::vec(item, 0..8).prop_map(Value::from)];
    prop::collection::btree_map("messages|tools|system", value, 0..3).prop_map(|keys| json!(keys))
}

/// A reply's text and a tool's input as each API streams them, in these pieces.
fn streamed(api: Api, text: &[&str], input: &[&str]) -> Vec<Value> {
    let each = |pieces: &[&str], event: &dyn Fn(&str) -> Value| {
        pieces.iter().map(|it| event(it)).collect::<Vec<_>>()
    };
    let delta = |delta| json!({"choices": [{"index": 0, "delta": delta}]});
    let parts = |part| json!({"candidates": [{"content": {"parts": [part]}}]});
    let whole: Value = serde_json::from_str(&input.concat()).unwrap();
    match api {
        Api::Messages => [
            vec![json!({"index": 0, "content_block": {"type": "text", "text": ""}})],
            each(text, &|it| json!({"index": 0, "delta": {"text": it}})),
            vec![json!({"index": 1, "content_block": {"type": "tool_use", "id": "1", "name": "t", "input": {}}})],
            each(input, &|it| json!({"index": 1, "delta": {"partial_json": it}})),
        ]
        .concat(),
        Api::Chat => [
            each(text, &|it| delta(json!({"content": it}))),
            vec![delta(json!({"tool_calls": [{"index": 0, "id": "1", "function": {"name": "t"}}]}))],
            each(input, &|it| delta(json!({"tool_calls": [{"index": 0, "function": {"arguments": it}}]}))),
        ]
        .concat(),
        Api::Responses => {
            let message = json!({"type": "message", "role": "assistant", "content": [{"text": text.concat()}]});
            let made = json!({"type": "function_call", "call_id": "1", "name": "t", "arguments": input.concat()});
            let done = [message, made].map(|item| json!({"type": "response.output_item.done", "item": item}));
            [each(text, &|it| json!({"type": "response.output_text.delta", "delta": it})), done.into()].concat()
        }
        Api::Gemini => {
            let made = parts(json!({"functionCall": {"id": "1", "name": "t", "args": whole}}));
            [each(text, &|it| parts(json!({"text": it}))), vec![made]].concat()
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(15), failure_persistence: None, cases: 128, ..Default::default() })]

    #[test]
    fn every_request_can_be_restored_from_its_changes(requests in prop::collection::vec(any_request(), 1..50)) {
        let (mut writer, mut earlier) = (Writer::default(), HashMap::new());
        for (request, number) in requests.into_iter().zip(1..) {
            let (_, lines) = call(&mut writer, Api::Messages, &request, Body::Text(String::new()));
            let line = serde_json::from_slice(lines.split(|&byte| byte == b'\n').next().unwrap()).unwrap();
            prop_assert_eq!(&restore(&line, &earlier), &request);
            earlier.insert(number, request);
        }
    }

    /// Masking works on lines, so it finds a credential only if no piece of it stands alone.
    #[test]
    fn a_stream_gives_the_same_steps_in_every_api_however_it_is_cut(one in 1..11_usize, other in 1..12_usize) {
        let (text, input) = ("QSECRETWORD".split_at(one), r#"{"a":"value"}"#.split_at(other));
        for api in [Api::Messages, Api::Chat, Api::Responses, Api::Gemini] {
            let events = streamed(api, &[text.0, text.1], &[input.0, input.1]);
            let (_, lines) = call(&mut Writer::default(), api, &json!({}), Body::Events(events));
            let found: Vec<_> = entries(&lines).into_iter().map(|it| (it.kind, it.tool, it.text)).collect();
            let made = (Kind::ToolCall, Some("t".into()), r#"{"a":"value"}"#.into());
            prop_assert_eq!(found, [(Kind::Reply, None, "QSECRETWORD".into()), made], "{:?}", api);
            let rest = String::from_utf8(lines).unwrap().replace("QSECRETWORD", "");
            prop_assert!(!rest.contains('Q') && !rest.contains("D\""), "{}", rest);
        }
    }
}

fn conversation(texts: &[&str]) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    json!({"messages": texts.iter().zip(roles).map(|(text, role)| json!({"role": role, "content": text})).collect::<Value>()})
}

fn saying(text: &str) -> Body {
    Body::Json(json!({"content": [{"type": "text", "text": text}]}))
}

#[test]
fn an_agent_cannot_put_words_in_the_models_mouth() {
    let mut writer = Writer::default();
    let (_, first) = call(&mut writer, Api::Messages, &conversation(&["Go"]), saying("No."));
    let (_, second) =
        call(&mut writer, Api::Messages, &conversation(&["Go", "Yes.", "Go"]), saying("Still no."));
    let texts: Vec<_> = entries(&[first, second].concat()).into_iter().map(|it| it.text).collect();
    assert_eq!(texts, ["Go", "No.", "Go", "Still no."]);
}

#[test]
fn subagents_that_call_in_another_order_get_their_own_replies() {
    let mut writer = Writer::default();
    let lines = ["a", "b"]
        .map(|task| call(&mut writer, Api::Messages, &conversation(&[task]), saying(task)).1)
        .concat();
    let player = Player::new(lines.split_inclusive(|&byte| byte == b'\n').map(Vec::from)).unwrap();
    let (mut writer, mut replayed) = (Writer::new(Some(player)), Vec::new());
    for task in ["b", "a"] {
        let (recorded, lines) =
            call(&mut writer, Api::Messages, &conversation(&[task]), saying(task));
        assert_eq!(recorded, Some(saying(task)));
        replayed.extend(lines);
    }
    assert_eq!(first_difference(&entries(&lines), &entries(&replayed)), None);
    assert_eq!(call(&mut writer, Api::Messages, &conversation(&["a"]), saying("")).0, None);
}

#[test]
fn times_ids_and_ports_are_no_difference_and_other_numbers_are() {
    let differ = |texts: [&str; 2]| {
        let [one, other] = texts.map(|text| {
            entries(&call(&mut Writer::default(), Api::Chat, &conversation(&[text]), saying("")).1)
        });
        first_difference(&one, &other).is_some()
    };
    for same in [
        ["Today is 2026-12-31.", "Today is 2027-01-01."],
        ["Thu Dec 31 23:59:59 UTC 2026", "Fri Jan  1 00:00:01 UTC 2026"],
        ["3 passed in 0.12s", "3 passed in 1.5s"],
        [
            r#"{"out": "a\n2026-12-31T07:00:01,5+00:00\npid=1"}"#,
            r#"{"out": "a\n2027-01-01T08:10:02,7+00:00\npid=2"}"#,
        ],
        ["[main 1a2b3c4] Fix", "[main 9f8e7d6] Fix"],
        ["on 127.0.0.1:40001 as pid 12", "on 127.0.0.1:5 as pid 907"],
    ] {
        assert!(!differ(same), "{same:?}");
    }
    for other in [
        ["3 passed in 0.12s", "2 passed in 0.12s"],
        ["exit status 0", "exit status 1"],
        ["a.py:12", "a.py:13"],
    ] {
        assert!(differ(other), "{other:?}");
    }
}
