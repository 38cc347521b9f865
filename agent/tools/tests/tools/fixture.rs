//! A workspace in a temporary folder, beside a folder that is outside it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;

use runnerd_agent_tools::{Baseline, Options, Outcome, Programs, Totals, Workspace};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) static GO: AtomicBool = AtomicBool::new(false);

pub(crate) struct Project {
    pub(crate) root: PathBuf,
    pub(crate) outside: PathBuf,
    /// The one temporary folder in which its programs may write.
    pub(crate) temporary: PathBuf,
    _folder: TempDir,
}

impl Project {
    pub(crate) fn folder(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [root, outside, temporary] = ["project", "outside", "temporary"].map(|name| {
            let path = folder.path().canonicalize().unwrap().join(name);
            fs::create_dir(&path).unwrap();
            path
        });
        let project = Self { root, outside, temporary, _folder: folder };
        files.iter().for_each(|(path, text)| project.write(path, text));
        project
    }

    pub(crate) fn repository(files: &[(&str, &str)]) -> Self {
        let project = Self::folder(files);
        project.git(&["init", "-q", "-b", "main"]);
        project.git(&["config", "user.name", "Ada"]);
        project.git(&["config", "user.email", "ada@example.com"]);
        project.commit_all();
        project
    }

    pub(crate) fn commit_all(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Start"]);
    }

    pub(crate) fn git(&self, args: &[&str]) -> String {
        run(git_in(&self.root).args(args))
    }

    pub(crate) fn head(&self) -> String {
        self.git(&["rev-parse", "HEAD"]).trim().into()
    }

    pub(crate) fn status(&self) -> String {
        self.git(&["status", "--porcelain"])
    }

    pub(crate) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub(crate) fn script(&self, path: &str, body: &str) {
        // A file that this process has open for writing cannot be run by a thread that forks then.
        self.write("script.tmp", format!("#!/bin/sh\n{body}\n"));
        run(Command::new("install").args(["-D", "script.tmp", path]).current_dir(&self.root));
        fs::remove_file(self.root.join("script.tmp")).unwrap();
    }

    pub(crate) fn chmod(&self, path: &str, mode: u32) {
        fs::set_permissions(self.root.join(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    pub(crate) fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.root.join(path)).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    pub(crate) fn options(&self) -> Options {
        let programs = Programs { writable: vec![self.temporary.clone()], ..Programs::default() };
        Options { programs, ..Options::default() }
    }

    pub(crate) fn open(&self) -> Agent {
        self.open_with(self.options())
    }

    pub(crate) fn open_with(&self, options: Options) -> Agent {
        Agent(Workspace::open(&self.root, options).unwrap())
    }

    /// As inside an attempt.
    pub(crate) fn open_pinned(&self, starting_change: Option<&[&str]>) -> Agent {
        let paths = |paths: &[&str]| paths.iter().copied().map(policy::RepoPath::new).collect();
        let baseline =
            Baseline::Pinned { commit: "HEAD".into(), starting_change: starting_change.map(paths) };
        let programs = Programs { confine: false, ..Programs::default() };
        self.open_with(Options { baseline, programs, commit_edits: false, ..Options::default() })
    }
}

pub(crate) struct Agent(pub(crate) Workspace);

impl Agent {
    pub(crate) fn call(&self, name: &str, input: Value) -> Outcome {
        self.0
            .prepare(name, &input, &GO)
            .map_or_else(Outcome::from, |call| self.0.execute(call, &GO))
    }

    #[track_caller]
    pub(crate) fn ok(&self, name: &str, input: Value) -> String {
        let outcome = self.call(name, input.clone());
        assert!(!outcome.is_error, "{name} {input}: {}", outcome.content);
        outcome.content
    }

    #[track_caller]
    pub(crate) fn refuses(&self, name: &str, input: Value, cause: &str) {
        let outcome = self.call(name, input);
        assert!(outcome.is_error, "{name} answered {}", outcome.content);
        assert_has(&outcome.content, cause);
    }

    #[track_caller]
    pub(crate) fn edit(&self, path: &str, old: &str, new: &str) -> Outcome {
        let outcome =
            self.call("edit_file", json!({"path": path, "old_string": old, "new_string": new}));
        assert!(!outcome.is_error, "{}", outcome.content);
        outcome
    }

    #[track_caller]
    pub(crate) fn write(&self, path: &str, content: &str) -> Outcome {
        let outcome = self.call("write_file", json!({"path": path, "content": content}));
        assert!(!outcome.is_error, "{}", outcome.content);
        outcome
    }

    #[track_caller]
    pub(crate) fn shell(&self, command: &str) -> String {
        self.ok("shell", json!({"command": command}))
    }

    #[track_caller]
    pub(crate) fn totals(&self) -> (u64, u64) {
        let Totals { files, lines } = self.0.changed_set(&GO).unwrap().totals();
        (files, lines)
    }

    /// The totals that writing a file would reach.
    #[track_caller]
    pub(crate) fn totals_with(&self, path: &str, content: &str) -> (u64, u64) {
        let call = self.0.prepare("write_file", &json!({"path": path, "content": content}), &GO);
        let Totals { files, lines } = self.0.totals_with(&call.unwrap(), &GO).unwrap();
        (files, lines)
    }
}

pub(crate) fn git_in(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("GIT_CONFIG_NOSYSTEM", "1");
    git.current_dir(folder);
    git
}

#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {out}{err}");
    out.into_owned()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// "line 1" to "line N".
pub(crate) fn numbered(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}

/// Runs the calling test again in a process with these variables. Only there is the answer true.
pub(crate) fn is_in_process_with(variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "TOOLS_TEST_CHILD";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]);
    child.env_clear().env(MARK, "1").env("PATH", "/usr/local/bin:/usr/bin:/bin");
    assert_has(&run(child.envs(variables.iter().copied())), "1 passed");
    false
}
