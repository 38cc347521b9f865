//! An attempt's recorder, shared by its threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

use evidence::{Credentials, Event, Recorder};

use crate::error::Result;

pub(crate) struct Journal(Mutex<Recorder>);

impl Journal {
    pub(crate) fn new(recorder: Recorder) -> Self {
        Self(Mutex::new(recorder))
    }

    pub(crate) fn recorder(&self) -> MutexGuard<'_, Recorder> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn append(&self, event: impl Into<Event>) -> Result<()> {
        Ok(self.recorder().append(event).map(drop)?)
    }

    pub(crate) fn notice(&self, text: impl Into<String>) -> Result<()> {
        self.append(Event::Notice { text: text.into() })
    }

    /// Counts a key or token as live. One too short to tell from ordinary text, such as a local
    /// model server's `ollama`, is a placeholder.
    pub(crate) fn guard(&self, name: &str, value: &str) -> Result<()> {
        if value.len() >= Credentials::MIN_BYTES {
            self.recorder().add_credential(name, value)?;
        }
        Ok(())
    }

    pub(crate) fn credentials(&self) -> Credentials {
        self.recorder().credentials().clone()
    }

    /// Each live credential in each encoding.
    pub(crate) fn patterns(&self) -> Vec<Vec<u8>> {
        self.credentials().patterns().map(|(_, pattern)| pattern.to_vec()).collect()
    }
}
