//! The process's pool of large pipes.
//!
//! Large pipes make splice fast, but an unprivileged uid gets only 64 MiB of pipe buffers. So a
//! tunnel borrows one only while it has bytes in flight.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::net::TcpStream;

const PIPE_BYTES: usize = 1 << 20;
const MAX_PIPES: usize = 16;

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), lent: 0 });

struct Pool {
    idle: Vec<Ends>,
    lent: usize,
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Ends {
    read: OwnedFd,
    write: OwnedFd,
}

impl Ends {
    fn open() -> io::Result<Self> {
        let (read, write) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        // A host with a lower `fs.pipe-max-size` leaves the default size, which is only slower.
        let _ = fcntl_setpipe_size(&write, PIPE_BYTES);
        Ok(Self { read, write })
    }
}

/// A borrowed pipe, which returns to the pool when dropped.
pub(crate) struct Pipe {
    /// `None` only while dropping.
    ends: Option<Ends>,
    held: usize,
}

impl Pipe {
    /// Borrows an empty pipe, unless all are lent.
    pub(crate) fn borrow() -> Option<Self> {
        let mut pool = pool();
        if pool.lent == MAX_PIPES {
            return None;
        }
        let ends = pool.idle.pop().or_else(|| Ends::open().ok())?;
        pool.lent += 1;
        Some(Self { ends: Some(ends), held: 0 })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.held == 0
    }

    /// Moves what `source` has into the pipe; 0 means end-of-file.
    pub(crate) fn fill(&mut self, source: &TcpStream) -> io::Result<usize> {
        let moved =
            splice(source, None, &self.ends().write, None, PIPE_BYTES, SpliceFlags::NONBLOCK)?;
        self.held += moved;
        Ok(moved)
    }

    /// Moves as much as `sink` takes out of the pipe.
    pub(crate) fn drain(&mut self, sink: &TcpStream) -> io::Result<usize> {
        let moved = splice(&self.ends().read, None, sink, None, self.held, SpliceFlags::NONBLOCK)?;
        self.held -= moved;
        Ok(moved)
    }

    fn ends(&self) -> &Ends {
        self.ends.as_ref().expect("a pipe has its ends until it is dropped")
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let mut pool = pool();
        pool.lent -= 1;
        // A pipe with bytes left in it is closed: they would surface in another tunnel.
        if self.is_empty() {
            pool.idle.extend(self.ends.take());
        }
    }
}
