//! A scripted model that speaks each API of the gateway, and counts what it bills.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use harness::Host;
use sealed::{Origin, Request, Response, respond};
use serde_json::{Value, json};

pub(crate) const KEY: &str = "sk-dummy-5f1c9e27b04d46a8";

/// One reply. The script's last is repeated.
#[derive(Clone)]
pub(crate) enum Step {
    Say(&'static str),
    /// What to say, the tool, and its arguments.
    Call(&'static str, &'static str, Value),
    /// A program for the `exec` tool, through which Codex's default model calls every other.
    Exec(String),
    Fail(u16, &'static str),
}

pub(crate) struct Model {
    pub(crate) origin: Origin,
    billed: Arc<Mutex<Vec<Usage>>>,
}

/// `input` includes `cached`.
#[derive(Clone, Copy)]
struct Usage {
    input: u64,
    cached: u64,
    output: u64,
}

impl Model {
    /// Starts it, and makes it the host's upstream for each of `providers`.
    pub(crate) fn start(host: &Host, providers: &[&str], script: &[Step]) -> Self {
        Self::watched(host, providers, script, |_| ())
    }

    /// The same. `watch` is called when a reply is ready, with the time at which its request came.
    pub(crate) fn watched(
        host: &Host,
        providers: &[&str],
        script: &[Step],
        watch: impl Fn(Instant) + Send + Sync + 'static,
    ) -> Self {
        let (script, billed) = (script.to_vec(), Arc::new(Mutex::new(Vec::new())));
        let bill = billed.clone();
        let origin = host.origin("models.example.test", move |request| {
            let arrived = Instant::now();
            let response = answer(request, &script, &mut bill.lock().unwrap());
            watch(arrived);
            response
        });
        host.write("provider.key", format!("{KEY}\n"));
        for provider in providers {
            let path = if *provider == "openai" { "/v1" } else { "" };
            host.configure(&format!(
                "[gateway.{provider}]
                 base_url = 'https://models.example.test{path}'
                 key_file = 'provider.key'"
            ));
        }
        Self { origin, billed }
    }

    /// The bodies of the requests so far.
    pub(crate) fn requests(&self) -> Vec<Value> {
        let requests = self.origin.requests();
        requests.iter().flat_map(|request| serde_json::from_slice(request.body())).collect()
    }

    /// Whether some string in the `n`th request holds `text`.
    pub(crate) fn heard(&self, n: usize, text: &str) -> bool {
        let escaped = json!(text).to_string();
        self.requests()[n].to_string().contains(&escaped[1..escaped.len() - 1])
    }

    #[track_caller]
    pub(crate) fn assert_billed_as_on(&self, receipt: &Value) {
        let billed = self.billed.lock().unwrap();
        let sum = |part: fn(&Usage) -> u64| billed.iter().map(part).sum::<u64>();
        let ours = json!([billed.len(), sum(|u| u.input), sum(|u| u.cached), sum(|u| u.output), 0]);
        let theirs = ["calls", "input_tokens", "cached_tokens", "output_tokens", "estimated_calls"];
        assert_eq!(json!(theirs.map(|name| &receipt["model"][name])), ours);
    }
}

/// Each reply costs a little over 1,000 tokens, and no two cost the same.
fn answer(request: &Request, script: &[Step], billed: &mut Vec<Usage>) -> Response {
    let error = |status, message| {
        let error = json!({ "type": "error", "error": { "type": "error", "message": message } });
        respond(status, "application/json", error.to_string())
    };
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    if header("x-api-key")
        .or(header("x-goog-api-key"))
        .or(header("authorization").and_then(|value| value.strip_prefix("Bearer ")))
        != Some(KEY)
    {
        return error(401, "wrong key");
    }
    let api = match request.uri().path() {
        "/v1/messages" => messages,
        "/v1/responses" => responses,
        "/v1/chat/completions" => chat,
        path if path.ends_with("enerateContent") => gemini,
        _ => return error(404, "no such route"),
    };
    let turn = billed.len();
    let step = &script[turn.min(script.len() - 1)];
    if let Step::Fail(status, message) = step {
        return error(*status, message);
    }
    let n = turn as u64;
    let usage = Usage { input: 1000 + 7 * n, cached: 300 + n, output: 40 + 3 * n };
    billed.push(usage);
    let body: Value = serde_json::from_slice(request.body()).unwrap();
    let Reply { whole, events } = api(&body, step, &format!("turn_{turn}"), usage);
    match body["stream"] == true || request.uri().query() == Some("alt=sse") {
        true => respond(200, "text/event-stream", events),
        false => respond(200, "application/json", whole.to_string()),
    }
}

/// One reply, plain and streamed.
struct Reply {
    whole: Value,
    events: String,
}

impl Step {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Say(text) | Self::Call(text, ..) => Some(*text).filter(|text| !text.is_empty()),
            _ => None,
        }
    }

    fn call(&self) -> Option<(&str, &Value)> {
        let Self::Call(_, tool, arguments) = self else { return None };
        Some((tool, arguments))
    }
}

fn named_events(events: impl IntoIterator<Item = Value>) -> String {
    let line =
        |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    events.into_iter().map(line).collect()
}

