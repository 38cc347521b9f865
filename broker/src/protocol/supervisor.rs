//! The supervisor's end of the control socket, for plain threads.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::{Answer, Frames, FromBroker, ToBroker, encode};

/// A broker that stops reading must not hold a thread of the supervisor's for good.
const WRITE_TIME: Duration = Duration::from_secs(30);
/// JSON can spend six bytes on one, and an answer must fit a frame.
const MAX_ANSWER_BYTES: usize = 160 * 1024;
const READ_BYTES: usize = 32 * 1024;

/// Splits the supervisor's end of the socket pair.
pub fn supervisor_end(socket: UnixStream) -> io::Result<(SupervisorReader, SupervisorWriter)> {
    socket.set_write_timeout(Some(WRITE_TIME))?;
    let socket = Arc::new(socket);
    let writer = SupervisorWriter { socket: socket.clone(), turn: Arc::default() };
    Ok((SupervisorReader { socket, frames: Frames::default() }, writer))
}

pub struct SupervisorReader {
    socket: Arc<UnixStream>,
    frames: Frames,
}

impl SupervisorReader {
    /// Waits for a message, and returns it with all that arrived beside it. `None` is end-of-file.
    pub fn receive(&mut self) -> io::Result<Option<Vec<FromBroker>>> {
        let mut batch = Vec::new();
        loop {
            match self.frames.take() {
                Ok(Some(message)) => batch.push(message),
                // A bad frame fails the next call, so the messages before it are not lost.
                _ if !batch.is_empty() => return Ok(Some(batch)),
                Err(error) => return Err(error),
                Ok(None) if !self.read_more()? => return Ok(None),
                Ok(None) => {}
            }
        }
    }

    fn read_more(&mut self) -> io::Result<bool> {
        let mut bytes = [0; READ_BYTES];
        match self.socket.as_ref().read(&mut bytes) {
            Ok(length) => {
                self.frames.push(&bytes[..length]);
                Ok(length > 0)
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(true),
            // This is how end-of-file looks when the broker left something unread.
            Err(error) if error.kind() == ErrorKind::ConnectionReset => Ok(false),
            Err(error) => Err(error),
        }
    }
}

/// Clones share the socket, and their messages never interleave.
#[derive(Clone)]
pub struct SupervisorWriter {
    socket: Arc<UnixStream>,
    turn: Arc<Mutex<()>>,
}

impl SupervisorWriter {
    /// A failed write closes the socket, since half a frame may have gone out.
    pub fn send(&self, message: &ToBroker) -> io::Result<()> {
        let frame = encode(message)?;
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        self.socket.as_ref().write_all(&frame).inspect_err(|_| self.close())
    }

    /// Answers a call. A text that would not fit a frame is cut, and says so.
    pub fn answer(&self, id: u64, mut answer: Answer) -> io::Result<()> {
        if let Answer::Text(text) | Answer::WouldRefuse(text) | Answer::Refused(text) = &mut answer
            && text.len() > MAX_ANSWER_BYTES
        {
            text.truncate(text.floor_char_boundary(MAX_ANSWER_BYTES));
            text.push_str("\n[The answer is cut here.]");
        }
        self.send(&ToBroker::Answer { id, answer })
    }

    /// Ends the broker at once, and wakes the reader.
    pub fn close(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
