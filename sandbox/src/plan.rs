//! What a sandbox holds and runs, as data.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// One entry of a root file system. Entries are applied in order to an empty, read-only root.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Mount {
    /// A host file or folder, with all that is mounted beneath it. See [`Sources`].
    ReadOnly { source: PathBuf, at: PathBuf },
    /// A folder of the state directory at its own path, whose owners are ids as seen inside. It is for a jail.
    Shared { folder: PathBuf, writable: bool },
    /// A symbolic link.
    Link { at: PathBuf, to: PathBuf },
    /// A generated file.
    File { at: PathBuf, text: String, mode: u32 },
    /// An empty folder over whatever an earlier entry shows there.
    Hidden { at: PathBuf },
    /// A writable folder of the scratch disk.
    Scratch { folder: PathBuf, at: PathBuf },
    /// One layer, read-only. With `for_engine`, the ids of a shared one are as the engine sees them.
    Layer { layer: Layer, at: PathBuf, for_engine: bool },
    /// An overlay. With no place, only its descriptor leads to it.
    Overlay { overlay: Overlay, at: Option<PathBuf> },
    /// An overlay of a whole root file system, of which only `paths` show, each at its own place.
    /// No link is followed on the way to one.
    Image { overlay: Overlay, paths: Vec<PathBuf> },
}

/// How much of the kernel a sandbox's commands reach.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Usual,
    /// They may make namespaces, and mount in those.
    Nested,
    /// They may too, and are the root of the sandbox's user namespace.
    Root,
}

/// What a [`Mount`] may show, beside the paths that every user of the host can reach.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sources {
    /// Its caches, images and templates, with no link on the way.
    pub state: PathBuf,
    /// These very paths, and what they resolve to.
    pub named: Vec<PathBuf>,
}

/// The layers of an overlay.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Overlay {
    /// Topmost first.
    pub lower: Vec<Layer>,
    /// The folder of the scratch disk that takes the writes. Without one the overlay is read-only.
    pub upper: Option<PathBuf>,
}

/// A lower layer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Layer {
    /// A folder of the state directory. Its owners are ids as seen inside, so sandboxes share it.
    Shared(PathBuf),
    /// A folder of the scratch disk.
    Scratch(PathBuf),
}

/// A program to run as the agent's user.
#[derive(Clone, Serialize, Deserialize)]
pub struct Command {
    /// The program, looked up in the `PATH` of `env`, and its arguments.
    pub argv: Vec<OsString>,
    /// The whole environment.
    pub env: BTreeMap<String, String>,
    /// The working directory.
    pub directory: PathBuf,
    /// Lets the command write files that id 0 owns, as setup must.
    pub unlocked: bool,
}

/// How a command ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// Its exit status or, as in a shell, 128 plus the signal that killed it.
    Status(i32),
    /// The program is not in the sandbox.
    NotFound,
    /// The program could not be started, for this reason.
    NotStarted(String),
}
