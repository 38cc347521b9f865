//! The init: starts commands, reaps orphans, and exits when the supervisor goes away.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{WaitOptions, wait};

use super::identity;
use crate::channel;
use crate::plan::{Command, Exit};
use crate::protocol::{Ended, Order};

/// Of the PID namespace, but for its init.
const EVERY_PROCESS: Pid = Pid::from_raw(-1);

/// With `as_root`, commands keep the ids and the capabilities of the init.
pub(super) fn serve(control: &UnixStream, as_root: bool) -> io::Result<()> {
    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal.thread_block()?;
    let children = SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC)?;
    let (mut jobs, mut terminating) = (HashMap::new(), false);
    loop {
        let mut ready =
            [PollFd::new(control, PollFlags::IN), PollFd::new(&children, PollFlags::IN)];
        retry_on_intr(|| poll(&mut ready, None))?;
        let [ordered, orphaned] = ready.map(|source| !source.revents().is_empty());
        if ordered {
            match channel::receive(control)? {
                (Order::Run { job, command }, streams) => match spawn(command, streams, as_root) {
                    Ok(pid) => drop(jobs.insert(pid, job)),
                    Err(exit) => channel::send(control, &Ended { job, exit }, &[])?,
                },
                (Order::Terminate { signals: false }, _) => terminating = true,
                (Order::Terminate { signals: true }, _) => {
                    terminating = true;
                    // A stopped process runs no handler. Both fail only if no process is left.
                    let _ = kill(EVERY_PROCESS, Signal::SIGTERM);
                    let _ = kill(EVERY_PROCESS, Signal::SIGCONT);
                }
            }
        }
        if orphaned {
            children.read_signal()?;
        }
        if !reap(control, &mut jobs)? && terminating {
            return Ok(());
        }
    }
}

/// Reports the commands that have ended. Returns whether any process is left.
fn reap(control: &UnixStream, jobs: &mut HashMap<u32, u32>) -> io::Result<bool> {
    loop {
        let (pid, status) = match wait(WaitOptions::NOHANG) {
            Ok(Some(ended)) => ended,
            none => return Ok(!matches!(none, Err(Errno::CHILD))),
        };
        let Some(job) = jobs.remove(&pid.as_raw_pid().cast_unsigned()) else { continue };
        let signal = status.terminating_signal().map(|signal| 128 + signal);
        let exit = Exit::Status(status.exit_status().or(signal).unwrap_or(-1));
        channel::send(control, &Ended { job, exit }, &[])?;
    }
}

fn spawn(command: Command, streams: Vec<OwnedFd>, as_root: bool) -> Result<u32, Exit> {
    let not_started = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Exit::NotFound,
        _ => Exit::NotStarted(error.to_string()),
    };
    let (program, arguments) = command.argv.split_first().ok_or(Exit::NotFound)?;
    let mut streams = streams.into_iter();
    let output = streams.next().ok_or(Exit::NotStarted("it was given no output".into()))?;
    let mut child = std::process::Command::new(program);
    child.args(arguments).env_clear().envs(&command.env).current_dir(&command.directory);
    child.stdin(streams.next().map_or_else(Stdio::null, Stdio::from));
    child.stdout(output.try_clone().map_err(not_started)?).stderr(output);
    let prepare = move || {
        nix::unistd::setsid()?;
        SigSet::empty().thread_set_mask()?;
        // At the memory limit the kernel then kills a command, not the init or the broker. Until
        // the process is dumpable, its /proc files are real root's.
        nix::sys::prctl::set_dumpable(true)?;
        std::fs::write("/proc/self/oom_score_adj", "1000")?;
        if as_root { Ok(()) } else { Ok(identity::become_agent(command.unlocked)?) }
    };
    // SAFETY: the init has one thread, so no lock is held in the child and it may allocate.
    unsafe { child.pre_exec(prepare) };
    child.spawn().map(|child| child.id()).map_err(not_started)
}
