//! A repository, a home and a scripted model.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use harness::{Ran, Repo, Terminal, clean, finish};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::model::{Reply, Script, calls, serve};

pub(crate) const KEY: &str = "dummy-key-of-the-tests";

pub(crate) struct Rig {
    folder: TempDir,
    pub(crate) repo: Repo,
    pub(crate) address: String,
    /// Each `NAME=value`.
    pub(crate) variables: Vec<String>,
    script: Arc<Mutex<Script>>,
}

impl Rig {
    /// The repository also has `src/a.txt`.
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        sealed::enter();
        let folder = TempDir::new().unwrap();
        let files = [&[("src/a.txt", "one\ntwo\n")], files].concat();
        let repo = Repo::new(folder.path().join("repo"), &files);
        repo.sh("git config user.name Test; git config user.email test@example.com");
        let script = Arc::<Mutex<Script>>::default();
        let address = serve(script.clone());
        let variables = vec![
            format!("HOME={}", folder.path().join("home").display()),
            format!("ANTHROPIC_BASE_URL={address}"),
            format!("ANTHROPIC_API_KEY={KEY}"),
        ];
        Self { folder, repo, address, variables, script }
    }

    /// With this `jern.json`.
    pub(crate) fn with(settings: Value) -> Self {
        Self::new(&[("jern.json", &format!("{settings:#}"))])
    }

    /// A path beside the repository, whose home is `home`.
    pub(crate) fn outside(&self, path: &str) -> String {
        self.folder.path().join(path).display().to_string()
    }

    /// Writes a file outside the repository, and returns its path.
    pub(crate) fn put(&self, path: &str, text: impl ToString) -> String {
        let path = self.outside(path);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, text.to_string()).unwrap();
        path
    }

    pub(crate) fn configure(&self, settings: Value) {
        self.put("home/.config/jern/config.json", settings);
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.repo.path().join(path)
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|cause| panic!("{path}: {cause}"))
    }

    pub(crate) fn model(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub(crate) fn replies(&self, replies: impl IntoIterator<Item = Reply>) -> &Self {
        self.model().replies.extend(replies);
        self
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = clean("env");
        command.args(&self.variables).arg(env!("CARGO_BIN_EXE_agent-under-test")).args(args);
        command.current_dir(self.repo.path());
        command
    }

    pub(crate) fn agent(&self, args: &[&str]) -> Ran {
        finish(&mut self.command(args))
    }

    pub(crate) fn piped(&self, args: &[&str], input: &str) -> Ran {
        finish(self.command(args).stdin(fs::File::open(self.put("input", input)).unwrap()))
    }

    /// All three streams are the terminal.
    pub(crate) fn terminal(&self, args: &[&str]) -> Terminal {
        let mut command = clean("sh");
        command.args(["-c", "exec env \"$@\" >&2", "sh"]).args(self.command(args).get_args());
        Terminal::start(command.current_dir(self.repo.path()))
    }

    pub(crate) fn script(&self, source: &str, flags: &[&str]) -> Ran {
        self.agent(&[&["script", &self.put("script.ikr", source)], flags].concat())
    }

    /// Has the model make these calls in one run, and returns what it was answered.
    pub(crate) fn answers<const N: usize>(
        &self,
        flags: &[&str],
        made: [(&str, Value); N],
    ) -> [String; N] {
        self.replies([calls(made)]).agent(&[&["run", "A task"], flags].concat()).exits(0);
        self.results().try_into().unwrap()
    }

    pub(crate) fn last_request(&self) -> Value {
        self.model().requests.last().unwrap().clone()
    }

    /// The results of all calls in the last request's conversation.
    pub(crate) fn results(&self) -> Vec<String> {
        let request = self.last_request();
        let messages = request["messages"].as_array().unwrap().iter();
        let blocks = messages.flat_map(|message| message["content"].as_array()).flatten();
        blocks.filter(|it| it["type"] == "tool_result").map(|it| text_of(&it["content"])).collect()
    }

    pub(crate) fn receipt(&self) -> Value {
        self.agent(&["receipt", "--json"]).exits(0).json()
    }

    pub(crate) fn trace(&self) -> String {
        self.read(self.receipt()["trace"].as_str().unwrap())
    }

    /// The newest trace's events of one kind.
    pub(crate) fn events(&self, kind: &str) -> Vec<Value> {
        let trace = self.trace();
        let events = trace.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["event"] == kind).collect()
    }

    /// The digest that `policy` prints for such as "the grants of jern.json".
    pub(crate) fn digest(&self, flags: &[&str], part: &str) -> String {
        let shown = self.agent(&[&["policy"], flags].concat()).exits(0).stdout;
        let line = shown.lines().find(|line| line.contains(part)).expect(&shown);
        line.split(' ').find(|word| word.len() == 64).unwrap().into()
    }
}

/// A string, or the text of a list of blocks.
pub(crate) fn text_of(content: &Value) -> String {
    let blocks = content.as_array().into_iter().flatten().filter_map(|it| it["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect()
}

pub(crate) fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": path, "content": content}))
}

pub(crate) fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({"command": command}))
}

pub(crate) fn program(code: &str) -> (&'static str, Value) {
    ("kernel_eval", json!({"code": code}))
}

pub(crate) fn fix() -> (&'static str, Value) {
    ("edit_file", json!({"path": "src/a.txt", "old_string": "two", "new_string": "three"}))
}

#[track_caller]
pub(crate) fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub(crate) fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}
