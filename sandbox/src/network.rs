//! A network namespace with loopback and nothing else.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;

use nix::sched::{CloneFlags, setns, unshare};

use crate::error::{Result, Step};
use crate::sys;

/// The namespace. It lives as long as this value, a socket or a process in it.
#[derive(Debug)]
pub struct Network(File);

impl Network {
    /// Makes the namespace and brings its loopback up.
    pub fn new() -> Result<Self> {
        on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            sys::raise_loopback(UnixDatagram::unbound()?.as_fd())?;
            File::open("/proc/thread-self/ns/net").map(Self)
        })
        .step("make a network namespace")
    }

    /// Runs `bind` inside the namespace. The sockets that it makes stay there, wherever they go.
    pub fn bind<T: Send>(&self, bind: impl FnOnce() -> io::Result<T> + Send) -> Result<T> {
        on_own_thread(|| {
            setns(&self.0, CloneFlags::CLONE_NEWNET)?;
            bind()
        })
        .step("listen inside the sandbox")
    }

    pub(crate) fn namespace(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A namespace sticks to the thread that entered it, so that thread must never be used again.
pub(crate) fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
