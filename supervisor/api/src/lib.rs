//! `runnerd serve`: the control plane's HTTP API, and the workers that run what it accepts.
//!
//! The API only writes to the store, and the workers only take from it, so one host and a fleet run
//! the same code. Requests are served by a small async runtime; all that blocks runs on threads.
//!
//! It trusts the configuration and the store. It trusts a caller as far as their role, with the
//! repositories of `api.repos` and no other path of this host.

mod access;
mod api;
mod client;
mod drained_body;
mod error;
mod fleet;
mod followers;
mod host;
mod listen;
mod lock;
mod maintenance;
mod metrics;
mod outbox;
mod progress;
mod read_model;
mod serve;
mod single;
mod submission;
mod systemd;
mod work;

pub use access::check_certificate;
pub use api::FleetView;
pub use client::Client;
pub use read_model::RunnerView;
pub use serve::{move_to_fleet, serve};
pub use submission::Submission;
pub use systemd::connect_to_systemd;