fn messages(request: &Value, step: &Step, id: &str, usage: Usage) -> Reply {
    let text = step.text().map(|text| {
        let block = |text| json!({ "type": "text", "text": text });
        (block(text), block(""), json!({ "type": "text_delta", "text": text }))
    });
    let call = step.call().map(|(name, input)| {
        let block = |input| json!({ "type": "tool_use", "id": id, "name": name, "input": input });
        let delta = json!({ "type": "input_json_delta", "partial_json": input.to_string() });
        (block(input.clone()), block(json!({})), delta)
    });
    let stop = if call.is_some() { "tool_use" } else { "end_turn" };
    let message = |content: Vec<&Value>, stop: Option<&str>, output| {
        json!({
            "id": format!("msg_{id}"), "type": "message", "role": "assistant",
            "model": request["model"], "content": content, "stop_reason": stop,
            "usage": {
                "input_tokens": usage.input - usage.cached - 100, "cache_creation_input_tokens": 100,
                "cache_read_input_tokens": usage.cached, "output_tokens": output,
            },
        })
    };
    let blocks: Vec<_> = text.into_iter().chain(call).collect();
    let mut events = vec![json!({ "type": "message_start", "message": message(vec![], None, 1) })];
    for (index, (_, start, delta)) in blocks.iter().enumerate() {
        events.extend([
            json!({ "type": "content_block_start", "index": index, "content_block": start }),
            json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            json!({ "type": "content_block_stop", "index": index }),
        ]);
    }
    events.extend([
        json!({
            "type": "message_delta", "delta": { "stop_reason": stop },
            "usage": { "output_tokens": usage.output },
        }),
        json!({ "type": "message_stop" }),
    ]);
    let whole = message(blocks.iter().map(|(whole, ..)| whole).collect(), Some(stop), usage.output);
    Reply { whole, events: named_events(events) }
}

fn responses(request: &Value, step: &Step, id: &str, usage: Usage) -> Reply {
    let item = match step {
        Step::Exec(program) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": "exec", "input": program })
        }
        Step::Call(_, name, arguments) => json!({
            "type": "function_call", "id": format!("fc_{id}"), "status": "completed", "call_id": id,
            "name": name, "arguments": arguments.to_string(),
        }),
        _ => json!({
            "type": "message", "id": format!("msg_{id}"), "role": "assistant",
            "content": [{ "type": "output_text", "text": step.text() }],
        }),
    };
    let whole = json!({
        "id": format!("resp_{id}"), "model": request["model"], "status": "completed", "output": [item],
        "usage": {
            "input_tokens": usage.input, "input_tokens_details": { "cached_tokens": usage.cached },
            "output_tokens": usage.output, "total_tokens": usage.input + usage.output,
        },
    });
    let created = json!({ "id": whole["id"], "created_at": 1, "model": request["model"] });
    let mut events = vec![
        json!({ "type": "response.created", "response": created }),
        json!({ "type": "response.output_item.added", "output_index": 0, "item": item }),
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": whole }),
    ];
    if let Step::Say(text) = step {
        events[1]["item"]["content"] = json!([]);
        let delta =
            json!({ "type": "response.output_text.delta", "item_id": item["id"], "delta": text });
        events.insert(2, delta);
    }
    let events = named_events(events);
    Reply { whole, events }
}

fn chat(request: &Value, step: &Step, id: &str, usage: Usage) -> Reply {
    let mut message = json!({ "role": "assistant", "content": step.text() });
    if let Some((name, arguments)) = step.call() {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        message["tool_calls"] =
            json!([{ "index": 0, "id": id, "type": "function", "function": function }]);
    }
    let stop = if step.call().is_some() { "tool_calls" } else { "stop" };
    let usage = json!({
        "prompt_tokens": usage.input, "prompt_tokens_details": { "cached_tokens": usage.cached },
        "completion_tokens": usage.output, "total_tokens": usage.input + usage.output,
    });
    let reply = |object: &str, choices: Value, usage: &Value| {
        json!({
            "id": id, "object": object, "created": 1, "model": request["model"],
            "choices": choices, "usage": usage,
        })
    };
    let chunk =
        |choices, usage| format!("data: {}\n\n", reply("chat.completion.chunk", choices, usage));
    let mut events = chunk(json!([{ "index": 0, "delta": message }]), &Value::Null)
        + &chunk(json!([{ "index": 0, "delta": {}, "finish_reason": stop }]), &Value::Null);
    if request["stream_options"]["include_usage"] == true {
        events += &chunk(json!([]), &usage);
    }
    let choices = json!([{ "index": 0, "message": message, "finish_reason": stop }]);
    Reply { whole: reply("chat.completion", choices, &usage), events: events + "data: [DONE]\n\n" }
}

fn gemini(_: &Value, step: &Step, id: &str, usage: Usage) -> Reply {
    let text = step.text().map(|text| json!({ "text": text }));
    let call = step
        .call()
        .map(|(name, args)| json!({ "functionCall": { "id": id, "name": name, "args": args } }));
    let content =
        json!({ "role": "model", "parts": text.into_iter().chain(call).collect::<Value>() });
    let whole = json!({
        "responseId": id,
        "candidates": [{ "index": 0, "content": content, "finishReason": "STOP" }],
        "usageMetadata": {
            "promptTokenCount": usage.input, "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output - 10, "thoughtsTokenCount": 10,
            "totalTokenCount": usage.input + usage.output,
        },
    });
    Reply { events: format!("data: {whole}\r\n\r\n"), whole }
}
