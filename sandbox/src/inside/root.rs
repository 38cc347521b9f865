//! Building the root file system.
//!
//! Every source becomes a detached mount first. Only after `pivot_root` is anything created or
//! attached, so that no link can lead to the host. A link of `/proc` still could, and is refused.

use std::fs;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags, fsconfig_create, fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen, mount,
    move_mount, open_tree, unmount,
};

use super::sources::on_disk;
use crate::error::{Result, Step};
use crate::plan::{Layer, Mount, Overlay, Sources};
use crate::protocol::Build;
use crate::{disk, sys};

/// Present wherever cgroups are, and never a source.
const STAGE: &str = "/sys/fs";
pub(super) const READ_ONLY: u64 = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;

/// The working directory while the host's files are still in view: `root`, `disk` and layers.
pub(super) struct Stage;

impl Stage {
    pub(super) fn new() -> Result<Self> {
        let tmpfs = |at| mount("tmpfs", at, "tmpfs", MountFlags::NOSUID, c"mode=755");
        tmpfs(STAGE)
            .and_then(|()| rustix::process::chdir(STAGE))
            .and_then(|()| rustix::fs::mkdir("root", Mode::RWXU))
            .and_then(|()| tmpfs("root"))
            .step("mount a tmpfs for the root")?;
        Ok(Self)
    }

