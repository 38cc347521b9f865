//! Work that runs in a thread of its own, once at a time.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::read_model::ReadResult;

#[derive(Default)]
pub(crate) struct Job(Arc<(Mutex<Progress>, Condvar)>);

#[derive(Default)]
struct Progress {
    is_running: bool,
    ended: Option<Instant>,
    error: Option<String>,
}

impl Job {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Unless it is running, or ended less than `pause` ago.
    pub(crate) fn start(
        &self,
        pause: Duration,
        work: impl FnOnce() -> ReadResult<()> + Send + 'static,
    ) {
        let mut progress = self.progress();
        if progress.is_running || progress.ended.is_some_and(|ended| ended.elapsed() < pause) {
            return;
        }
        let job = Self(self.0.clone());
        let started = std::thread::Builder::new().spawn(move || {
            let error = work().err().map(|error| error.to_string());
            *job.progress() = Progress { is_running: false, ended: Some(Instant::now()), error };
            job.0.1.notify_all();
        });
        match started {
            Ok(_) => progress.is_running = true,
            Err(error) => progress.error = Some(error.to_string()),
        }
    }

    /// Of its latest run.
    pub(crate) fn error(&self) -> Option<String> {
        self.progress().error.clone()
    }

    /// Why its work is not done after that long.
    pub(crate) fn wait(&self, limit: Duration) -> Option<String> {
        let waited = self.0.1.wait_timeout_while(self.progress(), limit, |it| it.is_running);
        let (progress, _) = waited.unwrap_or_else(PoisonError::into_inner);
        progress.error.clone().or(progress.is_running.then(|| "the work is still going on".into()))
    }
}
