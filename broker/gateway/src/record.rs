//! Hands each request and reply to the recording, and in a replay takes the reply from it.

use std::io::{self, BufRead, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use recording::{Body, Player, Reply, Request, Writer};

use crate::route::Route;
use crate::screen::Screened;
use crate::sse::Events;

/// A reply must fit a line, also once it is written as JSON.
const MAX_REPLY_BYTES: usize = recording::MAX_LINE_BYTES as usize / 2;

/// Writes block, so that a call is in the recording before it goes on.
#[derive(Clone)]
pub struct Recorder {
    state: Arc<Mutex<State>>,
    pub(crate) is_replay: bool,
}

struct State {
    writer: Writer,
    /// Gone after an error, since the recording would have a gap.
    out: Option<Box<dyn Write + Send>>,
}

/// A call in the recording. Dropping it writes as much of the reply as came.
pub(crate) struct Tap {
    recorder: Recorder,
    call: recording::Call,
    head: Option<(u16, bool)>,
    /// Gone if there were too many.
    bytes: Option<Vec<u8>>,
    pub(crate) is_whole: bool,
}

impl Recorder {
    pub fn new(out: impl Write + Send + 'static) -> Self {
        Self::with(out, None)
    }

    /// `recorded` has the lines of an earlier recording, and then those of its transcript.
    pub fn replaying(recorded: impl BufRead, out: impl Write + Send + 'static) -> io::Result<Self> {
        let mut failure = Ok(());
        let lines =
            recorded.split(b'\n').map_while(|line| line.map_err(|it| failure = Err(it)).ok());
        let player = Player::new(lines).map_err(io::Error::other)?;
        failure.map(|()| Self::with(out, Some(player)))
    }

    fn with(out: impl Write + Send + 'static, player: Option<Player>) -> Self {
        let is_replay = player.is_some();
        let state = State { writer: Writer::new(player), out: Some(Box::new(out)) };
        Self { state: Arc::new(state.into()), is_replay }
    }

    pub(crate) fn begin(&self, route: &Route, request: &Screened) -> io::Result<Tap> {
        let mut state = self.state();
        let (call, lines) = state.writer.request(&Request {
            provider: route.provider(),
            path: &route.target,
            model: &request.model,
            api: route.api.filter(|_| route.metered),
            body: &request.body,
        });
        state.write(&lines)?;
        Ok(Tap {
            recorder: self.clone(),
            call,
            head: None,
            bytes: Some(Vec::new()),
            is_whole: false,
        })
    }

    pub(crate) fn has_steps_left(&self) -> bool {
        self.state().writer.has_steps_left()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let mut out = self.out.take().ok_or(io::ErrorKind::BrokenPipe)?;
        out.write_all(lines).map(|()| self.out = Some(out))
    }
}

impl Tap {
    pub(crate) fn recorded(&mut self) -> Option<Reply> {
        self.call.recorded.take()
    }

    pub(crate) fn answered(&mut self, status: u16, is_stream: bool) {
        self.head = Some((status, is_stream));
    }

    pub(crate) fn feed(&mut self, piece: &[u8]) {
        // A reply that was cut at the limit could end in a part of a credential.
        self.bytes.take_if(|bytes| bytes.len() + piece.len() > MAX_REPLY_BYTES);
        self.bytes.iter_mut().for_each(|bytes| bytes.extend(piece));
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        let Some((status, is_stream)) = self.head else { return };
        let incomplete = !self.is_whole || self.bytes.is_none();
        let mut bytes = self.bytes.take().unwrap_or_default();
        let body = if is_stream {
            bytes.extend(if incomplete { &b""[..] } else { b"\n\n" });
            Body::of_events(&Events::new(MAX_REPLY_BYTES).feed(&bytes))
        } else {
            Body::of_bytes(&bytes)
        };
        let mut state = self.recorder.state();
        let lines = state.writer.reply(&self.call, status, body, incomplete);
        if let Err(cause) = state.write(&lines) {
            tracing::warn!(%cause, "cannot record a reply");
        }
    }
}
