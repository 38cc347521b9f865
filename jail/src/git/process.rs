//! One run of git.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use bstr::ByteSlice;
use bstr::io::BufReadExt;
use monitor_client::git::Operation;
use monitor_client::{Child, Connection, RepoName};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, Rlimit, prlimit};

use crate::error::Context;
use crate::watch::TICK;
use crate::{Error, Result, Watch, limits};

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
    /// For another user's repository, where the monitor runs git. Only operands and input then count.
    foreign: Option<(RepoName, Operation)>,
    connection: Option<Connection>,
    input: Option<File>,
    /// Completes "could not …".
    action: String,
    watch: &'a Watch,
    guard: Option<&'a dyn Fn() -> Result<()>>,
}

impl<'a> Git<'a> {
    pub(super) fn new(git_dir: &Path, action: String, watch: &'a Watch) -> Self {
        let (command, config) = (monitor_client::git::command(git_dir, None), Vec::new());
        Self {
            command,
            config,
            foreign: None,
            connection: None,
            input: None,
            action,
            watch,
            guard: None,
        }
    }

    pub(super) fn operation(self, operation: Operation, foreign: Option<RepoName>) -> Self {
        match foreign {
            Some(name) => Self { foreign: Some((name, operation)), ..self },
            None => self.args(operation.arguments()),
        }
    }

    /// Lets git reach a URL from a staging repository.
    pub fn connection(self, connection: Connection) -> Self {
        Self { connection: Some(connection), ..self }
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn config(mut self, key: impl Into<String>, value: impl Into<OsString>) -> Self {
        self.config.push((key.into(), value.into()));
        self
    }

    pub fn work_tree(mut self, tree: &Path, index: &Path) -> Self {
        self.command.current_dir(tree);
        self.env("GIT_WORK_TREE", tree).env("GIT_INDEX_FILE", index).config("core.bare", "false")
    }

    /// Git is stopped once `check` fails.
    pub(crate) fn guarded_by(self, check: &'a dyn Fn() -> Result<()>) -> Self {
        Self { guard: Some(check), ..self }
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
        let file = file_of(input).context(&self.action)?;
        Ok(self.input_file(file))
    }

    pub fn input_file(self, file: File) -> Self {
        Self { input: Some(file), ..self }
    }

    /// Gives `each` the records of `-z` output as they come, until it says to stop. Says whether it
    /// saw them all. Reading has no time limit, so it is for a jail.
    pub(crate) fn stream(mut self, mut each: impl FnMut(&[u8]) -> bool) -> Result<bool> {
        let complaint = memory_file().context(&self.action)?;
        let (output, writer) = io::pipe().context(&self.action)?;
        let child = self
            .spawn(&OwnedFd::from(writer).into(), &complaint)
            .context(format_args!("start git to {}", self.action))?;
        let most = Some(limits::LISTING_MEMORY);
        // It fails only if git has ended already.
        let _ = prlimit(child.pid(), Resource::Data, Rlimit { current: most, maximum: most });
        // The command holds a copy of the pipe's other end.
        self.command.stdout(Stdio::null());
        let mut whole = true;
        let read = io::BufReader::new(output).for_byte_record(0, |record| {
            whole = each(record);
            Ok(whole)
        });
        read.context(&self.action)?;
        if whole { self.wait(&child, complaint).map(|()| true) } else { Ok(false) }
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
        let child = self
            .spawn(&output, &complaint)
            .context(format_args!("start git to {}", self.action))?;
        self.wait(&child, complaint)?;
        output.rewind().context(&self.action)?;
        Ok(output)
    }

    fn spawn(&mut self, output: &File, complaint: &File) -> io::Result<Child> {
        let input = self.input.take().map_or_else(memory_file, Ok)?;
        if let Some((name, operation)) = self.foreign.take() {
            let operands = self.command.get_args().map(Into::into).collect();
            let streams = [input.as_fd(), output.as_fd(), complaint.as_fd()];
            return name.git((operation, operands), self.connection.take(), streams);
        }
        monitor_client::git::configure(&mut self.command, &self.config);
        self.command.stdin(input).stdout(output.try_clone()?).stderr(complaint.try_clone()?);
        Child::spawn(&mut self.command)
    }

    fn wait(&self, child: &Child, complaint: File) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < limits::GIT_TIME {
            match child.wait(TICK).context(&self.action)? {
                Some(status) => return self.check(status, complaint),
                None => self.watch.check().and(self.guard.map_or(Ok(()), |check| check()))?,
            }
        }
        Err(Error::TimedOut { action: self.action.clone(), seconds: limits::GIT_TIME.as_secs() })
    }
}

pub fn memory_file() -> io::Result<File> {
    Ok(memfd_create("git", MemfdFlags::CLOEXEC)?.into())
}

/// A file in memory, to be read from its start.
pub fn file_of(content: &[u8]) -> io::Result<File> {
    let mut file = memory_file()?;
    file.write_all(content).and_then(|()| file.rewind()).map(|()| file)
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
