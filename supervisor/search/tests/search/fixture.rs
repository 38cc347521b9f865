//! A state directory that tests record attempts in.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use evidence::*;
use runnerd_search::*;
use tempfile::TempDir;

pub(crate) struct State {
    root: TempDir,
    keys: Keys,
}

impl State {
    pub(crate) fn new() -> Self {
        let root = TempDir::new().unwrap();
        Self { keys: Keys::open(&root.path().join("keys")).unwrap(), root }
    }

    pub(crate) fn path(&self) -> &Path {
        self.root.path()
    }

    pub(crate) fn dir(&self, id: &str) -> AttemptDir {
        AttemptDir::new(self.path().join("attempts").join(id), id)
    }

    pub(crate) fn log(&self, id: &str) -> PathBuf {
        self.dir(id).path().join("events.jsonl")
    }

    /// Repositories whose names differ only by `.git` are one.
    pub(crate) fn start(&self, id: &str, repo: &str, task: &str) -> Recorder {
        let mut recorder =
            Recorder::create(&self.dir(id), &self.keys, Credentials::default(), 100).unwrap();
        let repo_id = format!("id-{}", repo.trim_end_matches(".git"));
        let task = Some(task.to_owned());
        recorder
            .append(Started { repo: repo.into(), repo_id, task, ..Started::default() })
            .unwrap();
        recorder
    }

    pub(crate) fn record(&self, id: &str, repo: &str, events: Vec<Event>, outcome: Outcome) {
        let mut recorder = self.start(id, repo, &format!("Task of {id}"));
        for event in events {
            recorder.append(event).unwrap();
        }
        recorder.finish(outcome, None).unwrap();
    }

    pub(crate) fn reopen(&self, id: &str) -> Recorder {
        Recorder::reopen(&self.dir(id), &self.keys).unwrap()
    }

    pub(crate) fn index(&self) -> Index {
        let mut index = Index::open(self.path()).unwrap();
        index.refresh().unwrap();
        index
    }
}

pub(crate) fn allowed(connection: u64, phase: Phase, host: &str) -> Event {
    let decision = Decision::Allow { address: Some([203, 0, 113, 7].into()) };
    let (connection, via, port) = (Some(connection), Via::Connect, Some(443));
    Egress { connection, phase, via, host: host.into(), port, decision }.into()
}

pub(crate) fn denied(host: &str) -> Event {
    let decision = Decision::Deny { reason: Reason::NotAllowed };
    let (phase, via) = (Phase::Agent, Via::Connect);
    Egress { connection: None, phase, via, host: host.into(), port: Some(443), decision }.into()
}

pub(crate) fn ended(connection: u64, host: &str, bytes_up: u64) -> Event {
    let (host, ending) = (host.into(), Ending::Closed);
    ConnectionEnded { connection, host, bytes_up, bytes_down: 1000, ending }.into()
}

pub(crate) fn by_host(host: &str) -> EventFilter {
    EventFilter { host: Some(host.into()), ..EventFilter::default() }
}

pub(crate) fn name(found: &Found) -> String {
    format!("{}:{}", found.record.attempt, found.record.seq)
}

/// Each event as `attempt:seq`.
pub(crate) fn unseen(index: &Index, filter: &EventFilter, seen: &mut Cursor) -> Vec<String> {
    let mut names = Vec::new();
    let visit = |found| {
        names.push(name(&found));
        ControlFlow::<()>::Continue(())
    };
    assert!(index.new_events(filter, Order::OldestFirst, seen, visit).unwrap().is_continue());
    names
}

pub(crate) fn events(index: &Index, filter: &EventFilter) -> Vec<String> {
    unseen(index, filter, &mut Cursor::default())
}

pub(crate) fn attempts(index: &Index, filter: AttemptFilter) -> Vec<String> {
    index.attempts(&filter, None, 100).unwrap().items.into_iter().map(|item| item.attempt).collect()
}

pub(crate) fn latest(index: &Index) -> AttemptSummary {
    index.attempts(&AttemptFilter::default(), None, 1).unwrap().items.remove(0)
}
