//! What the session's thread and the server share.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};

use agent_runtime::Editor;
use tokio::sync::watch;

use crate::feed::Feed;

/// What the person asks the session for. It is not `Debug`, since one holds a key.
pub enum Command {
    Say(String),
    Undo,
    /// The editor has written this source.
    Saved(String),
    Test,
    /// Empty for the configured one.
    Model(String),
    /// An empty key removes the one that was set.
    Key {
        variable: String,
        key: String,
        is_kept: bool,
    },
}

pub(crate) struct Shared {
    pub(crate) token: String,
    /// `127.0.0.1:PORT`.
    pub(crate) host: String,
    pub(crate) workspace: String,
    pub(crate) editor: Editor,
    pub(crate) feed: watch::Sender<Feed>,
    pub(crate) commands: mpsc::Sender<Command>,
    pub(crate) interrupt: Arc<AtomicBool>,
}

impl Shared {
    /// Each change has a new revision, and wakes the pages that wait for one.
    pub(crate) fn change<T: Default>(&self, change: impl FnOnce(&mut Feed) -> T) -> T {
        let mut result = T::default();
        self.feed.send_modify(|feed| {
            feed.revision += 1;
            result = change(feed);
        });
        result
    }
}
