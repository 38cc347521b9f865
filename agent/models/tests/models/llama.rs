//! Both formats against llama.cpp's server, directly and through the runner's gateway.
//!
//! The model is too small to be relied on for what it says, so the tests assert on the protocol.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{fs, thread};

use gateway::{Caps, Gateway, Network, Provider, Report, Settings};
use runnerd_agent_models::{Client, Error};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::rig::*;

const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools");
const TEMPLATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/models/chat.jinja");
/// Each test has a network of its own.
const ADDRESS: &str = "127.0.0.1:8080";
const TOKEN: &str = "token-of-the-attempt";

struct Llama(Child);

/// One way to the server. Through the gateway, it has the gateway's reports.
struct Way {
    client: Client,
    model: &'static str,
    reports: Option<mpsc::Receiver<Report>>,
}

impl Llama {
    fn start(reasoning: &str) -> Self {
        sealed::enter();
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new(format!("{TOOLS}/llama.cpp/bin/llama-server"));
        command.env_clear().stdout(log.reopen().unwrap()).stderr(log.reopen().unwrap());
        command.args(["--model", &format!("{TOOLS}/model/model.gguf"), "--alias", "small"]);
        command.args([
            "--api-key",
            KEY,
            "--chat-template-file",
            TEMPLATE,
            "--reasoning",
            reasoning,
        ]);
        command.args("--port 8080 --ctx-size 512 --threads 1 --parallel 1 --offline".split(' '));
        let mut llama = Self(command.spawn().expect("start llama-server (run scripts/prepare)"));
        let start = Instant::now();
        while !is_healthy().unwrap_or(false) {
            let is_starting =
                llama.0.try_wait().unwrap().is_none() && start.elapsed().as_secs() < 120;
            assert!(is_starting, "{}", fs::read_to_string(log.path()).unwrap());
            thread::sleep(Duration::from_millis(50));
        }
        llama
    }

    fn ways(&self) -> Vec<Way> {
        let direct = ["anthropic/small", "openai/small"].map(|model| Way {
            client: Client::new(config_for(ADDRESS.parse().unwrap())),
            model,
            reports: None,
        });
        let metered = ["anthropic/small", "openai/small", "local/small"].map(through_gateway);
        direct.into_iter().chain(metered).collect()
    }
}

impl Drop for Llama {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn is_healthy() -> io::Result<bool> {
    let (mut stream, mut status) = (TcpStream::connect(ADDRESS)?, [0; 12]);
    stream.write_all(b"GET /health HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")?;
    stream.read_exact(&mut status).map(|()| status.ends_with(b"200"))
}

/// The client gets the variables that an attempt has, and so never the server's key.
fn through_gateway(model: &'static str) -> Way {
    let provider = |path| Provider {
        base_url: format!("http://{ADDRESS}{path}"),
        key: Some(KEY.into()),
        ..Provider::default()
    };
    let settings = Settings {
        token: TOKEN.into(),
        anthropic: Some(provider("")),
        openai: Some(provider("/v1")),
        providers: [("local".into(), provider("/v1"))].into(),
        caps: Caps::default(),
    };
    let network = Network::new(
        |host, port| tokio::net::TcpStream::connect((host, port)),
        || Err(io::Error::other("plain HTTP needs no TLS")),
    );
    let (sender, reports) = mpsc::channel(64);
    let gateway = Gateway::new(settings, network, None, sender).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind(ANY_PORT)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || runtime.block_on(gateway.serve(listener)));
    let client = Client::new(config(&[
        ("ANTHROPIC_BASE_URL", &url),
        ("ANTHROPIC_API_KEY", TOKEN),
        ("OPENAI_BASE_URL", &format!("{url}/v1")),
        ("OPENAI_API_KEY", TOKEN),
        ("LOCAL_BASE_URL", &format!("{url}/providers/local/v1")),
        ("LOCAL_API_KEY", TOKEN),
        ("RUNNERD_PROVIDERS", "local"),
    ]));
    Way { client, model, reports: Some(reports) }
}

impl Way {
    /// Also checks that the gateway left nothing out, and counted what the client did.
    fn ask(&mut self, request: &Value) -> Called {
        let called = call(&self.client, self.model, request);
        assert!(called.retries.is_empty(), "{}: {:?}", self.model, called.retries);
        if let Some(reports) = &mut self.reports {
            let report = reports.blocking_recv().unwrap();
            let Report::Call(call) = report else { panic!("{}: {report:?}", self.model) };
            assert_eq!(format!("{}/small", call.provider), self.model);
            let counted = called.result.as_ref().map_or([0; 3], tokens);
            assert_eq!([call.input_tokens, call.cached_tokens, call.output_tokens], counted);
            assert!(!call.estimated);
        }
        called
    }
}

