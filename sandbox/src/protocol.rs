//! What is said on a confined process's control socket.
//!
//! The monitor sends a `Build`, and hands the socket to the supervisor. After its [`Built`], a helper
//! or a jail speaks its own protocol on it. An init takes any number of [`Order`]s, and sends one
//! [`Ended`] for each command. So does the second init of a sandbox that has a container engine.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::cgroup::View;
use crate::error::Error;
use crate::plan::{Access, Command, Exit, Mount, Sources};

/// Carries the network namespace, if `joins_network`, and then a jailed helper's descriptors. For
/// an init with an engine, the engine's user namespace and control socket follow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Build {
    /// An init's id 0, or the uid of a jailed helper.
    pub(crate) host_id: u32,
    /// The map of an init's or a jail's user namespace.
    pub(crate) id_map: String,
    /// For a jail: that map also has the ids of a sandbox, whose files it may read.
    pub(crate) reads_only: bool,
    pub(crate) access: Access,
    /// Files that move their writer into a cgroup.
    pub(crate) cgroups: Vec<PathBuf>,
    /// What it sees of them.
    pub(crate) cgroup_views: Vec<View>,
    /// Its affinity. Empty keeps the runner's.
    pub(crate) cpus: Vec<usize>,
    pub(crate) joins_network: bool,
    /// The block device of the scratch disk.
    pub(crate) disk: Option<PathBuf>,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) sources: Sources,
}

/// Carries the root of each [`Mount::Overlay`], in the order of the mounts.
pub type Built = Result<(), Error>;

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Carries the command's output pipe, and then its input if it has any.
    Run { job: u32, command: Command },
    /// Exit when the last process has. With `signals`, send SIGTERM to them all.
    Terminate { signals: bool },
}

#[derive(Serialize, Deserialize)]
pub struct Ended {
    pub job: u32,
    pub exit: Exit,
}
