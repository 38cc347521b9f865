//! What the monitor may touch for the supervisor. It is fixed before that gives up root.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::{Component, Path, PathBuf};

use sandbox::{Cgroups, Sources};
use serde::{Deserialize, Serialize};

use crate::user::User;

/// Each of these comes from root's own command line or configuration. Every path is absolute.
#[derive(Default, Serialize, Deserialize)]
pub struct Bounds {
    /// The state directory, and the paths that a sandbox may be shown whoever owns them.
    pub sources: Sources,
    /// Files that may be read, and folders whose files may be.
    pub files: Vec<OsString>,
    /// The folders whose repositories may be read and given branches, each as its owner.
    pub repositories: Vec<OsString>,
    pub commands: Vec<NamedCommand>,
    /// The user who called sudo, as whom git may reach a URL.
    pub caller: Option<User>,
    /// The API's socket, and the name or number of the group that may connect to it.
    pub socket: Option<(PathBuf, Option<String>)>,
    pub port: Option<SocketAddr>,
    /// A new or empty folder in which files may be made.
    pub output: Option<OsString>,
    /// Without them, nothing can be confined.
    pub cgroups: Option<Cgroups>,
}

/// A program that runs as root, with root's environment.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct NamedCommand {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// Its working directory, if not the monitor's.
    pub folder: Option<PathBuf>,
    /// It gets the terminal, as an editor must.
    pub interactive: bool,
}

pub(crate) fn refuse<T>(what: impl std::fmt::Display) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("the monitor refuses {what}")))
}

/// Whether a path with no link in it is, or lies in, one of the folders.
pub(crate) fn is_within(real: &Path, folders: &[impl AsRef<Path>]) -> bool {
    let holds = |folder: &Path| real.starts_with(folder);
    !real.components().any(|part| part == Component::ParentDir)
        && (folders.iter().any(|folder| holds(folder.as_ref()))
            || folders.iter().flat_map(|folder| folder.as_ref().canonicalize()).any(|f| holds(&f)))
}

impl Bounds {
    /// The supervisor writes there as root, so nothing there is root's word.
    pub(crate) fn is_supervisors(&self, real: &Path) -> bool {
        real.starts_with(&self.sources.state)
    }

    /// Whether the supervisor may learn what a path leads to.
    pub(crate) fn is_named(&self, path: &Path) -> bool {
        is_within(path, &self.sources.named)
            || is_within(path, &self.files)
            || is_within(path, &self.repositories)
    }
}
