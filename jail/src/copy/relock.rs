//! Setup runs unlocked, and a file that it replaces becomes the agent's. This gives such files back.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use crate::checkout::Ownership;
use crate::view::{self, Kind, View};
use crate::{files, limits};

/// `upper` is setup's upper directory, which is no longer mounted.
pub(super) fn restore(upper: BorrowedFd, base: &View) -> io::Result<()> {
    relock(upper, base)?;
    if let Ok(git_dir) = files::open_dir(upper, b".git") {
        lock_all(git_dir.as_fd(), b"hooks", limits::PATH_DEPTH)?;
    }
    Ownership::new(Kind::Dir, true).apply(upper, b".")
}

/// Only names of the checkout are visited, so a large folder of dependencies costs nothing.
fn relock(upper: BorrowedFd, base: &View) -> io::Result<()> {
    for name in files::names(upper)? {
        let name = name?;
        let (Some(stat), Some(original)) = (view::stat(upper, &name)?, base.get(&name)?) else {
            continue;
        };
        let (now, was) = (Ownership::of(&stat), Ownership::of(&original.stat));
        match (now.kind, was.kind) {
            (Kind::Whiteout, _) => {}
            (Kind::Dir, Kind::Dir) => {
                relock(files::open_dir(upper, &name)?.as_fd(), &base.enter(&name)?)?;
                was.apply(upper, &name)?;
            }
            (kind, _) => Ownership::new(kind, was.locked).apply(upper, &name)?,
        }
    }
    Ok(())
}

fn lock_all(dir: BorrowedFd, name: &[u8], depth_left: usize) -> io::Result<()> {
    let Some(kind) =
        view::stat(dir, name)?.map(|stat| Kind::of(&stat)).filter(|&kind| kind != Kind::Whiteout)
    else {
        return Ok(());
    };
    if kind == Kind::Dir {
        let depth_left = depth_left.checked_sub(1).ok_or(io::ErrorKind::InvalidFilename)?;
        let folder = files::open_dir(dir, name)?;
        files::names(&folder)?
            .try_for_each(|inner| lock_all(folder.as_fd(), &inner?, depth_left))?;
    }
    let mode = Ownership::new(kind, false).mode;
    Ownership { locked: true, kind, mode }.apply(dir, name)
}
