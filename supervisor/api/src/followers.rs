//! The requests that follow an attempt or wait for its end. They sleep until they are told of news.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

#[derive(Clone, Copy)]
pub(crate) enum Wanted {
    Events,
    End,
}

#[derive(Default)]
pub(crate) struct Followers(Mutex<HashMap<String, Followed>>);

#[derive(Default)]
struct Followed {
    /// By [`Wanted`].
    news: [watch::Sender<()>; 2],
    progress: Option<Progress>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Queued,
    /// The try, and how far its log has come: in bytes, or in a fleet in pieces.
    Running(u32, u64),
    Over,
}

pub(crate) struct Follower(watch::Receiver<()>);

impl Follower {
    /// Returns once something may have happened since the last call.
    pub(crate) async fn news(&mut self) {
        let _ = self.0.changed().await;
    }
}

impl Followers {
    /// `None` if there are `most` already.
    pub(crate) fn add(&self, attempt: &str, wanted: Wanted, most: usize) -> Option<Follower> {
        let mut all = self.all();
        let has_room = all.values().map(Followed::count).sum::<usize>() < most;
        has_room.then(|| {
            Follower(all.entry(attempt.into()).or_default().news[wanted as usize].subscribe())
        })
    }

    /// Each attempt that somebody still follows, and how far it was known to be.
    pub(crate) fn attempts(&self) -> Vec<(String, Option<Progress>)> {
        let mut all = self.all();
        all.retain(|_, followed| followed.count() > 0);
        all.iter().map(|(id, followed)| (id.clone(), followed.progress)).collect()
    }

    pub(crate) fn wake_all(&self) {
        self.all().values().flat_map(|it| &it.news).for_each(|news| news.send_replace(()));
    }

    pub(crate) fn note(&self, attempt: &str, progress: Progress) {
        let mut all = self.all();
        let Some(followed) = all.get_mut(attempt) else { return };
        if followed.progress.replace(progress) != Some(progress) {
            let woken = if progress == Progress::Over { 2 } else { 1 };
            followed.news[..woken].iter().for_each(|news| news.send_replace(()));
        }
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, Followed>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Followed {
    fn count(&self) -> usize {
        self.news.iter().map(watch::Sender::receiver_count).sum()
    }
}
