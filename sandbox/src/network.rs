//! A network namespace with loopback and nothing else.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddrV4};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::sched::{CloneFlags, setns, unshare};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use crate::error::{Result, Step};
use crate::inside::identity::namespaces;
use crate::{Ids, redirect, sys};

/// With an engine, loopback also has this /16, since a container has a 127.0.0.0/8 of its own.
pub const ENGINE_RANGE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// The namespace. It lives as long as this value, a socket or a process in it.
#[derive(Debug)]
pub struct Network {
    namespace: File,
    /// The user namespace of a container engine, which owns it, and that namespace's map.
    engine: Option<(File, String)>,
}

impl Network {
    /// Makes the namespace and brings its loopback up. An engine with these ids may add to it.
    pub fn new(engine: Option<&Ids>) -> Result<Self> {
        on_own_thread(|| {
            let engine = engine.map(enter_engines).transpose()?;
            if engine.is_none() {
                unshare(CloneFlags::CLONE_NEWNET)?;
            }
            let routing =
                socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
            sys::raise_loopback(routing.as_fd())?;
            // With `AI_ADDRCONFIG`, glibc resolves nothing, not even `localhost`, in a family whose
            // only address is 127.0.0.1 or ::1. The second step fails on a host without IPv6.
            add_to_loopback(&routing, libc::AF_INET, &Ipv4Addr::new(127, 0, 0, 2).octets(), 32)?;
            if engine.is_some() {
                add_to_loopback(&routing, libc::AF_INET, &ENGINE_RANGE.octets(), 16)?;
            }
            let link_local = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);
            let _ = add_to_loopback(&routing, libc::AF_INET6, &link_local.octets(), 128);
            // Loopback has no congestion, and a host's BBR would pace it with a timer for each packet.
            // Where /proc/sys is read-only the host's choice stays, which is only slower.
            let _ = std::fs::write("/proc/sys/net/ipv4/tcp_congestion_control", "reno");
            // As in a container, any user may listen on any port.
            let _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
            File::open("/proc/thread-self/ns/net").map(|namespace| Self { namespace, engine })
        })
        .step("make a network namespace")
    }

    /// Runs `work` inside the namespace. The sockets and processes that it makes stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        on_own_thread(|| {
            setns(&self.namespace, CloneFlags::CLONE_NEWNET)?;
            work()
        })
    }

    /// Gives `listener`, which is inside, the TCP connections to `from`'s port on every address of
    /// its /16, until the descriptor that is returned closes. That port stays free for others.
    pub fn redirect(&self, from: SocketAddrV4, listener: BorrowedFd<'_>) -> Result<OwnedFd> {
        redirect::attach(self.namespace(), from, listener).step("load a BPF sk_lookup program")
    }

    pub(crate) fn namespace(&self) -> BorrowedFd<'_> {
        self.namespace.as_fd()
    }

    /// The user namespace of its engine, which must have these ids.
    pub(crate) fn engine(&self, ids: &Ids) -> Result<BorrowedFd<'_>> {
        let map = ids.engine_map()?;
        let engine = self.engine.as_ref().filter(|(_, own)| *own == map);
        Ok(engine.ok_or("it has none with these ids").step("use the network's engine")?.0.as_fd())
    }
}

fn enter_engines(ids: &Ids) -> io::Result<(File, String)> {
    let (proc, map, net) = (File::open("/proc")?, ids.engine_map()?, CloneFlags::CLONE_NEWNET);
    let [users, network] = namespaces(proc.as_fd(), &map, net, ["user", "net"])?;
    setns(network, net)?;
    Ok((users, map))
}

/// Sends `RTM_NEWADDR` for the loopback device, which is the first of every namespace.
fn add_to_loopback(routing: &OwnedFd, family: i32, address: &[u8], prefix: u8) -> io::Result<()> {
    let (size, flags) = (address.len(), libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE);
    let request = [
        // `nlmsghdr`: length, type, flags, sequence number and sender.
        &(28 + size as u32).to_ne_bytes()[..],
        &libc::RTM_NEWADDR.to_ne_bytes(),
        &(flags as u16).to_ne_bytes(),
        &[0; 8],
        // `ifaddrmsg`: family, prefix length, flags, scope and device.
        &[family as u8, prefix, 0, libc::RT_SCOPE_HOST],
        &1u32.to_ne_bytes(),
        // `rtattr`: length, type and the address.
        &(4 + size as u16).to_ne_bytes(),
        &libc::IFA_LOCAL.to_ne_bytes(),
        address,
    ];
    rustix::io::write(routing, &request.concat())?;
    // The answer's header is followed by the negative errno.
    let mut answer = [0; 20];
    rustix::io::read(routing, &mut answer)?;
    match i32::from_ne_bytes([answer[16], answer[17], answer[18], answer[19]]) {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(-errno)),
    }
}

/// A namespace or an id sticks to the thread that took it, so that thread is never used again.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
