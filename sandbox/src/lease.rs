//! Locks on single bytes of a file that every runner of the host shares.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

use crate::error::{Result, Step};

/// Not in the state directory: runners with different state share the host's uids and CPUs too.
pub const FOLDER: &str = "/run/runnerd";

/// Numbered slots. The kernel frees those that it took when it is dropped or its holder dies.
#[derive(Debug)]
pub(crate) struct Lease {
    pub(crate) file: File,
    name: &'static str,
}

impl Lease {
    pub(crate) fn open(name: &'static str) -> Result<Self> {
        let path = format!("{FOLDER}/{name}");
        let file = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(FOLDER)
            .and_then(|()| File::options().create(true).append(true).open(&path))
            .step(format_args!("open {path}"))?;
        Ok(Self { file, name })
    }

    /// Takes `count` slots from `slot` on. Returns false if another lease holds one of them.
    pub(crate) fn take(&self, slot: u32, count: u32) -> Result<bool> {
        let byte = libc::flock {
            l_type: libc::F_WRLCK as _,
            l_whence: libc::SEEK_SET as _,
            l_start: slot.into(),
            l_len: count.into(),
            l_pid: 0,
        };
        match fcntl(&self.file, FcntlArg::F_OFD_SETLK(&byte)) {
            Ok(_) => Ok(true),
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            Err(cause) => Err(cause).step(format_args!("lock {FOLDER}/{}", self.name)),
        }
    }
}
