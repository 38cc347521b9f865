//! One attempt, from a request to a signed receipt, and the state that attempts leave on a host.
//!
//! `runnerd run` and the daemon both call [`Runner::run`], and may share a state directory.
//!
//! It runs in the supervisor, and asks the monitor for all that takes root. It trusts the
//! operator's configuration and the state directory. It trusts neither a repository, nor a sandbox,
//! nor a jail, nor the broker that parses the agent's traffic for it.
//!
//! Every call blocks. A program that uses it must call [`agent_arguments`] and then [`play_role`]
//! first thing in `main`.

mod attach;
mod binary;
pub mod config;
mod control;
mod documents;
mod error;
mod fleet;
mod fleet_copies;
mod gc;
mod image;
mod jails;
mod journal;
mod lifecycle;
mod names;
mod other_repo;
mod places;
mod privileges;
mod publish;
mod recipes;
mod recover;
mod replay;
mod request;
mod resources;
mod reverts;
mod roles;
mod rootfs;
mod runner;
mod services;
mod source;
mod state;
mod tail;
mod threads;
mod workflows;

pub use config::Config;
pub use control::{BeforePush, Cancel, Control, Intent, Terminal};
pub use documents::{Documents, POLICY_FILES};
pub use error::{Error, Result};
pub use gc::Collected;
pub use other_repo::OtherRepo;
pub use privileges::{Needs, check_can_confine};
pub use replay::Recorded;
pub use request::{Job, Replay, Request, SessionPin, SessionTurn, Shell, WorkTree, new_id};
pub use roles::{agent_arguments, play_role};
pub use runner::Runner;
pub use source::Source;
pub use state::State;
