//! Users and capabilities.
//!
//! The user namespace is made last and owns none of the others, so a capability held in it gives
//! no power over the sandbox's mounts, network or processes. A container engine has a second one,
//! which owns the network namespace.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;

use caps::{CapSet, Capability, CapsHashSet};
use nix::sched::{CloneFlags, setns};
use nix::sys::prctl;
use nix::unistd::{Gid, Uid, setgroups, setresgid, setresuid};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat, openat2};

use crate::error::{Result, Step};
use crate::{AGENT_ID, Access, sys};

/// Enough to write, replace and delete files that id 0 owns.
const UNLOCKED: [Capability; 2] = [Capability::CAP_DAC_OVERRIDE, Capability::CAP_FOWNER];
/// What the init needs to start a command, and to signal it.
const SPAWNING: [Capability; 4] =
    [Capability::CAP_SETUID, Capability::CAP_SETGID, Capability::CAP_SETPCAP, Capability::CAP_KILL];

/// The kinds of namespace, and how many of each a sandbox that may make any can have. They count
/// against root's allowance on the host.
const NESTED: [&str; 8] = ["cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"];
const MAX_NESTED: &str = "512";

/// Makes a user namespace with this map, and those of `flags` in it. Returns the ones that are
/// `wanted`. `proc` shows our PID namespace.
pub(crate) fn namespaces<const N: usize>(
    proc: BorrowedFd<'_>,
    map: &str,
    flags: CloneFlags,
    wanted: [&str; N],
) -> Result<[File; N]> {
    let open = |holder| -> io::Result<_> {
        set(proc, &format!("{holder}/uid_map"), map)?;
        set(proc, &format!("{holder}/gid_map"), map)?;
        let open =
            |name| openat(proc, format!("{holder}/ns/{name}"), OFlags::CLOEXEC, Mode::empty());
        let all: Vec<_> = wanted.into_iter().flat_map(open).map(File::from).collect();
        all.try_into().map_err(|_| io::Error::last_os_error())
    };
    let made = sys::with_new_user_namespace(flags.bits(), open);
    made.step("make a user namespace")?.step("map the user namespace")
}

pub(super) fn user_namespace(proc: BorrowedFd<'_>, map: &str) -> Result<File> {
    namespaces(proc, map, CloneFlags::empty(), ["user"]).map(|[users]| users)
}

/// Writes a file of `proc` itself, and none that a mount has put in its place.
fn set(proc: BorrowedFd<'_>, path: &str, value: &str) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    File::from(openat2(proc, path, flags, Mode::empty(), ResolveFlags::NO_XDEV)?)
        .write_all(value.as_bytes())
}

/// Leaves real root for id 0 of the namespace.
pub(super) fn become_init(users: File, proc: BorrowedFd<'_>, access: Access) -> Result<()> {
    setns(users, CloneFlags::CLONE_NEWUSER).step("enter the user namespace")?;
    let limit = |kind, most| set(proc, &format!("sys/user/max_{kind}_namespaces"), most);
    match access {
        // The seccomp filter refuses nested namespaces too.
        Access::Usual => limit("user", "0"),
        _ => NESTED.into_iter().try_for_each(|kind| match limit(kind, MAX_NESTED) {
            Err(absent) if absent.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }),
    }
    .step("limit nested namespaces")?;
    set_ids(0)?;
    if access == Access::Root {
        // With it, root could raise those limits.
        sys::drop_bounding_capability(Capability::CAP_SYS_RESOURCE.index()).step("limit root")?;
    } else {
        hold_only(&UNLOCKED.into_iter().chain(SPAWNING).collect())?;
    }
    prctl::set_dumpable(false).step("hide the init's memory")
}

/// Leaves real root for id 0 of the namespace, which may then either read another sandbox's files,
/// or give its own to the agent.
pub(super) fn become_jail(users: File, reads_only: bool) -> Result<()> {
    setns(users, CloneFlags::CLONE_NEWUSER).step("enter the user namespace")?;
    let kept = match reads_only {
        true => [Capability::CAP_DAC_READ_SEARCH].into(),
        false => UNLOCKED.into_iter().chain([Capability::CAP_CHOWN]).collect(),
    };
    become_user(0, &kept)
}

/// Leaves real root for a host uid that owns nothing.
pub(super) fn become_helper(id: u32) -> Result<()> {
    become_user(id, &CapsHashSet::new())?;
    prctl::set_dumpable(false).step("hide the helper's memory")
}

/// Turns a child of the init into the agent's user.
pub(super) fn become_agent(unlocked: bool) -> Result<()> {
    let kept = UNLOCKED.into_iter().filter(|_| unlocked).collect();
    become_user(AGENT_ID, &kept)?;
    caps::set(None, CapSet::Inheritable, &kept)
        .and_then(|()| kept.iter().try_for_each(|&cap| caps::raise(None, CapSet::Ambient, cap)))
        .step("pass on capabilities")
}

fn become_user(id: u32, kept: &CapsHashSet) -> Result<()> {
    // By number, until the kernel knows no more: it may be newer than any list of names.
    for number in (0..64).filter(|&number| !kept.iter().any(|cap| cap.index() == number)) {
        if !sys::drop_bounding_capability(number).step("empty the bounding set")? {
            break;
        }
    }
    prctl::set_keepcaps(true).step("keep capabilities")?;
    set_ids(id)?;
    hold_only(kept)
}

fn set_ids(id: u32) -> Result<()> {
    let (uid, gid) = (Uid::from_raw(id), Gid::from_raw(id));
    setgroups(&[])
        .and_then(|()| setresgid(gid, gid, gid))
        .and_then(|()| setresuid(uid, uid, uid))
        .step(format_args!("become uid {id}"))
}

fn hold_only(kept: &CapsHashSet) -> Result<()> {
    caps::clear(None, CapSet::Inheritable)
        .and_then(|()| caps::set(None, CapSet::Effective, kept))
        .and_then(|()| caps::set(None, CapSet::Permitted, kept))
        .step("drop capabilities")
}
