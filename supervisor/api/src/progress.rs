//! One thread looks how far each followed attempt is, however many requests follow it.

use std::collections::BTreeSet;
use std::time::Duration;

use attempt::Result;
use evidence::AttemptState;

use crate::followers::Progress;
use crate::host::Host;

const LOOK_EVERY: Duration = Duration::from_millis(100);
const LOOK_EVERY_IN_FLEET: Duration = Duration::from_millis(300);

/// Runs until the daemon has stopped.
pub(crate) fn look_for_news(host: &Host) {
    while host.sleep(if host.mode.is_distributed() { LOOK_EVERY_IN_FLEET } else { LOOK_EVERY }) {
        // A follower that reads for itself meets the same error, and reports it.
        if look(host).is_err() {
            host.followers.wake_all();
        }
    }
    host.followers.wake_all();
}

fn look(host: &Host) -> Result<()> {
    let followed = host.followers.attempts();
    if followed.is_empty() {
        return Ok(());
    }
    let (unfinished, running) = (host.store.unfinished()?, host.store.running()?);
    for (id, before) in followed {
        let is_queued = unfinished.contains(&id) && !running.contains(&id);
        let progress =
            if is_queued { Progress::Queued } else { progress(host, &id, before, &running)? };
        host.followers.note(&id, progress);
    }
    Ok(())
}

fn progress(
    host: &Host,
    id: &str,
    before: Option<Progress>,
    running: &BTreeSet<String>,
) -> Result<Progress> {
    let dir = host.runner().state().attempt_dir(id)?;
    if !running.contains(id) {
        // It may be one of `runnerd run`.
        let is_live = dir.state()? == AttemptState::Live;
        return Ok(if is_live { Progress::Running(1, dir.log_bytes()) } else { Progress::Over });
    }
    let attempt = host.store.attempt(id)?;
    if attempt.result.is_some() {
        return Ok(Progress::Over);
    }
    if !host.mode.is_distributed() {
        return Ok(Progress::Running(attempt.tries, dir.log_bytes()));
    }
    let mut pieces = match before {
        Some(Progress::Running(tries, pieces)) if tries == attempt.tries => pieces,
        _ => 0,
    };
    while host.store.shared_events(&attempt, pieces)?.is_some() {
        pieces += 1;
    }
    Ok(Progress::Running(attempt.tries, pieces))
}