/// All the input, the cached part of it, and the output.
fn tokens(reply: &Value) -> [u64; 3] {
    assert!(reply["usage"].get("estimated").is_none(), "{reply}");
    let count = |name: &str| reply["usage"][name].as_u64().unwrap_or(0);
    let cached = count("cache_read_input_tokens");
    [count("input_tokens") + cached, cached, count("output_tokens")]
}

fn question(text: &str) -> Value {
    json!({
        "system": "Answer at length.", "max_tokens": 6, "temperature": 0,
        "cache_control": { "type": "ephemeral" },
        "messages": [{ "role": "user", "content": text }],
    })
}

#[test]
fn text_streams_and_every_way_counts_the_same_tokens() {
    let llama = Llama::start("off");
    let mut inputs = Vec::new();
    for mut way in llama.ways() {
        let called = way.ask(&question("Describe the city of Paris."));
        let reply = called.reply();
        assert!(called.text.len() > 1, "{}: {reply}", way.model);
        assert_eq!(reply["content"], json!([{ "type": "text", "text": called.text.concat() }]));
        assert_eq!([&reply["model"], &reply["stop_reason"]], ["small", "max_tokens"]);
        let [input, cached, output] = tokens(reply);
        // The server keeps the prompt of the first call.
        assert_eq!((cached > 0, output), (!inputs.is_empty(), 6), "{}: {reply}", way.model);
        inputs.push(input);

        let full = way.ask(&question(&"word ".repeat(600))).result;
        assert!(matches!(full, Err(Error::ContextFull { .. })), "{}: {full:?}", way.model);
    }
    assert!(inputs[0] > 10 && inputs == [inputs[0]; 5], "{inputs:?}");

    let mut wrong = config_for(ADDRESS.parse().unwrap());
    wrong.environment.retain(|name, _| !name.ends_with("_KEY"));
    for model in ["anthropic/small", "openai/small"] {
        call(&Client::new(wrong.clone()), model, &hello()).says("HTTP 401");
    }
}

#[test]
fn a_tool_is_called_and_its_result_is_taken_back() {
    let llama = Llama::start("off");
    let ask = |city| json!({ "role": "user", "content": format!("Weather in {city}?") });
    let answer = |id: &Value| {
        let result = json!({ "type": "tool_result", "tool_use_id": id, "content": "Rain" });
        json!({ "role": "user", "content": [result] })
    };
    // The model learns from these turns how to call, and the server's grammar holds it to the schema.
    let mut examples = Vec::new();
    for city in ["Oslo", "Rome", "Lima"] {
        let call =
            json!({ "type": "tool_use", "id": city, "name": "weather", "input": { "city": city } });
        examples.extend([
            ask(city),
            json!({ "role": "assistant", "content": [call] }),
            answer(&json!(city)),
        ]);
    }
    examples.push(ask("Paris"));
    let schema = json!({
        "type": "object", "required": ["city"],
        "properties": { "city": { "type": "string", "enum": ["Paris"] } },
    });
    for mut way in llama.ways() {
        let mut request = json!({
            "max_tokens": 60, "temperature": 0, "messages": examples, "tool_choice": { "type": "any" },
            "tools": [{ "name": "weather", "description": "The weather", "input_schema": schema }],
        });
        let reply = way.ask(&request).reply().clone();
        let call = reply["content"].as_array().unwrap().last().unwrap();
        assert_eq!(reply["stop_reason"], "tool_use", "{}: {reply}", way.model);
        assert_eq!(
            (&call["name"], &call["input"]),
            (&json!("weather"), &json!({ "city": "Paris" }))
        );

        request["messages"].as_array_mut().unwrap().extend([reply.clone(), answer(&call["id"])]);
        (request["max_tokens"], request["tool_choice"]) = (1.into(), Value::Null);
        let [input, _, output] = tokens(&reply);
        assert!(tokens(way.ask(&request).reply())[0] > input + output, "{}", way.model);
    }
}

#[test]
fn reasoning_comes_back_as_a_thinking_block() {
    let llama = Llama::start("on");
    let mut request = question("Describe the city of Paris.");
    request["reasoning_effort"] = "low".into();
    request["thinking"] = json!({ "type": "enabled", "budget_tokens": 8 });
    for mut way in llama.ways() {
        let called = way.ask(&request);
        let (reply, block) = (called.reply(), &called.reply()["content"][0]);
        assert_eq!([&block["type"], &block["thinking"]], ["thinking", &called.thinking], "{reply}");
        let budget = if way.model.starts_with("anthropic") { 8 } else { 0 };
        assert_eq!(tokens(reply)[2], 6 + budget, "{}: {reply}", way.model);
    }
}
