//! Opening paths as if a folder were `/`.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use crate::error::{At, Result};

/// The kernel gives up on `..` in a link whenever anything on the host is renamed or mounted.
const TRIES: usize = 1000;

/// A folder that no path or link leads out of.
pub(crate) struct Root(File);

impl Root {
    pub(crate) fn new(folder: &Path) -> Result<Self> {
        File::open(folder).at("open", folder).map(Self)
    }

    /// Opens `path` for reading; the empty path is the root itself.
    pub(crate) fn open(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let path = Path::new(".").join(path);
        let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        for _ in 0..TRIES {
            match openat2(&self.0, &path, flags, Mode::empty(), resolve) {
                Err(Errno::AGAIN) => {}
                opened => return Ok(opened?.into()),
            }
        }
        Err(Errno::AGAIN.into())
    }
}
