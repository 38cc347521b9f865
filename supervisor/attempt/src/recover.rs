//! Finishing the attempts whose runner died. Their sandboxes died with it.

use evidence::{AttemptDir, AttemptState, Receipt, Recorder};
use git::Origin;

use crate::Runner;
use crate::error::{Context, Result};

impl Runner {
    /// Finishes every interrupted attempt, and repeats the push of one that had logged its intent.
    pub fn recover(&self) -> Result<()> {
        if self.finish_all(true)? {
            monitor_client::sweep().context("remove the cgroups of dead runners")?;
        }
        Ok(())
    }

    /// For commands that only read: as [`Self::recover`], but it leaves an intended push alone.
    pub fn mark_interrupted(&self) -> Result<()> {
        self.finish_all(false).map(drop)
    }

    /// The receipt of an attempt that is not running, finished first if need be. `None` if it
    /// never began.
    pub fn recover_attempt(&self, id: &str) -> Result<Option<Receipt>> {
        let dir = self.state().attempt_dir(id)?;
        self.finish_one(&dir, true)?;
        Ok((dir.state()? != AttemptState::Absent).then(|| dir.receipt()).transpose()?)
    }

    /// Whether any attempt was found dead.
    fn finish_all(&self, may_push: bool) -> Result<bool> {
        let mut found = false;
        for dir in self.state().unfinished()? {
            match self.finish_one(&dir, may_push && is_within_bounds(&dir)) {
                Ok(dead) => found |= dead,
                Err(error) => tracing::warn!(attempt = dir.attempt(), %error, "cannot recover"),
            }
        }
        Ok(found)
    }

    fn finish_one(&self, dir: &AttemptDir, may_push: bool) -> Result<bool> {
        match dir.state()? {
            AttemptState::Live => return Ok(false),
            AttemptState::Absent | AttemptState::Finished => {}
            // Only the holder of its lease may push or sign for an attempt of the fleet.
            AttemptState::Interrupted if self.state().is_fleets_try(dir)? => {
                if may_push {
                    self.state().set_aside(dir.attempt())?;
                }
            }
            AttemptState::Interrupted => {
                let mut recorder = match Recorder::reopen(dir, &self.state().keys()?) {
                    // Another process is recovering it.
                    Err(evidence::Error::Live(_)) => return Ok(false),
                    opened => opened?,
                };
                let Receipt { partial, publishing, .. } = recorder.receipt();
                if *partial
                    && (may_push || publishing.is_none())
                    && let Err(error) = self.state().audit_egress(recorder.receipt())
                {
                    tracing::warn!(attempt = dir.attempt(), %error, "cannot audit its hosts");
                }
                if *partial && publishing.is_some() {
                    if may_push {
                        self.amend(self.finish_push(dir, recorder, None))?;
                    }
                    return Ok(true);
                }
                recorder.finish_interrupted()?;
            }
        }
        // The mark stays until a process that may make cgroups has swept the attempt's.
        if may_push {
            self.state().mark_finished(dir.attempt());
        }
        Ok(true)
    }
}

/// A push to a repository that this process was not told of is left for one that is.
fn is_within_bounds(dir: &AttemptDir) -> bool {
    let is_refused = |receipt: &Receipt| {
        let origin =
            receipt.repo.as_deref().filter(|_| receipt.publishing.is_some()).map(Origin::parse);
        origin.is_some_and(|origin| origin.is_err_and(|error| error.is_out_of_bounds()))
    };
    let is_waiting = dir.state().is_ok_and(|state| state == AttemptState::Interrupted)
        && dir.receipt().is_ok_and(|receipt| is_refused(&receipt));
    if is_waiting {
        let attempt = dir.attempt();
        tracing::warn!("the push of {attempt} was interrupted; finish it with `runnerd gc`");
    }
    !is_waiting
}
