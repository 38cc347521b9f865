//! A configuration, a state directory, a name server and a certificate authority.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};

use sealed::{Ca, NameServer, Origin, Request, Response};
use serde_json::Value;
use tempfile::TempDir;
use toml::Table;

use crate::{Ran, Repo, Running, binary, clean, finish};

/// Sandboxes see its folder `share` at `$SHARE`, and the test's root certificate at `$CA`.
pub struct Host {
    pub names: NameServer,
    pub ca: Ca,
    folder: TempDir,
    made: AtomicU8,
}

impl Host {
    /// Moves the calling thread into a new sealed network.
    #[expect(clippy::new_without_default, reason = "it changes the thread's namespace")]
    pub fn new() -> Self {
        sealed::enter();
        Self::in_this_network()
    }

    /// Another host, for a thread that is in a sealed network already.
    pub fn in_this_network() -> Self {
        // Unlike /tmp, it is on a disk.
        let folder = TempDir::with_prefix_in("runnerd-test-", "/var/tmp").unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let host = Self { names: NameServer::start(), ca: Ca::generate(), folder, made: 0.into() };
        let (ca, share) = (host.write("share/ca.pem", host.ca.pem()), host.path("share"));
        host.write("config.toml", "");
        host.configure(&format!(
            "state_dir = 'state'
             limits.timeout = '3m'
             api.socket = 'api.sock'
             sandbox = {{ read_only = ['share'], env = {{ CA = {ca:?}, SHARE = {share:?} }} }}
             egress = {{ nameservers = ['{}'], allow_ranges = ['{}'], ca_file = 'share/ca.pem' }}",
            host.names.address(),
            sealed::RANGE,
        ));
        host
    }

    /// Merges TOML into the configuration. Tables add up, and any other value replaces.
    pub fn configure(&self, toml: &str) -> &Self {
        let mut config: Table =
            fs::read_to_string(self.path("config.toml")).unwrap().parse().unwrap();
        merge(&mut config, toml.parse().unwrap());
        self.write("config.toml", config.to_string());
        self
    }

    /// A path in the host's folder, where the configuration's relative paths start too.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file in the host's folder, and returns its whole path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().into()
    }

    /// A repository in the folder `repos`.
    pub fn repo(&self, files: &[(&str, &str)]) -> Repo {
        Repo::new(self.path(&format!("repos/{}", self.made.fetch_add(1, Ordering::Relaxed))), files)
    }

    /// A repository with this baseline, `README.md`, `docs/guide.md` and `src/main.txt`.
    pub fn project(&self, baseline: &str) -> Repo {
        self.repo(&[
            (".jern/baseline.json", baseline),
            ("README.md", "readme\n"),
            ("docs/guide.md", "guide\n"),
            ("src/main.txt", "one\ntwo\nthree\n"),
        ])
    }

    /// An HTTPS server that `name` resolves to.
    pub fn origin(
        &self,
        name: &str,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Origin {
        let address = sealed::address(100 + self.made.fetch_add(1, Ordering::Relaxed));
        self.names.set(name, [address]);
        Origin::https(&self.ca, address, &[name], handler)
    }

    /// `runnerd` with this host's configuration.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = clean(binary());
        command
            .arg("--config")
            .arg(self.path("config.toml"))
            .args(arguments)
            .current_dir(&self.folder);
        command
    }

    pub fn runnerd(&self, arguments: &[&str]) -> Ran {
        finish(&mut self.command(arguments))
    }

    /// `runnerd run --json` of a script for `sh -e`.
    pub fn attempt(&self, repo: &Repo, flags: &[&str], script: &str) -> Command {
        self.command(
            &[&["run", "--json", "--repo", repo.arg()], flags, &["--", "sh", "-ec", script]]
                .concat(),
        )
    }

    pub fn run(&self, repo: &Repo, flags: &[&str], script: &str) -> Ran {
        finish(&mut self.attempt(repo, flags, script))
    }

    pub fn start(&self, repo: &Repo, flags: &[&str], script: &str) -> Running {
        Running::start(&mut self.attempt(repo, flags, script))
    }

    /// The events of one kind in the log of a receipt's attempt.
    pub fn events(&self, receipt: &Value, kind: &str) -> Vec<Value> {
        let log = self
            .path(&format!("state/attempts/{}/events.jsonl", receipt["attempt"].as_str().unwrap()));
        let log = fs::read_to_string(log).unwrap();
        let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["event"] == kind).collect()
    }
}

fn merge(into: &mut Table, from: Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(more)) => merge(inner, more),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}
