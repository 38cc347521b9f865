//! The init: starts commands, reaps orphans, and exits when root goes away.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{WaitOptions, wait};

use super::identity;
use crate::channel;
use crate::plan::{Command, Exit};
use crate::protocol::{Ended, Run};

pub(super) fn serve(control: &UnixStream) -> io::Result<()> {
    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal.thread_block()?;
    let children = SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC)?;
    let mut jobs = HashMap::new();
    loop {
        let mut ready =
            [PollFd::new(control, PollFlags::IN), PollFd::new(&children, PollFlags::IN)];
        retry_on_intr(|| poll(&mut ready, None))?;
        let [ordered, orphaned] = ready.map(|source| !source.revents().is_empty());
        if ordered {
            let (Run { job, command }, mut output) = channel::receive(control)?;
            match spawn(command, output.remove(0)) {
                Ok(pid) => drop(jobs.insert(pid, job)),
                Err(exit) => channel::send(control, &Ended { job, exit }, &[])?,
            }
        }
        if orphaned {
            children.read_signal()?;
            while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
                let Some(job) = jobs.remove(&pid.as_raw_pid().cast_unsigned()) else { continue };
                let signal = status.terminating_signal().map(|signal| 128 + signal);
                let exit = Exit::Status(status.exit_status().or(signal).unwrap_or(-1));
                channel::send(control, &Ended { job, exit }, &[])?;
            }
        }
    }
}

fn spawn(command: Command, output: OwnedFd) -> Result<u32, Exit> {
    let not_started = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Exit::NotFound,
        _ => Exit::NotStarted(error.to_string()),
    };
    let (program, arguments) = command.argv.split_first().ok_or(Exit::NotFound)?;
    let mut child = std::process::Command::new(program);
    child.args(arguments).env_clear().envs(&command.env).current_dir(&command.directory);
    child.stdin(Stdio::null()).stdout(output.try_clone().map_err(not_started)?).stderr(output);
    let prepare = move || {
        nix::unistd::setsid()?;
        SigSet::empty().thread_set_mask()?;
        // At the memory limit the kernel then kills a command, not the init or the broker. Until
        // the process is dumpable, its /proc files are real root's.
        nix::sys::prctl::set_dumpable(true)?;
        std::fs::write("/proc/self/oom_score_adj", "1000")?;
        identity::become_agent(command.unlocked).map_err(io::Error::other)
    };
    // SAFETY: the init has one thread, so no lock is held in the child and it may allocate.
    unsafe { child.pre_exec(prepare) };
    child.spawn().map(|child| child.id()).map_err(not_started)
}
