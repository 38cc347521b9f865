//! Handles on confined processes, and on what they are confined by.

use std::fs::{File, Permissions};
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, Once, OnceLock, PoisonError};
use std::time::Duration;

use monitor::Endpoint;
use monitor::request::{Folder, Id, Request, Usage};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::fstatvfs;
use rustix::io::retry_on_intr;
use sandbox::protocol::{Built, Ended, Order};
use sandbox::{Command, Error, Exit, Limits, Mount, Role, channel};

use crate::link::{Handle, Route, ask, call, only};

type Result<T> = std::result::Result<T, Error>;

/// A range of host uids and a cgroup.
pub struct Group(Handle);

/// Keeps every process of a sandbox stopped until it is dropped.
pub struct Frozen(#[expect(dead_code, reason = "it is only dropped")] Handle);

impl Group {
    /// A process for each of `roles` starts to load at once, so that it starts sooner.
    pub fn new(limits: Limits, roles: &[Role]) -> Result<Self> {
        Ok(Self(Route::Monitor.make(Request::Group { limits, roles: roles.into() }, &[])?.0))
    }

    /// Without a monitor to ask, no limit is known to have been met.
    pub fn usage(&self) -> Usage {
        ask(Request::Usage(self.0.0)).unwrap_or_default()
    }

    pub fn freeze(&self) -> Result<Frozen> {
        Ok(Frozen(Route::Monitor.make(Request::Freeze(self.0.0), &[])?.0))
    }
}

/// A network namespace with loopback and nothing else.
pub struct Network(Handle);

impl Network {
    pub fn new() -> Result<Self> {
        Ok(Self(Route::Monitor.make(Request::Network, &[])?.0))
    }

    pub fn id(&self) -> Id {
        self.0.0
    }

    /// A socket for each endpoint. They stay in the namespace, wherever they go.
    pub fn sockets(&self, endpoints: Vec<Endpoint>) -> io::Result<Vec<OwnedFd>> {
        call(Request::Sockets { network: self.id(), endpoints }, &[]).map(|((), sockets)| sockets)
    }

    /// Gives `listener` the TCP connections to `from`'s port on every address of its /16, until the
    /// descriptor that is returned closes. That port stays free for others to bind.
    pub fn redirect(&self, from: SocketAddrV4, listener: BorrowedFd<'_>) -> Result<OwnedFd> {
        Ok(only(call::<()>(Request::Redirect { network: self.id(), from }, &[listener])?.1)?)
    }
}

/// A file on the file system that holds every disk's image.
static BENEATH: OnceLock<OwnedFd> = OnceLock::new();

/// A scratch disk. Dropping it discards its contents.
pub struct Disk {
    root: OwnedFd,
    peak: AtomicU64,
    handle: Handle,
}

impl Disk {
    pub fn new(bytes: u64) -> Result<Self> {
        let (handle, mut root) = Route::Monitor.make(Request::Disk { bytes }, &[])?;
        let _ = BENEATH.set(only(root.split_off(1))?);
        Ok(Self { root: only(root)?, peak: 0.into(), handle })
    }

    /// Makes a folder at the top of the disk, where no sandbox can write.
    pub fn folder(&self, group: &Group, name: &str, kind: Folder) -> io::Result<File> {
        let (disk, group, name) = (self.handle.0, group.0.0, name.into());
        only(call::<()>(Request::Folder { disk, group, name, kind }, &[])?.1).map(File::from)
    }

    /// Whether less than a mebibyte, or no inode, is left.
    pub fn is_full(&self) -> bool {
        fstatvfs(&self.root)
            .is_ok_and(|free| free.f_bavail * free.f_frsize < 1 << 20 || free.f_favail == 0)
    }

    /// Bytes left on the file system that holds its image.
    pub fn free_beneath(&self) -> u64 {
        BENEATH
            .get()
            .and_then(|it| fstatvfs(it).ok())
            .map_or(0, |host| host.f_bavail * host.f_frsize)
    }

    /// Bytes written to it.
    pub fn used(&self) -> u64 {
        let used =
            fstatvfs(&self.root).map_or(0, |disk| (disk.f_blocks - disk.f_bfree) * disk.f_frsize);
        self.peak.fetch_max(used, Ordering::Relaxed);
        used
    }

    /// The most that [`Self::used`] has found, which it looks at once more.
    pub fn peak(&self) -> u64 {
        self.used().max(self.peak.load(Ordering::Relaxed))
    }
}

/// A helper or a jail: a process with a uid of its own, a filter, and only the listed files.
/// Dropping it kills it.
pub struct Jail {
    handle: Handle,
    control: UnixStream,
    killed: Once,
}

impl Jail {
    /// It returns at once, and [`Self::wait_until_confined`] must come before any other reading.
    ///
    /// Without a `network`, a helper keeps the host's. With `reads_for`, a jail can read every file
    /// of that group's sandbox which `descriptors` lead to.
    pub fn start(
        role: Role,
        group: &Group,
        (network, reads_for): (Option<&Network>, Option<&Group>),
        mounts: Vec<Mount>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<Self> {
        let (network, reads_for) = (network.map(Network::id), reads_for.map(|guest| guest.0.0));
        let start =
            Request::Start { role, group: group.0.0, network, disk: None, reads_for, mounts };
        let (handle, control) = Route::Monitor.make(start, descriptors)?;
        Ok(Self { handle, control: only(control)?.into(), killed: Once::new() })
    }

    pub fn wait_until_confined(control: &UnixStream) -> Result<()> {
        let failed = |cause| io::Error::other(format!("cannot confine a process: {cause}"));
        channel::receive::<Built>(control).map_err(failed)?.0
    }

    /// The supervisor's end of the control socket.
    pub fn control(&self) -> &UnixStream {
        &self.control
    }

    /// Returns when all its processes are dead.
    pub fn kill(&self) {
        self.killed.call_once(|| {
            // If the monitor is gone, the process ends when it finds its socket closed.
            if ask::<()>(Request::Kill(self.handle.0)).is_err() {
                let _ = self.control.shutdown(std::net::Shutdown::Both);
            }
        });
    }
}

/// An init in namespaces of its own, which runs commands. Dropping it kills them all.
pub struct Sandbox {
    /// The root of each overlay. They stay readable when the processes are gone.
    overlays: Vec<OwnedFd>,
    init: Jail,
    /// How many commands were started. Whoever sends an order holds it.
    jobs: Mutex<u32>,
}

/// Names a command that was started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Job(u32);

impl Sandbox {
    pub fn start(
        group: &Group,
        network: &Network,
        disk: &Disk,
        mounts: Vec<Mount>,
    ) -> Result<Self> {
        let (group, network, disk) = (group.0.0, Some(network.id()), Some(disk.handle.0));
        let start =
            Request::Start { role: Role::Init, group, network, disk, reads_for: None, mounts };
        let (handle, mut control) = Route::Monitor.make(start, &[])?;
        let overlays = control.split_off(1);
        Ok(Self {
            overlays,
            init: Jail { handle, control: only(control)?.into(), killed: Once::new() },
            jobs: 0.into(),
        })
    }

    pub fn overlay(&self, index: usize) -> Option<BorrowedFd<'_>> {
        self.overlays.get(index).map(AsFd::as_fd)
    }

    /// Starts a command. Its standard output and error both go to the pipe that is returned.
    /// Without an `input`, its standard input is empty.
    pub fn run(&self, command: Command, input: Option<OwnedFd>) -> Result<(Job, io::PipeReader)> {
        let mut jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        *jobs += 1;
        let job = *jobs;
        let start = || {
            let (output, writer) = io::pipe()?;
            // Opening /dev/stderr checks the pipe's mode.
            let writer = File::from(OwnedFd::from(writer));
            writer.set_permissions(Permissions::from_mode(0o666))?;
            let streams: Vec<_> =
                [writer.as_fd()].into_iter().chain(input.as_ref().map(AsFd::as_fd)).collect();
            channel::send(&self.init.control, &Order::Run { job, command }, &streams)?;
            Ok((Job(job), output))
        };
        start().map_err(|cause| out_of_reach(&cause))
    }

    /// Waits for the next command to end, for at most `patience`. Fails once the init is dead.
    pub fn wait(&self, patience: Duration) -> Result<Option<(Job, Exit)>> {
        let timeout = Timespec::try_from(patience).ok();
        let mut control = [PollFd::new(&self.init.control, PollFlags::IN)];
        if retry_on_intr(|| poll(&mut control, timeout.as_ref())).map_err(io::Error::from)? == 0 {
            return Ok(None);
        }
        let ended = channel::receive(&self.init.control).map_err(|cause| out_of_reach(&cause));
        ended.map(|(Ended { job, exit }, _)| Some((Job(job), exit)))
    }

    /// Sends SIGTERM to every process. The init exits after the last, so [`Sandbox::wait`] fails.
    pub fn terminate(&self) {
        let _sending = self.jobs.lock();
        // This fails only if the init is dead, and then so are the others.
        let _ = channel::send(&self.init.control, &Order::Terminate, &[]);
    }

    /// Returns when every process of the sandbox is dead. It must not be frozen.
    pub fn kill(&self) {
        self.init.kill();
    }
}

fn out_of_reach(cause: &io::Error) -> Error {
    io::Error::other(format!("cannot reach the sandbox's init: {cause}")).into()
}
