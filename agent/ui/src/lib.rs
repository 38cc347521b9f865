//! The built-in agent's chat as a page on 127.0.0.1. `docs/agent-ui.md` is the manual.
//!
//! A [`Page`] is the session's user. A server on another thread shows its feed, and turns what the
//! person does into [`Command`]s, which the session's thread takes one at a time.
//!
//! It trusts a request only if that has the startup token, names this host, and comes from no other
//! origin. It trusts no text that it shows.

mod feed;
mod guard;
mod markup;
mod page;
mod routes;
mod settings;
mod state;

pub use page::{Page, Setup};
pub use settings::{Key, Settings};
pub use state::Command;
