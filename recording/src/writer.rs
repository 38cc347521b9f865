//! Turns each request and reply into lines of the recording and entries of the transcript.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use serde::Serialize;
use serde_json::Value;

use crate::changes::Earlier;
use crate::conversation::Api;
use crate::entry::{Entry, Kind};
use crate::line::{Body, Line, Reply};
use crate::player::{Asked, Player};
use crate::stream;

/// A request as the provider gets it.
pub struct Request<'a> {
    pub provider: &'a str,
    pub path: &'a str,
    pub model: &'a str,
    /// Present if a model runs.
    pub api: Option<Api>,
    pub body: &'a [u8],
}

/// A call that waits for its reply.
pub struct Call {
    number: u64,
    step: Option<(u64, Api)>,
    /// In a replay, the reply to give, if the recording has one.
    pub recorded: Option<Reply>,
}

/// It gives the lines of both files together. [`Entry::is_line`] tells them apart.
#[derive(Default)]
pub struct Writer {
    player: Option<Player>,
    earlier: Earlier,
    hasher: RandomState,
    /// The hash of each entry so far, with how often it had come before in its conversation.
    seen: HashSet<(u64, usize)>,
    /// The step and the tool of each call that a model has made, by its id.
    tools: HashMap<String, (u64, Option<String>)>,
    last_step_with_tools: u64,
    calls: u64,
    steps: u64,
}

impl Writer {
    /// With a `player`, each step takes the number of the recorded one that answers it.
    pub fn new(player: Option<Player>) -> Self {
        Self { steps: player.as_ref().map_or(0, Player::last_step), player, ..Self::default() }
    }

    /// In a replay, whether a step's reply is still to come.
    pub fn has_steps_left(&self) -> bool {
        self.player.as_ref().is_some_and(Player::has_steps_left)
    }

    pub fn request(&mut self, request: &Request<'_>) -> (Call, Vec<u8>) {
        let Request { provider, path, model, api, body } = *request;
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let all = api.map(|api| api.entries_of_request(&body)).unwrap_or_default();
        let depth = all.len();
        let mut entries = self.keep_new(all, body["previous_response_id"].is_string());
        let asked = Asked { provider, path, model, depth, entries: &entries };
        let (number, recorded) = self.player.as_mut().and_then(|it| it.answer(&asked)).unzip();
        self.calls += 1;
        let step = api.map(|api| {
            self.steps += u64::from(number.flatten().is_none());
            (number.flatten().unwrap_or(self.steps), api)
        });
        let call = Call { number: self.calls, step, recorded: recorded.flatten() };
        entries.iter_mut().for_each(|entry| self.place(entry, &call));
        let fields = if let Value::Object(fields) = body { fields } else { Default::default() };
        let line = Line::Request {
            call: call.number,
            step: step.map(|(step, _)| step),
            provider: provider.into(),
            path: path.into(),
            model: model.into(),
            depth,
            changes: self.earlier.changes(call.number, fields),
        };
        (call, lines(&line, &entries))
    }

    pub fn reply(&mut self, call: &Call, status: u16, body: Body, incomplete: bool) -> Vec<u8> {
        let (body, mut entries) = match (body, call.step) {
            (body, None) => (body, Vec::new()),
            (body, Some((_, api))) => {
                let body = match body {
                    Body::Events(events) => Body::Events(stream::join(api, events)),
                    whole => whole,
                };
                let mut entries = api.entries_of_reply(&body);
                if status >= 300 && entries.is_empty() {
                    let text = format!("The provider answered with status {status}.");
                    entries.push(Entry::new(Kind::Error, text));
                } else if incomplete {
                    entries.push(Entry::new(Kind::Error, "The reply was not kept to its end."));
                }
                (body, entries)
            }
        };
        entries.iter_mut().for_each(|entry| self.place(entry, call));
        lines(&Line::Reply(Reply { call: call.number, status, body, incomplete }), &entries)
    }

    /// What the agent has not sent before. The model's turns are taken from its replies, and never
    /// from the agent's copy of them. A request that `continues` a stored reply repeats no message.
    fn keep_new(&mut self, mut entries: Vec<Entry>, continues: bool) -> Vec<Entry> {
        let mut times = HashMap::new();
        entries.retain(|entry| {
            entry.is_request() && {
                let hash = self.hasher.hash_one(entry);
                let time = *times.entry(hash).and_modify(|time| *time += 1).or_insert(0);
                self.seen.insert((hash, time)) || (continues && entry.kind != Kind::System)
            }
        });
        entries
    }

    /// A result belongs to the step that called its tool.
    fn place(&mut self, entry: &mut Entry, call: &Call) {
        (entry.step, entry.call) = (call.step.map_or(0, |(step, _)| step), call.number);
        match (entry.kind, entry.id.as_ref().and_then(|id| self.tools.get(id))) {
            (Kind::ToolResult, Some(made)) => (entry.step, entry.tool) = made.clone(),
            (Kind::ToolResult, None) if self.last_step_with_tools > 0 => {
                entry.step = self.last_step_with_tools;
            }
            (Kind::ToolCall, _) => {
                self.last_step_with_tools = entry.step;
                let made = (entry.step, entry.tool.clone());
                self.tools.extend(entry.id.clone().map(|id| (id, made)));
            }
            _ => {}
        }
    }
}

fn lines(line: &Line, entries: &[Entry]) -> Vec<u8> {
    fn add(bytes: &mut Vec<u8>, value: &impl Serialize) {
        serde_json::to_writer(&mut *bytes, value).expect("a line has only strings for keys");
        bytes.push(b'\n');
    }
    let mut bytes = Vec::new();
    add(&mut bytes, line);
    entries.iter().for_each(|entry| add(&mut bytes, entry));
    bytes
}
