//! The scratch disk: all that a sandbox can write, and so its disk limit.
//!
//! It is an ext4 image in a sparse file with no name, on a loop device that clears itself, mounted
//! in no namespace of the host. When its last user dies the kernel frees all three.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::errno::Errno;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, SeekFrom, fstatvfs, linkat, mkdirat, openat, seek};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_flag,
    fsconfig_set_string, fsmount, fsopen,
};

use crate::error::{Error, Result, Step};
use crate::sys;

/// Holds every folder. ext4 would spread those of the root over block groups, each to be read first.
pub(crate) const TOP: &str = "top";

/// The folder of the state directory that holds a formatted image of each size. The kernel trusts
/// what it mounts, so the supervisor must never reach it.
pub const TEMPLATES: &str = "disks";

/// A mounted scratch disk. Dropping it discards its contents.
#[derive(Debug)]
pub struct Disk {
    root: OwnedFd,
    device: PathBuf,
}

impl Disk {
    /// Makes an empty disk of `bytes` in a state directory. Also returns a descriptor by which the
    /// file system that holds its image can be measured, and nothing else done.
    pub fn new(state: &Path, bytes: u64) -> Result<(Self, OwnedFd)> {
        let folder = &state.join(TEMPLATES);
        let template = template(folder, bytes)?;
        let step = format!("make a scratch disk in {}", folder.display());
        let image = nameless_file(folder).step(&step)?;
        image.set_len(bytes).step(&step)?;
        // Attaching flushes the file, so it is formatted afterwards, through the device.
        let (device, writable) = attach(&image).step("attach a loop device for limits.disk")?;
        let _attached = copy_sparse(&template, &writable).and(File::open(&device)).step(&step)?;
        // Without CONFIG_BLK_DEV_WRITE_MOUNTED, a device that is open to write cannot be mounted.
        drop(writable);
        let root = mount(&device)
            .and_then(|mount| {
                mkdirat(&mount, TOP, Mode::RWXU)?;
                openat(mount, TOP, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
            })
            .step("mount the ext4 scratch disk")?;
        let beneath =
            rustix::fs::open(name_of(&template), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        Ok((Self { root, device }, beneath.step("open the disk's template")?))
    }

    /// The folder that holds all others. Only root can enter it.
    pub fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    pub(crate) fn device(&self) -> &Path {
        &self.device
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // It spares the unmount its writes. The kernel logs it, so a nearly empty disk goes without.
        if fstatvfs(&self.root).is_ok_and(|disk| disk.f_blocks - disk.f_bfree > 64) {
            let _ = sys::abandon_ext4(self.root.as_fd());
        }
    }
}

/// A detached mount of the disk. All mounts of one device share one file system.
pub(crate) fn mount(device: &Path) -> rustix::io::Result<OwnedFd> {
    let context = fsopen("ext4", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, "source", device)?;
    // `nobarrier` keeps an agent's fsync from reaching the host's disk.
    for flag in ["nobarrier", "noinit_itable", "no_prefetch_block_bitmaps", "noauto_da_alloc"] {
        fsconfig_set_flag(&context, flag)?;
    }
    fsconfig_create(&context)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}

fn template(folder: &Path, bytes: u64) -> Result<File> {
    let path = folder.join(format!("v1-{bytes}.ext4"));
    if let Ok(template) = File::open(&path) {
        return Ok(template);
    }
    let step = format!("format {}", path.display());
    let draft = nameless_file(folder).step(&step)?;
    draft.set_len(bytes).step(&step)?;
    let output = Command::new("mkfs.ext4")
        .env_clear()
        .env("PATH", "/usr/sbin:/sbin:/usr/bin:/bin")
        .args(["-q", "-F", "-b4096", "-I256", "-i8192", "-m0"])
        // The first allocation prepares eight times this many block groups.
        .arg("-G1")
        .args(["-O", "^has_journal,^resize_inode,sparse_super2"])
        .args(["-E", "lazy_itable_init=1,num_backup_sb=0"])
        .arg("/proc/self/fd/0")
        .stdin(draft.try_clone().step(&step)?)
        .output()
        .step("run mkfs.ext4 for limits.disk (install e2fsprogs)")?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error(format!("cannot {step}: {}", said.trim())));
    }
    draft.sync_all().step(&step)?;
    match linkat(CWD, name_of(&draft), CWD, &path, AtFlags::SYMLINK_FOLLOW) {
        // Another attempt was quicker.
        Ok(()) | Err(rustix::io::Errno::EXIST) => Ok(draft),
        Err(cause) => Err(cause).step(&step),
    }
}

fn name_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn nameless_file(folder: &Path) -> io::Result<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    Ok(rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR)?.into())
}

fn copy_sparse(from: &File, to: &File) -> io::Result<()> {
    let mut end = 0;
    loop {
        let start = match seek(from, SeekFrom::Data(end)) {
            Err(rustix::io::Errno::NXIO) => return Ok(()),
            found => found?,
        };
        end = seek(from, SeekFrom::Hole(start))?.min(start + (64 << 10));
        let mut extent = vec![0; (end - start) as usize];
        from.read_exact_at(&mut extent, start)?;
        to.write_all_at(&extent, start)?;
    }
}

/// The device stays attached only while it is open or mounted.
fn attach(image: &File) -> io::Result<(PathBuf, File)> {
    let control = File::open("/dev/loop-control")?;
    for _ in 0..1000 {
        let path = PathBuf::from(format!("/dev/loop{}", sys::free_loop_device(control.as_fd())?));
        let attached = (File::options().read(true).write(true).open(&path))
            .and_then(|it| Ok(sys::attach_loop_device(it.as_fd(), image.as_fd()).map(|()| it)?));
        match attached.as_ref().map_err(|error| error.raw_os_error().map(Errno::from_raw)) {
            // Another process took the device, or is still letting go of it.
            Err(Some(Errno::EBUSY | Errno::ENXIO)) => std::thread::yield_now(),
            _ => return attached.map(|device| (path, device)),
        }
    }
    Err(Errno::EBUSY.into())
}
