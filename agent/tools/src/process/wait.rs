//! Waiting for a program, with limits on its time and its output.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

/// How often the cancel flag is looked at.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
/// Between SIGTERM and SIGKILL, so that git can remove its lock files.
const GRACE: Duration = Duration::from_millis(500);
const CHUNK: usize = 64 << 10;
/// Reads after the program's end: enough to empty the largest pipe.
const LAST_READS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Exited(ExitStatus),
    TimedOut,
    Cancelled,
    /// It wrote more than a capture without a tail holds.
    Overflowed,
}

/// The start and the end of what comes through a pipe.
pub(crate) struct Capture {
    pipe: Option<OwnedFd>,
    limits: (usize, usize),
    pub(crate) head: Vec<u8>,
    pub(crate) tail: VecDeque<u8>,
    /// Bytes between the two.
    pub(crate) dropped: usize,
}

impl Capture {
    pub(crate) fn new(pipe: impl Into<OwnedFd>, head: usize, tail: usize) -> Self {
        let (pipe, limits) = (Some(pipe.into()), (head, tail));
        Self { pipe, limits, head: Vec::new(), tail: VecDeque::new(), dropped: 0 }
    }

    fn overflowed(&self) -> bool {
        self.limits.1 == 0 && self.dropped > 0
    }

    /// Reads once, if that needs no wait. Says whether it got anything.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<bool> {
        let Some(pipe) = &self.pipe else { return Ok(false) };
        let count = match rustix::io::read(pipe, &mut *buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(false),
            count => count?,
        };
        if count == 0 {
            self.pipe = None;
        }
        let (head, rest) = buffer[..count].split_at(count.min(self.limits.0 - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.limits.1);
        self.tail.drain(..excess);
        self.dropped += excess;
        Ok(count > 0)
    }
}

/// Waits for the leader of a process group. However that ends, the whole group is killed.
pub(crate) fn wait(
    mut child: Child,
    captures: &mut [Capture],
    timeout: Duration,
    cancel: &AtomicBool,
) -> io::Result<Ending> {
    let (leader, buffer) = (Pid::from_child(&child), &mut vec![0; CHUNK]);
    let stopped = watch(leader, captures, buffer, timeout, cancel);
    // Until the leader is reaped, no other group can have its id.
    let _ = kill_process_group(leader, Signal::KILL);
    let _ = child.kill();
    let (status, stopped) = (child.wait()?, stopped?);
    for capture in captures.iter_mut() {
        // A process that left the group may hold the pipe open, and go on writing.
        for _ in 0..LAST_READS {
            if !capture.read(buffer)? {
                break;
            }
        }
    }
    let overflowed = captures.iter().any(Capture::overflowed).then_some(Ending::Overflowed);
    Ok(stopped.or(overflowed).unwrap_or(Ending::Exited(status)))
}

/// Reads until the leader has exited or its grace is over. Answers why it was stopped, if it was.
fn watch(
    leader: Pid,
    captures: &mut [Capture],
    buffer: &mut [u8],
    timeout: Duration,
    cancel: &AtomicBool,
) -> io::Result<Option<Ending>> {
    let (exit, started) = (pidfd_open(leader, PidfdFlags::empty())?, Instant::now());
    for pipe in captures.iter().filter_map(|capture| capture.pipe.as_ref()) {
        rustix::io::ioctl_fionbio(pipe, true)?;
    }
    let mut stopped: Option<(Ending, Instant)> = None;
    loop {
        let pipes = captures.iter().filter_map(|capture| capture.pipe.as_ref());
        let mut fds: Vec<_> =
            [&exit].into_iter().chain(pipes).map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        match poll(&mut fds, Some(&TICK)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        if !fds[0].revents().is_empty() || stopped.is_some_and(|(_, at)| at.elapsed() > GRACE) {
            return Ok(stopped.map(|(ending, _)| ending));
        }
        for capture in captures.iter_mut() {
            capture.read(buffer)?;
        }
        let reason = match () {
            () if stopped.is_some() => continue,
            () if cancel.load(Ordering::Relaxed) => Ending::Cancelled,
            () if started.elapsed() > timeout => Ending::TimedOut,
            () if captures.iter().any(Capture::overflowed) => Ending::Overflowed,
            () => continue,
        };
        let _ = kill_process_group(leader, Signal::TERM);
        stopped = Some((reason, Instant::now()));
    }
}
