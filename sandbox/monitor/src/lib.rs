//! The monitor: the one process that keeps root.
//!
//! A command that root started calls [`start`] with the [`Bounds`] that its command line and
//! configuration give. That starts the monitor, and turns the caller into the supervisor, which has
//! no privilege. The monitor treats the supervisor as hostile. It takes a closed list of
//! [requests](request::Request), and holds every path, id and descriptor in them to the bounds.

mod bounds;
mod endpoint;
pub mod git;
mod program;
mod repository;
pub mod request;
mod server;
mod start;
mod user;

pub use bounds::{Bounds, NamedCommand, without_links};
pub use endpoint::Endpoint;
pub use program::Program;
pub use repository::Repository;
pub use server::Server;
pub use start::{Started, play_role, start};
pub use user::User;
