//! What the monitor may touch for the supervisor. Only root's own words can add to it.

use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use sandbox::{Cgroups, Ids, Sources};
use serde::{Deserialize, Serialize};

use crate::user::User;

/// Each of these comes from root's own command line or configuration. Every path is absolute.
#[derive(Default, Serialize, Deserialize)]
pub struct Bounds {
    /// The state directory, and the paths that a sandbox may be shown whoever owns them.
    pub sources: Sources,
    /// What else is at the top of the state directory, such as a configuration. The supervisor sees
    /// it read-only.
    pub not_state: Vec<OsString>,
    /// Files that may be read, and folders whose files may be.
    pub files: Vec<OsString>,
    /// The folders whose repositories may be read and given branches, each as its owner.
    pub repositories: Vec<OsString>,
    /// Whether git may say what is uncommitted in their work trees, and whether any file there may be read.
    pub lists_work_trees: bool,
    pub reads_work_trees: bool,
    pub commands: Vec<NamedCommand>,
    /// The user who called sudo, as whom git may reach a URL.
    pub caller: Option<User>,
    /// The API's socket, and the name or number of the group that may connect to it.
    pub socket: Option<(PathBuf, Option<String>)>,
    pub port: Option<SocketAddr>,
    /// A new or empty folder in which files may be made.
    pub output: Option<OsString>,
    /// The configuration, if it may be read again, and the arguments that make runnerd print its bounds.
    pub reload: Option<(PathBuf, Vec<OsString>)>,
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

/// A path with the links of the part that exists resolved.
pub fn without_links(path: &Path) -> PathBuf {
    let resolve =
        |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.into())
}

/// Whether no confined process made a part of the path, or could make one. It looks at each part
/// once and from the top, since the supervisor may be making and deleting them meanwhile.
fn is_settled(path: &Path) -> bool {
    let mut is_open = false;
    for part in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
        let Ok(own) = part.symlink_metadata() else { return !is_open };
        let is_ours = |real: &Metadata| ![own.uid(), real.uid()].into_iter().any(Ids::is_leased);
        let Some(real) = part.metadata().ok().filter(is_ours) else { return false };
        is_open = real.mode() & 0o002 != 0;
    }
    true
}

impl Bounds {
    /// The supervisor writes there as root, so nothing there is root's word.
    pub(crate) fn is_supervisors(&self, real: &Path) -> bool {
        real.starts_with(&self.sources.state)
    }

    /// Whether the supervisor could put a link on the way.
    pub(crate) fn leads_through_state(&self, path: &Path) -> bool {
        path.ancestors().flat_map(Path::canonicalize).any(|real| self.is_supervisors(&real))
    }

    /// Leaves out the paths that the supervisor could make lead elsewhere: those in the state
    /// directory, which it needs no help with, and those that it made or could make in `/tmp`.
    pub fn fix_paths(&mut self) {
        let state = Self { sources: self.sources.clone(), ..Self::default() };
        let is_fixed = |path: &Path| is_settled(path) && !state.leads_through_state(path);
        self.sources.named.retain(|path| is_fixed(path));
        self.files.retain(|path| is_fixed(path.as_ref()));
        self.repositories.retain(|path| is_fixed(path.as_ref()));
        self.reload.take_if(|(path, _)| !is_fixed(path));
        self.socket.take_if(|(path, _)| state.leads_through_state(path));
        self.output.take_if(|path| state.leads_through_state(path.as_ref()));
        self.output = self.output.take().map(|path| without_links(path.as_ref()).into());
    }

    /// Whether the supervisor may learn what a path leads to.
    pub(crate) fn is_named(&self, path: &Path) -> bool {
        is_within(path, &self.sources.named)
            || is_within(path, &self.files)
            || is_within(path, &self.repositories)
    }
}
