//! Running a token command, which the monitor does as root.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use monitor_client::{Child, NamedCommand};
use rustix::io::ioctl_fionbio;

use crate::token::read_bounded;

const POLL: Duration = Duration::from_millis(5);

/// What the command prints for a forge's host and repository. Its standard error may hold a secret,
/// so it goes to the runner's own and into no message.
///
/// It ends when the command does, though a helper that it started may hold the pipe open.
pub(super) fn output(
    command: &NamedCommand,
    forge: (String, String),
    deadline: Instant,
) -> io::Result<Vec<u8>> {
    let (mut stdout, writer) = io::pipe()?;
    let child = Child::named(command, Some(forge), writer.as_fd())?;
    ioctl_fionbio(&stdout, true)?;
    let mut output = Vec::new();
    loop {
        let status = child.wait(POLL)?;
        match read_bounded(&mut stdout, &mut output) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        match status {
            Some(status) if status.success() => return Ok(output),
            Some(status) => {
                return Err(io::Error::other(format!("{status}; see runnerd's standard error")));
            }
            None if Instant::now() >= deadline => return Err(ErrorKind::TimedOut.into()),
            None => {}
        }
    }
}
