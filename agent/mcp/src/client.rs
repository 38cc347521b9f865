//! The protocol: the handshake, the list of tools, and calls.

use std::io;
use std::process::{Child, Command};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde_json::{Value, json};

use crate::error::{Error, Problem};
use crate::message::MAX_MESSAGE;
use crate::server::Server;
use crate::stdio::Stdio;
use crate::tool::{self, Tool, ToolResult};
use crate::wait::Wait;

/// Newest first. They agree on all that this client uses.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MAX_PAGES: usize = 1000;
const MAX_TOOLS: usize = 1000;

/// The bounds on one server.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For the handshake, and again for the whole list of tools.
    pub start: Duration,
    /// For one call of a tool.
    pub call: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { start: Duration::from_secs(60), call: Duration::from_secs(600) }
    }
}

/// A connection to one server. Dropping it ends the server, with its children.
pub struct Client {
    name: String,
    stdio: Stdio,
    limits: Limits,
    last_id: u64,
    has_tools: bool,
}

impl Client {
    /// Starts `server` and shakes hands. `spawn` gets a command with its pipes, environment and
    /// process group set. It may add a folder to run in, and confinement.
    pub fn start(
        name: &str,
        server: &Server,
        spawn: impl FnOnce(Command) -> io::Result<Child>,
        limits: Limits,
        cancel: &AtomicBool,
    ) -> Result<Self, Error> {
        Self::open(name, server, spawn, limits, cancel).map_err(|problem| problem.of(name))
    }

    /// Every tool, from every page of the list.
    pub fn tools(&mut self, cancel: &AtomicBool) -> Result<Vec<Tool>, Error> {
        let listed = self.list(&Wait::new(self.limits.start, cancel));
        let tools = listed.and_then(|listed| tool::tools(&self.name, listed));
        tools.map_err(|problem| problem.of(&self.name))
    }

    /// Calls a tool by its [`Tool::name`]. A tool that fails is an `Ok` with `is_error`.
    pub fn call(
        &mut self,
        tool: &str,
        arguments: &Value,
        cancel: &AtomicBool,
    ) -> Result<ToolResult, Error> {
        let arguments = if arguments.is_null() { &json!({}) } else { arguments };
        let params = json!({ "name": tool, "arguments": arguments });
        let result = self.request("tools/call", params, &Wait::new(self.limits.call, cancel));
        result.map(|result| ToolResult::read(&result)).map_err(|problem| problem.of(&self.name))
    }

    fn open(
        name: &str,
        server: &Server,
        spawn: impl FnOnce(Command) -> io::Result<Child>,
        limits: Limits,
        cancel: &AtomicBool,
    ) -> Result<Self, Problem> {
        tool::check_server_name(name)?;
        let stdio = spawn(server.command()).and_then(Stdio::new).map_err(|cause| {
            Problem::Failed(format!("cannot be started with {:?}: {cause}", server.command))
        })?;
        let mut client = Self { name: name.into(), stdio, limits, last_id: 0, has_tools: false };
        let hello = json!({
            "protocolVersion": VERSIONS[0],
            "capabilities": {},
            "clientInfo": { "name": "runnerd", "version": env!("CARGO_PKG_VERSION") },
        });
        let answer = client.request("initialize", hello, &Wait::new(limits.start, cancel))?;
        let theirs = &answer["protocolVersion"];
        if !VERSIONS.iter().any(|ours| theirs == ours) {
            let ours = VERSIONS.join(", ");
            let problem = format!("speaks version {theirs} of the protocol, not one of {ours}");
            return Err(Problem::Failed(problem));
        }
        client.has_tools = answer["capabilities"]["tools"].is_object();
        client.notify("notifications/initialized", json!({}))?;
        Ok(client)
    }

    fn list(&mut self, wait: &Wait<'_>) -> Result<Vec<Value>, Problem> {
        let (mut listed, mut bytes, mut params) = (Vec::new(), 0, json!({}));
        if !self.has_tools {
            return Ok(listed);
        }
        for _ in 0..MAX_PAGES {
            let mut page = self.request("tools/list", params, wait)?;
            bytes += page.to_string().len();
            let Value::Array(tools) = page["tools"].take() else {
                return Err(Problem::Failed("answered with no list of tools".into()));
            };
            listed.extend(tools);
            if listed.len() > MAX_TOOLS || bytes > MAX_MESSAGE {
                break;
            }
            match page["nextCursor"].as_str() {
                None | Some("") => return Ok(listed),
                Some(cursor) => params = json!({ "cursor": cursor }),
            }
        }
        Err(Problem::Failed(format!(
            "has a list of over {MAX_TOOLS} tools, {MAX_PAGES} pages or {} MiB",
            MAX_MESSAGE >> 20
        )))
    }

    fn request(&mut self, method: &str, params: Value, wait: &Wait<'_>) -> Result<Value, Problem> {
        wait.check()?;
        self.last_id += 1;
        let id = self.last_id;
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        let result = self.stdio.exchange(&request, wait);
        // The protocol does not let the handshake be cancelled.
        if matches!(result, Err(Problem::Cancelled | Problem::TimedOut(_)))
            && method != "initialize"
        {
            let _ = self.notify("notifications/cancelled", json!({ "requestId": id }));
        }
        match result {
            Err(Problem::TimedOut(limit)) => {
                Err(self.stdio.failed(&format!("gave no answer within {limit:?}")))
            }
            result => result,
        }
    }

    fn notify(&self, method: &str, params: Value) -> Result<(), Problem> {
        self.stdio.send(&json!({ "jsonrpc": "2.0", "method": method, "params": params }))
    }
}
