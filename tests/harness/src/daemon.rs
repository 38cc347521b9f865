//! A running `runnerd serve`, and plain HTTP calls to it.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{Host, Repo, Running, wait_for};

/// It is killed when dropped.
pub struct Daemon {
    pub process: Running,
    pub api: Api,
}

/// Calls to a host's socket, as root.
#[derive(Clone)]
pub struct Api(PathBuf);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

impl Host {
    /// Starts the daemon, with `repos/` open to callers unless the configuration says otherwise.
    pub fn serve(&self) -> Daemon {
        let config: toml::Table =
            std::fs::read_to_string(self.path("config.toml")).unwrap().parse().unwrap();
        if config["api"].get("repos").is_none() {
            self.configure("api.repos = ['repos']");
        }
        let mut process = Running::start(&mut self.command(&["serve"]));
        process.wait_until_it_says("\"serving\"");
        Daemon { process, api: self.api() }
    }

    /// A start that must be refused. If the daemon serves instead, the test fails and does not hang.
    pub fn try_to_serve(&self) -> crate::Ran {
        Running::start(&mut self.command(&["serve"])).wait()
    }

    pub fn api(&self) -> Api {
        Api(self.path("api.sock"))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the daemon at {:?}\n{}", self.api.0, self.process.so_far().stderr);
        }
    }
}

impl Daemon {
    /// Waits for it to exit by itself.
    pub fn wait(&mut self) -> crate::Ran {
        self.process.wait_for_the_end()
    }
}

/// The body of an attempt that runs a script with `sh -e`.
pub fn script(repo: &Repo, script: &str) -> Value {
    json!({ "repo": repo.arg(), "command": ["sh", "-ec", script] })
}

/// Sends a request in HTTP/1.0, whose answer ends with the connection.
pub fn send(
    stream: &mut impl Write,
    method: &str,
    path: &str,
    headers: &[&str],
    body: &str,
) -> io::Result<()> {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let request = format!(
        "{method} {path} HTTP/1.0\r\nhost: localhost\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes())
}

impl Reply {
    pub fn read(mut stream: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        // A server that refuses early resets the connection after its answer.
        let ended = stream.read_to_end(&mut bytes);
        let Some(split) = bytes.windows(4).position(|window| window == b"\r\n\r\n") else {
            return ended.and(Err(io::ErrorKind::UnexpectedEof.into()));
        };
        let head = String::from_utf8_lossy(&bytes[..split]).into_owned();
        Ok(Self { status: head[9..12].parse().unwrap(), head, body: bytes.split_off(split + 4) })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The JSON of an answer that must have this status.
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Checks that it is a problem document with this status, whose detail holds `words`.
    #[track_caller]
    pub fn problem(&self, status: u16, words: &str) {
        let problem = self.json(status);
        assert_eq!(
            (self.header("content-type"), &problem["status"]),
            (Some("application/problem+json"), &json!(status))
        );
        assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
    }

    /// The ids and data of server-sent events.
    pub fn events(&self) -> Vec<(String, Value)> {
        let field = |event: &str, name| {
            event.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned)
        };
        let event = |event| {
            Some((field(event, "id: ")?, serde_json::from_str(&field(event, "data: ")?).unwrap()))
        };
        self.text().split("\n\n").filter_map(event).collect()
    }
}

impl Api {
    /// Sends a request, and leaves its answer to be read.
    pub fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[&str],
        body: &str,
    ) -> io::Result<UnixStream> {
        let mut stream = UnixStream::connect(&self.0)?;
        stream.set_read_timeout(Some(Duration::from_secs(120)))?;
        // If it could not all be sent, the answer says why.
        let _ = send(&mut stream, method, path, headers, body);
        Ok(stream)
    }

    pub fn try_call(
        &self,
        method: &str,
        path: &str,
        headers: &[&str],
        body: &str,
    ) -> io::Result<Reply> {
        Reply::read(self.open(method, path, headers, body)?)
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, headers: &[&str], body: &str) -> Reply {
        self.try_call(method, path, headers, body).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path, &[], "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.call("POST", path, &[], &body.to_string())
    }

    /// Posts to a route that queues an attempt, and returns the attempt's id.
    #[track_caller]
    pub fn queue(&self, path: &str, body: &Value) -> String {
        self.post(path, body).json(202)["attempt"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn submit(&self, body: &Value) -> String {
        self.queue("/v1/attempts", body)
    }

    #[track_caller]
    pub fn attempt(&self, id: &str) -> Value {
        self.get(&format!("/v1/attempts/{id}")).json(200)
    }

    /// Waits for an attempt to finish.
    pub fn finished(&self, id: &str) -> Value {
        wait_for(id, || {
            let reply = self.get(&format!("/v1/attempts/{id}?wait=5"));
            let attempt = (reply.status != 503).then(|| reply.json(200));
            let finished = attempt.clone().filter(|attempt| attempt["state"] == "finished");
            if finished.is_none() {
                println!("still waiting for {id}: {} {}", reply.status, Value::from(attempt));
            }
            finished
        })
    }

    /// Waits for an attempt's receipt, which must have this outcome.
    #[track_caller]
    pub fn receipt(&self, id: &str, outcome: &str) -> Value {
        let mut attempt = self.finished(id);
        assert_eq!(attempt["receipt"]["outcome"], outcome, "{attempt:#}");
        attempt["receipt"].take()
    }

    /// Follows an attempt until its events hold `text`.
    #[track_caller]
    pub fn follow_until(&self, id: &str, text: &str) {
        use std::io::BufRead;
        let stream = self.open("GET", &format!("/v1/attempts/{id}/events"), &[], "").unwrap();
        let deadline = std::time::Instant::now() + Duration::from_secs(120);
        let mut lines =
            io::BufReader::new(stream).lines().take_while(|_| std::time::Instant::now() < deadline);
        assert!(lines.any(|line| line.unwrap().contains(text)), "{id} never logged {text}");
    }
}
