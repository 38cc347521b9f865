//! Copying what setup wrote into the cache.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use policy::RepoPath;
use rustix::fs::{AtFlags, CWD, OFlags, Stat, Timespec, Timestamps, XattrFlags};
use rustix::fs::{lsetxattr, readlinkat, utimensat};

use crate::credentials::Credentials;
use crate::{Error, Watch, limits};
use jail::checkout::Ownership;
use jail::files::{self, as_path, join};
use jail::view::{self, Kind, OPAQUE, REDIRECT, has_mark};

/// Every name costs at least a block, so that countless empty files reach the size limit too.
const BLOCK: u64 = 4096;

/// Why a copy ended early.
pub(super) enum Stop {
    /// No snapshot is kept, for this reason.
    Unfit(String),
    Failed(Error),
}

impl<E: Into<io::Error>> From<E> for Stop {
    fn from(cause: E) -> Self {
        Self::Failed(Error::Io { action: "save the result of setup".into(), cause: cause.into() })
    }
}

pub(super) struct Copier<'a> {
    pub(super) credentials: Credentials,
    /// The host id of the lock's owner.
    pub(super) first_id: u32,
    pub(super) max_bytes: u64,
    pub(super) watch: &'a Watch,
    pub(super) bytes: u64,
    /// The first copy of each file with several names. Package managers link whole stores.
    pub(super) linked: HashMap<(u64, u64), PathBuf>,
}

impl Copier<'_> {
    /// Copies a directory to `target`, less the paths in `skip`, with the ids that a checkout has.
    pub(super) fn tree(
        &mut self,
        source: BorrowedFd,
        target: &Path,
        skip: &[&str],
    ) -> Result<(), Stop> {
        self.entry(source, b".", b"", target, skip)
    }

    fn entry(
        &mut self,
        dir: BorrowedFd,
        name: &[u8],
        path: &[u8],
        target: &Path,
        skip: &[&str],
    ) -> Result<(), Stop> {
        self.watch.check().map_err(Stop::Failed)?;
        let stat = view::stat(dir, name)?.ok_or(io::ErrorKind::NotFound)?;
        if self.credentials.in_bytes(path) {
            return Err(Stop::Unfit("a file's name holds a live credential".into()));
        }
        if files::components(path).count() > limits::PATH_DEPTH || path.len() > limits::PATH_BYTES {
            return Err(unfit(path, "is too deep or too long"));
        }
        self.spend(BLOCK)?;
        match Kind::of(&stat) {
            // A socket or pipe means nothing once its process is gone.
            Kind::Special => return Ok(()),
            Kind::Whiteout => return Ok(files::make_whiteout(target)?),
            Kind::Dir => self.folder(files::open_dir(dir, name)?.as_fd(), path, target, skip)?,
            Kind::Link => {
                let destination = readlinkat(dir, name, Vec::new())?;
                self.check(destination.as_bytes(), path)?;
                symlink(as_path(destination.as_bytes()), target)?;
            }
            Kind::File | Kind::Executable => self.file(
                files::open_beneath(dir, name, OFlags::NONBLOCK)?.into(),
                &stat,
                path,
                target,
            )?,
        }
        let ownership = Ownership { locked: stat.st_uid == self.first_id, ..Ownership::of(&stat) };
        ownership.apply(CWD, target.as_os_str().as_encoded_bytes(), 0)?;
        let time =
            Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec.try_into().unwrap_or(0) };
        Ok(utimensat(
            CWD,
            target,
            &Timestamps { last_access: time, last_modification: time },
            AtFlags::SYMLINK_NOFOLLOW,
        )?)
    }

    fn folder(
        &mut self,
        source: BorrowedFd,
        path: &[u8],
        target: &Path,
        skip: &[&str],
    ) -> Result<(), Stop> {
        // It would show another commit's files under the new name.
        if has_mark(source, REDIRECT)? {
            return Err(unfit(path, "is a tracked folder that setup renamed"));
        }
        fs::create_dir(target)?;
        if has_mark(source, OPAQUE)? {
            lsetxattr(target, OPAQUE, b"y", XattrFlags::empty())?;
        }
        for name in files::names(source)? {
            let name = name?;
            let inner = join(path, &name);
            if !skip.iter().any(|skipped| skipped.as_bytes() == inner) {
                self.entry(source, &name, &inner, &target.join(as_path(&name)), skip)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, source: File, stat: &Stat, path: &[u8], target: &Path) -> Result<(), Stop> {
        if let Some(first) = self.linked.get(&(stat.st_dev, stat.st_ino)) {
            return Ok(fs::hard_link(first, target)?);
        }
        let size = stat.st_size.unsigned_abs();
        self.spend(size)?;
        io::copy(&mut source.take(size), &mut File::create_new(target)?)?;
        self.check(File::open(target)?, path)?;
        if stat.st_nlink > 1 {
            self.linked.insert((stat.st_dev, stat.st_ino), target.into());
        }
        Ok(())
    }

    fn check(&self, content: impl Read, path: &[u8]) -> Result<(), Stop> {
        if self.credentials.in_stream(content)? {
            Err(unfit(path, "holds a live credential"))
        } else {
            Ok(())
        }
    }

    fn spend(&mut self, bytes: u64) -> Result<(), Stop> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.max_bytes {
            Err(Stop::Unfit(format!("it is larger than {} bytes", self.max_bytes)))
        } else {
            Ok(())
        }
    }
}

fn unfit(path: &[u8], fault: &str) -> Stop {
    Stop::Unfit(format!("{} {fault}", RepoPath::new(path)))
}
