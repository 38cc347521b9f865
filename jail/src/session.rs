//! The supervisor's side of one jail: start it, talk to it, and never wait longer than allowed.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::Instant;

use monitor_client::Role;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Context;
use crate::watch::TICK;
use crate::worker::Message;
use crate::{Channel, Error, Result, limits};

/// All that a jail gets. Each folder is shown at its own path, where the jail owns what root does.
pub struct Needs<'a> {
    pub role: Role,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub descriptors: Vec<BorrowedFd<'a>>,
}

/// Starts jails. Only the monitor can.
pub trait Launcher {
    fn start(&self, needs: &Needs<'_>) -> Result<Box<dyn Process>>;
}

/// A running jail. Dropping it kills every process in it.
pub trait Process {
    fn socket(&self) -> &UnixStream;

    /// The limit on memory, in words, if the kernel has killed a process there.
    fn exceeded(&self) -> Option<String>;
}

pub struct Session<'a> {
    process: Box<dyn Process>,
    /// Completes "could not …".
    action: &'a str,
    /// Asked every few milliseconds. An error ends the session.
    check: &'a dyn Fn() -> Result<()>,
    checked: Cell<Instant>,
    deadline: Cell<Instant>,
    stopped: Cell<Option<Error>>,
}

impl<'a> Session<'a> {
    pub fn start(
        launcher: &dyn Launcher,
        needs: &Needs<'_>,
        action: &'a str,
        check: &'a dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        check()?;
        let (process, now) = (launcher.start(needs)?, Instant::now());
        let socket = process.socket();
        socket
            .set_read_timeout(Some(TICK))
            .and(socket.set_write_timeout(Some(TICK)))
            .context(action)?;
        let deadline = (now + limits::JAIL_TIME).into();
        Ok(Self { process, action, check, checked: now.into(), deadline, stopped: None.into() })
    }

    /// Sends a job, and answers its questions until it is done.
    ///
    /// Nothing that the jail could write may be used before the session is dropped.
    pub fn run<Question: DeserializeOwned, Answer: DeserializeOwned>(
        &self,
        job: &impl Serialize,
        mut answer: impl FnMut(Question, &mut dyn Read) -> Result<bool>,
    ) -> Result<Answer> {
        self.send(job, io::empty())?;
        loop {
            let done = self.receive(|message, payload| match message {
                Message::Ask(question) => answer(question, payload).map(|yes| Err(Some(yes))),
                Message::Tell(news) => answer(news, payload).map(|_| Err(None)),
                Message::Done(answer) => Ok(Ok(answer)),
                Message::Invalid(why) => Err(Error::Invalid(why)),
                Message::Failed(why) => Err(Error::Failed(why)),
            });
            match done? {
                Ok(answer) => return Ok(answer),
                Err(yes) => yes.iter().try_for_each(|yes| self.send(yes, io::empty()))?,
            }
        }
    }

    pub fn send(&self, header: &impl Serialize, payload: impl Read) -> Result<()> {
        Channel(self).send(header, payload).context(self.action).map_err(|error| self.cause(error))
    }

    pub fn receive<H: DeserializeOwned, T>(
        &self,
        handle: impl FnOnce(H, &mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let handled = Channel(self).receive(handle).context(self.action);
        handled.and_then(|handled| handled).map_err(|error| self.cause(error))
    }

    /// A jail that was stopped or ran out of memory shows only as a broken socket, or a failed git.
    fn cause(&self, error: Error) -> Error {
        let exceeded = || {
            let limit = self.process.exceeded()?;
            Some(Error::Limit(format!("it took more memory to {} than {limit}", self.action)))
        };
        self.stopped.take().or_else(exceeded).unwrap_or(error)
    }

    /// Tries `act` until it does not time out.
    fn patiently<T>(&self, mut act: impl FnMut(&UnixStream) -> io::Result<T>) -> io::Result<T> {
        loop {
            let idle = self.checked.get().elapsed();
            if idle >= TICK {
                // Only the jail's time counts, not a download's that the supervisor was busy with.
                self.deadline.set(self.deadline.get() + idle.saturating_sub(4 * TICK));
                self.checked.set(Instant::now());
                if let Err(error) = (self.check)().and_then(|()| self.check_deadline()) {
                    self.stopped.set(Some(error));
                    // Whoever reads on then finds the end at once.
                    let _ = self.process.socket().shutdown(Shutdown::Both);
                    return Err(io::ErrorKind::BrokenPipe.into());
                }
            }
            match act(self.process.socket()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                done => return done,
            }
        }
    }

    fn check_deadline(&self) -> Result<()> {
        if Instant::now() < self.deadline.get() {
            return Ok(());
        }
        Err(Error::TimedOut { action: self.action.into(), seconds: limits::JAIL_TIME.as_secs() })
    }
}

impl Read for &Session<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(|mut socket| socket.read(buffer))
    }
}

impl Write for &Session<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For tests of a job's own logic: runs it on a thread, with no confinement at all.
#[doc(hidden)]
pub struct Unconfined(pub Serve);

/// A job's jailed side, which gets its socket and descriptors.
pub type Serve = fn(&UnixStream, Vec<OwnedFd>) -> io::Result<()>;

struct Thread(UnixStream, Option<JoinHandle<io::Result<()>>>);

impl Launcher for Unconfined {
    fn start(&self, needs: &Needs<'_>) -> Result<Box<dyn Process>> {
        let start = || -> io::Result<Box<dyn Process>> {
            let copies = needs.descriptors.iter().map(BorrowedFd::try_clone_to_owned);
            let (descriptors, serve) = (copies.collect::<io::Result<_>>()?, self.0);
            let (ours, theirs) = UnixStream::pair()?;
            Ok(Box::new(Thread(
                ours,
                Some(std::thread::spawn(move || serve(&theirs, descriptors))),
            )))
        };
        start().context("start a thread")
    }
}

impl Process for Thread {
    fn socket(&self) -> &UnixStream {
        &self.0
    }

    fn exceeded(&self) -> Option<String> {
        None
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
        let _ = self.1.take().map(JoinHandle::join);
    }
}
