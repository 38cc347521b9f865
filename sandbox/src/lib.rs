//! Confinement: namespaces, mounts, cgroups, capabilities, seccomp and the init.
//!
//! The crate trusts its caller, which is root, and the [`Mount`]s that it lists. It trusts nothing
//! that runs in a [`Sandbox`] or a [`Jail`]. It holds all of the project's `unsafe`.
//!
//! The binary is executed again for each confined process, so `main` must call [`init_main`] or
//! [`enter_jail`] for its role before any thread starts. Every mount lives in a namespace that
//! dies with its process, and every process ends when root's end of its control socket closes.

mod affinity;
mod cgroup;
mod channel;
mod disk;
mod error;
mod ids;
mod inside;
mod lease;
mod network;
mod plan;
mod process;
mod protocol;
mod redirect;
mod seccomp;
mod sys;

pub use cgroup::{Cgroup, Cgroups, Limits};
pub use disk::Disk;
pub use error::Error;
pub use ids::{AGENT_ID, Ids};
pub use inside::{HOSTNAME, enter_file_jail, enter_jail, init_main, thaw_main};
pub use network::Network;
pub use plan::{Command, Exit, Layer, Mount, Overlay};
pub use process::{Confinement, Frozen, INIT_ROLE, Init, Jail, Job, Sandbox, THAW_ROLE};
pub use redirect::Redirect;
