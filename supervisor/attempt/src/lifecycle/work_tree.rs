//! The notice that the caller's work tree has changes which the attempt does not.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use git::{Origin, Watch};

use super::starting_change::first_few;
use crate::error::Result;
use crate::journal::Journal;
use crate::{Request, WorkTree};

/// A small work tree is listed in a few milliseconds, and gets at most this long. A large one would
/// slow a short attempt down, so it is listed only once the attempt has lasted this long, and never
/// waited for.
const MOMENT: Duration = Duration::from_secs(1);

/// Runs beside the attempt.
pub(super) struct Listing {
    paths: Mutex<Receiver<Vec<String>>>,
    wait_until: Instant,
}

impl Listing {
    pub(super) fn start(request: &Request, origin: &Origin) -> Option<Self> {
        let is_of_head =
            request.rev.as_deref().is_none_or(|rev| rev == "HEAD") && request.from.is_none();
        origin.work_tree().filter(|_| request.work_tree == WorkTree::Mention && is_of_head)?;
        let (origin, (sender, paths)) = (origin.clone(), mpsc::channel());
        let is_small = origin.has_small_work_tree();
        let list = move || {
            std::thread::sleep(if is_small { Duration::ZERO } else { MOMENT });
            let paths = origin.uncommitted_paths(&Watch::default()).ok()?;
            sender.send(paths.iter().map(ToString::to_string).collect()).ok()
        };
        std::thread::Builder::new().spawn(list).ok()?;
        let wait_until = Instant::now() + if is_small { MOMENT } else { Duration::ZERO };
        Some(Self { paths: paths.into(), wait_until })
    }

    /// Logs what it has found, the first time that it is asked after that.
    pub(super) fn report(&self, journal: &Journal) -> Result<()> {
        let patience = self.wait_until.saturating_duration_since(Instant::now());
        match self.paths.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(patience) {
            Ok(paths) if !paths.is_empty() => journal.notice(format!(
                "The work tree has uncommitted changes, which this attempt did not get: {}. Commit them, \
                 or add --uncommitted.",
                first_few(&paths)
            )),
            _ => Ok(()),
        }
    }
}
