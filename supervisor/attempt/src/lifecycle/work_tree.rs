//! The notice that the caller's work tree has changes which the attempt does not.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use git::{Origin, Watch};

use super::starting_change::first_few;
use crate::error::Result;
use crate::journal::Journal;
use crate::{Request, WorkTree};

/// Listing a large work tree would slow the start of an attempt down, so it begins only after this
/// long, and is never waited for. A small one is waited for as long at most.
const MOMENT: Duration = Duration::from_secs(1);

/// Runs beside the attempt.
pub(super) struct Listing {
    paths: Mutex<Receiver<Vec<String>>>,
    /// Starts the listing early. Only a small work tree has one.
    start: Option<Sender<()>>,
}

impl Listing {
    pub(super) fn start(request: &Request, origin: &Origin) -> Option<Self> {
        let is_of_head =
            request.rev.as_deref().is_none_or(|rev| rev == "HEAD") && request.from.is_none();
        origin.work_tree().filter(|_| request.work_tree == WorkTree::Mention && is_of_head)?;
        let (origin, (sender, paths)) = (origin.clone(), mpsc::channel());
        let (start, started) = mpsc::channel();
        let early = origin.has_small_work_tree().then(|| start.clone());
        let list = move || {
            // It holds a sender itself, so only a message or the time ends the wait.
            let _ = (started.recv_timeout(MOMENT), start);
            let paths = origin.uncommitted_paths(&Watch::default()).ok()?;
            sender.send(paths.iter().map(ToString::to_string).collect()).ok()
        };
        std::thread::Builder::new().spawn(list).ok()?;
        Some(Self { paths: paths.into(), start: early })
    }

    /// Call it when a core is free. It lists a small work tree now.
    pub(super) fn hurry(&self) {
        // It fails only if the listing is done.
        self.start.iter().for_each(|start| _ = start.send(()));
    }

    /// Logs what it has found, the first time that it is asked after that.
    pub(super) fn report(&self, journal: &Journal) -> Result<()> {
        self.hurry();
        let patience = self.start.as_ref().map_or(Duration::ZERO, |_| MOMENT);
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
