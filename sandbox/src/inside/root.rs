//! Building the root file system.
//!
//! Every source becomes a detached mount first. Only after `pivot_root` is anything created or
//! attached, so that a link in an image cannot lead to the host.

use std::fs;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags, fsconfig_create, fsconfig_set_flag, fsconfig_set_string, fsmount,
    fsopen, mount, mount_change, move_mount, open_tree, unmount,
};

use crate::error::{Result, Step};
use crate::plan::{Layer, Mount, Overlay};
use crate::protocol::Build;
use crate::{disk, sys};

/// Present wherever cgroups are, and never a source.
const STAGE: &str = "/sys/fs";
const READ_ONLY: u64 = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;

/// The working directory while the host's files are still in view: `root`, `disk` and layers.
pub(super) struct Stage;

impl Stage {
    pub(super) fn new() -> Result<Self> {
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        mount_change("/", private).step("make the mounts private")?;
        let tmpfs = |at| mount("tmpfs", at, "tmpfs", MountFlags::NOSUID, c"mode=755");
        tmpfs(STAGE)
            .and_then(|()| rustix::process::chdir(STAGE))
            .and_then(|()| rustix::fs::mkdir("root", Mode::RWXU))
            .and_then(|()| tmpfs("root"))
            .step("mount a tmpfs for the root")?;
        Ok(Self)
    }

    /// Returns where the new `/proc` is until the pivot.
    pub(super) fn mount_proc(&self) -> Result<PathBuf> {
        let at = PathBuf::from("root/proc");
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        rustix::fs::mkdir(&at, Mode::RWXU)
            .and_then(|()| mount("proc", &at, "proc", flags, None))
            .step("mount /proc")?;
        Ok(at)
    }

    /// The detached mount of each entry that has one.
    pub(super) fn gather(
        &self,
        build: &Build,
        users: Option<BorrowedFd<'_>>,
    ) -> Result<Vec<Option<OwnedFd>>> {
        if let Some(device) = &build.disk {
            let disk = disk::mount(device).step("mount the scratch disk")?;
            attach(disk.as_fd(), Path::new("disk")).step("attach the scratch disk")?;
        }
        let tree = |(index, entry): (usize, &Mount)| match entry {
            Mount::ReadOnly { source, .. } => copy_tree(source, READ_ONLY, None)
                .map(Some)
                .step(format_args!("show {}", source.display())),
            Mount::Scratch { folder, .. } => copy_tree(&on_disk(folder), MOUNT_ATTR_NOSUID, None)
                .map(Some)
                .step(format_args!("mount the scratch folder {}", folder.display())),
            Mount::Overlay { overlay, .. } => mount_overlay(index, overlay, users).map(Some).step(
                "mount an overlay with idmapped layers (it takes Linux 5.19, and a state_dir on \
                 ext4, XFS or Btrfs)",
            ),
            Mount::Link { .. } | Mount::File { .. } | Mount::Hidden { .. } => Ok(None),
        };
        build.mounts.iter().enumerate().map(tree).collect()
    }

    pub(super) fn pivot(self) -> Result<()> {
        rustix::process::chdir("root")
            .and_then(|()| rustix::process::pivot_root(".", "."))
            .and_then(|()| unmount(".", UnmountFlags::DETACH))
            .and_then(|()| rustix::process::chdir("/"))
            .step("pivot into the new root")
    }
}

/// Puts every entry in its place, makes the root read-only, and returns the overlays' roots.
pub(super) fn furnish(mounts: &[Mount], trees: Vec<Option<OwnedFd>>) -> Result<Vec<OwnedFd>> {
    let mut overlays = Vec::new();
    for (entry, tree) in mounts.iter().zip(trees) {
        if let Some(at) = place_of(entry) {
            place(entry, at, tree.as_ref()).step(format_args!("make {}", at.display()))?;
        }
        if let (Mount::Overlay { .. }, Some(tree)) = (entry, tree) {
            overlays.push(tree);
        }
    }
    fs::File::open("/")
        .and_then(|root| sys::set_mount_attributes(root.as_fd(), MOUNT_ATTR_RDONLY, None, false))
        .step("make the root read-only")?;
    Ok(overlays)
}

fn place_of(entry: &Mount) -> Option<&Path> {
    match entry {
        Mount::ReadOnly { at, .. }
        | Mount::Link { at, .. }
        | Mount::File { at, .. }
        | Mount::Hidden { at }
        | Mount::Scratch { at, .. } => Some(at),
        Mount::Overlay { at, .. } => at.as_deref(),
    }
}

fn place(entry: &Mount, at: &Path, tree: Option<&OwnedFd>) -> io::Result<()> {
    fs::create_dir_all(at.parent().unwrap_or(at))?;
    match (entry, tree) {
        (_, Some(tree)) => attach(tree.as_fd(), at),
        (Mount::Link { to, .. }, _) => symlink(to, at),
        (Mount::File { text, mode, .. }, _) => {
            let mut file = fs::File::options().write(true).create_new(true).mode(*mode).open(at)?;
            file.write_all(text.as_bytes())
        }
        _ => Ok(mount("tmpfs", at, "tmpfs", MountFlags::RDONLY, c"mode=755")?),
    }
}

fn on_disk(folder: &Path) -> PathBuf {
    Path::new("disk").join(disk::TOP).join(folder)
}

fn copy_tree(source: &Path, flags: u64, users: Option<BorrowedFd<'_>>) -> io::Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(CWD, source, how)?;
    sys::set_mount_attributes(tree.as_fd(), flags, users, true)?;
    Ok(tree)
}

fn attach(tree: BorrowedFd<'_>, at: &Path) -> io::Result<()> {
    if !at.exists() {
        match FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode) {
            FileType::Directory => fs::create_dir(at)?,
            _ => drop(rustix::fs::open(at, OFlags::CREATE | OFlags::CLOEXEC, Mode::RUSR)?),
        }
    }
    let how = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    Ok(move_mount(tree, "", CWD, at, how)?)
}

fn mount_overlay(
    index: usize,
    overlay: &Overlay,
    users: Option<BorrowedFd<'_>>,
) -> io::Result<OwnedFd> {
    let mut lower = Vec::new();
    for (depth, layer) in overlay.lower.iter().enumerate() {
        // Short names keep host paths out of the options, which the agent can read.
        let name = format!("{index}.{depth}");
        let tree = match layer {
            Layer::Shared(folder) => copy_tree(folder, READ_ONLY, users)?,
            Layer::Scratch(folder) => copy_tree(&on_disk(folder), READ_ONLY, None)?,
        };
        attach(tree.as_fd(), Path::new(&name))?;
        lower.push(name);
    }
    let context = fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, "lowerdir", lower.join(":"))?;
    // Without redirects, renaming a checked-out directory fails with EXDEV.
    for (option, value) in [("redirect_dir", "on"), ("metacopy", "off"), ("index", "off")] {
        fsconfig_set_string(&context, option, value)?;
    }
    if let Some(upper) = &overlay.upper {
        let work = on_disk(upper).with_extension("work");
        fs::create_dir(&work)?;
        fsconfig_set_string(&context, "upperdir", on_disk(upper))?;
        fsconfig_set_string(&context, "workdir", work)?;
        fsconfig_set_flag(&context, "volatile")?;
    }
    fsconfig_create(&context)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}
