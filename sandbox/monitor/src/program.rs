//! A child process that does not outlive its handle.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

pub struct Program(Mutex<Child>);

impl Program {
    /// Also returns a descriptor that is readable once the child has ended.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, OwnedFd)> {
        let program = Self(command.spawn()?.into());
        let ended = pidfd_open(program.pid(), PidfdFlags::empty())?;
        Ok((program, ended))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child())
    }

    pub fn status(&self) -> io::Result<Option<ExitStatus>> {
        self.child().try_wait()
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // Until the child is reaped, its number cannot be another group's.
        if let Ok(None) = self.status() {
            let _ = kill_process_group(self.pid(), Signal::KILL);
            let mut child = self.child();
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
