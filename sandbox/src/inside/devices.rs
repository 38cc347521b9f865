//! `/dev`, and the files of `/proc` that speak of the host.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use rustix::mount::{MountFlags, mount, mount_bind};

use crate::error::{Result, Step};

const NODES: [(&str, u32, u32); 6] = [
    ("/dev/null", 1, 3),
    ("/dev/zero", 1, 5),
    ("/dev/full", 1, 7),
    ("/dev/random", 1, 8),
    ("/dev/urandom", 1, 9),
    ("/dev/tty", 5, 0),
];

const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// Anyone may read these, and no namespace covers them. Boot arguments often hold secrets.
const MASKED: [&str; 2] = ["/proc/cmdline", "/proc/keys"];

/// Unless it is `whole`, there are no ptys and no shared memory.
pub(super) fn populate(whole: bool, masks: bool) -> Result<()> {
    make_nodes().and_then(|()| if whole { make_mounts() } else { Ok(()) }).step("make /dev")?;
    for path in MASKED.into_iter().filter(|path| masks && Path::new(path).exists()) {
        mount_bind("/dev/null", path).step(format_args!("mask {path}"))?;
    }
    Ok(())
}

fn make_nodes() -> io::Result<()> {
    fs::create_dir("/dev")?;
    for (path, major, minor) in NODES {
        mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), makedev(major, minor))?;
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
    }
    Ok(())
}

fn make_mounts() -> io::Result<()> {
    fs::create_dir("/dev/pts").and(fs::create_dir("/dev/shm"))?;
    for (path, target) in LINKS {
        symlink(target, path)?;
    }
    // The host has 4,096 ptys in all.
    let ptys = c"newinstance,ptmxmode=666,mode=620,max=256";
    mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID | MountFlags::NOEXEC, ptys)?;
    // Its pages count against the memory limit.
    Ok(mount("tmpfs", "/dev/shm", "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=1777")?)
}
