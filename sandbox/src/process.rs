//! Root's handles on confined processes.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use nix::sched::{CloneFlags, unshare};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use crate::cgroup::{Cgroup, Member};
use crate::error::{Result, Step};
use crate::network::on_own_thread;
use crate::plan::{Command, Exit, Mount};
use crate::protocol::{Build, Built, Ended, Order};
use crate::{Disk, Ids, Network, channel};

/// The first argument with which the binary must call [`init_main`](crate::init_main).
pub const INIT_ROLE: &str = "__init";
/// Likewise for [`thaw_main`](crate::thaw_main).
pub const THAW_ROLE: &str = "__thaw";

/// What a confined process belongs to.
#[derive(Clone, Copy)]
pub struct Confinement<'a> {
    /// Its host uids.
    pub ids: &'a Ids,
    /// Its limits.
    pub cgroup: &'a Cgroup,
}

/// Keeps every process of a sandbox stopped until it is dropped.
pub struct Frozen<'a> {
    cgroup: &'a Cgroup,
    /// A frozen init cannot notice that root is gone, and on cgroup v1 not even be killed.
    _thawing: (Jail, Ids),
}

impl Cgroup {
    pub fn freeze(&self) -> Result<Frozen<'_>> {
        let (ids, (file, word)) = (Ids::lease()?, self.freezer(false));
        let state = File::options()
            .write(true)
            .open(&file)
            .step(format_args!("open {}", file.display()))?;
        let frozen = Frozen { cgroup: self, _thawing: (Jail::thawing(&ids, &state, word)?, ids) };
        self.set_frozen(true).map(|()| frozen)
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        // This fails only if the group is gone, and its processes with it.
        let _ = self.cgroup.set_frozen(false);
    }
}

/// A process that waits to become a sandbox's init. It loads the binary while its caller goes on.
pub struct Init(Process);

impl Init {
    pub fn spawn() -> Result<Self> {
        Process::spawn(INIT_ROLE).map(Self)
    }
}

/// An init in namespaces of its own, which runs commands. Dropping it kills them all.
pub struct Sandbox {
    process: Process,
    agent: u32,
    jobs: AtomicU32,
}

/// Names a command that was started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Job(u32);

impl Sandbox {
    /// Builds the sandbox. Also returns the root of each overlay, which stays readable afterwards.
    pub fn start(
        Init(process): Init,
        within: Confinement<'_>,
        network: &Network,
        disk: &Disk,
        mounts: Vec<Mount>,
    ) -> Result<(Self, Vec<OwnedFd>)> {
        let build = Build {
            host_id: within.ids.base(),
            reads_for: None,
            cgroups: within.cgroup.join_files(Member::Sandbox),
            cgroup_views: within.cgroup.views(),
            cpus: within.cgroup.affinity.cpus.clone(),
            joins_network: true,
            disk: Some(disk.device().to_owned()),
            mounts,
        };
        let overlays = process.build(&build, &[network.namespace()])?;
        Ok((Self { process, agent: within.ids.agent(), jobs: AtomicU32::new(0) }, overlays))
    }

    /// Starts a command. Its standard output and error both go to the pipe that is returned.
    pub fn run(&self, command: Command) -> Result<(Job, io::PipeReader)> {
        let (output, writer) = io::pipe().step("make an output pipe")?;
        // Opening /dev/stderr checks the pipe's owner.
        std::os::unix::fs::fchown(&writer, Some(self.agent), None).step("hand over the pipe")?;
        let job = self.jobs.fetch_add(1, Ordering::Relaxed);
        channel::send(&self.process.control, &Order::Run { job, command }, &[writer.as_fd()])
            .step("reach the sandbox's init")?;
        Ok((Job(job), output))
    }

    /// Waits for the next command to end, for at most `patience`. Fails once the init is dead.
    pub fn wait(&self, patience: Option<Duration>) -> Result<Option<(Job, Exit)>> {
        let step = "hear from the sandbox's init";
        let timeout = patience.map(Timespec::try_from).transpose().step(step)?;
        let mut control = [PollFd::new(&self.process.control, PollFlags::IN)];
        if retry_on_intr(|| poll(&mut control, timeout.as_ref())).step(step)? == 0 {
            return Ok(None);
        }
        let (Ended { job, exit }, _) = channel::receive(&self.process.control).step(step)?;
        Ok(Some((Job(job), exit)))
    }

