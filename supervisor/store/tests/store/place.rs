//! Somewhere to keep a store, and short ways to fill one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use evidence::{AuditLog, DataKey, Outcome};
use runnerd_store::{
    Accepted, AttemptResult, FleetConfig, Idempotency, Labels, NewAttempt, Repo, Result, Store,
    Taken,
};
use sealed::Nats;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const SECRET: &str = "a-secret-in-the-request";

pub(crate) struct Place {
    /// Absent for SQLite.
    nats: Option<Nats>,
    folder: TempDir,
}

impl Place {
    pub(crate) fn sqlite() -> Self {
        Self { nats: None, folder: TempDir::new().unwrap() }
    }

    pub(crate) fn nats() -> Self {
        Self::cluster(1)
    }

    pub(crate) fn cluster(size: usize) -> Self {
        sealed::enter();
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("fleet.key"), format!("{}=\r\n", "A".repeat(43)))
            .unwrap();
        Self { nats: Some(Nats::start(folder.path(), size, "debug: true")), folder }
    }

    /// Kills every server, and starts them again.
    pub(crate) fn restart(&mut self, size: usize) {
        let nats = self.nats.as_mut().unwrap();
        (0..size).for_each(|node| nats.kill(node));
        (0..size).for_each(|node| nats.revive(node));
    }

    /// How many writes the cluster has refused after it replicated them, by one server's debug log.
    pub(crate) fn late_refusals(&self) -> usize {
        let log = std::fs::read_to_string(self.path().join("0.log")).unwrap();
        log.matches("got error processing message").count()
    }

    /// Publishes a message with one header, and waits for JetStream's answer.
    pub(crate) fn publish(&self, subject: &str, header: &str) {
        let url = &self.fleet().unwrap().servers[0];
        let mut server = TcpStream::connect(url.trim_start_matches("nats://")).unwrap();
        server.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let headers = format!("NATS/1.0\r\n{header}\r\n\r\n");
        let size = headers.len();
        write!(server, "CONNECT {{\"headers\":true}}\r\nSUB answer 1\r\n").unwrap();
        write!(server, "HPUB {subject} answer {size} {size}\r\n{headers}\r\n").unwrap();
        assert!(BufReader::new(server).lines().any(|line| line.unwrap().starts_with("MSG answer")));
    }

    pub(crate) fn fleet(&self) -> Option<FleetConfig> {
        let (servers, key_file) = (self.nats.as_ref()?.urls("nats"), self.path().join("fleet.key"));
        Some(FleetConfig { replicas: servers.len(), servers, key_file, ..FleetConfig::default() })
    }

    /// A store whose leases run out soon after it falls silent.
    pub(crate) fn open_to_die(&self) -> Store {
        let brief = |fleet| {
            Store::join(&FleetConfig { lease: Duration::from_secs(1), ..fleet }, self.audit_log())
        };
        self.fleet().map_or_else(|| self.open(), |fleet| brief(fleet).unwrap())
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Opens it as another process would.
    pub(crate) fn open(&self) -> Store {
        match self.fleet() {
            Some(fleet) => Store::join(&fleet, self.audit_log()).unwrap(),
            None => {
                Store::open(self.path(), DataKey::from_bytes(&[7; 32]), self.audit_log()).unwrap()
            }
        }
    }

    pub(crate) fn audit_log(&self) -> AuditLog {
        AuditLog::open(self.path()).unwrap()
    }

    /// Each audit event as `actor event`, or for a claim `actor action`.
    pub(crate) fn audited(&self) -> Vec<String> {
        let events = self.audit_log().read().unwrap().map(|record| json!(record.unwrap().event));
        let word = |value: &Value| value.as_str().unwrap().to_owned();
        events
            .map(|event| {
                word(&event["actor"]) + " " + &word(event.get("action").unwrap_or(&event["event"]))
            })
            .collect()
    }

    /// Whether any stored file holds `text`.
    pub(crate) fn holds(&self, text: &str) -> bool {
        let grep =
            std::process::Command::new("grep").args(["-rqaF", text]).arg(self.path()).status();
        grep.unwrap().success()
    }
}

pub(crate) fn repo(name: &str) -> Repo {
    Repo { id: format!("id of {name}"), name: name.to_owned() }
}

pub(crate) fn submit(
    id: &str,
    key: Option<(&str, &str)>,
    accept: impl FnOnce(&NewAttempt<'_>) -> Result<Accepted>,
) -> Result<Accepted> {
    accept(&NewAttempt {
        id,
        caller: "plane",
        repo: "/srv/git/app",
        labels: &Labels::default(),
        request: &json!({ "task": id, "secret": SECRET }),
        idempotency: key.map(|(key, body)| Idempotency { key, body: body.as_bytes() }),
        max_queued: 3,
    })
}

pub(crate) fn enqueue(store: &Store, id: &str) -> Result<Accepted> {
    submit(id, None, |new| store.enqueue(new))
}

pub(crate) fn take(store: &Store) -> Taken {
    store
        .take(&Labels::default(), Duration::from_secs(20), || true)
        .unwrap()
        .expect("an attempt to take")
}

pub(crate) fn nothing_to_take(store: &Store) -> bool {
    store.take(&Labels::default(), Duration::from_millis(200), || true).unwrap().is_none()
}

pub(crate) fn finish(store: &Store, taken: &Taken) {
    store.finish(&taken.lease, &AttemptResult::new(Outcome::NoChange), None, false).unwrap();
}
