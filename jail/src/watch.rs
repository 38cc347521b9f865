//! How a caller follows and stops slow steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::{Error, Result};

/// How long a waiting step may take to notice a cancellation.
pub const TICK: Duration = Duration::from_millis(25);

type Progress = dyn Fn(&str) + Send + Sync;

/// A cancel flag and a progress callback. The default is silent and never cancels.
#[derive(Clone, Default)]
pub struct Watch {
    /// Once set, the running step ends with [`Error::Cancelled`].
    pub cancel: Arc<AtomicBool>,
    /// Called with a short line when a slow step starts.
    pub progress: Option<Arc<Progress>>,
}

impl Watch {
    pub fn check(&self) -> Result<()> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub fn report(&self, step: &str) {
        if let Some(progress) = &self.progress {
            progress(step);
        }
    }
}
