//! Runner hosts on a real NATS cluster, each in a network namespace of its own.

mod chaos;
mod dispatch;
mod leases;
mod moving;
mod sharing;

use harness::daemon::{Api, Daemon};
use harness::{Host, Ran, Repo, clean, finish};
use sealed::{Nats, Subnet};

const OPEN: &str = r#"{"policy": {}}"#;
const PASSWORD: &str = "a-dummy-password";

/// Logs a check, so that a test can tell that it runs, and waits until its own host is released.
const HELD: &str =
    r#"attempt check; until test -e "$SHARE/go"; do sleep 0.05; done; cat "$SHARE/go" >new"#;
const STARTED: &str = "tool_call";

/// The servers, which take TLS and a password, and the repositories that all hosts share.
struct Fleet {
    nats: Nats,
    hub: Host,
    nodes: usize,
    lease: &'static str,
}

struct Member {
    daemon: Option<Daemon>,
    api: Api,
    host: Host,
    subnet: Subnet,
    name: String,
}

impl Fleet {
    fn start(nodes: usize, lease: &'static str) -> Self {
        let hub = Host::new();
        let addresses: Vec<_> = (0..nodes).map(|node| Nats::address(node).to_string()).collect();
        let (certificate, key) =
            hub.ca.issue_pem(&addresses.iter().map(String::as_str).collect::<Vec<_>>());
        let (certificate, key) = (hub.write("nats.pem", certificate), hub.write("nats.key", key));
        hub.write("fleet.key", format!("{}=\n", "A".repeat(43)));
        hub.write("password", PASSWORD);
        let more = format!(
            "tls {{ cert_file: {certificate:?}, key_file: {key:?} }}\nauthorization {{ user: runnerd, password: {PASSWORD:?} }}"
        );
        Self { nats: Nats::start(&hub.path("nats"), nodes, &more), hub, nodes, lease }
    }

    /// A host that is in no fleet yet, named `host` and its number.
    fn standalone_host(&self, number: u8) -> Member {
        let subnet = Subnet::new(number);
        let host = subnet.run(Host::in_this_network);
        let (repos, ca) = (self.hub.path("repos"), self.hub.path("share/ca.pem"));
        host.configure(&format!(
            "api.repos = [{repos:?}]\negress.ca_file = {ca:?}\nlimits.attempts = 2"
        ));
        Member { daemon: None, api: host.api(), host, subnet, name: format!("host{number}") }
    }

    fn admit(&self, member: &Member) {
        let [key, password, ca] =
            ["fleet.key", "password", "share/ca.pem"].map(|name| self.hub.path(name));
        member.host.configure(&format!(
            "[fleet]\nservers = {:?}\nreplicas = {}\nlease = {:?}\nhost = {:?}
             key_file = {key:?}\nuser = 'runnerd'\npassword_file = {password:?}\ntls_ca = {ca:?}",
            self.nats.urls("tls"),
            self.nodes,
            self.lease,
            member.name
        ));
    }

    /// A host that serves, with `more` in its configuration.
    fn member(&self, number: u8, more: &str) -> Member {
        let mut member = self.standalone_host(number);
        self.admit(&member);
        member.host.configure(more);
        member.serve();
        member
    }

    fn project(&self) -> Repo {
        self.hub.project(OPEN)
    }

    /// Whether any file of any server holds `text`.
    fn servers_hold(&self, text: &str) -> bool {
        finish(clean("grep").args(["-rqaF", text]).arg(self.hub.path("nats"))).status == Some(0)
    }
}

impl Member {
    fn serve(&mut self) {
        self.daemon = Some(self.subnet.run(|| self.host.serve()));
    }

    fn try_to_serve(&self) -> Ran {
        self.subnet.run(|| self.host.try_to_serve())
    }

    /// With SIGKILL.
    fn kill(&mut self) {
        self.daemon = None;
    }

    fn runnerd(&self, arguments: &[&str]) -> Ran {
        self.subnet.run(|| self.host.runnerd(arguments))
    }

    fn release(&self) {
        self.host.write("share/go.new", &self.name);
        std::fs::rename(self.host.path("share/go.new"), self.host.path("share/go")).unwrap();
    }

    fn wait_until_it_logs(&mut self, text: &str) {
        self.daemon.as_mut().unwrap().process.wait_until_it_says(text);
    }

    /// Gets an attempt's bundle from this host's API, and checks it with the keys from there too.
    #[track_caller]
    fn verify(&self, id: &str) {
        let (bundle, keys) =
            (self.api.get(&format!("/v1/attempts/{id}/evidence")), self.api.get("/v1/keys"));
        assert_eq!(
            (bundle.status, keys.status),
            (200, 200),
            "{id} on {}: {}",
            self.name,
            bundle.text()
        );
        self.host.write("bundle.tar", bundle.body);
        self.host.write("keys.pem", keys.body);
        finish(
            clean("tar")
                .args(["-xf", "bundle.tar", &format!("--one-top-level={id}")])
                .current_dir(self.host.path("")),
        )
        .exits(0);
        self.host.runnerd(&["verify", id, "--key", "keys.pem"]).exits(0).says(id);
    }
}

/// A number of attempts, which `RUNNERD_FLEET_ATTEMPTS` replaces.
fn attempts(default: usize) -> usize {
    std::env::var("RUNNERD_FLEET_ATTEMPTS").map_or(default, |number| number.parse().unwrap())
}
