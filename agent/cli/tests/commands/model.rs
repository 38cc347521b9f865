//! A scripted provider of Anthropic's Messages. Like the real one, it refuses a broken conversation.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub(crate) enum Reply {
    Blocks(Vec<Value>),
    /// Streams this text, and then nothing until the client hangs up.
    Stall(&'static str),
    Refusal(u16, &'static str),
}

pub(crate) fn say(text: &str) -> Reply {
    Reply::Blocks(vec![json!({"type": "text", "text": text})])
}

pub(crate) fn call(name: &str, input: Value) -> Reply {
    calls([(name, input)])
}

pub(crate) fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Reply {
    let block = |(name, input)| json!({"type": "tool_use", "name": name, "input": input});
    Reply::Blocks(calls.into_iter().map(block).collect())
}

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) replies: VecDeque<Reply>,
    /// Each body, with `key` and `path` added.
    pub(crate) requests: Vec<Value>,
    /// The most bytes of a request, if there is a limit.
    pub(crate) context: Option<usize>,
}

/// Returns the address. Once the script is used up, the model says "Done.".
pub(crate) fn serve(script: Arc<Mutex<Script>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            answer(stream.unwrap(), &script);
        }
    });
    address
}

fn answer(mut stream: TcpStream, script: &Mutex<Script>) -> Option<()> {
    let mut input = BufReader::new(stream.try_clone().unwrap());
    let lines = input.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = vec![0; header("content-length: ")?.parse().unwrap()];
    input.read_exact(&mut body).ok()?;
    let mut request: Value = serde_json::from_slice(&body).unwrap();
    request["key"] = header("x-api-key: ").or(header("authorization: Bearer ")).into();
    request["path"] = head[0].split(' ').nth(1).into();
    let is_anthropic = request["path"] == "/v1/messages";
    let (reply, number) = {
        let script = &mut *script.lock().unwrap();
        let reply = if is_anthropic && !is_whole(request["messages"].as_array().unwrap()) {
            Reply::Refusal(400, "the conversation is not whole")
        } else if script.context.is_some_and(|limit| body.len() > limit) {
            Reply::Refusal(400, "prompt is too long")
        } else {
            script.replies.pop_front().unwrap_or_else(|| say("Done."))
        };
        script.requests.push(request);
        (reply, script.requests.len())
    };
    let (status, body) = match reply {
        Reply::Blocks(blocks) if is_anthropic => (200, message(blocks, number, body.len())),
        Reply::Blocks(blocks) => {
            let message = json!({"role": "assistant", "content": blocks[0]["text"]});
            (200, json!({"choices": [{"message": message, "finish_reason": "stop"}]}))
        }
        Reply::Refusal(status, why) => (status, json!({"error": {"message": why}})),
        Reply::Stall(text) => {
            let events = [
                json!({"type": "message_start", "message": {"usage": {"input_tokens": 1}}}),
                json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
                json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
            ];
            let events =
                events.map(|it| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap()));
            let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
            write!(stream, "{head}{}", events.concat()).ok()?;
            return input.read(&mut [0]).ok().map(drop);
        }
    };
    let body = body.to_string();
    let head = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    let reply = format!("HTTP/1.1 {status} -\r\n{head}\r\nconnection: close\r\n\r\n{body}");
    stream.write_all(reply.as_bytes()).ok()
}

/// It bills a token for four bytes: 1,000 of them as cached, and 10 for the reply.
fn message(mut blocks: Vec<Value>, number: usize, bytes: usize) -> Value {
    let mut stop_reason = "end_turn";
    for (index, block) in blocks.iter_mut().enumerate().filter(|(_, it)| it["type"] == "tool_use") {
        block["id"] = format!("call_{number}_{index}").into();
        stop_reason = "tool_use";
    }
    let usage = json!({
        "input_tokens": (bytes / 4).saturating_sub(1000),
        "cache_read_input_tokens": 1000,
        "output_tokens": 10,
    });
    json!({"role": "assistant", "model": "m", "content": blocks, "stop_reason": stop_reason, "usage": usage})
}

/// Roles alternate from the user to the user, and each call is answered in the next message.
fn is_whole(messages: &[Value]) -> bool {
    let ids = |message: &Value, key: &str| -> Vec<Value> {
        let blocks = message["content"].as_array().into_iter().flatten();
        blocks.filter_map(|block| block.get(key).cloned()).collect()
    };
    let mut roles = messages.iter().zip(["user", "assistant"].into_iter().cycle());
    messages.len() % 2 == 1
        && roles.all(|(message, role)| message["role"] == role)
        && messages.windows(2).all(|pair| ids(&pair[0], "id") == ids(&pair[1], "tool_use_id"))
}
