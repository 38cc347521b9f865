//! The two threads that stand beside a running command, whatever tool call the attempt is busy with.

use std::io::{PipeReader, Read};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use monitor_client::{Disk, Job, Sandbox};
use rustix::event::{PollFd, PollFlags, poll};

use super::Attempt;
use super::live::Stop;
use crate::error::{Context, Result, failed};
use crate::tail::Tail;

const DISK_CHECK: Duration = Duration::from_millis(500);

/// Ends a phase that is out of time or cancelled: SIGTERM first, and the kill after `limits.grace`.
pub(super) struct Shutdown<'a> {
    pub(super) sandbox: &'a Sandbox,
    grace: Duration,
    kill_at: OnceLock<Instant>,
    over: AtomicBool,
}

impl<'a> Shutdown<'a> {
    pub(super) fn new(sandbox: &'a Sandbox, grace: Duration) -> Self {
        Self { sandbox, grace, kill_at: OnceLock::new(), over: false.into() }
    }

    /// Kills what is left of a phase that has ended.
    pub(super) fn finish(&self) {
        self.over.store(true, Ordering::Relaxed);
        self.sandbox.kill();
    }

    /// Whether nobody is left to hear the answer to a tool call.
    pub(super) fn is_over(&self) -> bool {
        self.over.load(Ordering::Relaxed)
    }

    /// Only the first call counts.
    pub(super) fn begin(&self) {
        match self.kill_at.set(Instant::now() + self.grace) {
            Ok(()) if self.grace.is_zero() => self.sandbox.kill(),
            Ok(()) => self.sandbox.terminate(),
            Err(_) => {}
        }
    }
}

impl Attempt<'_> {
    /// Waits until the command ends, or until a shutdown has run its course.
    pub(super) fn watch(
        &self,
        job: Job,
        shutdown: &Shutdown<'_>,
        disk: &Disk,
        deadline: Instant,
    ) -> Stop {
        loop {
            if Instant::now() >= deadline {
                shutdown.begin();
            }
            let until = shutdown.kill_at.get().unwrap_or(&deadline);
            let left = until.saturating_duration_since(Instant::now());
            match (shutdown.sandbox.wait(left.min(DISK_CHECK)), shutdown.kill_at.get()) {
                (Ok(Some((ended, exit))), None) if ended == job => return Stop::Exited(exit),
                (Err(_), None) => return Stop::Fault(failed("the sandbox's init died")),
                // A shell dies at once, while its child may be saving. The init exits last.
                (Err(_), Some(_)) => return Stop::OutOfTime,
                (Ok(_), Some(kill_at)) if Instant::now() >= *kill_at => return Stop::OutOfTime,
                (Ok(_), _) => {}
            }
            // Scratch disks are sparse. If the state disk filled, every attempt would lose writes,
            // so those that hold more than is left are stopped first.
            let (used, free) = (ByteSize(disk.used()), ByteSize(disk.free_beneath()));
            if free < self.runner.config().limits.min_free_disk && used > free {
                return Stop::Fault(failed(format!(
                    "the state directory's disk has {free} left, and this attempt had written {used}, \
                     so it was stopped; make room, or lower limits.disk"
                )));
            }
        }
    }

    /// Copies output to the evidence, to a `person` in a shell, and if it `is_shown` to the caller.
    pub(super) fn pump(
        &self,
        output: PipeReader,
        over: &PipeReader,
        tail: &mut Tail,
        person: Option<impl Fn(&[u8])>,
        is_shown: bool,
    ) -> Result<()> {
        let show = |kept: Vec<u8>| {
            self.control
                .output
                .iter()
                .filter(|_| !kept.is_empty() && is_shown)
                .for_each(|show| show(&kept));
        };
        read_until_over(output, over, |bytes| {
            tail.push(bytes);
            let kept = self.journal.recorder().write_output(bytes)?;
            person.iter().for_each(|show| show(bytes));
            show(kept);
            Ok(())
        })?;
        let kept = self.journal.recorder().flush_output()?;
        show(kept);
        Ok(())
    }
}

/// It does not wait for the pipe's own end, which a descriptor sent to the broker could put off.
pub(super) fn read_until_over(
    mut output: PipeReader,
    over: &PipeReader,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while wait_to_read(&output, over)? {
        match output.read(&mut buffer).context("read the output")? {
            0 => break,
            length => each(&buffer[..length])?,
        }
    }
    Ok(())
}

/// False once `over` has closed and `source` has nothing more.
pub(super) fn wait_to_read(source: &impl AsFd, over: &PipeReader) -> Result<bool> {
    let mut ready = [PollFd::new(source, PollFlags::IN), PollFd::new(over, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut ready, None)).map_err(failed)?;
    Ok(!ready[0].revents().is_empty())
}
