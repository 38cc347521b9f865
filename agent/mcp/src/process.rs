//! A server's process, which ends with its owner.

use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

/// After its input closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Process(pub(crate) Child);

impl Process {
    /// How it ended, if it has. It is not reaped, so that no other process can take its group's id.
    pub(crate) fn ending(&self) -> Option<String> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.0)), options).ok()??;
        Some(match status.terminating_signal() {
            Some(signal) => format!("was killed by signal {signal}"),
            None => format!("exited with status {}", status.exit_status()?),
        })
    }

    /// Waits a moment for it to end.
    pub(crate) fn ending_soon(&self) -> Option<String> {
        let start = Instant::now();
        while self.ending().is_none() && start.elapsed() < GRACE {
            sleep(Duration::from_millis(1));
        }
        self.ending()
    }

    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.0), signal);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.ending_soon().is_none() {
            self.signal(Signal::TERM);
            self.ending_soon();
        }
        // Also after a clean exit, since a launcher such as npx may leave the real server behind.
        self.signal(Signal::KILL);
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
