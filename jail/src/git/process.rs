//! One run of git.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Instant;

use bstr::ByteSlice;
use bstr::io::BufReadExt;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, kill_process_group, pidfd_open, prlimit,
};

use super::User;
use crate::error::Context;
use crate::watch::TICK;
use crate::{Error, Result, Watch, limits};

const ENVIRONMENT: [(&str, &str); 9] = [
    ("LC_ALL", "C"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    // A partial clone must not reach for its promisor; only calls to a URL allow a protocol.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", "none"),
];

/// Whatever a repository's own configuration says, git starts no other program.
const CONFIG: [(&str, &str); 4] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

/// How much of git's complaint an error keeps.
const MESSAGE_BYTES: u64 = 1500;

/// The records of `-z` output.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split_inclusive(|&byte| byte == 0)
        .map(|record| record.strip_suffix(b"\0").unwrap_or(record))
}

/// A git command being put together.
pub struct Git<'a> {
    command: Command,
    config: Vec<(String, OsString)>,
    /// Completes "could not …".
    action: String,
    watch: &'a Watch,
}

impl<'a> Git<'a> {
    pub(super) fn new(
        git_dir: &Path,
        user: Option<&User>,
        action: String,
        watch: &'a Watch,
    ) -> Self {
        let mut command = Command::new("git");
        let path =
            std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        command.env_clear().env("PATH", path).envs(ENVIRONMENT).env("GIT_DIR", git_dir);
        command.current_dir("/").stdin(Stdio::null()).process_group(0);
        if let Some(user) = user.filter(|user| user.needs_switch()) {
            command.uid(user.uid).gid(user.gid);
        }
        let config = CONFIG.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Self { command, config, action, watch }
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Settings travel in the environment, which other users cannot read as they can arguments.
    pub fn config(mut self, key: impl Into<String>, value: impl Into<OsString>) -> Self {
        self.config.push((key.into(), value.into()));
        self
    }

    pub fn work_tree(mut self, tree: &Path, index: &Path) -> Self {
        self.command.current_dir(tree);
        self.env("GIT_WORK_TREE", tree).env("GIT_INDEX_FILE", index).config("core.bare", "false")
    }

    /// The value of the attribute `filter` for each path. With `--cached`, only the index counts.
    pub fn filters(self, options: &[&str], paths: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        let git = self.args(["check-attr", "-z", "--stdin"]).args(options).args(["filter"]);
        let action = git.action.clone();
        let output = git.run_with(&paths.join(&0))?;
        let values: Vec<_> = records(&output).skip(2).step_by(3).map(<[u8]>::to_vec).collect();
        if values.len() != paths.len() {
            return Err(Error::Git { action, message: "git's answer is incomplete".into() });
        }
        Ok(values)
    }

    pub fn run(self) -> Result<Vec<u8>> {
        let action = self.action.clone();
        let mut bytes = Vec::new();
        self.run_into(memory_file().context(&action)?)?.read_to_end(&mut bytes).context(action)?;
        Ok(bytes)
    }

    pub fn run_with(self, input: &[u8]) -> Result<Vec<u8>> {
        self.input(input)?.run()
    }

    pub fn input(self, input: &[u8]) -> Result<Self> {
        let mut file = memory_file().context(&self.action)?;
        file.write_all(input).and_then(|()| file.rewind()).context(&self.action)?;
        Ok(self.input_file(file))
    }

    pub fn input_file(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Gives `each` the records of `-z` output as they come, until it says to stop. Says whether it
    /// saw them all. It has no time limit of its own, so it is for a jail.
    pub(crate) fn stream(mut self, mut each: impl FnMut(&[u8]) -> bool) -> Result<bool> {
        let complaint = memory_file().context(&self.action)?;
        let (output, writer) = io::pipe().context(&self.action)?;
        let mut child = self
            .spawn(&OwnedFd::from(writer).into(), &complaint)
            .context(format_args!("start git to {}", self.action))?;
        let most = Some(limits::LISTING_MEMORY);
        // It fails only if git has ended already.
        let _ = prlimit(
            Some(Pid::from_child(&child)),
            Resource::Data,
            Rlimit { current: most, maximum: most },
        );
        // The command holds a copy of the pipe's other end.
        self.command.stdout(Stdio::null());
        let mut whole = true;
        let read = io::BufReader::new(output).for_byte_record(0, |record| {
            whole = each(record);
            Ok(whole)
        });
        if !whole || read.is_err() {
            let _ = child.kill();
        }
        let status = child.wait().and_then(|status| read.map(|()| status)).context(&self.action)?;
        if whole { self.check(status, complaint).map(|()| true) } else { Ok(false) }
    }

    fn check(&self, status: ExitStatus, complaint: File) -> Result<()> {
        if status.success() {
            return Ok(());
        }
        let said = last_words(complaint).context(&self.action)?;
        let message = said.unwrap_or_else(|| format!("git ended with {status}"));
        Err(Error::Git { action: self.action.clone(), message })
    }

    /// Runs git and gives back `output`, rewound. With files in place of pipes, nothing can deadlock.
    pub fn run_into(mut self, mut output: File) -> Result<File> {
        self.watch.check()?;
        let complaint = memory_file().context(&self.action)?;
        let mut child = self
            .spawn(&output, &complaint)
            .context(format_args!("start git to {}", self.action))?;
        let waited = self.wait(&child);
        if waited.is_err() {
            // The leader is not reaped yet, so the group's id is still ours.
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        }
        let status = child.wait().context(&self.action)?;
        waited?;
        self.check(status, complaint)?;
        output.rewind().context(&self.action)?;
        Ok(output)
    }

    fn spawn(&mut self, output: &File, complaint: &File) -> io::Result<Child> {
        self.command.env("GIT_CONFIG_COUNT", self.config.len().to_string());
        for (n, (key, value)) in self.config.iter().enumerate() {
            self.command
                .env(format!("GIT_CONFIG_KEY_{n}"), key)
                .env(format!("GIT_CONFIG_VALUE_{n}"), value);
        }
        self.command.stdout(output.try_clone()?).stderr(complaint.try_clone()?).spawn()
    }

    fn wait(&self, child: &Child) -> Result<()> {
        let exit = pidfd_open(Pid::from_child(child), PidfdFlags::empty()).context(&self.action)?;
        let tick = Timespec { tv_sec: 0, tv_nsec: TICK.subsec_nanos().into() };
        let started = Instant::now();
        while started.elapsed() < limits::GIT_TIME {
            match poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&tick)) {
                Ok(0) | Err(rustix::io::Errno::INTR) => self.watch.check()?,
                ready => return ready.map(drop).context(&self.action),
            }
        }
        Err(Error::TimedOut { action: self.action.clone(), seconds: limits::GIT_TIME.as_secs() })
    }
}

fn memory_file() -> io::Result<File> {
    Ok(memfd_create("git", MemfdFlags::CLOEXEC)?.into())
}

/// The end of git's standard error as one line. A server wrote some of it, so controls are dropped.
fn last_words(mut complaint: File) -> io::Result<Option<String>> {
    let start = complaint.metadata()?.len().saturating_sub(MESSAGE_BYTES);
    complaint.seek(io::SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    complaint.take(MESSAGE_BYTES).read_to_end(&mut bytes)?;
    let text = bytes.to_str_lossy().replace(char::is_control, " ");
    Ok(Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|line| !line.is_empty()))
}