    /// Sends SIGTERM to every process. The init exits after the last, so [`Sandbox::wait`] fails.
    pub fn terminate(&self) {
        // This fails only if the init is dead, and then so are the others.
        let _ = channel::send(&self.process.control, &Order::Terminate, &[]);
    }

    /// Returns when every process of the sandbox is dead. It must not be frozen.
    pub fn kill(&self) {
        self.process.kill();
    }
}

/// A helper with a uid of its own, no privilege on the host, a filter and only the listed files.
pub struct Jail(Process);

impl Jail {
    /// Starts the binary as `role`, which must call [`enter_jail`](crate::enter_jail) and gets
    /// `descriptors` from it. Without a `network` it keeps the caller's.
    pub fn start(
        role: &str,
        within: Confinement<'_>,
        network: Option<&Network>,
        mounts: Vec<Mount>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<Self> {
        let build = Build {
            host_id: within.ids.helper(),
            cgroups: within.cgroup.join_files(Member::Helper),
            joins_network: network.is_some(),
            mounts,
            ..Build::default()
        };
        Self::build(
            role,
            &build,
            &[network.map(Network::namespace).as_slice(), descriptors].concat(),
        )
    }

    /// Starts the binary as `role`, which must call [`enter_file_jail`](crate::enter_file_jail).
    ///
    /// It has no network, may run programs, and owns what root does in each [`Mount::Shared`]. With
    /// `reads_for`, it can read every file of that sandbox which `descriptors` lead to.
    pub fn for_files(
        role: &str,
        within: Confinement<'_>,
        reads_for: Option<&Ids>,
        mounts: Vec<Mount>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<Self> {
        let build = Build {
            host_id: within.ids.base(),
            reads_for: reads_for.map(Ids::base),
            cgroups: within.cgroup.join_files(Member::Helper),
            mounts,
            ..Build::default()
        };
        Self::build(role, &build, descriptors)
    }

    /// Starts a process that writes `word` to `state` if this one dies before it has killed it.
    pub(crate) fn thawing(ids: &Ids, state: &File, word: &str) -> Result<Self> {
        let build = Build { host_id: ids.helper(), ..Build::default() };
        let jail = Self::build(THAW_ROLE, &build, &[state.as_fd()])?;
        jail.control().write_all(word.as_bytes()).step("reach the process that would thaw")?;
        Ok(jail)
    }

    fn build(role: &str, build: &Build, descriptors: &[BorrowedFd<'_>]) -> Result<Self> {
        let process = Process::spawn(role)?;
        process.build(build, descriptors).map(|_| Self(process))
    }

    /// Root's end of the control socket.
    pub fn control(&self) -> &UnixStream {
        &self.0.control
    }

    /// Returns when the helper is dead.
    pub fn kill(&self) {
        self.0.kill();
    }
}

/// This binary as the first process of a PID namespace, with a control socket as standard input.
struct Process {
    child: Mutex<Child>,
    control: UnixStream,
}

impl Process {
    fn spawn(role: &str) -> Result<Self> {
        let (control, theirs) = UnixStream::pair().step("make a control socket")?;
        let child = on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWPID)?;
            std::process::Command::new("/proc/self/exe")
                .arg0("runnerd")
                .arg(role)
                .env_clear()
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
        })
        .step("start a process in a new PID namespace")?;
        Ok(Self { child: Mutex::new(child), control })
    }

    /// Returns the roots of the overlays.
    fn build(&self, build: &Build, descriptors: &[BorrowedFd<'_>]) -> Result<Vec<OwnedFd>> {
        let (built, overlays) = channel::send(&self.control, build, descriptors)
            .and_then(|()| channel::receive::<Built>(&self.control))
            .step("build the sandbox")?;
        built.map(|()| overlays)
    }

    /// The kernel lets the first process of a namespace be reaped only after all the others.
    fn kill(&self) {
        let mut child = self.child.lock().unwrap_or_else(PoisonError::into_inner);
        // Both fail only for a child that is already gone.
        let _ = child.kill();
        let _ = child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
