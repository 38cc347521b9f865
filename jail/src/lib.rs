//! The work that reads what a repository or an agent supplies: checking out a commit, copying what
//! setup wrote, finding the change and the artifacts in an agent's tree, and turning a change back
//! into files.
//!
//! Each job runs in a jail: a process with its own uid, no network, no key, only the folders that
//! the job needs, and limits on memory and time. Each job's `serve` is the
//! jailed side. The supervisor's side is a [`Session`], and it treats each answer as data to check.
//!
//! The supervisor also uses the helpers for git and for files that the jobs are built from.

pub mod change;
mod channel;
pub mod checkout;
pub mod copy;
pub mod error;
pub mod files;
pub mod gate;
pub mod git;
pub mod limits;
pub mod pointer;
mod session;
mod stage;
pub mod view;
pub mod watch;
mod worker;

pub use channel::Channel;
pub use error::{Error, Result};
pub use git::{Branch, CommitId};
pub use session::{Launcher, Needs, Process, Serve, Session, Unconfined};
pub use view::FileRead;
pub use watch::Watch;

/// Where the agent keeps its memory. Unless it is tracked, it is never part of a change.
pub const MEMORY_PATH: &str = ".jern/memory.json";
