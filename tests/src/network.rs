//! Making the namespace.

use std::net::Ipv4Addr;
use std::process::Command;

use nix::sched::{CloneFlags, unshare};

/// The documentation range whose addresses are all local in the sealed network.
pub const RANGE: &str = "203.0.113.0/24";

/// The `n`th address of [`RANGE`].
pub fn address(n: u8) -> Ipv4Addr {
    Ipv4Addr::new(203, 0, 113, n)
}

/// Moves the calling thread to a new network namespace that has only loopback and [`RANGE`].
///
/// Threads and processes started afterwards inherit it, so call this before building a runtime.
pub fn enter() {
    unshare(CloneFlags::CLONE_NEWNET).expect("make a network namespace (the tests need root)");
    ip(&["link", "set", "lo", "up"]);
    ip(&["address", "add", "203.0.113.1/24", "dev", "lo"]);
}

fn ip(args: &[&str]) {
    let status = Command::new("ip").args(args).status().expect("run `ip` (install iproute2)");
    assert!(status.success(), "ip {args:?}: {status}");
}
