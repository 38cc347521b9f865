//! Finding what a mount shows. The supervisor names it, and must gain no access by doing so.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use nix::unistd::{Gid, Uid, setfsgid, setfsuid, setgroups};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use crate::disk::TOP;
use crate::plan::Sources;

/// The folders of the state directory that hold files for sandboxes and jails.
const IN_STATE: [&str; 4] = ["cache", "doctor", "images", "services"];

fn locate(path: &Path, resolve: ResolveFlags) -> io::Result<OwnedFd> {
    Ok(openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve)?)
}

fn is_plain(relative: &Path) -> bool {
    relative.components().all(|part| matches!(part, Component::Normal(_)))
}

fn refuse<T>(why: &str) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::PermissionDenied, why))
}

impl Sources {
    /// Whether a path is spelled as one in those folders of the state directory.
    pub fn is_in_state(&self, path: &Path) -> bool {
        path.strip_prefix(&self.state).is_ok_and(|rest| {
            is_plain(rest)
                && rest.iter().next().is_some_and(|top| IN_STATE.iter().any(|name| top == *name))
        })
    }

    pub(super) fn in_state(&self, path: &Path) -> io::Result<OwnedFd> {
        match self.is_in_state(path) {
            true => locate(path, ResolveFlags::NO_SYMLINKS),
            false => refuse("it is not in the state directory"),
        }
    }

    /// `stranger` is an id that owns nothing on the host.
    pub(super) fn on_host(&self, path: &Path, stranger: u32) -> io::Result<OwnedFd> {
        if path.starts_with(&self.state) {
            return self.in_state(path);
        }
        if !path.is_absolute() {
            return refuse("it is not an absolute path");
        }
        // With another uid for files, root keeps no capability that overrides their modes.
        setgroups(&[])?;
        let (group, user) = (setfsgid(Gid::from_raw(stranger)), setfsuid(Uid::from_raw(stranger)));
        let public = locate(path, ResolveFlags::NO_MAGICLINKS);
        if (setfsuid(user).as_raw(), setfsgid(group).as_raw()) != (stranger, stranger) {
            return refuse("root's access to files could not be given up");
        }
        let is_named =
            |named: &PathBuf| named == path || named.canonicalize().is_ok_and(|real| real == path);
        match public {
            Err(_) if self.named.iter().any(is_named) => locate(path, ResolveFlags::NO_MAGICLINKS),
            public => public,
        }
    }
}

/// Where a folder of the scratch disk is while the root is being built. Only the monitor makes
/// names at the top of the disk, so none is a link.
pub(super) fn on_disk(folder: &Path) -> io::Result<PathBuf> {
    match is_plain(folder) && folder.iter().count() == 1 {
        true => Ok(Path::new("disk").join(TOP).join(folder)),
        false => refuse("it is no folder at the top of the scratch disk"),
    }
}
