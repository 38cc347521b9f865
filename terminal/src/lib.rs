//! Joins a person's terminal to one inside a sandbox.
//!
//! [`serve`] runs in the sandbox, as the agent's user, and owns the pseudo-terminal there.
//! [`connect`] runs where the person sits. Keys and sizes travel one way in frames, and plain output
//! the other way. No descriptor of the person's terminal enters the sandbox, and its output is not
//! trusted: only the sequences that draw on the screen get through.

mod client;
mod filter;
mod frame;
mod pty;

pub use client::{connect, is_present};
pub use filter::filter_for_fuzzing;
pub use pty::{log_in, serve};
