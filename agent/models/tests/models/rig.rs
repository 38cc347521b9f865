//! A scripted provider in a sealed network, and a client that is pointed at it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use runnerd_agent_models::{Client, Config, Error, Event, Limits};
use sealed::{Origin, Response, respond};
use serde_json::{Value, json};

pub(crate) const KEY: &str = "sk-dummy-0123456789";
pub(crate) const CLAUDE: &str = "anthropic/claude";
pub(crate) const CHAT: &str = "deepseek/chat";
pub(crate) const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

pub(crate) struct Rig {
    pub(crate) origin: Origin,
    pub(crate) client: Client,
}

/// What one call returned, and what it reported on the way.
pub(crate) struct Called {
    pub(crate) result: Result<Value, Error>,
    pub(crate) text: Vec<String>,
    pub(crate) thinking: String,
    pub(crate) retries: Vec<(Duration, String)>,
}

impl Rig {
    /// The script's last response is repeated.
    pub(crate) fn new(script: impl Into<Vec<Response>>) -> Self {
        sealed::enter();
        let (script, next) = (script.into(), AtomicUsize::new(0));
        let origin = Origin::http(ANY_PORT, move |_| {
            script[next.fetch_add(1, Ordering::SeqCst).min(script.len() - 1)].clone()
        });
        Self { client: Client::new(config_for(origin.address())), origin }
    }

    pub(crate) fn call(&self, model: &str, request: &Value) -> Called {
        call(&self.client, model, request)
    }

    /// The body that the provider gets for `request`.
    #[track_caller]
    pub(crate) fn sent(&self, model: &str, request: &Value) -> Value {
        self.call(model, request).reply();
        self.bodies().pop().unwrap()
    }

    pub(crate) fn bodies(&self) -> Vec<Value> {
        let requests = self.origin.requests();
        requests.iter().map(|request| serde_json::from_slice(request.body()).unwrap()).collect()
    }
}

impl Called {
    #[track_caller]
    pub(crate) fn reply(&self) -> &Value {
        self.result.as_ref().unwrap()
    }

    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        let error = self.result.as_ref().unwrap_err().to_string();
        assert!(error.contains(text), "{error}");
        self
    }
}

pub(crate) fn config(variables: &[(&str, &str)]) -> Config {
    Config {
        environment: variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        limits: Limits { retries: 3, backoff: Duration::from_millis(4), ..Limits::default() },
        ..Config::default()
    }
}

pub(crate) fn config_for(address: SocketAddr) -> Config {
    let mut config = config(&[]);
    for name in ["ANTHROPIC", "DEEPSEEK", "GEMINI", "MISTRAL", "OPENAI", "OPENROUTER"] {
        config.environment.insert(format!("{name}_BASE_URL"), format!("http://{address}/v1"));
        config.environment.insert(format!("{name}_API_KEY"), KEY.into());
    }
    config
}

pub(crate) fn call(client: &Client, model: &str, request: &Value) -> Called {
    let (mut text, mut thinking, mut retries) = (Vec::new(), String::new(), Vec::new());
    let mut on_event = |event: Event<'_>| match event {
        Event::Text(piece) => text.push(piece.to_owned()),
        Event::Thinking(piece) => thinking.push_str(piece),
        Event::Retry { wait, cause } => retries.push((wait, cause.to_owned())),
    };
    let model = client.model(model).unwrap();
    let result = client.call(&model, request, &AtomicBool::new(false), &mut on_event);
    Called { result, text, thinking, retries }
}

pub(crate) fn hello() -> Value {
    json!({ "messages": [{ "role": "user", "content": "Hello" }] })
}

/// `hello` with more fields.
pub(crate) fn hello_with(fields: Value) -> Value {
    let mut request = hello();
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    request
}

pub(crate) fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

pub(crate) fn stream(body: impl Into<Vec<u8>>) -> Response {
    respond(200, "text/event-stream", body)
}

pub(crate) fn whole(status: u16, body: Value) -> Response {
    respond(status, "application/json", body.to_string())
}

pub(crate) fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

pub(crate) fn delta(delta: Value) -> Value {
    json!({ "model": "served", "choices": [{ "delta": delta }] })
}

/// A stream of Chat Completions that ends for `reason`.
pub(crate) fn chunks(deltas: &[Value], reason: &str) -> String {
    let deltas: Vec<_> = deltas.iter().cloned().map(delta).collect();
    let end = json!({ "choices": [{ "delta": {}, "finish_reason": reason }] });
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 7, "completion_tokens": 2 } });
    format!("{}{}data: [DONE]\n\n", events(&deltas), events(&[end, usage]))
}

pub(crate) fn chat_says(text: &str) -> Response {
    stream(chunks(&[json!({ "content": text })], "stop"))
}

/// Reads one request from a connection that a test answers by hand, and returns its head.
pub(crate) fn read_request(stream: &TcpStream) -> String {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).unwrap() > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    reader.read_exact(&mut vec![0; length.map_or(0, |length| length.parse().unwrap())]).unwrap();
    head
}

/// Reads the request, and starts a stream that lasts until the connection closes.
pub(crate) fn start_stream(mut stream: &TcpStream) {
    read_request(stream);
    stream.set_nodelay(true).unwrap();
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n").unwrap();
}
