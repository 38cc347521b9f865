//! Copying what a sandbox wrote into the state directory, with the ids that it had inside.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{lchown, symlink};
use std::path::{Path, PathBuf};

use policy::RepoPath;
use rustix::fs::{AtFlags, CWD, OFlags, Stat, Timespec, Timestamps, XattrFlags};
use rustix::fs::{fgetxattr, lsetxattr, readlinkat, utimensat};

use super::{Copied, Target};
use crate::checkout::Ownership;
use crate::error::Context;
use crate::files::{self, as_path, join};
use crate::view::{self, Kind};
use crate::worker::Supervisor;
use crate::{Error, Result, limits};

/// Every name costs at least a block, so that countless empty files reach the size limit too.
const BLOCK: u64 = 4096;
const OPAQUE: &str = "user.overlay.opaque";
const ACTION: &str = "copy what was written";

pub(super) struct Copier<'a> {
    pub(super) supervisor: Supervisor<'a>,
    pub(super) shows_content: bool,
    pub(super) max_bytes: u64,
    /// Which of the job's trees it is in.
    pub(super) tree: usize,
    pub(super) bytes: u64,
    /// The first copy of each file with several names. Package managers link whole stores.
    pub(super) linked: HashMap<(u64, u64), PathBuf>,
}

impl Copier<'_> {
    /// Copies `name` and all below it to `target`, which is a part of `whole`.
    pub(super) fn entry(
        &mut self,
        dir: BorrowedFd,
        name: &[u8],
        path: &[u8],
        target: &Path,
        whole: &Target,
    ) -> Result<()> {
        let stat = view::stat(dir, name)
            .context(ACTION)?
            .ok_or(io::ErrorKind::NotFound)
            .context(ACTION)?;
        let kind = Kind::of(&stat);
        // First, since no error may quote a name that holds a credential.
        self.tell(path, kind, io::empty()).context(ACTION)?;
        if files::components(path).count() > limits::PATH_DEPTH || path.len() > limits::PATH_BYTES {
            return Err(Error::Invalid(format!("{} is too deep or too long", RepoPath::new(path))));
        }
        let is_new_file =
            kind.is_regular() && !self.linked.contains_key(&(stat.st_dev, stat.st_ino));
        let size = if is_new_file { stat.st_size.unsigned_abs() } else { 0 };
        self.bytes = self.bytes.saturating_add(size).saturating_add(BLOCK);
        if self.bytes > self.max_bytes {
            return Err(Error::Invalid(format!("it is larger than {} bytes", self.max_bytes)));
        }
        match kind {
            // A socket or pipe means nothing once its process is gone.
            Kind::Special => return Ok(()),
            Kind::Whiteout => return files::make_whiteout(target).context(ACTION),
            Kind::Dir => {
                let source = files::open_dir(dir, name).context(ACTION)?;
                for name in
                    fs::create_dir(target).and_then(|()| files::names(&source)).context(ACTION)?
                {
                    let name = name.context(ACTION)?;
                    let (inner, target) = (join(path, &name), target.join(as_path(&name)));
                    if whole.skip.as_ref().is_none_or(|skip| skip.as_bytes() != inner) {
                        self.entry(source.as_fd(), &name, &inner, &target, whole)?;
                    }
                }
                if whole.is_exact && fgetxattr(&source, OPAQUE, &mut [0u8; 0]).is_ok() {
                    lsetxattr(target, OPAQUE, b"y", XattrFlags::empty()).context(ACTION)?;
                }
            }
            _ => self.file(dir, name, &stat, path, target).context(ACTION)?,
        }
        Ownership::of(&stat).apply(CWD, target.as_os_str().as_encoded_bytes()).context(ACTION)?;
        if whole.is_exact {
            lchown(target, Some(stat.st_uid), Some(stat.st_gid)).context(ACTION)?;
        }
        let time =
            Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec.try_into().unwrap_or(0) };
        let times = Timestamps { last_access: time, last_modification: time };
        utimensat(CWD, target, &times, AtFlags::SYMLINK_NOFOLLOW).context(ACTION)
    }

    fn file(
        &mut self,
        dir: BorrowedFd,
        name: &[u8],
        stat: &Stat,
        path: &[u8],
        target: &Path,
    ) -> io::Result<()> {
        if Kind::of(stat) == Kind::Link {
            let destination = readlinkat(dir, name, Vec::new())?;
            self.tell(path, Kind::Link, destination.as_bytes())?;
            return symlink(as_path(destination.as_bytes()), target);
        }
        if let Some(first) = self.linked.get(&(stat.st_dev, stat.st_ino)) {
            return fs::hard_link(first, target);
        }
        let source = File::from(files::open_beneath(dir, name, OFlags::NONBLOCK)?);
        io::copy(&mut source.take(stat.st_size.unsigned_abs()), &mut File::create_new(target)?)?;
        if stat.st_nlink > 1 {
            self.linked.insert((stat.st_dev, stat.st_ino), target.into());
        }
        self.tell(path, Kind::File, File::open(target)?)
    }

    fn tell(&self, path: &[u8], kind: Kind, content: impl Read) -> io::Result<()> {
        let copied = Copied { tree: self.tree, path: path.into(), is_folder: kind == Kind::Dir };
        match self.shows_content || copied.is_folder {
            true => self.supervisor.tell(copied, content),
            false => Ok(()),
        }
    }
}
