//! The `attempt` command: the tools for an agent that has only a shell. It runs inside the sandbox.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use serde_json::{Map, Value, json};

use crate::sockets::mcp_socket;
use crate::tools::WOULD_REFUSE;

const HELP: &str = "\
Use the runner's tools from inside an attempt.

Usage:
  attempt check                 Judge the change so far, as it will be judged at the end
  attempt start-service NAME    Start a declared service, such as postgres:16, and wait for it
  attempt ask QUESTION          Ask a person; this ends the attempt and submits the change so far
  attempt tools                 List the granted tools and their arguments
  attempt call TOOL [JSON]      Call any tool, as in: attempt call read_issue '{\"number\": 7}'
  attempt mcp                   Serve the tools over MCP on standard input and output

Exit status: 0 done, 1 refused or failed, 2 bad usage, 3 the change would be refused.
";

const WOULD_REFUSE_STATUS: u8 = 3;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}\nRun `attempt --help` for the commands.")]
    Usage(String),
    #[error("{0}")]
    Refused(String),
    #[error("cannot reach the tool server: {0}; this command works only inside an attempt")]
    Unreachable(io::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
}

/// Runs the command. `args` leaves out the program's name.
pub fn attempt_main(args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    let args: Result<Vec<String>, _> =
        args.into_iter().map(|arg| arg.into().into_string()).collect();
    let args = args.map_err(|arg| Failure::Usage(format!("the argument {arg:?} is not UTF-8")));
    match args.and_then(|args| run(&args.iter().map(String::as_str).collect::<Vec<_>>())) {
        Ok(status) => status,
        Err(failure) => {
            let _ = writeln!(io::stderr(), "attempt: {failure}");
            ExitCode::from(if let Failure::Usage(_) = failure { 2 } else { 1 })
        }
    }
}

fn run(args: &[&str]) -> Result<ExitCode, Failure> {
    match *args {
        // `attempt ask --help` must not end the attempt.
        ["help" | "-h" | "--help", ..] | [_, "-h" | "--help"] => print(HELP),
        ["check"] => call("check_change", json!({})),
        ["start-service", service] => call("start_service", json!({ "service": service })),
        ["ask", ref words @ ..] if !words.concat().trim().is_empty() => {
            call("ask_human", json!({ "question": words.join(" ") }))
        }
        ["call", tool] => call(tool, json!({})),
        ["call", tool, arguments] => call(tool, object(arguments)?),
        ["tools"] => list(),
        ["mcp"] => bridge(),
        [] => Err(Failure::Usage("a command is needed".into())),
        [command @ ("check" | "start-service" | "ask" | "call" | "tools" | "mcp"), ..] => {
            Err(Failure::Usage(format!("wrong arguments for {command}")))
        }
        [other, ..] => Err(Failure::Usage(format!("there is no command {other:?}"))),
    }
}

fn object(text: &str) -> Result<Value, Failure> {
    let parsed = serde_json::from_str::<Map<_, _>>(text).map(Value::Object);
    parsed
        .map_err(|error| Failure::Usage(format!("the arguments must be one JSON object: {error}")))
}

fn call(tool: &str, arguments: Value) -> Result<ExitCode, Failure> {
    // Policies spell a tool with its server's prefix, and so will some callers.
    let name = tool.strip_prefix(policy::TOOL_PREFIX).unwrap_or(tool);
    let result = request("tools/call", json!({ "name": name, "arguments": arguments }))?;
    let text = result["content"][0]["text"].as_str().unwrap_or_default();
    if result["isError"] == true {
        return Err(Failure::Refused(text.to_owned()));
    }
    let done = print(text)?;
    Ok(if result["_meta"][WOULD_REFUSE] == true { WOULD_REFUSE_STATUS.into() } else { done })
}

fn list() -> Result<ExitCode, Failure> {
    let result = request("tools/list", json!({}))?;
    let tools = result["tools"].as_array().into_iter().flatten().map(|tool| {
        let [name, description] =
            ["name", "description"].map(|key| tool[key].as_str().unwrap_or_default());
        let arguments = tool["inputSchema"]["properties"].as_object().into_iter().flatten();
        let arguments: Vec<&str> = arguments.map(|(name, _)| name.as_str()).collect();
        format!("{name} {{{}}}\n    {description}\n", arguments.join(", "))
    });
    print(&tools.collect::<String>())
}

fn print(text: &str) -> Result<ExitCode, Failure> {
    match writeln!(io::stdout(), "{}", text.strip_suffix('\n').unwrap_or(text)) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn connect() -> Result<UnixStream, Failure> {
    UnixStream::connect_addr(&mcp_socket()?).map_err(Failure::Unreachable)
}

/// One request with no handshake, which our own server does not need.
fn request(method: &str, params: Value) -> Result<Value, Failure> {
    let mut server = connect()?;
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    server.write_all(format!("{request}\n").as_bytes())?;
    let line = BufReader::new(server).lines().next();
    let line =
        line.ok_or_else(|| Failure::Refused("the tool server closed without an answer".into()))??;
    let mut reply: Map<String, Value> = serde_json::from_str(&line).map_err(io::Error::from)?;
    reply
        .remove("result")
        .ok_or_else(|| Failure::Refused(format!("the tool server answered {line}")))
}

fn bridge() -> Result<ExitCode, Failure> {
    let server = connect()?;
    let requests = server.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        let _ = copy_lines(io::stdin(), &requests);
        let _ = requests.shutdown(Shutdown::Write);
    })?;
    copy_lines(&server, io::stdout())?;
    Ok(ExitCode::SUCCESS)
}

/// Not `io::copy`: it may splice, which keeps a pipe locked while it waits for the socket.
fn copy_lines(from: impl Read, mut to: impl Write) -> io::Result<()> {
    for line in BufReader::new(from).split(b'\n') {
        to.write_all(&[&line?[..], b"\n"].concat())?;
    }
    Ok(())
}
