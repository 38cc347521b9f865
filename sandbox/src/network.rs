//! A network namespace with loopback and nothing else.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddrV4};
use std::os::fd::{AsFd, BorrowedFd};

use nix::sched::{CloneFlags, setns, unshare};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use crate::error::{Result, Step};
use crate::{Redirect, sys};

/// The namespace. It lives as long as this value, a socket or a process in it.
#[derive(Debug)]
pub struct Network(File);

impl Network {
    /// Makes the namespace and brings its loopback up.
    pub fn new() -> Result<Self> {
        on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            let socket =
                |family| socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None);
            let ipv4 = socket(AddressFamily::INET)?;
            sys::raise_loopback(ipv4.as_fd())?;
            // With `AI_ADDRCONFIG`, glibc resolves nothing, not even `localhost`, in a family whose
            // only address is 127.0.0.1 or ::1. The second step fails on a host without IPv6.
            sys::add_to_loopback_v4(ipv4.as_fd(), Ipv4Addr::new(127, 0, 0, 2))?;
            if let Ok(ipv6) = socket(AddressFamily::INET6) {
                let _ = sys::add_to_loopback_v6(
                    ipv6.as_fd(),
                    Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1),
                );
            }
            // Loopback has no congestion, and a host's BBR would pace it with a timer for each packet.
            // Where /proc/sys is read-only the host's choice stays, which is only slower.
            let _ = std::fs::write("/proc/sys/net/ipv4/tcp_congestion_control", "reno");
            // As in a container, any user may listen on any port.
            let _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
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

    /// Gives `listener`, which is inside, the TCP connections to `from`'s port on every address of
    /// its /16. That port stays free for others to bind.
    pub fn redirect(&self, from: SocketAddrV4, listener: BorrowedFd<'_>) -> Result<Redirect> {
        Redirect::new(self.namespace(), from, listener).step("load a BPF sk_lookup program")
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
