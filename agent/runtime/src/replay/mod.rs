//! Runs an agent's source again, with every effect answered from a trace.

mod cursor;
mod divergence;
mod recorded;
mod world;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use self::cursor::{Cursor, Stop};
pub use self::divergence::Divergence;
pub use self::recorded::Recorded;
use self::world::StandIn;
use crate::config::Configuration;
use crate::error::{Error, Result};
use crate::session::{Session, Start};
use crate::source::Package;

/// How a replay went.
#[derive(Debug, Default)]
pub struct Replay {
    /// The model calls, tool calls, memory accesses and subagents that were as recorded.
    pub effects: u64,
    pub divergence: Option<Divergence>,
    /// Why the trace is partial. If it is, nothing is known of the rest of the run.
    pub gaps: Vec<&'static str>,
    pub notices: Vec<String>,
}

impl Replay {
    /// Under the settings and rules that the trace states, and perhaps the policy in a file.
    pub fn configure(
        recorded: &Recorded,
        configuration: &mut Configuration,
        policy: Option<&Path>,
    ) -> Result<Vec<String>> {
        let changed = configuration.restore(&recorded.opening, &recorded.layers)?;
        let warnings = policy.map(|path| configuration.swap_policy(path)).transpose()?;
        Ok(changed.into_iter().chain(warnings.unwrap_or_default()).collect())
    }

    /// Without a package, it is the one that the trace names. With `approves_all`, a question that
    /// the run was not asked is no divergence.
    pub fn of(
        recorded: &Recorded,
        configuration: Configuration,
        package: Option<Package>,
        approves_all: bool,
    ) -> Result<Self> {
        let package = package.map_or_else(|| recorded.package(&configuration.places.root), Ok)?;
        let interrupt = Arc::<AtomicBool>::default();
        let cursor = Cursor::new(recorded, interrupt.clone(), approves_all);
        let stand_in = StandIn::new(recorded, cursor, configuration.policy.limits().1.is_some());
        let task = recorded.task()?;
        let start =
            Start { run_id: "", command: "replay", task, package, approves_all: false, interrupt };
        let mut session = Session::start(configuration, stand_in.world(), start)?;
        // Malformed source is the caller's mistake, and no divergence.
        let ended = match session.load() {
            Err(error @ Error::Invalid(_)) => return Err(error),
            loaded => loaded.and_then(|()| match task {
                Some(task) => session.run_task(task).map(drop),
                None => converse(&mut session, &stand_in),
            }),
        };
        let mut cursor = stand_in.cursor();
        cursor.end(ended.err().as_ref(), task.is_some());
        let divergence = match cursor.stop.take() {
            Some(Stop::Diverged(divergence)) => Some(divergence),
            Some(Stop::EndOfTrace) | None => None,
        };
        let notices = cursor.notices.iter().map(|&notice| notice.into()).collect();
        Ok(Self { effects: cursor.effects, divergence, gaps: recorded.receipt.gaps(), notices })
    }

    pub fn is_faithful(&self) -> bool {
        self.divergence.is_none() && self.gaps.is_empty()
    }
}

/// A turn that failed did not end the chat, unless the trace has more of that turn.
fn converse(session: &mut Session, stand_in: &StandIn) -> Result<()> {
    let (mut messages, mut last) = (Vec::new(), Ok(()));
    loop {
        let Some(turn) = stand_in.cursor().next_turn() else { return last };
        if let Some(earlier) = turn["earlier"].as_array() {
            messages.clone_from(earlier);
        }
        last = session.chat_turn(&mut messages, turn["text"].as_str().unwrap_or_default());
    }
}