    /// Returns the new `/proc`.
    pub(super) fn mount_proc(&self) -> Result<OwnedFd> {
        let (at, flags) =
            ("root/proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC);
        rustix::fs::mkdir(at, Mode::RWXU)
            .and_then(|()| mount("proc", at, "proc", flags, None))
            .and_then(|()| rustix::fs::open(at, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()))
            .step("mount /proc")
    }

    /// The detached mounts of each entry.
    pub(super) fn gather(
        &self,
        build: &Build,
        users: Option<BorrowedFd<'_>>,
        engine: Option<BorrowedFd<'_>>,
    ) -> Result<Vec<Vec<OwnedFd>>> {
        if let Some(device) = &build.disk {
            let disk = disk::mount(device).step("mount the scratch disk")?;
            attach(disk.as_fd(), Path::new("disk")).step("attach the scratch disk")?;
        }
        let layered = |index, overlay| {
            mount_overlay(index, overlay, &build.sources, users).step(
                "mount an overlay with idmapped layers (it takes Linux 5.19, and a state_dir on \
                 ext4, XFS or Btrfs)",
            )
        };
        let mut trees = Vec::new();
        for (index, entry) in build.mounts.iter().enumerate() {
            trees.push(match entry {
                Mount::ReadOnly { source, .. } => vec![
                    (build.sources.on_host(source, build.host_id))
                        .and_then(|source| copy_tree(source, READ_ONLY, None))
                        .step(format_args!("show {}", source.display()))?,
                ],
                Mount::Shared { folder, writable } => {
                    let flags = if *writable { READ_ONLY & !MOUNT_ATTR_RDONLY } else { READ_ONLY };
                    let tree = copy_shared(folder, &build.sources, flags, users);
                    vec![tree.step(format_args!("show {}", folder.display()))?]
                }
                Mount::Scratch { folder, .. } => vec![
                    copy_scratch(folder, MOUNT_ATTR_NOSUID)
                        .step(format_args!("mount the scratch folder {}", folder.display()))?,
                ],
                Mount::Layer { layer, at, for_engine } => vec![
                    copy_layer(layer, &build.sources, if *for_engine { engine } else { users })
                        .step(format_args!("show {}", at.display()))?,
                ],
                Mount::Overlay { overlay, .. } => vec![layered(index, overlay)?],
                Mount::Image { overlay, paths } => {
                    copy_parts(index, layered(index, overlay)?, paths)?
                }
                Mount::Link { .. } | Mount::File { .. } | Mount::Hidden { .. } => Vec::new(),
            });
        }
        Ok(trees)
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
pub(super) fn populate(build: &Build, trees: Vec<Vec<OwnedFd>>) -> Result<Vec<OwnedFd>> {
    let (mut overlays, mut covers) = (Vec::new(), Vec::new());
    for (entry, trees) in build.mounts.iter().zip(trees) {
        for (index, at) in places_of(entry).iter().enumerate() {
            place(entry, at, trees.get(index), build.host_id)
                .step(format_args!("make {}", at.display()))?;
        }
        match entry {
            Mount::Overlay { .. } => overlays.extend(trees),
            Mount::Hidden { at } => covers.push(fs::File::open(at.file_name().unwrap_or_default())),
            _ => {}
        }
    }
    // Only now, since a later entry may be placed in one.
    for top in covers.into_iter().chain([fs::File::open("/")]) {
        top.and_then(|top| sys::set_mount_attributes(top.as_fd(), MOUNT_ATTR_RDONLY, None, false))
            .step("make the root read-only")?;
    }
    std::env::set_current_dir("/").step("enter the root")?;
    Ok(overlays)
}

/// Makes `folder` the working directory. What it has to make of that path, `owner` gets.
fn enter_folder(folder: &Path, owner: Option<u32>) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let open = |path: &Path| openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS);
    let opened = match (open(folder), folder.parent().zip(folder.file_name())) {
        (Err(Errno::NOENT), Some((parent, name))) => {
            enter_folder(parent, owner)?;
            fs::create_dir(name)?;
            lchown(name, owner, owner)?;
            open(name.as_ref())
        }
        (opened, _) => opened,
    };
    Ok(rustix::process::fchdir(opened?)?)
}

fn places_of(entry: &Mount) -> &[PathBuf] {
    match entry {
        Mount::ReadOnly { at, .. }
        | Mount::Link { at, .. }
        | Mount::File { at, .. }
        | Mount::Hidden { at }
        | Mount::Layer { at, .. }
        | Mount::Shared { folder: at, .. }
        | Mount::Scratch { at, .. } => std::slice::from_ref(at),
        Mount::Overlay { at, .. } => at.as_slice(),
        Mount::Image { paths, .. } => paths,
    }
}

fn place(entry: &Mount, at: &Path, tree: Option<&OwnedFd>, host_id: u32) -> io::Result<()> {
    let (parent, name) = at.parent().zip(at.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    // An overlay's place may be made in an image, where it should be its root's like its neighbours.
    let owner = matches!(entry, Mount::Overlay { .. }).then_some(host_id);
    enter_folder(parent, owner)?;
    let at = Path::new(name);
    match (entry, tree) {
        (_, Some(tree)) => attach(tree.as_fd(), at),
        (Mount::Link { to, .. }, _) => symlink(to, at),
        (Mount::File { text, mode, .. }, _) => {
            let mut file =
                fs::File::options().write(true).create_new(true).mode(mode & 0o777).open(at)?;
            file.write_all(text.as_bytes())
        }
        _ => Ok(mount("tmpfs", at, "tmpfs", MountFlags::NOSUID, c"mode=755")?),
    }
}

/// Puts an empty, read-only folder over `at`.
pub(super) fn cover(at: &Path) -> io::Result<()> {
    Ok(mount("tmpfs", at, "tmpfs", MountFlags::RDONLY, c"mode=755")?)
}

fn copy_scratch(folder: &Path, flags: u64) -> io::Result<OwnedFd> {
    copy_tree(fs::File::open(on_disk(folder)?)?, flags, None)
}

fn copy_layer(
    layer: &Layer,
    sources: &Sources,
    users: Option<BorrowedFd<'_>>,
) -> io::Result<OwnedFd> {
    match layer {
        Layer::Shared(folder) => copy_shared(folder, sources, READ_ONLY, users),
        Layer::Scratch(folder) => copy_scratch(folder, READ_ONLY),
    }
}

/// Without the mapping, its owners would be the host's own users.
fn copy_shared(
    folder: &Path,
    sources: &Sources,
    flags: u64,
    users: Option<BorrowedFd<'_>>,
) -> io::Result<OwnedFd> {
    copy_tree(sources.in_state(folder)?, flags, Some(users.ok_or(io::ErrorKind::InvalidInput)?))
}

pub(super) fn copy_tree(
    source: impl AsFd,
    flags: u64,
    users: Option<BorrowedFd<'_>>,
) -> io::Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(source, "", how)?;
    sys::set_mount_attributes(tree.as_fd(), flags, users, true)?;
    Ok(tree)
}

/// The host's files are still in view, and an upper layer may have put a link at any path.
fn copy_parts(index: usize, whole: OwnedFd, paths: &[PathBuf]) -> Result<Vec<OwnedFd>> {
    // Older kernels copy only from a mount that is attached.
    attach(whole.as_fd(), Path::new(&index.to_string())).step("attach the image")?;
    let copy = |path: &PathBuf| {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        let how = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_EMPTY_PATH;
        openat2(&whole, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve)
            .and_then(|part| open_tree(part, "", how))
            .step(format_args!("show {} of the image", path.display()))
    };
    paths.iter().map(copy).collect()
}

pub(super) fn attach(tree: BorrowedFd<'_>, at: &Path) -> io::Result<()> {
    if !at.exists() {
        match FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode) {
            FileType::Directory => fs::create_dir(at)?,
            _ => drop(fs::File::create_new(at)?),
        }
    }
    let how = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    Ok(move_mount(tree, "", CWD, at, how)?)
}

fn mount_overlay(
    index: usize,
    overlay: &Overlay,
    sources: &Sources,
    users: Option<BorrowedFd<'_>>,
) -> io::Result<OwnedFd> {
    let mut lower = Vec::new();
    for (depth, layer) in overlay.lower.iter().enumerate() {
        // Short names keep host paths out of the options, which the agent can read.
        let name = format!("{index}.{depth}");
        attach(copy_layer(layer, sources, users)?.as_fd(), Path::new(&name))?;
        lower.push(name);
    }
    let context = fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, "lowerdir", lower.join(":"))?;
    // Without redirects, renaming a checked-out directory fails with EXDEV. Without `xino`, a file
    // is on another device than its folder.
    let options = [("redirect_dir", "on"), ("xino", "on"), ("metacopy", "off"), ("index", "off")];
    for (option, value) in options {
        fsconfig_set_string(&context, option, value)?;
    }
    if let Some(upper) = &overlay.upper {
        let work = on_disk(upper)?.with_extension("work");
        fs::create_dir(&work)?;
        fsconfig_set_string(&context, "upperdir", on_disk(upper)?)?;
        fsconfig_set_string(&context, "workdir", work)?;
        fsconfig_set_flag(&context, "volatile")?;
    }
    fsconfig_create(&context)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}
