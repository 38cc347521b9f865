//! One daemon for each state directory.

use std::fs::File;

use attempt::{Error, Result, Runner};

use crate::error::cannot;

/// A POSIX lock, which unlike an flock no child shares, so it ends with this very process.
pub(crate) fn lock(runner: &Runner) -> Result<File> {
    use rustix::fs::{FlockOperation, fcntl_lock};
    use rustix::io::Errno;
    let folder = runner.state().path();
    let file = File::create(folder.join("daemon.lock")).map_err(cannot("create daemon.lock"))?;
    match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Ok(()) => Ok(file),
        Err(Errno::AGAIN | Errno::ACCESS) => Err(Error::Invalid(format!(
            "another daemon is already running on the state directory {}; stop it with `runnerd drain`",
            folder.display()
        ))),
        Err(cause) => Err(cannot("lock daemon.lock")(cause.into())),
    }
}

/// Whether another process holds that lock.
pub(crate) fn is_locked(runner: &Runner) -> std::io::Result<bool> {
    use rustix::process::{FlockType, fcntl_getlk};
    match File::open(runner.state().path().join("daemon.lock")) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(false),
        file => Ok(fcntl_getlk(file?, &FlockType::WriteLock.into())?.is_some()),
    }
}
