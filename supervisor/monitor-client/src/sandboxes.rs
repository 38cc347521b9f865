//! Running commands in a sandbox.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use monitor::request::Request;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use sandbox::protocol::{Ended, Order};
use sandbox::{Access, Command, Exit, Mount, Result, Role, Step, channel};

use crate::confine::{Disk, Group, Jail, Network};
use crate::link::{Route, only};

const REACH: &str = "reach the sandbox's init";

/// An init in namespaces of its own, which runs commands. Dropping it kills them all.
pub struct Sandbox {
    /// The root of each overlay. They stay readable when the processes are gone.
    overlays: Vec<OwnedFd>,
    process: Jail,
    /// How many commands were started. Whoever sends an order holds it.
    jobs: Mutex<u32>,
    /// The control socket of a second init, whose commands are a container engine's root.
    engine: Option<UnixStream>,
}

/// Names a command that was started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Job(u32);

impl Sandbox {
    /// If the network is for an engine it has one, unless its own commands are root.
    pub fn start(
        (group, network, disk): (&Group, &Network, &Disk),
        mounts: Vec<Mount>,
        access: Access,
    ) -> Result<Self> {
        let has_engine = network.has_engine() && access != Access::Root;
        let (engine, theirs) = has_engine.then(UnixStream::pair).transpose()?.unzip();
        let (group, network, disk) = (group.0.0, Some(network.id()), Some(disk.handle.0));
        let (role, reads_for) = (Role::Init, None);
        let start = Request::Start { role, group, network, disk, reads_for, mounts, access };
        let (handle, mut control) =
            Route::Monitor.make(start, theirs.as_ref().map(AsFd::as_fd).as_slice())?;
        drop(theirs);
        let overlays = control.split_off(1);
        let process = Jail::from_parts(handle, only(control)?);
        engine.iter().try_for_each(Jail::wait_until_confined)?;
        Ok(Self { overlays, process, jobs: 0.into(), engine })
    }

    pub fn overlay(&self, index: usize) -> Option<BorrowedFd<'_>> {
        self.overlays.get(index).map(AsFd::as_fd)
    }

    /// Starts a command. Its standard output and error both go to the pipe that is returned.
    /// Without an `input`, its standard input is empty.
    pub fn run(&self, command: Command, input: Option<OwnedFd>) -> Result<(Job, io::PipeReader)> {
        self.run_by(self.process.control(), command, input).step(REACH)
    }

    /// Waits for the next command to end, for at most `patience`. Fails once the init is dead.
    pub fn wait(&self, patience: Duration) -> Result<Option<(Job, Exit)>> {
        wait_on(self.process.control(), patience).step(REACH)
    }

    pub fn has_engine(&self) -> bool {
        self.engine.is_some()
    }

    /// As [`Self::run`], as the engine's root.
    pub fn run_in_engine(&self, command: Command) -> Result<(Job, io::PipeReader)> {
        self.run_by(self.engine()?, command, None).step(REACH)
    }

    /// As [`Self::wait`], for the engine's commands.
    pub fn wait_for_engine(&self, patience: Duration) -> Result<Option<(Job, Exit)>> {
        wait_on(self.engine()?, patience).step(REACH)
    }

    /// Sends SIGTERM to every process. The init exits after the last, so [`Sandbox::wait`] fails.
    pub fn terminate(&self) {
        let _sending = self.jobs.lock();
        let order = |init, signals| channel::send(init, &Order::Terminate { signals }, &[]).is_ok();
        // The engine's root has the agent's uid, so it can signal both, and nobody hears it twice.
        let is_done = self.engine.as_ref().is_some_and(|engine| order(engine, true));
        // This fails only if the init is dead, and then so are the others.
        order(self.process.control(), !is_done);
    }

    /// Returns when every process of the sandbox is dead. It must not be frozen.
    pub fn kill(&self) {
        self.process.kill();
    }

    fn engine(&self) -> Result<&UnixStream> {
        self.engine.as_ref().ok_or("the sandbox has none").step("reach the engine")
    }

    fn run_by(
        &self,
        init: &UnixStream,
        command: Command,
        input: Option<OwnedFd>,
    ) -> io::Result<(Job, io::PipeReader)> {
        let mut jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        *jobs += 1;
        let (output, writer) = io::pipe()?;
        // Opening /dev/stderr checks the pipe's mode.
        let writer = File::from(OwnedFd::from(writer));
        writer.set_permissions(Permissions::from_mode(0o666))?;
        let streams: Vec<_> =
            [writer.as_fd()].into_iter().chain(input.as_ref().map(AsFd::as_fd)).collect();
        channel::send(init, &Order::Run { job: *jobs, command }, &streams)?;
        Ok((Job(*jobs), output))
    }
}

fn wait_on(init: &UnixStream, patience: Duration) -> io::Result<Option<(Job, Exit)>> {
    let timeout = Timespec::try_from(patience).ok();
    let mut control = [PollFd::new(init, PollFlags::IN)];
    if retry_on_intr(|| poll(&mut control, timeout.as_ref()))? == 0 {
        return Ok(None);
    }
    channel::receive(init).map(|(Ended { job, exit }, _)| Some((Job(job), exit)))
}
