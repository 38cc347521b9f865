//! Moves bytes between TCP sockets with splice(2), and relays one loopback port to another.
//!
//! It never looks at what it carries and trusts neither peer: a peer that stalls holds up only its
//! own tunnel. The process must ignore `SIGPIPE`, as Rust programs do.

mod pipes;
mod port;
mod tunnel;

pub use port::{accept, adopt, serve};
pub use tunnel::{Reset, Traffic, tunnel};
