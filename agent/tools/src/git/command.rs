//! One git process, with the repository's hooks and helper programs turned off.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;

use bstr::ByteSlice;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::error::{Context, Error, Result, fail};
use crate::limits::SEARCH_TIME;
use crate::process::{Capture, Ending, Launcher, wait};

const SETTINGS: [&str; 9] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "color.ui=false",
    "log.showSignature=false",
    // It would write the index.
    "diff.autoRefreshIndex=false",
    // Otherwise a folder of ordinary files could pass for a repository, with settings of its own.
    "safe.bareRepository=explicit",
    "gc.auto=0",
];

const VARIABLES: [(&str, &str); 6] = [
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // A partial clone fetches nothing, since fetching runs the programs that the repository names.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("LANGUAGE", "en"),
];

/// Git inherits these of its variables. The others could choose another repository or index.
const INHERITED: [&str; 4] = ["GIT_CONFIG_", "GIT_COMMITTER_", "GIT_EXEC_PATH", "GIT_CEILING_"];

const OUTPUT_BYTES: usize = 256 << 20;
const MESSAGE_BYTES: usize = 1024;

pub(crate) struct GitCommand<'a> {
    launcher: &'a Launcher,
    command: Command,
    name: String,
    writable: Vec<&'a Path>,
    input: Option<&'a [u8]>,
}

pub(crate) struct Output {
    pub(crate) code: Option<i32>,
    pub(crate) bytes: Vec<u8>,
    /// Git had more to say, and was stopped.
    pub(crate) is_cut: bool,
    pub(crate) failure: Error,
}

impl<'a> GitCommand<'a> {
    pub(super) fn new(launcher: &'a Launcher, args: &[&str]) -> Self {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os() {
            let starts = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
            if starts("GIT_") && !INHERITED.into_iter().any(starts) {
                command.env_remove(name);
            }
        }
        command.env("PATH", std::env::join_paths(search_path()).unwrap_or_default());
        command.envs(VARIABLES).arg("--no-pager");
        command.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting])).args(args);
        let name = format!("git {}", args.first().unwrap_or(&""));
        Self { launcher, command, name, writable: Vec::new(), input: None }
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Ends the options, and adds paths. The empty one is the current folder.
    pub(crate) fn paths<'p>(self, paths: impl IntoIterator<Item = &'p [u8]>) -> Self {
        let spell = |path: &'p [u8]| super::as_path(if path.is_empty() { b"." } else { path });
        self.args(["--"]).args(paths.into_iter().map(spell))
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn input(mut self, bytes: &'a [u8]) -> Self {
        self.input = Some(bytes);
        self
    }

    pub(super) fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub(super) fn writing_in(mut self, folder: &'a Path) -> Self {
        self.writable.push(folder);
        self
    }

    pub(crate) fn run(self, cancel: &AtomicBool) -> Result<Vec<u8>> {
        let output = self.output(OUTPUT_BYTES, cancel)?;
        if output.code == Some(0) { Ok(output.bytes) } else { Err(output.failure) }
    }

    /// For a command whose exit code 1 means no.
    pub(crate) fn ask(self, cancel: &AtomicBool) -> Result<Option<Vec<u8>>> {
        let output = self.output(OUTPUT_BYTES, cancel)?;
        match output.code {
            Some(0) => Ok(Some(output.bytes)),
            Some(1) => Ok(None),
            _ => Err(output.failure),
        }
    }

    pub(crate) fn output(mut self, limit: usize, cancel: &AtomicBool) -> Result<Output> {
        let (ending, [output, message]) = self.capture(limit, cancel).cannot("run git")?;
        let name = &self.name;
        let (code, cause) = match ending {
            Ending::Cancelled => return Err(Error::Cancelled),
            Ending::TimedOut => fail!("{name} took more than {} s", SEARCH_TIME.as_secs()),
            Ending::Overflowed => (None, "its answer is too long".into()),
            Ending::Exited(status) if message.head.is_empty() => {
                (status.code(), status.to_string())
            }
            Ending::Exited(status) => {
                let message: Vec<_> = message.head.into_iter().chain(message.tail).collect();
                (status.code(), message.trim().to_str_lossy().into_owned())
            }
        };
        let failure = Error::Failed(format!("{name} failed: {cause}"));
        Ok(Output { code, bytes: output.head, is_cut: ending == Ending::Overflowed, failure })
    }

    fn capture(&mut self, limit: usize, cancel: &AtomicBool) -> io::Result<(Ending, [Capture; 2])> {
        let input = self.input.map(in_memory).transpose()?.map_or_else(Stdio::null, Stdio::from);
        let ((output, stdout), (message, stderr)) = (io::pipe()?, io::pipe()?);
        self.command.stdin(input).stdout(stdout).stderr(stderr);
        let child = self.launcher.spawn_writing(&mut self.command, &self.writable)?;
        let mut captures =
            [Capture::new(output, limit, 0), Capture::new(message, MESSAGE_BYTES, MESSAGE_BYTES)];
        Ok((wait(child, &mut captures, SEARCH_TIME, cancel)?, captures))
    }
}

/// `PATH` without its relative folders, in which a repository could keep a `git` of its own.
pub(super) fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders: Vec<_> = std::env::split_paths(&path).filter(|path| path.is_absolute()).collect();
    if folders.is_empty() { vec!["/bin".into(), "/usr/bin".into()] } else { folders }
}

fn in_memory(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}
