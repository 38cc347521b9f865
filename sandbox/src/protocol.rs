//! All that root and a confined process say to each other.
//!
//! Root sends [`Build`] and gets [`Built`]. A jailed helper then speaks its own protocol on the
//! socket. An init takes any number of [`Run`]s and answers each with one [`Ended`].

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::plan::{Command, Exit, Mount};

/// Carries the network namespace, if `joins_network`, and then a jailed helper's descriptors.
#[derive(Serialize, Deserialize)]
pub(crate) struct Build {
    /// An init's id 0, or the uid of a jailed helper.
    pub(crate) host_id: u32,
    /// Files that move their writer into a cgroup.
    pub(crate) cgroups: Vec<PathBuf>,
    pub(crate) joins_network: bool,
    /// The block device of the scratch disk.
    pub(crate) disk: Option<PathBuf>,
    pub(crate) mounts: Vec<Mount>,
}

/// Carries the root of each overlay, in the order of the mounts.
pub(crate) type Built = Result<(), Error>;

/// Carries the command's output pipe.
#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) job: u32,
    pub(crate) command: Command,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ended {
    pub(crate) job: u32,
    pub(crate) exit: Exit,
}
