//! Running a token command.

use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::ioctl_fionbio;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::token::read_bounded;

const POLL: Duration = Duration::from_millis(5);

/// What the command prints. Its standard error may hold a secret, so it goes to the runner's own
/// and into no message.
pub(super) fn output(command: &mut Command, deadline: Instant) -> io::Result<Vec<u8>> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).process_group(0).spawn()?;
    let output = collect(&mut child, deadline);
    // Until the child is reaped, its number cannot be another group's.
    if child.try_wait()?.is_none() {
        kill_process_group(Pid::from_child(&child), Signal::KILL)?;
        child.wait()?;
    }
    output
}

/// Ends when the command does, though a helper that it started may hold the pipe open.
fn collect(child: &mut Child, deadline: Instant) -> io::Result<Vec<u8>> {
    let mut stdout = child.stdout.take().ok_or(ErrorKind::BrokenPipe)?;
    ioctl_fionbio(&stdout, true)?;
    let mut output = Vec::new();
    loop {
        let status = child.try_wait()?;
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
            None => thread::sleep(POLL),
        }
    }
}
