//! The sealed network of the tests: a namespace with no route out, and servers to put in it.
//!
//! Every test that opens a socket calls [`enter`] first. The servers run on threads of their own
//! until the test process ends.

mod ca;
mod git;
pub mod gitea;
mod names;
mod nats;
mod network;
mod origin;
mod registry;
mod subnet;

pub use ca::Ca;
pub use git::git_backend;
pub use names::NameServer;
pub use nats::Nats;
pub use network::{RANGE, add_host, address, cover, enter};
pub use origin::{Origin, Request, Response, listen, respond};
pub use registry::{Layout, Registry};
pub use subnet::Subnet;
