//! The supervisor's calls to the monitor, and handles that release what they name.
//!
//! None of this is trusted by the monitor. A process without one, such as an ordinary user's,
//! carries the same requests out itself, with its own rights.

mod cgroups;
mod confine;
mod files;
mod link;
mod programs;
mod sandboxes;

pub use cgroups::{find_cgroups, version_of};
pub use confine::{Disk, Frozen, Group, Jail, Network};
pub use files::{Output, Place, inspect, open, open_beneath, read, read_to_string, remove};
pub use link::{cgroup_version, exit_with_monitor, finish, reload, start, sweep};
pub use monitor::request::{
    Connection, Folder, Found, Id, Login, NewFile, Part, Stat, Usage, Want,
};
pub use monitor::{
    Bounds, Endpoint, NamedCommand, Repository, User, git, play_role, without_links,
};
pub use programs::{Child, RepoName, Staging, listen_on_port, listen_on_socket};
pub use sandbox::{
    AGENT_ID, Access, Command, ENGINE_RANGE, Error, Exit, HOSTNAME, LAST_WIDE_ID, Layer, Limits,
    Mount, Overlay, Role, trim_heap,
};
pub use sandboxes::{Job, Sandbox};
