//! A host with two web servers, and the attempts that most tests look at.

use harness::{Host, Ran, Repo};
use serde_json::Value;

pub(crate) const DOCS: &str = "docs.example.test";
pub(crate) const PACKAGES: &str = "packages.example.test";
pub(crate) const PASTE: &str = "paste.example.test";

pub(crate) const BASELINE: &str = r#"{
  "policy": { "edits_within": ["src/"], "max_files_edited": 2, "max_lines_changed": 20, "memory": "allow" },
  "environment": { "network_allow": ["docs.example.test"] }
}"#;

/// A PNG of one pixel.
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// `get NAME [FLAG]...` tries a host, and goes on if it is denied.
const GET: &str = r#"get() { host=$1; shift; curl -s -o /dev/null --cacert "$CA" "$@" "https://$host/" || true; }"#;

pub(crate) struct Fixture {
    pub(crate) host: Host,
    pub(crate) repo: Repo,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        let host = Host::new();
        host.configure(&format!("egress.setup_allow = ['{PACKAGES}']"));
        for name in [DOCS, PACKAGES] {
            host.origin(name, |_| sealed::respond(200, "text/plain", "a page"));
        }
        Self { repo: host.project(BASELINE), host }
    }

    /// Returns the attempt's id.
    #[track_caller]
    pub(crate) fn run(&self, outcome: &str, flags: &[&str], script: &str) -> String {
        id(&self.host.run(&self.repo, flags, &format!("{GET}\n{script}")).receipt(outcome))
    }

    /// It reads the docs, is denied another host, edits one file, and leaves artifacts.
    pub(crate) fn published(&self) -> String {
        let setup = format!("{GET}\nget {PACKAGES}");
        let script = format!("get {DOCS}; get {PASTE}; echo four >> src/main.txt; echo All done.");
        let script = format!(
            "{script}; cd $RUNNERD_ARTIFACTS; echo {PIXEL} | base64 -d >shot.png; ln -s /etc/passwd link
            echo '<svg onload=alert(1)>' | tee page.svg >fake.png"
        );
        self.run("published", &["--task", "Count to four", "--setup", &setup], &script)
    }

    /// It sends 2 MB to the docs, and breaks two rules.
    pub(crate) fn refused(&self) -> String {
        let script = format!(
            "head -c 2000000 /dev/zero | get {DOCS} --data-binary @-; get {PASTE}; get {PASTE}
             seq 30 > src/table.txt; echo remember > notes.txt"
        );
        self.run("refused", &["--task", "Add a table"], &script)
    }

    #[track_caller]
    pub(crate) fn ok(&self, arguments: &[&str]) -> Ran {
        self.host.runnerd(arguments).exits(0)
    }

    /// What a command prints as JSON lines.
    #[track_caller]
    pub(crate) fn lines(&self, arguments: &[&str]) -> Vec<Value> {
        let ran = self.ok(&[arguments, &["--json"]].concat());
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Replaces the first `from` in a file of the host's folder.
    #[track_caller]
    pub(crate) fn alter(&self, file: &str, from: &str, to: &str) {
        let text = std::fs::read_to_string(self.host.path(file)).unwrap();
        assert!(text.contains(from), "no {from:?} in {text}");
        self.host.write(file, text.replacen(from, to, 1));
    }
}

pub(crate) fn id(receipt: &Value) -> String {
    receipt["attempt"].as_str().unwrap().to_owned()
}

/// One key of each object.
pub(crate) fn column<'a>(objects: &'a [Value], key: &str) -> Vec<&'a str> {
    objects.iter().map(|object| object[key].as_str().unwrap_or("-")).collect()
}
