//! The connections to the monitor.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use monitor::request::{Failure, Id, Request};
use monitor::{Bounds, Server, Started};
use sandbox::{Cgroups, Error, channel};
use serde::de::DeserializeOwned;

/// Each takes a thread of the monitor. One attempt uses as many at once, and more are made as needed.
const KEPT_CONNECTIONS: usize = 3;

/// A process gives up root once, so it has one monitor or none.
static LINK: OnceLock<Link> = OnceLock::new();
static OWN_RIGHTS: LazyLock<Server> = LazyLock::new(Server::default);

pub(crate) type Reply<T> = io::Result<(T, Vec<OwnedFd>)>;

struct Link {
    /// New connections are sent on it, and the monitor ends when it closes.
    control: UnixStream,
    monitor: Mutex<Child>,
    is_closed: AtomicBool,
    /// Each carries one request at a time.
    idle: Mutex<Vec<UnixStream>>,
    /// The working directory before root was given up.
    directory: PathBuf,
    cgroup_version: Option<&'static str>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the monitor and gives up root, as [`monitor::start`] does. If the process stays root,
/// it returns why.
pub fn start(bounds: Bounds, confines: bool) -> Result<Option<Error>, Error> {
    let directory = std::env::current_dir().unwrap_or_default();
    match monitor::start(bounds, confines)? {
        Started::Unsplit(why) => Ok(Some(why)),
        Started::Supervisor { monitor, control, cgroups } => {
            let idle: io::Result<Vec<_>> =
                (0..KEPT_CONNECTIONS).map(|_| connect(&control)).collect();
            let (idle, is_closed, monitor) = (idle?.into(), false.into(), monitor.into());
            let cgroup_version = cgroups.as_ref().map(Cgroups::version);
            LINK.get_or_init(|| Link {
                control,
                monitor,
                is_closed,
                idle,
                directory,
                cgroup_version,
            });
            Ok(None)
        }
    }
}

/// Ends the monitor, if there is one, and returns when it has released all that it held.
pub fn finish() {
    if let Some(link) = LINK.get() {
        link.is_closed.store(true, Ordering::SeqCst);
        let _ = link.control.shutdown(Shutdown::Write);
        let _ = lock(&link.monitor).wait();
    }
}

/// Waits for the monitor to end, and says whether it did so unasked.
pub fn has_died() -> bool {
    LINK.get().is_some_and(|link| {
        let _ = (&link.control).read_to_end(&mut Vec::new());
        !link.is_closed.load(Ordering::SeqCst)
    })
}

fn connect(control: &UnixStream) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    channel::send(control, &(), &[theirs.as_fd()]).map(|()| ours)
}

impl Link {
    fn call<T: DeserializeOwned>(&self, request: &Request, passed: &[BorrowedFd<'_>]) -> Reply<T> {
        let exchange = || -> io::Result<(Result<T, Failure>, _)> {
            let socket = {
                let mut idle = lock(&self.idle);
                idle.pop().map_or_else(|| connect(&self.control), Ok)?
            };
            let reply =
                channel::send(&socket, request, passed).and_then(|()| channel::receive(&socket))?;
            let mut idle = lock(&self.idle);
            if idle.len() < KEPT_CONNECTIONS {
                idle.push(socket);
            }
            Ok(reply)
        };
        let (result, descriptors) = exchange()
            .map_err(|cause| io::Error::other(format!("cannot reach the monitor: {cause}")))?;
        Ok((result?, descriptors))
    }
}

/// Who carries a request out.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Route {
    /// The monitor, if there is one.
    Monitor,
    OwnRights,
}

impl Route {
    pub(crate) fn call<T: DeserializeOwned>(
        self,
        request: Request,
        passed: &[BorrowedFd<'_>],
    ) -> Reply<T> {
        if let (Self::Monitor, Some(link)) = (self, LINK.get()) {
            return link.call(&request, passed);
        }
        let copies =
            passed.iter().map(BorrowedFd::try_clone_to_owned).collect::<io::Result<_>>()?;
        let (value, descriptors) = OWN_RIGHTS.handle(request, copies)?;
        Ok((serde_json::from_value(value)?, descriptors))
    }

    /// For a request that answers with an id.
    pub(crate) fn make(self, request: Request, passed: &[BorrowedFd<'_>]) -> Reply<Handle> {
        self.call(request, passed).map(|(id, descriptors)| (Handle(id, self), descriptors))
    }
}

pub(crate) fn call<T: DeserializeOwned>(request: Request, passed: &[BorrowedFd<'_>]) -> Reply<T> {
    Route::Monitor.call(request, passed)
}

/// For a request with no descriptors either way.
pub(crate) fn ask<T: DeserializeOwned>(request: Request) -> io::Result<T> {
    call(request, &[]).map(|(value, _)| value)
}

pub(crate) fn only(mut descriptors: Vec<OwnedFd>) -> io::Result<OwnedFd> {
    descriptors.pop().ok_or_else(|| io::Error::other("the monitor sent no descriptor"))
}

/// A path as it was meant when the command was typed.
pub(crate) fn absolute(path: &Path) -> io::Result<PathBuf> {
    LINK.get().map_or_else(|| std::path::absolute(path), |link| Ok(link.directory.join(path)))
}

/// "v1" or "v2", if this process can have others confined.
pub fn cgroup_version() -> Option<&'static str> {
    LINK.get()?.cgroup_version
}

/// Removes the cgroups and staging repositories that dead runners left.
pub fn sweep() -> io::Result<()> {
    ask(Request::Sweep)
}

/// Dropping it returns when the monitor has let go.
#[derive(Debug)]
pub(crate) struct Handle(pub(crate) Id, pub(crate) Route);

impl Drop for Handle {
    fn drop(&mut self) {
        // It fails only if the monitor is gone.
        let _ = self.1.call::<()>(Request::Release(self.0), &[]);
    }
}

/// Has the monitor read the configuration again, and also allow what that names now.
pub fn reload() -> io::Result<()> {
    ask(Request::Reload)
}
