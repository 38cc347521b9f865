//! The broker's end of the control socket.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, sleep, sleep_until};

use crate::Error;
use crate::protocol::{
    Answer, Call, Frames, FromBroker, MAX_LOG_LINES, Report, Text, ToBroker, encode,
};

/// Tool calls that the supervisor may have in hand at once. Further ones wait.
const MAX_CALLS: usize = 8;
const READ_BYTES: usize = 4096;
/// How long a report that no client waits for may wait for another message to travel with.
const SHARE_TIME: Duration = Duration::from_millis(5);

/// What goes to the supervisor, and who waits for its replies.
pub(crate) struct Link {
    state: Mutex<State>,
    queued: Notify,
    /// Something is queued that can wait for [`SHARE_TIME`].
    deferred: Notify,
    /// The supervisor has recorded something, or a write has finished.
    progress: Notify,
    calls: Arc<Semaphore>,
}

#[derive(Default)]
struct State {
    /// Unwritten bytes. All that gather during one turn of the runtime leave in one write.
    outbox: Vec<u8>,
    log_lines: usize,
    /// A message could not be encoded, so the log would have a gap.
    broken: Option<io::Error>,
    unrecorded: VecDeque<(Instant, oneshot::Sender<()>)>,
    /// The permit is kept here, so that a caller who hangs up frees no place early.
    unanswered: HashMap<u64, (oneshot::Sender<Answer>, OwnedSemaphorePermit)>,
    last_call: u64,
}

impl State {
    fn queue(&mut self, message: &FromBroker) {
        match encode(message) {
            Ok(frame) => self.outbox.extend(frame),
            Err(error) => self.broken = Some(error),
        }
    }
}

impl Link {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            queued: Notify::new(),
            deferred: Notify::new(),
            progress: Notify::new(),
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
        })
    }

    pub(crate) fn send(&self, message: &FromBroker) {
        self.state().queue(message);
        self.queued.notify_one();
    }

    /// A line is dropped if the state is locked, which on one thread means a panic under the lock.
    pub(crate) fn log(&self, warning: bool, text: Text<2000>) {
        if let Some(mut state) =
            self.state.try_lock().ok().filter(|it| it.log_lines < MAX_LOG_LINES)
        {
            state.log_lines += 1;
            state.queue(&FromBroker::Log { warning, text });
            self.deferred.notify_one();
        }
    }

    /// All that is unwritten, which may start inside a frame, and then why the broker ends.
    pub(crate) fn last_frames(&self, cause: &Error) -> Vec<u8> {
        let mut state = self.state();
        state.queue(&FromBroker::Fatal(Text::cut(&cause.to_string())));
        std::mem::take(&mut state.outbox)
    }

    /// Queues a report at once. The receiver fires when the supervisor has logged it.
    pub(crate) fn report(&self, report: Report) -> oneshot::Receiver<()> {
        let (recorded, receiver) = oneshot::channel();
        self.state().unrecorded.push_back((Instant::now(), recorded));
        // Waking the supervisor for each ending too would double its turns in a burst of
        // connections.
        let can_wait = matches!(report, Report::ConnectionEnded(_) | Report::ConnectionProgress(_));
        self.state().queue(&FromBroker::Report(report));
        if can_wait { &self.deferred } else { &self.queued }.notify_one();
        receiver
    }

    pub(crate) async fn call(&self, call: Call) -> Option<Answer> {
        let place = self.calls.clone().acquire_owned().await.ok()?;
        let (answered, answer) = oneshot::channel();
        let id = {
            let mut state = self.state();
            state.last_call += 1;
            let id = state.last_call;
            state.unanswered.insert(id, (answered, place));
            id
        };
        self.send(&FromBroker::Call { id, call });
        answer.await.ok()
    }

    pub(crate) fn recorded(&self, count: usize) {
        let unrecorded = &mut self.state().unrecorded;
        for (_, waiter) in unrecorded.drain(..count.min(unrecorded.len())) {
            let _ = waiter.send(());
        }
        self.progress.notify_one();
    }

    pub(crate) fn answered(&self, id: u64, answer: Answer) {
        if let Some((caller, _place)) = self.state().unanswered.remove(&id) {
            let _ = caller.send(answer);
        }
    }

    pub(crate) async fn until_all_recorded(&self) {
        self.queued.notify_one();
        while !self.state().unrecorded.is_empty() {
            self.progress.notified().await;
        }
    }

    pub(crate) async fn until_all_written(&self) {
        while !self.state().outbox.is_empty() {
            self.progress.notified().await;
        }
    }

    /// Returns once a report has gone unrecorded for `patience`.
    pub(crate) async fn until_overdue(&self, patience: Duration) {
        loop {
            let oldest = self.state().unrecorded.front().map(|(sent, _)| *sent);
            if oldest.is_some_and(|sent| sent.elapsed() >= patience) {
                return;
            }
            sleep_until(oldest.unwrap_or_else(Instant::now) + patience).await;
        }
    }

    /// Writes what is queued, as it comes. It ends only by failing.
    pub(crate) async fn write_to(&self, socket: WriteHalf<'_>) -> io::Result<Infallible> {
        loop {
            let waited = async {
                self.deferred.notified().await;
                sleep(SHARE_TIME).await;
            };
            tokio::select! {
                biased;
                () = self.queued.notified() => {}
                () = waited => {}
            }
            if let Some(error) = self.state().broken.take() {
                return Err(error);
            }
            while !self.state().outbox.is_empty() {
                socket.writable().await?;
                let outbox = &mut self.state().outbox;
                match socket.try_write(outbox) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    written => drop(outbox.drain(..written?)),
                }
            }
            self.progress.notify_one();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What comes from the supervisor.
pub(crate) struct Inbox<'a> {
    socket: ReadHalf<'a>,
    frames: Frames,
}

impl<'a> Inbox<'a> {
    pub(crate) fn new(socket: ReadHalf<'a>) -> Self {
        Self { socket, frames: Frames::default() }
    }

    /// `None` is end-of-file.
    pub(crate) async fn next(&mut self) -> io::Result<Option<ToBroker>> {
        let mut bytes = [0; READ_BYTES];
        loop {
            if let Some(message) = self.frames.take()? {
                return Ok(Some(message));
            }
            match self.socket.read(&mut bytes).await? {
                0 => return Ok(None),
                length => self.frames.push(&bytes[..length]),
            }
        }
    }
}
