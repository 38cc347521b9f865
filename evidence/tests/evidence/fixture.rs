//! A state directory with keys, and the events of a typical attempt.

use std::fs;
use std::path::{Path, PathBuf};

use policy::{Rule, Source, Violation};
use proptest::test_runner::{Config, RngSeed};
use runnerd_evidence::*;
use tempfile::TempDir;

pub(crate) const ATTEMPT: &str = "att_1";
pub(crate) const SECRET: &str = "s3cr3t/Value+with spaces?";
pub(crate) const PATCH: &[u8] =
    b"--- a/src/parser.rs\n+++ b/src/parser.rs\n@@ -1 +1 @@\n-old\n+new\n";
pub(crate) const BASE: &str = "1111111111111111111111111111111111111111";
pub(crate) const COMMIT: &str = "2222222222222222222222222222222222222222";

pub(crate) struct Runner {
    root: TempDir,
    pub(crate) keys: Keys,
    pub(crate) dir: AttemptDir,
}

impl Runner {
    pub(crate) fn new() -> Self {
        let root = TempDir::new().unwrap();
        let keys = Keys::open(&root.path().join("keys")).unwrap();
        let dir = AttemptDir::new(root.path().join("attempts").join(ATTEMPT), ATTEMPT);
        Self { root, keys, dir }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn start(&self) -> Recorder {
        let mut recorder =
            Recorder::create(&self.dir, &self.keys, credentials(SECRET), 1000).unwrap();
        recorder.append_all(opening()).unwrap();
        recorder
    }

    pub(crate) fn reopen(&self) -> Recorder {
        Recorder::reopen(&self.dir, &self.keys).unwrap()
    }

    /// Records a whole attempt that is published.
    pub(crate) fn publish(&self) -> Receipt {
        let mut recorder = self.start();
        recorder.write_output(b"2 tests passed\n").unwrap();
        recorder.write_patch(PATCH).unwrap();
        recorder.write_file("trace.jsonl", b"{}\n").unwrap();
        recorder
            .append_all(work().into_iter().chain([verdict(vec![]), intent(), published()]))
            .unwrap();
        recorder.finish(Outcome::Published, None).unwrap()
    }

    pub(crate) fn export(&self) -> TempDir {
        let bundle = TempDir::new().unwrap();
        for (name, bytes) in self.dir.bundle(self.keys.data_key()).unwrap() {
            std::fs::write(bundle.path().join(name), bytes).unwrap();
        }
        bundle
    }

    pub(crate) fn public_keys(&self) -> PublicKeys {
        PublicKeys::from_pem(&self.keys.public_pem().unwrap()).unwrap()
    }

    pub(crate) fn verified(&self) -> Verified {
        verify(self.export().path(), &self.public_keys()).unwrap()
    }
}

pub(crate) fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 200,
        ..Config::default()
    }
}

pub(crate) fn credentials(value: impl AsRef<[u8]>) -> Credentials {
    let mut credentials = Credentials::default();
    credentials.add("TOKEN", value).unwrap();
    credentials
}

pub(crate) fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

pub(crate) fn replace_in(path: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(from), "{from} is not in {text}");
    fs::write(path, text.replacen(from, to, 1)).unwrap();
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}

pub(crate) fn receipt_of(events: impl IntoIterator<Item = Event>) -> Receipt {
    let mut receipt = Receipt::new(ATTEMPT);
    events.into_iter().for_each(|event| receipt.apply(&event));
    receipt
}

pub(crate) fn opening() -> Vec<Event> {
    let task = Some("Fix the parser\n\nIt drops the last line.".into());
    let policy = PolicyInForce {
        upstreams: Vec::new(),
        source: Source::Baseline,
        digest: format!("sha256:{}", "a".repeat(64)),
        max_files_edited: Some(5),
        max_lines_changed: Some(200),
        hosts: vec!["docs.example.test".into()],
        setup_hosts: vec![],
        services: vec!["postgres:16".into()],
        allow_ranges: vec![],
        token_cap: None,
        lock: None,
    };
    vec![
        Started { repo: "/srv/git/project".into(), task, ..Started::default() }.into(),
        Event::Pinned { base_commit: BASE.into(), policy_commit: BASE.into(), setup_commit: None },
        policy.into(),
    ]
}

pub(crate) fn work() -> Vec<Event> {
    vec![
        allowed(Via::Dns, None),
        allowed(Via::Connect, Some(1)),
        allowed(Via::Direct, Some(2)),
        denied("other.example.test", Reason::NotAllowed),
        ended(1, Ending::Closed),
        ended(2, Ending::Cut),
        Event::AgentEnded { ended: Ended::Exit, exit_code: Some(0) },
    ]
}

pub(crate) fn allowed(via: Via, connection: Option<u64>) -> Event {
    let decision = Decision::Allow { address: Some([203, 0, 113, 7].into()) };
    let port = connection.map(|_| 443);
    Egress {
        connection,
        phase: Phase::Agent,
        via,
        host: "docs.example.test".into(),
        port,
        decision,
    }
    .into()
}

pub(crate) fn denied(host: &str, reason: Reason) -> Event {
    let decision = Decision::Deny { reason };
    Egress {
        connection: None,
        phase: Phase::Agent,
        via: Via::Connect,
        host: host.into(),
        port: Some(443),
        decision,
    }
    .into()
}

pub(crate) fn ended(connection: u64, ending: Ending) -> Event {
    ConnectionEnded {
        connection,
        host: "docs.example.test".into(),
        bytes_up: 10,
        bytes_down: 1024,
        ending,
    }
    .into()
}

pub(crate) fn notice(text: &str) -> Event {
    Event::Notice { text: text.into() }
}

pub(crate) fn finished(outcome: Outcome) -> Event {
    Event::Finished { outcome, error: None }
}

pub(crate) fn violation(path: &str, detail: &str) -> Violation {
    Violation {
        rule: Rule::EditsWithin,
        path: Some(path.into()),
        source: Source::Baseline,
        detail: detail.into(),
    }
}

pub(crate) fn verdict(violations: Vec<Violation>) -> Event {
    let files = vec![
        FileChange { path: "notes.txt".into(), status: FileStatus::Added, lines: 1 },
        FileChange { path: "src/parser.rs".into(), status: FileStatus::Modified, lines: 15 },
    ];
    Verdict { files, files_edited: 2, lines_changed: 16, violations, hidden: vec![] }.into()
}

pub(crate) fn intent() -> Event {
    Publishing {
        branch: "runnerd/att_1".into(),
        commit: COMMIT.into(),
        tree: "3".repeat(40),
        expected: None,
    }
    .into()
}

pub(crate) fn published() -> Event {
    Publication {
        branch: "runnerd/att_1".into(),
        commit: COMMIT.into(),
        pull_request: None,
        status_missing: false,
    }
    .into()
}
