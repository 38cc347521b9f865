//! All that the supervisor can ask of the monitor.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, SocketAddrV4};
use std::path::PathBuf;

use sandbox::{Access, Limits, Mount, Role};
use serde::{Deserialize, Serialize};

use crate::bounds::NamedCommand;
use crate::endpoint::Endpoint;
use crate::git::Operation;
use crate::user::User;

/// Names something that the monitor holds, until it is released or the supervisor is gone.
pub type Id = u64;

/// Descriptors travel beside a request and its answer.
#[derive(Serialize, Deserialize)]
pub enum Request {
    // Confinement.
    /// Leases host uids and makes a cgroup. A process for each of `roles` starts to load.
    Group {
        limits: Limits,
        roles: Vec<Role>,
        has_wide_ids: bool,
    },
    Usage(Id),
    /// Stops a group's sandbox, until the id in the answer is released.
    Freeze(Id),
    /// With a group, it is for a container engine that has its ids.
    Network(Option<Id>),
    /// Answers with a socket of the network for each endpoint.
    Sockets {
        network: Id,
        endpoints: Vec<Endpoint>,
    },
    /// Takes a listener, and answers with a descriptor that keeps the redirect in force.
    Redirect {
        network: Id,
        from: SocketAddrV4,
    },
    /// Answers with descriptors by which to measure it, and the file system beneath it.
    Disk {
        bytes: u64,
    },
    /// Makes a folder at the top of a disk, and answers with its descriptor.
    Folder {
        disk: Id,
        group: Id,
        name: String,
        kind: Folder,
    },
    /// Takes a helper's or a jail's descriptors, or the socket of a sandbox's engine. Answers with
    /// the control socket, then the overlays.
    Start {
        role: Role,
        group: Id,
        network: Option<Id>,
        disk: Option<Id>,
        reads_for: Option<Id>,
        mounts: Vec<Mount>,
        access: Access,
    },
    Kill(Id),
    Release(Id),
    /// Removes the cgroups and staging repositories of dead runners.
    Sweep,
    /// Also allows what the configuration file names now.
    Reload,

    // Files that have other owners. No link is followed beneath a place.
    /// Answers with what is [`Found`], and for a file with its descriptor.
    Look {
        place: Place,
        path: Vec<u8>,
        want: Want,
    },
    /// Makes small files and folders for a sandbox.
    Write {
        place: Place,
        files: Vec<NewFile>,
    },
    /// Gives read-only files of the state directory a second name in a folder.
    Link {
        place: Place,
        folder: Vec<u8>,
        files: Vec<PathBuf>,
    },
    /// Has folders of a layer hide those below them.
    MarkOpaque {
        layer: PathBuf,
        folders: Vec<Vec<u8>>,
    },
    /// Deletes a tree of the state directory.
    Remove(PathBuf),

    // What the command line and the configuration name.
    /// Opens a file to read, or one `beneath` a folder.
    Open {
        path: OsString,
        beneath: Option<OsString>,
    },
    Inspect(OsString),
    /// Takes standard output. `forge` is a host and a repository, for a token command.
    Run {
        command: NamedCommand,
        forge: Option<(String, String)>,
    },
    /// How a program has ended, if it has.
    Status(Id),
    /// `group` may connect, beside root.
    ListenOnSocket {
        path: PathBuf,
        group: Option<String>,
    },
    ListenOnPort(SocketAddr),
    /// Makes the folder for the command's output.
    Output(OsString),
    /// Answers with a new file there, and makes the folders above it.
    Create {
        output: Id,
        name: String,
    },

    // Repositories, each as its owner.
    FindRepository(OsString),
    /// Makes an empty repository, in which git can talk to a network.
    Stage {
        sha256: bool,
        user: Option<User>,
        anonymous: bool,
    },
    /// Takes a file, and copies it to a path of the repository.
    Put {
        repository: RepositoryId,
        path: String,
    },
    /// Takes standard input, output and error.
    Git {
        repository: RepositoryId,
        operation: Operation,
        operands: Vec<OsString>,
        connection: Option<Connection>,
    },
}

/// Who may do what in a new folder of a scratch disk.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Folder {
    Agent,
    /// The agent's alone.
    Private,
    /// As `/tmp`.
    Shared,
    /// The agent may add files, and remove only its own.
    Locked,
}

/// How often a group has met its limits.
#[derive(Default, Serialize, Deserialize)]
pub struct Usage {
    pub memory_kills: u64,
    pub refused_forks: u64,
    pub peak_memory: Option<u64>,
    pub cpu_microseconds: Option<u64>,
}

/// A folder.
#[derive(Serialize, Deserialize)]
pub enum Place {
    /// One beneath the state directory.
    State(PathBuf),
    /// The request's descriptor, which is on a scratch disk or a sandbox's overlay.
    Workspace,
    Repository(RepositoryId, Part),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RepositoryId {
    /// The one that holds this path.
    At(OsString),
    Staging(Id),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Part {
    GitDir,
    CommonDir,
    /// Unless the bounds say more, only its folder `.jern` can be read.
    WorkTree,
}

/// What to say of a folder or a link.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Want {
    Nothing,
    /// At most so many.
    Names(u16),
    /// The marks that it has as a part of an overlay's layer.
    Marks,
    /// Nothing of a folder, but where a link leads.
    Target,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Found {
    Absent,
    File {
        size: u64,
    },
    Folder {
        names: Vec<Vec<u8>>,
        opaque: bool,
        redirected: bool,
    },
    Link(Vec<u8>),
    /// A link or a special file, or a path that leads through a link.
    Other,
}

#[derive(Serialize, Deserialize)]
pub struct NewFile {
    pub path: Vec<u8>,
    /// A folder has none.
    pub content: Option<Vec<u8>>,
    /// Whether id 0 owns it, and not the agent.
    pub locked: bool,
    pub mode: u32,
}

/// What a path leads to.
#[derive(Serialize, Deserialize)]
pub struct Stat {
    /// Without links.
    pub path: OsString,
    pub mode: u32,
    pub inode: u64,
    pub size: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

/// How git reaches a URL.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Connection {
    pub location: String,
    /// The only network that git sees.
    pub network: Option<Id>,
    pub proxy: Option<String>,
    pub login: Option<Login>,
    /// The LFS server, if it is not the URL's own.
    pub lfs_url: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    /// The scheme, host and port that it is sent to.
    pub site: String,
    pub username: String,
    pub secret: String,
    /// The two as HTTP basic authentication encodes them.
    pub basic: String,
}

/// An error on its way to the supervisor.
#[derive(Serialize, Deserialize)]
pub enum Failure {
    System(i32),
    /// The place of its kind among the few that callers tell apart, and its text.
    Described(usize, String),
}

const KINDS: [ErrorKind; 3] =
    [ErrorKind::Other, ErrorKind::InvalidInput, ErrorKind::PermissionDenied];

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
        error.raw_os_error().map_or_else(|| Self::Described(kind, error.to_string()), Self::System)
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::System(number) => Self::from_raw_os_error(number),
            Failure::Described(kind, text) => Self::new(KINDS[kind], text),
        }
    }
}
