//! A second init, for a container engine. It shares the sandbox's mounts, processes and cgroups, and
//! is root in the user namespace that owns the sandbox's network.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::{identity, init};
use crate::error::{Result, Step};
use crate::protocol::Built;
use crate::{Access, channel, seccomp};

/// Call it when the root is built. The second init sends its own [`Built`] on `control`.
pub(super) fn start_init([users, control]: [OwnedFd; 2], proc: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: the process has one thread, so no lock is held in the child.
    if unsafe { nix::unistd::fork() }.step("start the engine's init")?.is_parent() {
        return Ok(());
    }
    let control = UnixStream::from(control);
    let built: Built = identity::become_init(users.into(), proc, Access::Root)
        .and_then(|()| seccomp::confine_engine());
    if channel::send(&control, &built, &[]).is_ok() && built.is_ok() {
        let _ = init::serve(&control, true);
    }
    std::process::exit(0)
}
