//! Reaching a running attempt, from any process of the host that has the state directory.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use evidence::AttemptState;
use serde::{Deserialize, Serialize};

use crate::Runner;
use crate::error::{Context, Result, invalid};

const PAUSE: Duration = Duration::from_millis(50);
const MAX_HELLO_BYTES: u64 = 4096;

/// The first line on the socket. The terminal's frames follow it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) person: String,
    pub(crate) term: Option<String>,
}

impl Hello {
    /// It reads nothing beyond the line.
    #[expect(clippy::unbuffered_bytes, reason = "a buffer would take the first frames")]
    pub(crate) fn read(stream: &UnixStream) -> io::Result<Self> {
        let line =
            stream.take(MAX_HELLO_BYTES).bytes().take_while(|byte| !matches!(byte, Ok(b'\n')));
        Ok(serde_json::from_slice(&line.collect::<io::Result<Vec<_>>>()?)?)
    }
}

impl Runner {
    /// A stream for [`terminal::connect`] to a new shell in the attempt. It waits for setup to end.
    pub fn attach(&self, id: &str, person: &str, term: Option<String>) -> Result<UnixStream> {
        let dir = self.state().attempt_dir(id)?;
        let mut stream = loop {
            if dir.state()? != AttemptState::Live {
                return Err(invalid(format!(
                    "{id} is not running on this host; `runnerd shell --from {id}` opens a shell on \
                     what a finished attempt left"
                )));
            }
            match self.state().with_socket(id, |path| UnixStream::connect(path)) {
                Ok(stream) => break stream,
                Err(error) if error.kind() == io::ErrorKind::NotFound => std::thread::sleep(PAUSE),
                Err(_) => return Err(invalid(format!("the agent of {id} has ended"))),
            }
        };
        let hello = serde_json::json!(Hello { person: person.into(), term });
        writeln!(stream, "{hello}").map(|()| stream).context("reach the attempt")
    }
}
