//! Parses, layers and digests a repository's policy, and decides what it allows.
//!
//! The crate does no I/O. It trusts no document, path or name that it is given.

mod hostname;
mod repo_path;
mod violation;

pub use hostname::{Hostname, HostnameError, WireError};
pub use repo_path::RepoPath;
pub use violation::{Rule, Source, Violation};
