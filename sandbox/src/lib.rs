//! Confinement: namespaces, mounts, cgroups, capabilities, seccomp and the init.
//!
//! Its caller is the monitor, which is root. The [`Mount`]s that it is given come from the
//! supervisor, so it trusts neither them nor anything that runs in a [`Process`]. It holds all of
//! the project's `unsafe`.
//!
//! The binary is executed again for each confined process, so `main` must call [`enter`] for its
//! [`Role`] before any thread starts. Every mount lives in a namespace that dies with its process,
//! and every process ends when the other end of its control socket closes.

mod affinity;
pub mod cgroup;
pub mod channel;
mod disk;
mod error;
mod ids;
mod inside;
mod lease;
mod network;
mod plan;
mod process;
pub mod protocol;
mod redirect;
mod role;
mod seccomp;
mod sys;

pub use cgroup::{Cgroup, Cgroups, Limits};
pub use disk::{Disk, TEMPLATES};
pub use error::{Error, Result, Step};
pub use ids::{AGENT_ID, Ids, LAST_WIDE_ID};
pub use inside::{HOSTNAME, Unconfined, become_supervisor, enter};
pub use lease::FOLDER as RUN_FOLDER;
pub use network::{ENGINE_RANGE, Network, on_own_thread};
pub use plan::{Access, Command, Exit, Layer, Mount, Overlay, Sources};
pub use process::{Confinement, Process, Waiting};
pub use role::Role;
pub use sys::{ignore_requests_to_stop, random, trim_heap};
