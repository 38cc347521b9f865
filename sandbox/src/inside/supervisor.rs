//! From the process that root started to the supervisor, which has no privilege.
//!
//! The state directory stays root's on disk. In the supervisor's own mount namespace, an idmapped
//! mount shows root's files there as the supervisor's. So no account has to exist, no file changes
//! its owner, and no other process of the host gains a way in.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOEXEC, MOUNT_ATTR_NOSUID};
use nix::sched::{CloneFlags, unshare};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, mount, mount_change, move_mount,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{identity, root};
use crate::disk::TEMPLATES;
use crate::error::{Error, Result, Step};
use crate::{AGENT_ID, Ids, seccomp};

/// Why this process is not the supervisor.
pub enum Unconfined {
    /// It was never done here, and cannot be, as in an unprivileged container. The process is root.
    Unsupported(Error),
    Failed(Error),
}

/// Gives up root for the first id of `ids`. `state` has no link in its path, and
/// `read_only` are names in it.
pub fn become_supervisor(
    ids: &Ids,
    state: &Path,
    read_only: &[OsString],
) -> std::result::Result<(), Unconfined> {
    let view = || -> Result<_> {
        unshare(CloneFlags::CLONE_NEWNS).step("make a mount namespace")?;
        mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
            .step("keep its mounts from the host")?;
        let proc = File::open("/proc").step("open /proc")?;
        // A file whose group is not mapped could not be written.
        let others = format!("{0} {0} {1}", AGENT_ID + 1, Ids::FIRST - AGENT_ID - 1);
        let users = identity::user_namespace(proc.as_fd(), &(ids.map(0) + &others))?;
        let flags = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;
        File::open(state).and_then(|state| root::copy_tree(state, flags, Some(users.as_fd()))).step(
            format_args!(
                "show {} with its owners mapped (it takes a state_dir on ext4, XFS or Btrfs)",
                state.display()
            ),
        )
    };
    // Namespaces, capabilities and filters are each thread's own.
    if fs::read_dir("/proc/self/task").map(Iterator::count).ok() != Some(1) {
        return Err(Unconfined::Failed(Error("cannot give up root beside other threads".into())));
    }
    // Root must never open files that a supervisor may have written.
    let mark = state.join(TEMPLATES).join("supervised");
    let view =
        view().map_err(if mark.exists() { Unconfined::Failed } else { Unconfined::Unsupported })?;
    let protect = |name: &OsString| {
        let at = state.join(name);
        let found = rustix::fs::open(
            &at,
            OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        let copy = root::copy_tree(found, root::READ_ONLY, None)?;
        Ok(move_mount(copy, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    };
    let confine = || {
        File::options().create(true).append(true).open(&mark).step("mark the state directory")?;
        rustix::process::umask(Mode::from_raw_mode(0o022));
        make_reachable(state)
            .and_then(|()| root::attach(view.as_fd(), state))
            .and_then(|()| root::cover(&state.join(TEMPLATES)))
            .and_then(|()| read_only.iter().try_for_each(protect))
            .and_then(|()| std::env::set_current_dir("/"))
            .step("mount the state directory")?;
        // Root was exempt from it.
        let maximum = getrlimit(Resource::Nproc).maximum;
        setrlimit(Resource::Nproc, Rlimit { current: maximum, maximum })
            .step("raise the limit on threads")?;
        identity::become_helper(ids.base())?;
        seccomp::confine_supervisor()
    };
    confine().map_err(Unconfined::Failed)
}

/// Replaces a folder above `state` that others cannot enter with one that holds just that path.
fn make_reachable(state: &Path) -> std::io::Result<()> {
    let is_closed = |folder: &&Path| folder.metadata().is_ok_and(|found| found.mode() & 0o001 == 0);
    let Some(closed) = state.ancestors().skip(1).filter(is_closed).last() else { return Ok(()) };
    mount("tmpfs", closed, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?;
    fs::create_dir_all(state)
}
