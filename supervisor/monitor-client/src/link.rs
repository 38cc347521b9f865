//! The connections to the monitor.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use monitor::request::{Failure, Id, Request};
use monitor::{Bounds, Server, Started};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use sandbox::{Error, channel};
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
    last_words: OnceLock<fn()>,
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
/// it returns why. Only with `confines` can it have sandboxes and jails started.
pub fn start(mut bounds: Bounds, confines: bool) -> Result<Option<Error>, Error> {
    let directory = std::env::current_dir().unwrap_or_default();
    bounds.cgroups = confines.then(crate::cgroups::find_cgroups).transpose()?;
    let cgroup_version = bounds.cgroups.as_ref().map(crate::cgroups::version_of);
    match monitor::start(bounds)? {
        Started::Unsplit(why) => Ok(Some(why)),
        Started::Supervisor { monitor, control } => {
            let idle: io::Result<Vec<_>> =
                (0..KEPT_CONNECTIONS).map(|_| connect(&control)).collect();
            let (idle, is_closed, monitor) = (idle?.into(), false.into(), monitor.into());
            LINK.get_or_init(|| Link {
                control,
                monitor,
                is_closed,
                last_words: OnceLock::new(),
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

/// From now on, this process exits with 1 if the monitor dies, and no call returns that as an error.
/// Otherwise a push that had gone through could be recorded as failed, and never be looked at again.
pub fn exit_with_monitor(last_words: fn()) {
    let Some(link) = LINK.get() else { return };
    link.last_words.get_or_init(|| last_words);
    std::thread::spawn(|| link.exit_if_dead(None));
}

fn connect(control: &UnixStream) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    channel::send(control, &(), &[theirs.as_fd()]).map(|()| ours)
}

impl Link {
    /// The monitor never writes to `control`, so that is readable only once it has closed.
    fn exit_if_dead(&self, patience: Option<&Timespec>) {
        let Some(last_words) = self.last_words.get() else { return };
        let closed =
            retry_on_intr(|| poll(&mut [PollFd::new(&self.control, PollFlags::IN)], patience));
        if closed == Ok(1) && !self.is_closed.load(Ordering::SeqCst) {
            static EXITING: Mutex<()> = Mutex::new(());
            let _first = lock(&EXITING);
            last_words();
            std::process::exit(1);
        }
    }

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
        let (result, descriptors) = exchange().map_err(|cause| {
            // A dying process closes its sockets one by one.
            self.exit_if_dead(Some(&Timespec { tv_sec: 1, tv_nsec: 0 }));
            io::Error::other(format!("cannot reach the monitor: {cause}"))
        })?;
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
