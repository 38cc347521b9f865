//! Making the namespace.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use nix::mount::{MsFlags, mount};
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

/// Makes `name` resolve to `address` for the calling thread and all that it starts afterwards.
///
/// This is for programs that ask the system, such as git. It works by [`cover`].
pub fn add_host(folder: &Path, name: &str, address: Ipv4Addr) {
    let file = folder.join(format!("hosts-{name}"));
    let known = fs::read_to_string("/etc/hosts").expect("read /etc/hosts");
    fs::write(&file, format!("{address} {name}\n{known}")).unwrap();
    cover("/etc/hosts", &file);
}

/// Moves the calling thread to a private mount namespace, where `file` stands in for `path`.
pub fn cover(path: &str, file: &Path) {
    const NONE: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNS).expect("make a mount namespace (the tests need root)");
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).expect("stop propagation");
    mount(Some(file), path, NONE, MsFlags::MS_BIND, NONE).expect("cover the file");
}

pub(crate) fn ip(args: &[&str]) {
    let status = Command::new("ip").args(args).status().expect("run `ip` (install iproute2)");
    assert!(status.success(), "ip {args:?}: {status}");
}
