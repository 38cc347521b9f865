//! The reviewers' web pages, rendered on the server, with every asset in the binary.
//!
//! The crate trusts the state directory, and its caller to say whom a token stands for. It trusts no
//! request, and no text from an attempt, memory or claim: those are only ever shown as text, under a
//! content security policy that runs no script but its own.

mod assets;
mod context;
mod daemon;
mod failure;
mod job;
mod layout;
mod login;
mod pages;
mod params;
mod parts;
mod read_model;
mod routes;
mod sessions;
mod state;
mod submission;
mod upkeep;
mod viewer;

pub use daemon::Daemon;
pub use failure::Failure;
pub use read_model::{ReadModel, ReadResult};
pub use state::Console;
pub use viewer::Viewer;
