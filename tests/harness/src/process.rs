//! Running programs, and reading what they printed.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A command that gets nothing of this process's environment but `PATH`.
pub fn clean(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    command.stdin(Stdio::null());
    command
}

/// Runs a command to its end.
pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A program that has ended. For `runnerd run`, `stderr` has the agent's output.
pub struct Ran {
    /// Absent if a signal killed it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// The JSON receipt, which must have this outcome and its exit status.
    #[track_caller]
    pub fn receipt(&self, outcome: &str) -> Value {
        let status = match outcome {
            "published" | "no_change" => 0,
            "failed" => 1,
            "rejected" => 2,
            _ => 3,
        };
        let receipt = self.json();
        assert_eq!(
            (receipt["outcome"].as_str(), self.status),
            (Some(outcome), Some(status)),
            "{self}"
        );
        receipt
    }

    /// Checks that either stream holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?} in {self}");
        self
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cut = |text: &str| {
            text[text.floor_char_boundary(text.len().saturating_sub(6000))..].to_owned()
        };
        write!(
            f,
            "status {:?}\n--- stdout\n{}\n--- stderr\n{}",
            self.status,
            cut(&self.stdout),
            cut(&self.stderr)
        )
    }
}

/// A program in the background. It is killed when dropped.
pub struct Running {
    child: Child,
    streams: TempDir,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let streams = TempDir::new().unwrap();
        let file = |name| File::create(streams.path().join(name)).unwrap();
        Self {
            child: command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap(),
            streams,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits until either stream holds `text`, and returns what has been printed so far.
    #[track_caller]
    pub fn wait_until_it_says(&mut self, text: &str) -> Ran {
        let (ended, ran) = crate::wait_for(text, || {
            let (ended, ran) = (self.child.try_wait().unwrap(), self.so_far());
            (ended.is_some() || ran.stdout.contains(text) || ran.stderr.contains(text))
                .then_some((ended, ran))
        });
        let ran = Ran { status: ended.and_then(|status| status.code()), ..ran };
        ran.says(text);
        ran
    }

    /// Checks that it has not ended.
    #[track_caller]
    pub fn still_runs(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "{}", self.so_far());
    }

    /// Sends a signal, such as `INT` or `KILL`.
    pub fn signal(&self, name: &str) {
        finish(clean("sh").args(["-c", &format!("kill -{name} {}", self.pid())])).exits(0);
    }

    pub fn wait(mut self) -> Ran {
        self.wait_for_the_end()
    }

    pub(crate) fn wait_for_the_end(&mut self) -> Ran {
        let status = crate::wait_for("a program to end", || self.child.try_wait().unwrap());
        Ran { status: status.code(), ..self.so_far() }
    }

    pub fn so_far(&self) -> Ran {
        let text = |name| {
            String::from_utf8_lossy(&fs::read(self.streams.path().join(name)).unwrap()).into_owned()
        };
        Ran { status: None, stdout: text("stdout"), stderr: text("stderr") }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
