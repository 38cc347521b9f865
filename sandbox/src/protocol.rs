//! What is said on a confined process's control socket.
//!
//! The monitor sends a `Build`, and hands the socket to the supervisor. After its [`Built`], a helper
//! or a jail speaks its own protocol on it. An init takes any number of [`Order`]s, and sends one
//! [`Ended`] for each command.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::cgroup::View;
use crate::error::Error;
use crate::plan::{Command, Exit, Mount, Sources};

/// Carries the network namespace, if `joins_network`, and then a jailed helper's descriptors.
#[derive(Serialize, Deserialize)]
pub(crate) struct Build {
    /// An init's id 0, or the uid of a jailed helper.
    pub(crate) host_id: u32,
    /// For a file jail: id 0 of a sandbox whose files it may read.
    pub(crate) reads_for: Option<u32>,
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
    /// Send SIGTERM to every process, and exit when the last has.
    Terminate,
}

#[derive(Serialize, Deserialize)]
pub struct Ended {
    pub job: u32,
    pub exit: Exit,
}
