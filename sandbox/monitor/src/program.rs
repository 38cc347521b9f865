//! A child process that does not outlive its handle.

use std::any::Any;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use rustix::process::{kill_process_group, pidfd_open, waitid};

/// The child is reaped only when this is dropped, so until then its number is no other group's.
pub struct Program {
    child: Child,
    /// What it works in. That stays until its whole process group is dead.
    pub(crate) needs: Option<Arc<dyn Any + Send + Sync>>,
    /// How long it may go on, once it is dropped.
    pub(crate) grace: Duration,
}

impl Program {
    /// Also returns a descriptor that is readable once the child has ended.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, OwnedFd)> {
        let program = Self { child: command.spawn()?, needs: None, grace: Duration::ZERO };
        let ended = pidfd_open(program.pid(), PidfdFlags::empty())?;
        Ok((program, ended))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn status(&self) -> io::Result<Option<ExitStatus>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let ended = waitid(WaitId::Pid(self.pid()), options)?;
        let raw = ended
            .and_then(|end| end.exit_status().map(|code| code << 8).or(end.terminating_signal()));
        Ok(raw.map(ExitStatus::from_raw))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let since = Instant::now();
        while since.elapsed() < self.grace && matches!(self.status(), Ok(None)) {
            std::thread::sleep(Duration::from_millis(1));
        }
        if self.needs.is_some() || !matches!(self.status(), Ok(Some(_))) {
            let _ = kill_process_group(self.pid(), Signal::KILL);
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
