//! Handles on confined processes, and on what they are confined by.

use std::fs::File;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Once, OnceLock};

use monitor::Endpoint;
use monitor::request::{Folder, Id, Request, Usage};
use rustix::fs::fstatvfs;
use sandbox::protocol::Built;
use sandbox::{Access, Error, Limits, Mount, Role, channel};

use crate::link::{Handle, Route, ask, call, only};

type Result<T> = std::result::Result<T, Error>;

/// A range of host uids and a cgroup.
pub struct Group(pub(crate) Handle);

/// Keeps every process of a sandbox stopped until it is dropped.
pub struct Frozen(#[expect(dead_code, reason = "it is only dropped")] Handle);

impl Group {
    /// A process for each of `roles` starts to load at once, so that it starts sooner.
    pub fn new(limits: Limits, roles: &[Role]) -> Result<Self> {
        Self::with_ids(limits, roles, false)
    }

    /// Wide ids have room for every user of an image.
    pub fn with_ids(limits: Limits, roles: &[Role], has_wide_ids: bool) -> Result<Self> {
        let group = Request::Group { limits, roles: roles.into(), has_wide_ids };
        Ok(Self(Route::Monitor.make(group, &[])?.0))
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
pub struct Network {
    handle: Handle,
    has_engine: bool,
}

impl Network {
    /// A container engine with the wide ids of `engine` can add bridges and rules to it.
    pub fn new(engine: Option<&Group>) -> Result<Self> {
        let (handle, _) = Route::Monitor.make(Request::Network(engine.map(|it| it.0.0)), &[])?;
        Ok(Self { handle, has_engine: engine.is_some() })
    }

    pub fn has_engine(&self) -> bool {
        self.has_engine
    }

    pub fn id(&self) -> Id {
        self.handle.0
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
    pub(crate) handle: Handle,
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
        let (group, access) = (group.0.0, Access::Usual);
        let start = Request::Start { role, group, network, disk: None, reads_for, mounts, access };
        let (handle, control) = Route::Monitor.make(start, descriptors)?;
        Ok(Self::from_parts(handle, only(control)?))
    }

    pub(crate) fn from_parts(handle: Handle, control: OwnedFd) -> Self {
        Self { handle, control: control.into(), killed: Once::new() }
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
