//! The stdio transport: one message a line.
//!
//! Each pipe has a thread. So a server that does not read cannot block the agent, and one that logs
//! or pings between calls is not blocked by it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;

use crate::error::Problem;
use crate::message::{MAX_MESSAGE, Message, Response, too_large};
use crate::process::Process;
use crate::wait::{POLL, Wait};

const MAX_QUEUED: usize = 64;
const TAIL_BYTES: usize = 600;
/// For what a server wrote just before it ended to be read.
const LAST_WORDS: Duration = Duration::from_millis(100);

/// A line to write, or `None` to close the pipe.
type Outgoing = Option<String>;
type Incoming = Result<Response, Problem>;

pub(crate) struct Stdio {
    outgoing: SyncSender<Outgoing>,
    incoming: Receiver<Incoming>,
    tail: Tail,
    logger: JoinHandle<()>,
    process: Process,
}

/// The end of what the server printed besides messages, which often says why it failed.
#[derive(Clone, Default)]
struct Tail(Arc<Mutex<Vec<u8>>>);

impl Stdio {
    pub(crate) fn new(mut child: Child) -> io::Result<Self> {
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let process = Process(child);
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::Error::other("it was started without its pipes"));
        };
        let (outgoing, lines) = sync_channel(MAX_QUEUED);
        let (responses, incoming) = sync_channel(1);
        let tail = Tail::default();
        let (replies, junk, log) = (outgoing.clone(), tail.clone(), tail.clone());
        thread::Builder::new().spawn(move || write_lines(stdin, &lines))?;
        thread::Builder::new().spawn(move || read_lines(stdout, &responses, &replies, &junk))?;
        let logger = thread::Builder::new().spawn(move || read_log(stderr, log))?;
        Ok(Self { outgoing, incoming, tail, logger, process })
    }

    pub(crate) fn send(&self, message: &Value) -> Result<(), Problem> {
        match self.outgoing.try_send(Some(format!("{message}\n"))) {
            Ok(()) => Ok(()),
            Err(TrySendError::Full(_)) => Err(self.failed("has stopped reading its input")),
            Err(TrySendError::Disconnected(_)) => Err(self.ended()),
        }
    }

    pub(crate) fn exchange(&self, request: &Value, wait: &Wait<'_>) -> Result<Value, Problem> {
        // What is waiting belongs to a request that was given up.
        let _ = self.incoming.try_recv();
        self.send(request)?;
        loop {
            let has_ended = self.process.ending().is_some();
            match self.incoming.recv_timeout(if has_ended { LAST_WORDS } else { POLL }) {
                Ok(Ok(response)) if response.answers(request) => return response.result(),
                Ok(Err(problem)) => return Err(problem),
                Err(RecvTimeoutError::Disconnected) => return Err(self.ended()),
                // One of its children may hold the pipe open.
                Err(RecvTimeoutError::Timeout) if has_ended => return Err(self.ended()),
                _ => wait.check()?,
            }
        }
    }

    pub(crate) fn failed(&self, problem: &str) -> Problem {
        let tail = self.tail.0.lock().map(|tail| tail.clone()).unwrap_or_default();
        Problem::Failed(match String::from_utf8_lossy(&tail).trim() {
            "" => problem.into(),
            tail => format!("{problem}; it last printed: {tail}"),
        })
    }

    fn ended(&self) -> Problem {
        let ending = self.process.ending_soon();
        let start = std::time::Instant::now();
        while !self.logger.is_finished() && start.elapsed() < LAST_WORDS {
            thread::sleep(Duration::from_millis(1));
        }
        self.failed(ending.as_deref().unwrap_or("closed its input or output"))
    }
}

impl Drop for Stdio {
    /// The end of its input asks a server to exit. Dropping the process then sees to it.
    fn drop(&mut self) {
        let _ = self.outgoing.try_send(None);
    }
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Ok(mut tail) = self.0.lock() {
            tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
            let excess = tail.len().saturating_sub(TAIL_BYTES);
            tail.drain(..excess);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_lines(mut stdin: ChildStdin, lines: &Receiver<Outgoing>) {
    while let Ok(Some(line)) = lines.recv()
        && stdin.write_all(line.as_bytes()).is_ok()
    {}
}

fn read_lines(
    stdout: ChildStdout,
    responses: &SyncSender<Incoming>,
    replies: &SyncSender<Outgoing>,
    junk: &Tail,
) -> Option<()> {
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = Vec::new();
        let read = stdout.by_ref().take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut line);
        if read.ok().filter(|read| *read > 0)? > MAX_MESSAGE && !line.ends_with(b"\n") {
            responses.send(Err(too_large())).ok()?;
            stdout.skip_until(b'\n').ok()?;
            continue;
        }
        match Message::parse(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line)) {
            Message::Response(response) => responses.send(Ok(response)).ok()?,
            Message::Request { reply } => drop(replies.try_send(Some(format!("{reply}\n")))),
            Message::Notification => {}
            // Many servers print a banner or a log here, though the protocol forbids it.
            Message::Junk => junk.clone().write_all(&line).ok()?,
        }
    }
}

fn read_log(mut stderr: ChildStderr, mut tail: Tail) {
    let _ = io::copy(&mut stderr, &mut tail);
}
