//! JSON-RPC messages from a server. No I/O.

use serde_json::{Value, json};

use crate::error::Problem;
use crate::tool::{Tool, ToolResult, tools};

pub(crate) const MAX_MESSAGE: usize = 4 << 20;
const METHOD_NOT_FOUND: i32 = -32601;
/// A request's id is sent back, and replies to a server that does not read them wait in a queue.
const MAX_ID: usize = 1024;

pub(crate) enum Message {
    Response(Response),
    /// A request of the server's, which is owed this reply.
    Request {
        reply: Value,
    },
    Notification,
    Junk,
}

pub(crate) struct Response(Value);

impl Message {
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        let Ok(message @ Value::Object(_)) = serde_json::from_slice(bytes) else {
            return Self::Junk;
        };
        let id = &message["id"];
        match message["method"].as_str() {
            _ if message["jsonrpc"] != "2.0" || id.to_string().len() > MAX_ID => Self::Junk,
            Some(_) if id.is_null() => Self::Notification,
            Some("ping") => {
                Self::Request { reply: json!({ "jsonrpc": "2.0", "id": id, "result": {} }) }
            }
            Some(_) => {
                let error = json!({ "code": METHOD_NOT_FOUND, "message": "Method not found" });
                Self::Request { reply: json!({ "jsonrpc": "2.0", "id": id, "error": error }) }
            }
            None => Self::Response(Response(message)),
        }
    }
}

impl Response {
    /// A server that could not read a request does not know its id.
    pub(crate) fn answers(&self, request: &Value) -> bool {
        self.0["id"] == request["id"] || (self.0["id"].is_null() && self.0["error"].is_object())
    }

    pub(crate) fn result(mut self) -> Result<Value, Problem> {
        match (self.0["result"].take(), &self.0["error"]) {
            (result @ Value::Object(_), Value::Null) => Ok(result),
            (_, Value::Null) => Err(Problem::Failed("answered with no result".into())),
            (_, error) => Err(Problem::Failed(match error["message"].as_str() {
                Some(message) => format!("refused the request: {message}"),
                None => format!("refused the request: {error}"),
            })),
        }
    }
}

pub(crate) fn too_large() -> Problem {
    Problem::Failed(format!("sent a message of over {} MiB", MAX_MESSAGE >> 20))
}

/// A message as the answer to a listing of tools, and to a call.
#[doc(hidden)]
pub fn read_for_fuzzing(bytes: &[u8]) -> Option<(Vec<Tool>, ToolResult)> {
    let Message::Response(response) = Message::parse(bytes) else { return None };
    let result = response.result().ok()?;
    let listed = result["tools"].as_array().cloned().unwrap_or_default();
    Some((tools("server", listed).ok()?, ToolResult::read(&result)))
}
