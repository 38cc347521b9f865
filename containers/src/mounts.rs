//! Building another root file system, in a mount namespace of this process's own.

use std::fmt::Display;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::sched::{CloneFlags, unshare};
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind_recursive, unmount};

pub(crate) trait Step<T> {
    fn step(self, action: impl Display) -> io::Result<T>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, action: impl Display) -> io::Result<T> {
        self.map_err(|cause| io::Error::other(format!("cannot {action}: {cause}")))
    }
}

pub(crate) struct NewRoot(PathBuf);

impl NewRoot {
    /// Starts from what is at `folder`.
    pub(crate) fn new(folder: &str) -> io::Result<Self> {
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWCGROUP).step("make namespaces")?;
        // A mount that came from the sandbox is locked, and cannot become the root.
        mount_bind_recursive(folder, folder).step("mount the new root")?;
        Ok(Self(folder.into()))
    }

    /// Starts from nothing instead, in a folder of that name.
    pub(crate) fn emptied(self, name: &str) -> io::Result<Self> {
        self.mount("tmpfs", name, "mode=755").map(|()| Self(self.path(name)))
    }

    /// Where a path of the new root is until it is entered.
    pub(crate) fn path(&self, inside: impl AsRef<Path>) -> PathBuf {
        let inside = inside.as_ref();
        self.0.join(inside.strip_prefix("/").unwrap_or(inside))
    }

    pub(crate) fn mount(&self, kind: &str, at: &str, options: &str) -> io::Result<()> {
        let (place, options) = (self.path(at), std::ffi::CString::new(options)?);
        fs::create_dir_all(&place)
            .and_then(|()| Ok(mount(kind, &place, kind, MountFlags::empty(), &*options)?))
            .step(format_args!("mount {kind} at {at}"))
    }

    /// Shows a file or a folder of the sandbox at `at`. A link is made again.
    pub(crate) fn show(&self, source: &Path, at: &Path) -> io::Result<()> {
        let place = self.path(at);
        let show = || {
            fs::create_dir_all(place.parent().unwrap_or(&place))?;
            let is_absent = place.symlink_metadata().is_err();
            match source.symlink_metadata()?.file_type() {
                kind if kind.is_symlink() && is_absent => {
                    return symlink(source.read_link()?, place);
                }
                kind if kind.is_symlink() => return Ok(()),
                kind if is_absent && kind.is_dir() => fs::create_dir(&place)?,
                _ if is_absent => fs::write(&place, "")?,
                _ => {}
            }
            Ok(mount_bind_recursive(source, &place)?)
        };
        show().step(format_args!("show {}", source.display()))
    }

    /// Shows each at the place that it has in the sandbox.
    pub(crate) fn keep(&self, paths: &[impl AsRef<Path>]) -> io::Result<()> {
        paths.iter().try_for_each(|path| self.show(path.as_ref(), path.as_ref()))
    }

    pub(crate) fn enter(self) -> io::Result<()> {
        rustix::process::chdir(&self.0)
            .and_then(|()| rustix::process::pivot_root(".", "."))
            .and_then(|()| unmount(".", UnmountFlags::DETACH))
            .and_then(|()| rustix::process::chdir("/"))
            .step("enter the new root")
    }
}
