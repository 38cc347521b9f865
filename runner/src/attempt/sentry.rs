//! The two threads that stand beside a running command, whatever tool call the attempt is busy with.

use std::io::{PipeReader, Read};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use rustix::event::{PollFd, PollFlags, poll};
use sandbox::{Disk, Sandbox};

use super::Attempt;
use super::live::Stop;
use crate::error::{Context, Result, failed};
use crate::tail::Tail;

const DISK_CHECK: Duration = Duration::from_millis(500);

impl Attempt<'_> {
    /// Waits until the command ends or must be ended.
    pub(super) fn watch(&self, sandbox: &Sandbox, disk: &Disk, deadline: Instant) -> Stop {
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match sandbox.wait(Some(left.min(DISK_CHECK))) {
                Ok(Some((_, exit))) => return Stop::Exited(exit),
                Err(_) => return Stop::Fault(failed("the sandbox's init died")),
                Ok(None) if left.is_zero() => return Stop::OutOfTime,
                Ok(None) => {}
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

    /// Copies output to the evidence until `over` closes. It does not wait for the pipe's own end,
    /// which a descriptor sent to the broker could put off.
    pub(super) fn pump(
        &self,
        mut output: PipeReader,
        over: &PipeReader,
        tail: &mut Tail,
    ) -> Result<()> {
        let show = |kept: Vec<u8>| {
            self.control.output.iter().filter(|_| !kept.is_empty()).for_each(|show| show(&kept));
        };
        let mut buffer = vec![0; 64 << 10];
        loop {
            let mut ready = [PollFd::new(&output, PollFlags::IN), PollFd::new(over, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut ready, None)).map_err(failed)?;
            let waiting = !ready[0].revents().is_empty();
            match if waiting { output.read(&mut buffer).to("read the output")? } else { 0 } {
                0 => break,
                length => {
                    tail.push(&buffer[..length]);
                    let kept = self.journal.recorder().write_output(&buffer[..length])?;
                    show(kept);
                }
            }
        }
        let kept = self.journal.recorder().flush_output()?;
        show(kept);
        Ok(())
    }
}
