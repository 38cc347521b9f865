//! The one way in which programs are started.

mod confine;
mod wait;

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

pub(crate) use self::wait::{Capture, Ending, wait};
use crate::options::Programs;

#[derive(Clone, Debug)]
pub struct Launcher {
    root: PathBuf,
    programs: Programs,
}

impl Launcher {
    /// `root` is the workspace.
    pub fn new(root: &Path, programs: Programs) -> Self {
        Self { root: root.into(), programs }
    }

    /// Whether programs should be confined and this kernel cannot do it. They then run unconfined.
    pub fn landlock_is_missing(&self) -> bool {
        self.programs.confine && !confine::is_available()
    }

    /// Starts a program, confined, as the leader of a new process group. Ending it is up to the caller.
    ///
    /// It starts in the workspace and lacks the hidden variables, unless the command itself sets
    /// a folder or such a variable.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        self.spawn_writing(command, &[])
    }

    /// The program may also write in `folders`.
    pub(crate) fn spawn_writing(
        &self,
        command: &mut Command,
        folders: &[&Path],
    ) -> io::Result<Child> {
        for name in &self.programs.hidden_variables {
            if !command.get_envs().any(|(set, _)| set == name.as_str()) {
                command.env_remove(name);
            }
        }
        if command.get_current_dir().is_none() {
            command.current_dir(&self.root).env("PWD", &self.root);
        }
        command.process_group(0);
        if !self.programs.confine || !confine::is_available() {
            return command.spawn();
        }
        let usual = self.programs.writable.iter().chain([&self.root]).map(PathBuf::as_path);
        confine::spawn(command, usual.chain(folders.iter().copied()))
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }
}
