//! How a caller follows and steers a running attempt.

use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use evidence::{Publishing, Receipt};
use git::{Mirror, StoredCommit, Watch};
use recording::Entry;

use crate::error::{Error, Result};

type Waker = dyn Fn() + Send;
type Output = dyn Fn(&[u8]) + Send + Sync;
type Steps = dyn Fn(Entry) + Send + Sync;
type Progress = dyn Fn(&str) + Send + Sync;
type OpenTerminal = dyn Fn(&Receipt) -> std::io::Result<Terminal> + Send + Sync;
pub type BeforePush = dyn Fn(&Intent<'_>) -> Result<(), String> + Send + Sync;

/// The default is silent, and lets the attempt run to its end.
#[derive(Default)]
pub struct Control {
    pub cancel: Cancel,
    /// Gets the output of setup and the agent as it comes: masked, but not safe for a terminal.
    pub output: Option<Box<Output>>,
    /// Gets each entry of the transcript, masked, in place of the output of a recipe's agent.
    pub steps: Option<Arc<Steps>>,
    /// Gets a short line when a slow step starts, and an empty one when a command takes over.
    pub progress: Option<Arc<Progress>>,
    /// Called when a shell is about to start, with the receipt so far.
    pub terminal: Option<Box<OpenTerminal>>,
    /// Called when the verified commit is stored. An error fails the attempt, and nothing is pushed.
    pub before_push: Option<Box<BeforePush>>,
}

/// The connection to a person, whose other end is in [`terminal::connect`].
pub struct Terminal {
    pub stream: UnixStream,
    /// Called once the stream is closed. It returns when the screen is free for other output.
    pub wait: Box<dyn FnOnce()>,
}

/// A push that is about to happen.
pub struct Intent<'a> {
    pub mirror: &'a Mirror,
    pub stored: &'a StoredCommit,
    pub publishing: &'a Publishing,
}

/// Stops an attempt from any thread. A push that has begun is finished.
#[derive(Clone, Default)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    waker: Arc<Mutex<Option<Box<Waker>>>>,
}

impl Cancel {
    pub fn cancel(&self) {
        self.flag.store(true, Ordering::SeqCst);
        if let Some(wake) = &*self.waker.lock().unwrap_or_else(PoisonError::into_inner) {
            wake();
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.flag.load(Ordering::SeqCst)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn wake_with(&self, wake: impl Fn() + Send + 'static) {
        *self.waker.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(wake));
    }
}

impl Control {
    pub(crate) fn watch(&self) -> Watch {
        Watch { cancel: self.cancel.flag.clone(), progress: self.progress.clone() }
    }

    /// For the steps that a cancel must not cut short.
    pub(crate) fn watch_to_the_end(&self) -> Watch {
        Watch { progress: self.progress.clone(), ..Watch::default() }
    }

    pub(crate) fn report(&self, step: &str) {
        self.progress.iter().for_each(|progress| progress(step));
    }
}
