//! Keeps a log bounded when an agent repeats what costs it nothing.

use std::collections::BTreeMap;

use crate::{Decision, EgressFolded, Event, Phase, Via};

/// Names that are counted apart, for each denial reason and each result of a tool call.
pub(crate) const MAX_NAMES: usize = 256;
/// No host or tool has a longer name, so a longer one is not worth its memory.
const MAX_NAME_BYTES: usize = 255;
/// Events written one by one for a name.
const MAX_WRITTEN: u64 = 100;
/// Events written one by one, over all names, after the first of each.
const MAX_REPEATS: u64 = 2000;

/// Passes events through, but turns floods of denials, DNS answers and tool calls into counts.
///
/// Totals stay exact. Counts are written whenever their sum doubles, so that even a log cut short
/// shows that folding began, and ahead of each event that ends a phase. Allowed connections and
/// fetches are never folded.
#[derive(Debug, Default)]
pub struct FloodFolder {
    tallies: BTreeMap<Key, Tally>,
    names: BTreeMap<Class, usize>,
    repeats: u64,
    folded: u64,
}

/// Each class has names of its own, so junk cannot crowd out a rarer kind of denial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Egress(Decision),
    Tool { ok: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Egress(Phase, Via, Decision),
    Tool { ok: bool },
}

type Key = (Kind, Option<String>);

#[derive(Debug, Default)]
struct Tally {
    written: u64,
    pending: u64,
}

impl FloodFolder {
    /// The events to write now that `event` has happened.
    pub fn push(&mut self, event: Event) -> Vec<Event> {
        let Some((kind, name)) = foldable(&event) else {
            let mut events = if ends_phase(&event) { self.flush() } else { Vec::new() };
            events.push(event);
            return events;
        };
        let key = self.key(kind, name);
        let tally = self.tallies.entry(key).or_default();
        if tally.written == 0 || (tally.written < MAX_WRITTEN && self.repeats < MAX_REPEATS) {
            self.repeats += u64::from(tally.written > 0);
            tally.written += 1;
            return vec![event];
        }
        tally.pending += 1;
        self.folded += 1;
        if self.folded.is_power_of_two() { self.flush() } else { Vec::new() }
    }

    /// The counts that have not been written yet.
    pub fn flush(&mut self) -> Vec<Event> {
        let pending = self.tallies.iter_mut().filter(|(_, tally)| tally.pending > 0);
        pending
            .map(|(key, tally)| folded(key.clone(), std::mem::take(&mut tally.pending)))
            .collect()
    }

    fn key(&mut self, kind: Kind, name: &str) -> Key {
        if name.len() > MAX_NAME_BYTES {
            return (kind, None);
        }
        let key = (kind, Some(name.to_owned()));
        if !self.tallies.contains_key(&key) {
            let names = self.names.entry(kind.class()).or_default();
            if *names == MAX_NAMES {
                return (kind, None);
            }
            *names += 1;
        }
        key
    }
}

impl Kind {
    fn class(self) -> Class {
        match self {
            Self::Egress(_, _, decision) => Class::Egress(decision),
            Self::Tool { ok } => Class::Tool { ok },
        }
    }
}

fn foldable(event: &Event) -> Option<(Kind, &str)> {
    match event {
        Event::Egress(egress) => {
            let decision = match (egress.decision, egress.via) {
                (denial @ Decision::Deny { .. }, _) => denial,
                (Decision::Allow { .. }, Via::Dns) => Decision::Allow { address: None },
                (Decision::Allow { .. }, _) => return None,
            };
            Some((Kind::Egress(egress.phase, egress.via, decision), &egress.host))
        }
        Event::ToolCall(call) => Some((Kind::Tool { ok: call.ok }, &call.tool)),
        _ => None,
    }
}

fn ends_phase(event: &Event) -> bool {
    matches!(
        event,
        Event::Setup(_) | Event::Tests(_) | Event::AgentEnded { .. } | Event::Finished { .. }
    )
}

fn folded((kind, name): Key, count: u64) -> Event {
    match kind {
        Kind::Egress(phase, via, decision) => {
            EgressFolded { phase, via, host: name, decision, count }.into()
        }
        Kind::Tool { ok } => Event::ToolCallsFolded { tool: name, ok, count },
    }
}
