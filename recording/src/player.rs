//! Chooses the recorded reply for each request of a replay.

use std::collections::BTreeMap;

use crate::compare::without_noise;
use crate::entry::Entry;
use crate::line::{Error, Line, Reply};

/// The recorded calls that have not been played yet, by their numbers.
pub struct Player {
    calls: BTreeMap<u64, Recorded>,
}

struct Recorded {
    step: Option<u64>,
    provider: String,
    path: String,
    model: String,
    depth: usize,
    /// What was new in the request.
    ids: Vec<String>,
    texts: Vec<String>,
    reply: Option<Reply>,
}

pub(crate) struct Asked<'a> {
    pub(crate) provider: &'a str,
    pub(crate) path: &'a str,
    pub(crate) model: &'a str,
    pub(crate) depth: usize,
    pub(crate) entries: &'a [Entry],
}

impl Player {
    /// `lines` are those of the recording, and then those of the transcript.
    pub fn new(lines: impl Iterator<Item = Vec<u8>>) -> Result<Self, Error> {
        let mut calls = BTreeMap::<u64, Recorded>::new();
        for (line, number) in lines.zip(1..) {
            let malformed = |_| Error::Malformed(number);
            if Entry::is_line(&line) {
                let entry: Entry = serde_json::from_slice(&line).map_err(malformed)?;
                if let Some(call) = calls.get_mut(&entry.call).filter(|_| entry.is_request()) {
                    call.texts.push(without_noise(&entry.text));
                    call.ids.extend(entry.id);
                }
                continue;
            }
            match serde_json::from_slice(&line).map_err(malformed)? {
                Line::Request { call, step, provider, path, model, depth, .. } => {
                    let (ids, texts, reply) = Default::default();
                    let recorded =
                        Recorded { step, provider, path, model, depth, ids, texts, reply };
                    calls.insert(call, recorded);
                }
                Line::Reply(reply) => {
                    calls.entry(reply.call).and_modify(|call| call.reply = Some(reply));
                }
                Line::Started(_) | Line::Unknown => {}
            }
        }
        Ok(Self { calls })
    }

    pub(crate) fn last_step(&self) -> u64 {
        self.calls.values().filter_map(|call| call.step).max().unwrap_or(0).min(u32::MAX.into())
    }

    pub(crate) fn has_steps_left(&self) -> bool {
        self.calls.values().any(|call| call.step.is_some() && call.reply.is_some())
    }

    /// The step and the reply of the call that is most like this one, and of those the earliest.
    /// Subagents call in no fixed order, and a request that differs must still get its answer.
    pub(crate) fn answer(&mut self, asked: &Asked<'_>) -> Option<(Option<u64>, Option<Reply>)> {
        let ids: Vec<_> = asked.entries.iter().filter_map(|entry| entry.id.clone()).collect();
        let texts: Vec<_> = asked.entries.iter().map(|entry| without_noise(&entry.text)).collect();
        let likeness = |call: &Recorded| {
            let answers_same_calls = !ids.is_empty() && call.ids == ids;
            let is_same_place = call.model == asked.model && call.depth == asked.depth;
            let says_same = is_same_place && call.texts == texts;
            (answers_same_calls, says_same, is_same_place, call.model == asked.model)
        };
        let on_route = |call: &Recorded| call.provider == asked.provider && call.path == asked.path;
        let candidates = self.calls.iter().rev().filter(|(_, call)| on_route(call));
        let number = *candidates.max_by_key(|(_, call)| likeness(call))?.0;
        self.calls.remove(&number).map(|call| (call.step, call.reply))
    }
}
